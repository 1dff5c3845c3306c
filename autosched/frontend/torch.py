"""PyTorch modules come in through PyTorch's own ONNX exporter, so that there is one importer."""

import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from autosched.errors import MissingExtra
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx.file import Model


def is_module(model: object) -> bool:
    """Without importing torch: whoever has a module has done that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def export(module: Any, example_inputs: Any, open_shapes: bool) -> Model:
    """In evaluation mode. With `open_shapes`, every dimension that the module does not fix can be set later."""
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

    name = type(module).__name__
    if example_inputs is None:
        raise ModelError(f"{name} is a PyTorch module, so it needs example_inputs=, the arguments of one call.")

    def tensor(example: Any) -> Any:
        """A copy: the exporter takes a tensor that is passed twice for one input, and ignores the other."""
        if isinstance(example, np.ndarray):
            return torch.from_numpy(example.copy())
        return example.detach().clone() if isinstance(example, torch.Tensor) else example

    if isinstance(example_inputs, Mapping):
        args, kwargs = (), tree_map(tensor, dict(example_inputs))
    else:
        listed = example_inputs if isinstance(example_inputs, tuple | list) else (example_inputs,)
        args, kwargs = tree_map(tensor, tuple(listed)), {}
    dynamic = torch.export.ShapesCollection()
    for each in tree_leaves((args, kwargs)):
        if isinstance(each, torch.Tensor):
            dynamic[each] = dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO)
    with exporting(name, module):
        shapes = dynamic.dynamic_shapes(module, args, kwargs) if open_shapes else None
        program = torch.onnx.export(module, args, kwargs=kwargs, dynamic_shapes=shapes, dynamo=True, verbose=False)
    return Model(program.model_proto, name)


@contextmanager
def exporting(name: str, module: Any) -> Iterator[None]:
    """Meanwhile the module is in evaluation mode."""
    if importlib.util.find_spec("onnxscript") is None:
        raise MissingExtra("PyTorch's exporter", "torch")
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    except (RuntimeError, TypeError, ValueError) as error:
        raise ModelError(f"PyTorch could not export {name} with these example_inputs: {_cause(error)}") from error
    finally:
        for part, training in modes.items():
            part.training = training


def _cause(error: BaseException) -> str:
    """The innermost errors. The exporter wraps them in others, which only say what step failed."""
    causes = [error.__cause__ or error]
    while inner := causes[-1].__cause__:
        causes.append(inner)
    return ": ".join(map(str, causes[-2:]))
