"""From whatever a user passes as a model to one graph for each bucket of shapes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx

from autosched.frontend import causal, torch as pytorch
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx import file, inputs
from autosched.frontend.onnx.importer import import_graph
from autosched.frontend.onnx.state import State
from autosched.graph.ir import Graph

Shapes = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Operators = Mapping[str, Callable[..., Any]] | None


def graphs(
    model: Any,
    params: Mapping[str, Any] | None,
    shapes: Shapes,
    example_inputs: Any,
    resizable: bool = False,
    state: State = None,
    operators: Operators = None,
) -> Iterator[Graph]:
    """A PyTorch module keeps the shapes of its examples, unless there are `shapes` or `state`, or it is `resizable`."""
    buckets = [shapes or {}] if shapes is None or isinstance(shapes, Mapping) else shapes
    if not isinstance(buckets, list | tuple) or not buckets or not all(isinstance(each, Mapping) for each in buckets):
        raise ModelError('shapes must be a mapping such as {"input_ids": (1, 128)}, or a list of them for buckets.')
    if not isinstance(params, Mapping | None):
        raise ModelError(f"params must map input names to arrays, but is a {type(params).__name__}.")
    named = operators.items() if isinstance(operators, Mapping) else [(None, None)] * (operators is not None)
    if not all(isinstance(name, str) and "." in name and callable(function) for name, function in named):
        raise ModelError('operators must map names such as "my.domain.Name" or "ai.onnx.Relu" to functions.')
    model = replace(opened(model, example_inputs, resizable, shapes, state), operators=operators or {})
    seen = set()
    for bucket in (each for given in buckets for each in inputs.buckets(model, given)):
        graph = import_graph(model, bucket, params or {}, state)
        if (signature := tuple(node.shape for node in graph.inputs)) not in seen:
            seen.add(signature)
            yield graph


def opened(
    model: Any, example_inputs: Any = None, resizable: bool = False, shapes: Shapes = None, state: State = None
) -> file.Model:
    if pytorch.is_module(model) and state and causal.is_causal(model):
        return causal.export(model, example_inputs)
    if pytorch.is_module(model):
        has_shapes = any(shapes) if isinstance(shapes, list | tuple) else bool(shapes)
        return pytorch.export(model, example_inputs, resizable or has_shapes or bool(state))
    if pytorch.is_program(model):
        return pytorch.converted(model)
    if example_inputs is not None:
        raise ModelError("example_inputs is for PyTorch modules. For an ONNX model, use shapes=.")
    if isinstance(model, file.Model):
        return model
    if isinstance(model, onnx.ModelProto):
        return file.Model(model, "The model")
    if isinstance(model, str | os.PathLike):
        return file.read(model)
    if isinstance(model, bytes):
        return file.parsed(model)
    raise ModelError(
        "A model is an ONNX file's path or bytes, an onnx.ModelProto, a torch.nn.Module or an ExportedProgram, "
        f"not a {type(model).__name__}."
    )
