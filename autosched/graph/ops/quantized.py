"""Between codes and the numbers that they stand for: `(code - zero) * scale`.

Weights that are widened or dequantised are *deferred*: their node is not folded, so that they can stay narrow.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.fold import make
from autosched.graph.ir import Copy, Edge, Kind, Node, NodeOp, constant
from autosched.graph.ops.base import Map, div, spread_over, sub
from autosched.graph.ops.elementwise import cast, cast_to, equal, maximum, minimum, where
from autosched.graph.ops.movement import take
from autosched.graph.ops.reductions import reduce
from autosched.graph.stages import Expr, Reader, compute
from autosched.graph.view import Order, Shape, View
from autosched.te.dim import is_fixed
from autosched.te.dtype import FLOAT32, INT32, UINT8


def _decoded(code: Expr, zero: Expr, scale: Expr) -> Expr:
    """With a scale of int32, so is the result."""
    dtype = FLOAT32 if scale.dtype.is_half else scale.dtype
    return (code.astype(dtype) - zero.astype(dtype)) * scale


def _encoded(x: Expr, zero: Expr) -> Expr:
    return (te.round(x) + zero.astype(x.dtype)).astype(zero.dtype)  # The cast saturates.


# Rounding to a code is a jump, but one whose own error dwarfs those that the numerical policy guards against.
DEQUANTIZE = Map("dequantize", _decoded)
QUANTIZE = Map("quantize", lambda x, zero, scale: _encoded(x / scale, zero), smooth=True)
ENCODE = Map("quantize", _encoded, smooth=True)
"""Of a value that is already divided by its scale."""


@dataclass(frozen=True)
class Unpack(NodeOp):
    """The codes that share a byte, lowest bits first, along a dimension in which the operand has one element."""

    kind = Kind.LIGHT
    name = "unpack"

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        [packed] = operands
        [dim] = [dim for dim, extent in enumerate(packed.shape) if extent != shape[dim]]

        def element(*at: Expr) -> Expr:
            return unpacked(packed[(*at[:dim], 0, *at[dim + 1 :])], at[dim], int(shape[dim]))

        return compute(shape, order, element, self.name)


def unpacked(byte: Expr, part: Expr, parts: int) -> Expr:
    """One of the codes in a byte, as int32."""
    if parts == 1:
        return byte.astype(INT32)
    bits = 8 // parts
    places = te.table([1 << bits * n for n in range(parts)], INT32, "places")  # A table makes the part's loop unroll.
    return byte.astype(INT32) // places[part] & (1 << bits) - 1


def parameter(edge: Edge) -> Edge:
    """A scale or a zero point. It is no literal, so that layers share tasks, and calibrating again keeps their keys."""
    return spread_over(edge.array, edge.shape) if edge.is_known else edge


def _is_weights(x: Edge) -> bool:
    return x.source.from_weights and is_fixed(*x.shape) and sum(extent != 1 for extent in x.shape) > 1


def dequantize(codes: Edge, zero: Edge, scale: Edge) -> Edge:
    if not (_is_weights(codes) and codes.size and zero.is_known and scale.is_known) or (
        codes.is_known and codes.dtype.bits > 16
    ):
        return DEQUANTIZE(codes, zero, scale)
    operands = tuple(each.broadcast(codes.shape) for each in (codes, zero, scale))
    return Node(DEQUANTIZE, operands, codes.shape, FLOAT32 if scale.dtype.is_half else scale.dtype).edge


def widened(x: Edge) -> Edge:
    """Half floats as float32."""
    if not x.dtype.is_half:
        return x
    if x.is_known and x.literal is not None:
        return cast(x, FLOAT32)
    whole = x.source.edge
    wide = Node(cast_to(FLOAT32), (whole,), whole.shape, FLOAT32).edge if _is_weights(whole) else cast(whole, FLOAT32)
    return wide.through(x.view)


def dequantize_blocks(codes: np.ndarray, zero: np.ndarray, scale: np.ndarray, axis: int, bits: int) -> Edge:
    """Weights in whole blocks along `axis`, with a zero point and a scale for each. Codes share bytes if they can.

    A block's first codes take the lowest bits of its bytes, so that a word of bytes gives neighbours at one stroke.
    """
    before, blocks, after = codes.shape[:axis], scale.shape[axis], codes.shape[axis + 1 :]
    count = 8 // bits if bits < 8 and codes.shape[axis] // blocks % (8 // bits) == 0 else 1
    split = codes.reshape(*before, blocks, count, -1, *after)
    stored = constant(split)
    if count > 1:
        shift = (codes.dtype.kind == "i") << bits - 1  # Without a sign, they are unpacked by a shift and a mask.
        places = np.arange(0, 8, bits, dtype=UINT8).reshape(-1, 1, *[1] * len(after))
        packed = constant(((split + shift).astype(UINT8) << places).sum(axis + 1, UINT8, keepdims=True))
        stored, zero = Node(Unpack(), (packed,), split.shape, INT32).edge, zero + shift
    if (zero == zero.flat[0]).all():
        zero = zero.reshape(-1)[:1].reshape([1] * zero.ndim)
    zeros, scales = (constant(np.expand_dims(each, (axis + 1, axis + 2))) for each in (zero, scale))
    return dequantize(stored, zeros, scales).reshape(codes.shape)


def dynamically_quantized(x: Edge) -> tuple[Edge, Edge, Edge]:
    """uint8 codes that span the tensor's values and 0, with their scale and zero point."""
    low, high = (
        pair(reduce(name, x, range(x.rank)), 0).reshape(()) for name, pair in (("min", minimum), ("max", maximum))
    )
    scale = where(equal(span := sub(high, low), 0), 1, div(span, 255))
    zero = QUANTIZE(sub(0, low), constant(0, UINT8), scale)
    return QUANTIZE(x, zero, scale), scale, zero


def varies_along(x: Edge, dims: Collection[int]) -> bool:
    return any(digit.stride for dim in dims for digit in x.view.dims[dim])


def without_broadcasts(x: Edge) -> Edge:
    """With one element along each dimension in which it does not vary."""
    dims = tuple(dim if varies_along(x, [n]) else () for n, dim in enumerate(x.view.dims))
    return Edge(x.source, View(dims, x.view.offset))


def take_rows(x: Edge, indices: Edge) -> Edge:
    """`take` along the first dimension. Of a deferred table, only the rows that are taken are widened."""
    node = x.source
    if x.is_deferred and x.rank == 2 and x.shape[0] == node.shape[0] and x.size != node.edge.size:
        filled_up = node.edge.reshape([x.shape[0], node.edge.size // x.shape[0]])  # to whole blocks
        if x == filled_up.slice(1, 0, x.shape[1]):
            return take_rows(filled_up, indices).slice(indices.rank, 0, x.shape[1])
    if (
        not x.is_deferred
        or indices.is_constant
        or x.view != View.dense(x.shape)
        or not isinstance(node.op, Map | Unpack)
        or (x.shape[0], x.size) != (node.shape[0], node.edge.size)
    ):
        return take(x, indices, 0)
    operands = []
    for each in node.operands:
        small = without_broadcasts(each)
        rows = take_rows(small, indices) if varies_along(each, [0]) else small.reshape(small.shape[1:])
        operands.append(rows.broadcast([*indices.shape, *each.shape[1:]]))
    taken = make(node.op, operands, [*indices.shape, *node.shape[1:]], node.dtype)
    if x.shape == node.shape:
        return taken
    shape = [*indices.shape, *x.shape[1:]]  # A copy, or all that follows would get loops over the table's blocks.
    return make(Copy(), [taken.reshape(shape)], shape, node.dtype)
