"""Operators that move elements in ways that a view cannot: concatenation, padding and the gathers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.conditions import require, require_equal, simplest
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant, filled
from autosched.graph.ops.base import Concat
from autosched.graph.ops.sizes import Formula
from autosched.graph.stages import Expr, Reader, compute, padded
from autosched.graph.trace import bound
from autosched.graph.view import Order, Shape, View
from autosched.te.dim import Size, is_fixed, maximum, minimum
from autosched.te.dtype import INT64


def concat(pieces: Sequence[Edge], axis: int) -> Edge:
    first = pieces[0]
    pieces = [piece for piece in pieces if piece.size] or pieces
    misfit, extents = "the pieces differ in type, or in shape on another axis", list(zip(*(x.shape for x in pieces)))
    if len({(piece.rank, piece.dtype) for piece in pieces}) > 1:
        raise ValueError(misfit)
    shape = [sum(own) if dim == axis else simplest(*own) for dim, own in enumerate(extents)]
    for dim, extent in ((dim, extent) for dim, own in enumerate(extents) if dim != axis for extent in own):
        require_equal(extent, shape[dim], misfit if is_fixed(extent) else f"cannot join {extent} and {shape[dim]}")
    if all(piece.is_known for piece in pieces):
        return constant(np.concatenate([piece.array for piece in pieces], axis))
    return pieces[0] if len(pieces) == 1 else make(Concat(axis), pieces, shape, first.dtype)


@dataclass(frozen=True)
class Pad(NodeOp):
    """The second operand is the scalar to fill with."""

    kind = Kind.LIGHT
    name = "pad"
    before: tuple[Size, ...]

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        return padded(operands[0], self.before, shape, operands[1][()], order)


def pad(x: Edge, before: Sequence[Size], after: Sequence[Size], mode: str, fill: Edge) -> Edge:
    """`mode` is one of NumPy's. Negative amounts cut."""
    widths = [(bound(maximum(a, 0), 1), bound(maximum(b, 0), 1)) for a, b in zip(before, after, strict=True)]
    shape = [extent + start + end for extent, start, end in zip(x.shape, before, after, strict=True)]
    for axis, (start, end) in enumerate(zip(before, after, strict=True)):
        left = x.shape[axis] - maximum(-start, 0) - maximum(-end, 0)
        if not is_fixed(left):
            require(shape[axis] if mode == "constant" else left, "the padding cuts off more than there is")
        if mode == "constant":
            shape[axis] = bound(shape[axis], x.shape[axis] + 2)
        x = x.slice(axis, bound(maximum(-start, 0), 0), bound(maximum(left, 0), x.shape[axis]))
    if mode != "constant":
        for axis, width in enumerate(widths):
            x = take(x, _padded_positions(x.shape[axis], width, mode), axis) if any(width) else x
        return x
    if x.size == 0:
        return fill.broadcast(shape)
    return x if tuple(shape) == x.shape else make(Pad(tuple(start for start, _ in widths)), [x, fill], shape, x.dtype)


def _padded_positions(extent: Size, width: tuple[Size, Size], mode: str) -> Edge:
    if is_fixed(extent, *width):
        return constant(np.pad(np.arange(int(extent)), width, mode))  # type: ignore[call-overload]
    require(extent - minimum(sum(width), 1), f"there is nothing to pad with in the mode {mode!r}")
    return Formula("positions", _PADDED[mode], (extent, width[0]), INT64).over(extent + sum(width))


_PADDED = {
    "edge": lambda n, start, at: te.min(te.max(at - start, 0), n - 1),
    "wrap": lambda n, start, at: (at - start) % n,
    "reflect": lambda n, start, at: n - 1 - te.abs((at - start) % (2 * n - 2) - (n - 1)),
}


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

            def looked_up(extent: Size) -> Expr:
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


def gather(data: Edge, along: Sequence[int | None], indices: Sequence[Edge], shape: Sequence[Size]) -> Edge:
    """See `Gather`. The indices are broadcast to `shape`."""
    if 0 in shape:
        return filled(0, shape, data.dtype)
    if any(not index.dtype.is_integer for index in indices):
        raise ValueError("indices must be integers")
    for dim, extent in zip(along, data.shape, strict=True):
        if dim is not None or extent == 0:
            require(-1 if dim is None else extent - shape[dim], "the data is smaller than the indices need")
    indices = [index.broadcast(shape) for index in indices]
    wraps = not all(index.is_constant for index in indices)
    extents = [extent for dim, extent in zip(along, data.shape, strict=True) if dim is None]
    if not wraps:
        known = [_in_range(index.compact, extent) for index, extent in zip(indices, extents, strict=True)]
        if view := _as_view(data.shape, along, known, shape):
            return data.through(view)
        if not (wraps := any(index.dtype == object for index in known)):
            indices = [constant(index).broadcast(shape) for index in known]
    elif len(indices) == 1 and (view := _counted_view(data.shape, along, indices[0])):
        return data.through(view)
    return make(Gather(tuple(along), wraps), [data, *indices], shape, data.dtype)


def take(data: Edge, indices: Edge, axis: int) -> Edge:
    """As NumPy's."""
    after = data.rank - axis - 1
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    along = [*range(axis), None, *range(len(shape) - after, len(shape))]
    return gather(data, along, [indices.reshape([*indices.shape, *[1] * after])], shape)


def _counted_view(source: Shape, along: Sequence[int | None], index: Edge) -> View | None:
    """Positions that count up to an open size are a slice too, and limit that size."""
    match index.source:
        case Node(op=Formula(name="iota", settings=(int(start), int(step))), shape=(count,)) if start >= 0 < step:
            if index.view.axes(index.source.shape) is None:
                return None
        case _:
            return None
    steps, extent = View.dense(source).strides, source[along.index(None)]
    require(extent - 1 - start - step * (count - 1), f"a position is outside a dimension of {extent}")
    strides = [each * step * steps[along.index(None)] for each in index.view.strides]
    for axis, stride in zip(along, steps, strict=True):
        if axis is not None:
            strides[axis] += stride
    return View.strided(index.shape, strides, start * steps[along.index(None)])


def _in_range(index: np.ndarray, extent: Size) -> np.ndarray:
    """Counted from the start. Those from the end of an open dimension are objects."""
    index = index.astype(INT64)
    if not is_fixed(extent):
        for each in (int(index.max()), int(index.min())):
            require(extent - max(each + 1, -each), f"the index {each} is outside a dimension of {extent}")
        return index if index.min() >= 0 else np.where(index < 0, index.astype(object) + extent, index)
    if (outside := index[(index < -extent) | (index >= extent)]).size:
        raise ValueError(f"the index {outside[0]} is outside a dimension of {extent}")
    return index % extent


def _as_view(
    source: Shape, along: Sequence[int | None], indices: list[np.ndarray], shape: Sequence[Size]
) -> View | None:
    """Evenly spaced indices are only a slice."""
    steps = View.dense(source).strides
    indexed = [step for dim, step in zip(along, steps, strict=True) if dim is None]
    positions = np.asarray(sum(index * step for index, step in zip(indices, indexed, strict=True)))
    strides: list[Size] = [0] * len(shape)
    for dim in range(len(shape)):
        if (differences := np.diff(positions, axis=dim)).size:
            strides[dim] = differences.item(0)
            if (differences != strides[dim]).any():
                return None
    for axis, step in zip(along, steps, strict=True):
        if axis is not None:
            strides[axis] += step
    return View.strided(shape, strides, positions.item(0))
