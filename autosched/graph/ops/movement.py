"""Operators that move elements in ways that a view cannot: concatenation, padding and the gathers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant
from autosched.graph.ops.base import Concat
from autosched.graph.stages import Expr, Reader, compute, padded
from autosched.graph.view import Order, Shape, View
from autosched.te.dtype import INT64


def concat(pieces: Sequence[Edge], axis: int) -> Edge:
    first = pieces[0]
    pieces = [piece for piece in pieces if piece.size] or pieces
    if len({(piece.shape[:axis], piece.shape[axis + 1 :], piece.dtype) for piece in pieces}) > 1:
        raise ValueError("the pieces differ in type, or in shape on another axis")
    if all(piece.is_constant for piece in pieces):
        return constant(np.concatenate([piece.array for piece in pieces], axis))
    shape = (*pieces[0].shape[:axis], sum(piece.shape[axis] for piece in pieces), *pieces[0].shape[axis + 1 :])
    return pieces[0] if len(pieces) == 1 else make(Concat(axis), pieces, shape, first.dtype)


@dataclass(frozen=True)
class Pad(NodeOp):
    """The second operand is the scalar to fill with."""

    kind = Kind.LIGHT
    name = "pad"
    before: tuple[int, ...]

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        return padded(operands[0], self.before, shape, operands[1][()], order)


def pad(x: Edge, before: Sequence[int], after: Sequence[int], mode: str, fill: Edge) -> Edge:
    """`mode` is one of NumPy's. Negative amounts cut."""
    shape = tuple(map(sum, zip(x.shape, before, after, strict=True)))
    for axis, (start, end) in enumerate(zip(before, after, strict=True)):
        x = x.slice(axis, range(max(-start, 0), x.shape[axis] - max(-end, 0)))
    widths = [(max(start, 0), max(end, 0)) for start, end in zip(before, after, strict=True)]
    if mode != "constant":
        for axis, width in enumerate(widths):
            x = take(x, constant(np.pad(np.arange(x.shape[axis]), width, mode)), axis)  # type: ignore[call-overload]
        return x
    if x.size == 0:
        return fill.broadcast(shape)
    return x if shape == x.shape else make(Pad(tuple(start for start, _ in widths)), [x, fill], shape, x.dtype)


@dataclass(frozen=True)
class Gather(NodeOp):
    """Each dimension of the data runs along with one of the result's, or else is indexed by the next operand."""

    kind = Kind.LOOKUP
    name = "gather"
    along: tuple[int | None, ...]
    wraps: bool
    """Whether an index may be negative, and then counts from the end."""

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        data = operands[0]

        def element(*at: Expr) -> Expr:
            indices = (operand[at].astype(INT64) for operand in operands[1:])

            def looked_up(extent: int) -> Expr:
                index = next(indices)
                return te.if_then_else(index < 0, index + extent, index) if self.wraps else index

            return data[[looked_up(n) if dim is None else at[dim] for dim, n in zip(self.along, data.shape)]]

        return compute(shape, order, element, self.name)

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        if position == 0 and len(self.along) != len(node.shape):
            return self.along
        return range(len(node.shape))

    def indexed_dims(self, position: int) -> list[int]:
        return [] if position else [dim for dim, axis in enumerate(self.along) if axis is None]


def gather(data: Edge, along: Sequence[int | None], indices: Sequence[Edge], shape: Sequence[int]) -> Edge:
    """See `Gather`. The indices are broadcast to `shape`."""
    if 0 in shape:
        return constant(np.empty(shape, data.dtype))
    if any(not index.dtype.is_integer for index in indices):
        raise ValueError("indices must be integers")
    if data.size == 0 or any(dim is not None and shape[dim] > n for dim, n in zip(along, data.shape, strict=True)):
        raise ValueError("the data is smaller than the indices need")
    indices = [index.broadcast(shape) for index in indices]
    wraps = not all(index.is_constant for index in indices)
    if not wraps:
        extents = [extent for dim, extent in zip(along, data.shape, strict=True) if dim is None]
        known = [_in_range(index.compact, extent) for index, extent in zip(indices, extents, strict=True)]
        if view := _as_view(data.shape, along, known, shape):
            return data.through(view)
        indices = [constant(index).broadcast(shape) for index in known]
    return make(Gather(tuple(along), wraps), [data, *indices], shape, data.dtype)


def take(data: Edge, indices: Edge, axis: int) -> Edge:
    """As NumPy's."""
    after = data.rank - axis - 1
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    along = [*range(axis), None, *range(len(shape) - after, len(shape))]
    return gather(data, along, [indices.reshape([*indices.shape, *[1] * after])], shape)


def scatter(data: Edge, places: tuple[np.ndarray, ...], updates: Edge) -> Edge:
    """`data` after `data[places] = updates`, as a gather from the two laid end to end."""
    outer, inner = data.shape[: len(places)], data.shape[len(places) :]
    sources = np.arange(math.prod(outer)).reshape(outer)
    written = sources[places]
    sources[places] = sources.size + np.arange(written.size).reshape(written.shape)
    both = concat([data.reshape([sources.size, *inner]), updates.reshape([written.size, *inner])], 0)
    return take(both, constant(sources), 0)


def _in_range(index: np.ndarray, extent: int) -> np.ndarray:
    index = index.astype(INT64)
    if (outside := index[(index < -extent) | (index >= extent)]).size:
        raise ValueError(f"the index {outside[0]} is outside a dimension of {extent}")
    return index % extent


def _as_view(
    source: Shape, along: Sequence[int | None], indices: list[np.ndarray], shape: Sequence[int]
) -> View | None:
    """Evenly spaced indices are only a slice."""
    steps = View.dense(source).strides
    indexed = [step for dim, step in zip(along, steps, strict=True) if dim is None]
    positions = np.asarray(sum(index * step for index, step in zip(indices, indexed, strict=True)))
    strides = [0] * len(shape)
    for dim in range(len(shape)):
        if (differences := np.diff(positions, axis=dim)).size:
            strides[dim] = int(differences.flat[0])
            if (differences != strides[dim]).any():
                return None
    for axis, step in zip(along, steps, strict=True):
        if axis is not None:
            strides[axis] += step
    return View.strided(shape, strides, int(positions.flat[0]))
