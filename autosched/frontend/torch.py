"""PyTorch modules come in through PyTorch's own ONNX exporter, so that there is one importer."""

import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from autosched.errors import MissingExtra
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx.file import Model


def is_module(model: object) -> bool:
    """Without importing torch: whoever has a module has done that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def is_program(model: object) -> bool:
    export = sys.modules.get("torch.export")
    return export is not None and isinstance(model, export.ExportedProgram)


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
    return _with_output_names(program, name)


def converted(exported: Any) -> Model:
    """Of an `ExportedProgram`, with the dimensions that it leaves open."""
    import torch

    with exporting("The exported program", torch.nn.Module()), torch.no_grad():  # Before 2.13, gradients may stop it.
        return _with_output_names(torch.onnx.export(exported, dynamo=True, verbose=False), "The exported program")


def _with_output_names(program: Any, name: str) -> Model:
    """A result that has a key or a field's name, as in a dictionary or a named tuple, is called by that."""
    from torch.utils._pytree import tree_flatten_with_path

    exported, graph = program.exported_program, program.model.graph
    results = exported.graph_signature.user_outputs
    paths = tree_flatten_with_path(exported.call_spec.out_spec.unflatten(range(len(results))))[0]
    paths = [path for path, n in paths if results[n] is not None]
    for path, output in zip(paths, graph.outputs) if len(paths) == len(graph.outputs) else ():
        wanted = ".".join(str(getattr(key, fields(key)[0].name)) for key in path)
        if all(hasattr(key, "idx") for key in path) or wanted in (each.name for each in graph.inputs):
            continue
        for value in (*graph.initializers.values(), *(value for node in graph for value in node.outputs)):
            if value.name == wanted:
                value.name = f"{wanted}#"
        output.name = wanted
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
    return ": ".join(str(each).partition("\n\nWhile executing")[0] for each in causes[-2:])
