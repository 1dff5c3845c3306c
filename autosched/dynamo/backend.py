"""What `torch.compile` calls for each graph, and what that graph's calls then go through."""

import re
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.utils._python_dispatch import _disable_current_modes

from autosched.compiler.network import Network
from autosched.dynamo.native import NativePart
from autosched.dynamo.operators import why_not_native
from autosched.dynamo.options import Options
from autosched.dynamo.weights import Watched, can_watch
from autosched.errors import ArgumentError
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx.file import Model

_MOST_MODELS = 8
"""Of one graph: each value of a number that is no tensor's size needs its own."""


class FallbackWarning(UserWarning):
    """A graph runs in PyTorch."""


def backend(
    graph: Any, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """PyTorch first frees the graph of mutations, and sees to its aliases."""
    if mode not in (None, "default"):
        raise ArgumentError(f'autosched has no mode={mode!r}. To tune on first use, pass options={{"tune_s": 60}}.')
    settings = Options(options or {})
    values = [node.meta.get("example_value") for node in graph.graph.output_node().all_input_nodes]
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in (*values, *example_inputs)):
        _warn("it needs gradients. For inference, call it under torch.no_grad()")
        return graph.forward
    return aot_autograd(fw_compiler=partial(CompiledGraph, settings, _names(graph)))(graph, example_inputs)


def _names(graph: Any) -> list[str]:
    """Of its arguments, as the function calls them: PyTorch writes `L_input_ids_` for one."""
    given = [node.name for node in graph.graph.find_nodes(op="placeholder")]
    plain = [re.sub(r"^l_(?:kwargs_)?(.+)_$", r"\1", name) for name in given]
    return plain if len(set(plain)) == len(plain) else given


def _warn(reason: object) -> None:
    warnings.warn(f"autosched leaves a graph to PyTorch: {reason}", FallbackWarning, stacklevel=2)


class CompiledGraph:
    """Compiles on the first call. Modules of one class share a graph, so it keeps a network for each set of weights."""

    _boxed_call = True

    def __init__(self, options: Options, names: Sequence[str], graph: Any, example_inputs: Sequence[Any]) -> None:
        self._options, self._graph, self._lock = options, graph, threading.Lock()
        self._part = None if (reason := why_not_native(graph)) else NativePart(graph, names)
        if reason:
            _warn(reason)
        facts = TracingContext.get().fw_metadata
        static = (n for n in facts.static_input_indices if not facts.input_info[n].mutates_data)
        self._weights = [n for n in static if self._part and n in self._part.tensors]
        self._is_checked, self._has_warned = options.narrows, False
        self._models: dict[tuple[Any, ...], Model] = {}
        self._networks: dict[tuple[Any, ...], tuple[Watched, Network]] = {}

    def __call__(self, args: list[Any]) -> Any:
        part = self._part
        if part is None or not part.results or (net := self._network(part, args)) is None:
            return self._graph(*args)
        try:
            outputs = net.run({each.name: part.fed(each.name, args) for each in net._image.buckets[0].inputs})
        except ArgumentError as error:
            results = self._graph(*args)  # If the arguments are at fault, the error is PyTorch's own.
            self._warn_once(error)
            return results
        outputs = list(map(_tensor, outputs))
        if not self._is_checked and not part.agrees(args, outputs):
            self._part = None
            self._warn_once("its first results were not PyTorch's. The ONNX exporter may have changed an operator")
            return self._graph(*args)
        self._is_checked = True
        return part.finish(args, outputs)

    def _warn_once(self, reason: object) -> None:
        if not self._has_warned:
            self._has_warned = True
            _warn(reason)

    def _network(self, part: NativePart, args: list[Any]) -> Network | None:
        numbers, weights = tuple(args[n] for n in part.numbers), [args[n] for n in self._weights]
        known = self._networks.get(key := (numbers, *map(id, weights)))
        if known and known[0].holds(weights):
            return known[1]
        with self._lock, _disable_current_modes():  # PyTorch watches a graph's first call through a mode.
            self._networks.pop(key, None)
            # What changes between any two calls is better taken as an input.
            steady = known[0].unchanged(weights) if known and not known[0].has_held else map(can_watch, weights)
            self._weights = list(compress(self._weights, steady))
            key = numbers, *map(id, weights := [args[n] for n in self._weights])
            try:
                net = self._compile(part, numbers, args)
            except ModelError as error:
                self._part = None
                self._warn_once(error)
                return None
            if net is not None:
                self._networks[key] = Watched(weights, has_held=not known), net
                for first in weights[:1]:
                    weakref.finalize(first, _forget, weakref.ref(self), key)
            return net

    def _compile(self, part: NativePart, numbers: tuple[Any, ...], args: list[Any]) -> Network | None:
        if numbers not in self._models:
            if len(self._models) == _MOST_MODELS:
                self._warn_once(f"it has been called with more than {_MOST_MODELS} values of a Python number")
                return None
            self._models[numbers] = part.export(args, self._options.operators)
        params = {name: part.fed(name, args) for name, n in part.names.items() if n in self._weights}
        return self._options.compile(self._models[numbers], params)


def _forget(owner: Callable[[], CompiledGraph | None], key: tuple[Any, ...]) -> None:
    if graph := owner():
        graph._networks.pop(key, None)


def _tensor(array: np.ndarray) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
