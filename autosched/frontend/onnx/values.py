"""Sequences and optionals. Each is made of a few tensors, which is how it crosses a loop or leaves the network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import onnx

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.inputs import declared_dims
from autosched.frontend.onnx.types import element_of, supported
from autosched.graph.conditions import require, require_equal
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops.movement import concat, take
from autosched.graph.ops.quantized import widened
from autosched.graph.ops.sizes import sizes
from autosched.graph.trace import current, extent
from autosched.runtime.network.containers import MOST_DIMS, PRESENT, TABLE
from autosched.te.dim import Size, product, symbols_of
from autosched.te.dtype import INT64, DType

Dims = tuple[Size | None, ...]
"""The extents that all tensors of a sequence are known to share."""


@dataclass(frozen=True)
class Listed:
    """A sequence whose tensors are known one by one."""

    items: tuple[Edge, ...]
    dtype: DType


@dataclass(frozen=True)
class Packed:
    """A sequence of any length, laid out as `runtime.network.containers` describes."""

    data: Edge
    table: Edge
    kinds: frozenset[Dims | None]
    """What each of its tensors may be like. Of `None`, not even the rank is known."""

    @property
    def count(self) -> Size:
        return self.table.shape[0]

    def at(self, position: Edge) -> Edge:
        if None in self.kinds or len({len(each or ()) for each in self.kinds}) != 1:
            raise Unsupported("the tensors of its sequence have no one known rank", "declare their shape in the model")
        shared = [own[0] if len(set(own)) == 1 else None for own in zip(*(each or () for each in self.kinds))]
        start, *found = current().read(take(self.table, position, 0))
        misfit = "a tensor of its sequence does not have the declared shape"
        for have, want in zip(found, [*shared, -1]):
            if want is not None:
                require_equal(have, want, misfit)
        shape = [extent(have, reason=misfit) if want is None else want for have, want in zip(found, shared)]
        require(self.data.size - (start := extent(start, 0, misfit)) - product(shape), misfit)
        return self.data.slice(0, start, product(shape)).reshape(shape)

    def inserted(self, position: Size, item: Edge) -> Packed:
        if item.rank > MOST_DIMS:
            raise Unsupported(f"a tensor of its sequence has more than {MOST_DIMS} dimensions")
        if (item := widened(item)).dtype != self.data.dtype:
            raise ValueError("the tensors of its sequence differ in type")
        row = sizes([self.data.size, *item.shape, *[-1] * (MOST_DIMS - item.rank)]).reshape([1, 1 + MOST_DIMS])
        rows = [self.table.slice(0, 0, position), row, self.table.slice(0, position, self.count - position)]
        dims = tuple(n if set(symbols_of([n])) <= set(current().inputs) else None for n in item.shape)
        return Packed(concat([self.data, item.reshape([item.size])], 0), concat(rows, 0), self.kinds | {dims})

    def erased(self, position: Size) -> Packed:
        rows = [self.table.slice(0, 0, position), self.table.slice(0, position + 1, self.count - position - 1)]
        return replace(self, table=concat(rows, 0))


@dataclass(frozen=True)
class Maybe:
    present: Edge
    value: Edge | Listed | Packed


Value = Edge | Listed | Packed | Maybe


def empty_of(declared: onnx.TypeProto) -> Value:
    """A value of the type, with as little in it as can be."""
    match declared.WhichOneof("value"):
        case "tensor_type":
            shape = [n if isinstance(n, int) else 0 for n in declared_dims(declared) or ()]
            return filled(0, [0] if declared_dims(declared) is None else shape, supported(element_of(declared)))
        case "sequence_type" if (inner := declared.sequence_type.elem_type).HasField("tensor_type"):
            dims = (
                None if (own := declared_dims(inner)) is None else tuple(n if isinstance(n, int) else None for n in own)
            )
            return replace(packed(Listed((), supported(element_of(inner)))), kinds=frozenset([dims]))
        case "optional_type" if not isinstance(value := empty_of(declared.optional_type.elem_type), Maybe):
            return Maybe(constant(False), value)
    raise Unsupported("only tensors, sequences of tensors and optionals are supported")


def packed(sequence: Listed | Packed) -> Packed:
    if isinstance(sequence, Packed):
        return replace(sequence, data=widened(sequence.data))
    result = Packed(widened(filled(0, [0], sequence.dtype)), filled(0, [0, 1 + MOST_DIMS], INT64), frozenset())
    for item in sequence.items:
        result = result.inserted(result.count, item)
    return result


def portable(value: Value) -> Value:
    """As it goes through a variable: with a sequence packed, and half floats as wide as they are computed."""
    match value:
        case Edge():
            return widened(value)
        case Maybe(present, inner):
            return Maybe(present, portable(inner))  # type: ignore[arg-type]
    return packed(value)


def parts(value: Value) -> list[tuple[str, Edge]]:
    """Its tensors, each with its role."""
    match value:
        case Edge():
            return [("", value)]
        case Maybe(present, inner):
            return [*parts(inner), (PRESENT, present)]
    sequence = packed(value)
    return [("", sequence.data), (TABLE, sequence.table)]


def tensors(values: Sequence[Value]) -> list[Edge]:
    return [edge for value in values for _, edge in parts(value)]


def rebuilt(like: Value, edges: Iterator[Edge]) -> Value:
    """The opposite of `parts`."""
    match like:
        case Packed():
            return replace(like, data=next(edges), table=next(edges))
        case Maybe():
            return replace(like, value=rebuilt(like.value, edges), present=next(edges))  # type: ignore[arg-type]
    return next(edges)


def admitting(value: Value, other: Value) -> Value:
    """A `portable` value in a form that could hold the other too."""
    if isinstance(value, Maybe) or isinstance(other, Maybe):
        own, its = (x if isinstance(x, Maybe) else Maybe(constant(True), x) for x in (value, other))
        return replace(own, value=admitting(own.value, its.value))  # type: ignore[arg-type]
    if type(value) is not type(other):
        raise ValueError("it has a sequence and a tensor in the same place")
    return replace(value, kinds=value.kinds | other.kinds) if isinstance(value, Packed) else value  # type: ignore[union-attr]
