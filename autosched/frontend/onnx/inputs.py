"""What the user says about a model's inputs: their shapes, or their values."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx

from autosched.frontend.errors import ModelError, shown
from autosched.frontend.onnx.file import Model
from autosched.frontend.onnx.types import dtype_of
from autosched.graph.ir import Edge, constant
from autosched.graph.view import Shape
from autosched.runtime.device_arrays import on_host
from autosched.runtime.network.containers import MOST_DIMS, PRESENT, TABLE, part_name
from autosched.te.dim import Size, Symbol
from autosched.te.dtype import DTYPES

Dim = int | str | None
"""Fixed, named, or open without a name."""


def declared(info: onnx.ValueInfoProto) -> list[Dim] | None:
    return declared_dims(info.type)


def declared_dims(of: onnx.TypeProto) -> list[Dim] | None:
    if not of.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _name(dim.dim_param)
        for dim in of.tensor_type.shape.dim
    ]


def tensors_of(name: str, of: onnx.TypeProto) -> list[onnx.ValueInfoProto]:
    """Those that an input is made of. An optional's open dimensions are its own, as it may be empty."""
    tensor = onnx.helper.make_tensor_value_info
    if of.HasField("sequence_type"):
        table = tensor(part_name(name, TABLE), onnx.TensorProto.INT64, [None, 1 + MOST_DIMS])
        return [tensor(name, of.sequence_type.elem_type.tensor_type.elem_type, [None]), table]
    if of.HasField("optional_type"):
        infos = tensors_of(name, of.optional_type.elem_type)
        for dim in (dim for info in infos for dim in info.type.tensor_type.shape.dim):
            dim.ClearField("dim_param")
        return [*infos, tensor(part_name(name, PRESENT), onnx.TensorProto.BOOL, [])]
    return [onnx.helper.make_value_info(name, of)] if of.HasField("tensor_type") else []


def _name(text: str) -> str | None:
    """Some converters write one mark for every open dimension, equal or not."""
    return None if text in ("", "?", "None", "-1") else text


def show(dims: Sequence[Dim] | None) -> str:
    return "of unknown rank" if dims is None else shown(f"[{', '.join(str('?' if n is None else n) for n in dims)}]")


