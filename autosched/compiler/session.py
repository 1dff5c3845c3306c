"""A network behind ONNX Runtime's interface."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autosched.compiler.compile import compile
from autosched.errors import ArgumentError
from autosched.spellings import also_takes
from autosched.target import HardwareParams, Target

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes the place of `onnxruntime.InferenceSession`. The other arguments are those of `autosched.compile`.

    Of `sess_options`, only `intra_op_num_threads` counts. `target=` chooses the processor, and `providers` do not.
    """

    @also_takes("provider_options", ignored="disabled_optimizers enable_fallback", renamed={"path_or_bytes": "model"})
    def __init__(
        self, model: Any, sess_options: Any = None, providers: Sequence[Any] | None = None, **compile_arguments: Any
    ) -> None:
        target = Target.of(compile_arguments.pop("target", None))
        if (threads := getattr(sess_options, "intra_op_num_threads", 0)) and not (target.is_gpu or target.num_cores):
            target = Target.of(target, HardwareParams(num_cores=threads))
        self._provider, self._options = _CUDA if target.kind.name == "cuda" else _CPU, sess_options
        if _CUDA in str(providers) and not target.is_gpu:
            warnings.warn('The session runs on the CPU. For the GPU, pass target="cuda".', stacklevel=3)
        self.network = compile(model, target=target, **compile_arguments)
        self._types = {each.name: each.dtype for each in self.network.inputs}
        self._declared = self.network._declared
        self._kinds = {name: kind for name, kind, _ in self._declared["inputs"]}
        self._places = {name: n for n, (name, *_) in enumerate(self._declared["outputs"])}

    @also_takes("run_options", renamed={"input_feed": "feed"})
    def run(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any]:
        """The named outputs, or with None all. Lists of numbers are converted to their input's type."""
        is_list = isinstance(output_names, list | tuple | None)
        if not is_list or not all(isinstance(name, str) and name in self._places for name in output_names or ()):
            raise ArgumentError(f"output_names must be None, or list some of {list(self._places)}: {output_names!r}.")
        if isinstance(feed, Mapping):
            feed = {name: self._converted(name, each) for name, each in feed.items()}
        outputs = self.network.run(feed)
        return [outputs[self._places[name]] for name in output_names] if output_names else outputs

    def _converted(self, name: str, value: Any) -> Any:
        kind = self._kinds.get(name, "")
        if not (isinstance(value, list) and kind.startswith("tensor")):
            return value
        try:
            return np.array(value, self._types.get(name))
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"The input {name!r} is no {kind}: {error}") from None

    def get_inputs(self) -> list[NodeArg]:
        """As the model declares them, without those that `params` fixes."""
        return [NodeArg(name, kind, list(dims)) for name, kind, dims in self._declared["inputs"] if name in self._types]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(name, kind, list(dims)) for name, kind, dims in self._declared["outputs"]]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._declared["metadata"])

    def get_providers(self) -> list[str]:
        return [self._provider]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {self._provider: {}}

    def get_session_options(self) -> Any:
        return self._options
