"""From whatever a user passes as a model to one graph for each bucket of shapes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx

from autosched.frontend import causal, torch as pytorch
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx import file, inputs
from autosched.frontend.onnx.importer import import_graph
from autosched.frontend.onnx.state import State
from autosched.graph.ir import Graph

Shapes = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def graphs(
    model: Any,
    params: Mapping[str, Any] | None,
    shapes: Shapes,
    example_inputs: Any,
    resizable: bool = False,
    state: State = None,
) -> Iterator[Graph]:
    """A PyTorch module keeps the shapes of its examples, unless there are `shapes` or `state`, or it is `resizable`."""
    buckets = [shapes or {}] if shapes is None or isinstance(shapes, Mapping) else shapes
    if not isinstance(buckets, list | tuple) or not buckets or not all(isinstance(each, Mapping) for each in buckets):
        raise ModelError('shapes must be a mapping such as {"input_ids": (1, 128)}, or a list of them for buckets.')
    if not isinstance(params, Mapping | None):
        raise ModelError(f"params must map input names to arrays, but is a {type(params).__name__}.")
    opened = _open(model, example_inputs, resizable or any(buckets), bool(state))
    seen = set()
    for bucket in (each for given in buckets for each in inputs.buckets(opened, given)):
        graph = import_graph(opened, bucket, params or {}, state)
        if (signature := tuple(node.shape for node in graph.inputs)) not in seen:
            seen.add(signature)
            yield graph


def _open(model: Any, example_inputs: Any, open_shapes: bool, has_state: bool) -> file.Model:
    if pytorch.is_module(model) and has_state and causal.is_causal(model):
        return causal.export(model, example_inputs)
    if pytorch.is_module(model):
        return pytorch.export(model, example_inputs, open_shapes or has_state)
    if example_inputs is not None:
        raise ModelError("example_inputs is for PyTorch modules. For an ONNX model, use shapes=.")
    if isinstance(model, file.Model):
        return model
    if isinstance(model, onnx.ModelProto):
        return file.Model(model, "The model")
    if isinstance(model, str | os.PathLike):
        return file.read(model)
    raise ModelError(
        f"A model is the path of an ONNX file, an onnx.ModelProto or a torch.nn.Module, not a {type(model).__name__}."
    )