def buckets(model: Model, given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The n-th bucket takes the n-th of each name's sizes, or its only one."""
    inputs = {info.name: declared(info) for info in model.proto.graph.input}
    choices = {key: _choices(key, value, inputs) for key, value in given.items()}
    counts = {key: len(each) for key, each in choices.items() if len(each) != 1}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        listing = " and ".join(f"{key!r} has {count}" for key, count in counts.items())
        raise ModelError(f"For buckets, each name needs one size, or as many as the others, but {listing}.")
    count = max(counts.values(), default=1)
    return [{key: each[n % len(each)] for key, each in choices.items()} for n in range(count)]


def _choices(key: str, value: Any, inputs: Mapping[str, list[Dim] | None]) -> list[Any]:
    """Several numbers are a shape where they can be one, and else a size for each bucket."""
    value = _plain(value)
    if not isinstance(value, tuple):
        return [value]
    if key not in inputs or any(isinstance(each, tuple) for each in value):
        return list(value)
    dims = inputs[key]
    is_dimension_too = any(key in (each or ()) for each in inputs.values())
    is_open_vector = dims is not None and len(dims) == 1 and not isinstance(dims[0], int)
    return list(value) if value and not _fits(dims, value) and (is_open_vector or is_dimension_too) else [value]


def _plain(value: Any) -> Any:
    """Lists, ranges and arrays as tuples."""
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    return tuple(map(_plain, value)) if isinstance(value, tuple | list | range) else value


def bind_shapes(model: str, infos: Sequence[onnx.ValueInfoProto], given: Mapping[str, Any]) -> dict[str, Shape]:
    """`given` maps inputs to shapes, and dimensions' names to numbers. A shape also binds the names in it.

    What it leaves open becomes a symbol. One without a name is called after its input and its position there.
    """
    inputs = {info.name: declared(info) for info in infos}
    names = {dim for dims in inputs.values() for dim in dims or () if isinstance(dim, str)}
    sizes: dict[Dim, int] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    for key, value in given.items():
        if key in names and not isinstance(value, tuple):
            sizes[key] = _whole(key, value)
        elif key in names and key not in inputs:
            raise ModelError(f"{key!r} is a dimension of {model}, so it takes one size, not the shape {show(value)}.")
        elif key in inputs:
            shapes[key] = tuple(_whole(key, n) for n in (value if isinstance(value, tuple) else [value]))
        else:
            listing = ", ".join(f"{shown(name)} {show(dims)}" for name, dims in inputs.items())
            raise ModelError(f"{model} has no input or dimension {key!r} to take {value}. Its inputs are {listing}.")
    for name, shape in shapes.items():
        dims = inputs[name]
        if not _fits(dims, shape):
            advice = "To change a fixed dimension, export the model again"
            if len(dims or ()) != len(shape):
                advice = "Give a size for each of its dimensions"
            raise ModelError(
                f"The input {shown(name)} of {model} is {show(dims)}, so it cannot be {show(shape)}. {advice}."
            )
        sizes = {dim: n for dim, n in zip(dims or (), shape) if isinstance(dim, str)} | sizes
    if unknown := [name for name, dims in inputs.items() if dims is None and name not in shapes]:
        raise ModelError(
            f"{model} does not say how many dimensions its input {shown(unknown[0])} has. Give its shape, for example "
            f"with shapes={{{shown(unknown[0])!r}: (1, 128)}} or --shape {shown(unknown[0])}=1x128."
        )

    def size(dim: Dim, unnamed: str) -> Size:
        return dim if isinstance(dim, int) else sizes[dim] if dim in sizes else Symbol(dim or unnamed).dim

    opened = {
        name: tuple(size(dim, f"{name}[{n}]") for n, dim in enumerate(dims or ())) for name, dims in inputs.items()
    }
    return {**opened, **shapes}


def dims(infos: Sequence[onnx.ValueInfoProto], shapes: Mapping[str, Shape]) -> dict[str, Size]:
    """What each dimension that the model leaves open has become."""
    return {
        dim or f"{info.name}[{n}]": size
        for info in infos
        for n, (dim, size) in enumerate(zip(declared(info) or (), shapes.get(info.name, ())))
        if not isinstance(dim, int)
    }


def _whole(key: str, value: Any) -> int:
    with suppress(TypeError):
        if operator.index(value) >= 0:
            return operator.index(value)
    raise ModelError(f"The sizes for {key!r} must be whole numbers, not {value!r}.")


def parameters(model: Model, params: Mapping[str, Any]) -> dict[str, Edge]:
    """The inputs, or weights, that the user fixes."""
    graph = model.proto.graph
    known: dict[str, tuple[int, Sequence[Dim] | None]]
    known = {tensor.name: (tensor.data_type, tensor.dims) for tensor in graph.initializer}
    known |= {each.values.name: (each.values.data_type, each.dims) for each in graph.sparse_initializer}
    known |= {info.name: (info.type.tensor_type.elem_type, declared(info)) for info in graph.input}
    values = {}
    for name, data in params.items():
        if name not in known:
            listing = ", ".join(shown(info.name) for info in graph.input[:20])
            raise ModelError(f"params has {name!r}, but {model.name} has no such input. It has {listing}.")
        (element, dims), array = known[name], np.asarray(on_host(name, data))
        dtype = dtype_of(element)
        if not hasattr(data, "dtype") and dtype in DTYPES and np.can_cast(array.dtype, dtype, "same_kind"):
            array = array.astype(dtype)
        if array.dtype.name != dtype or not _fits(dims, array.shape):
            raise ModelError(
                f"params[{name!r}] is {array.dtype} {list(array.shape)}, but must be {dtype} {show(dims)}."
            )
        values[name] = constant(array, dtype if dtype in DTYPES else None)
    return values


def _fits(dims: Sequence[Dim] | None, shape: Shape) -> bool:
    return dims is None or (
        len(dims) == len(shape) and all(not isinstance(a, int) or a == b for a, b in zip(dims, shape))
    )
