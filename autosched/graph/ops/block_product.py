"""A product with weights in blocks, as an integer product for each block. The activations are quantised likewise.

Σ x·(w − z)·s   =   Σ over blocks of (Σ code·w − z·Σ code) · step·s,   with x ≈ code·step
"""

from collections.abc import Sequence
from dataclasses import dataclass

from autosched import te
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant, times
from autosched.graph.ops.quantized import DEQUANTIZE, Unpack, unpacked, without_broadcasts
from autosched.graph.stages import Expr, Reader, compute, reduce_axes, reduced
from autosched.graph.view import Order, Shape, View
from autosched.te.dtype import FLOAT32, INT8, INT32, UINT8, DType
from autosched.te.ranges import limits

_LARGEST_BLOCK = 128  # Its sum is unrolled.
_LEAST_STEP = 1e-30  # Its reciprocal is finite.


@dataclass(frozen=True)
class BlockProduct(NodeOp):
    """Of `x[..., block, part, byte]`, `codes[column, block, byte]` and `scales[column, block]`. Each byte holds a code
    of every part. Without a common `zero`, a last operand has one for each scale."""

    kind = Kind.HEAVY
    name = "matmul"
    zero: int | None
    rounded_to: DType = INT8

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        x, codes, scales, *zeros = operands
        *_, blocks, parts, width = x.shape

        def over_block(name: str, reducer: Expr, term: Reader) -> Reader:
            inner = reduce_axes([parts, width])
            return staged(name, lambda *at: reduced(reducer, term[(*at, *inner)], inner), x.shape[:-2])

        def staged(name: str, body: Expr, own: Shape = x.shape) -> Reader:
            return compute(own, range(len(own)), body, name)

        top = over_block("max", te.max, staged("abs", lambda *at: te.abs(x[at])))
        step = staged("step", lambda *at: te.max(top[at] * (1 / limits(self.rounded_to)[1]), _LEAST_STEP), top.shape)
        rate = staged("rate", lambda *at: 1 / step[at], top.shape)
        own = staged("quantize", lambda *at: te.round(x[at] * rate[at[:-2]]).astype(self.rounded_to))
        total = over_block("sum", te.sum, staged("wide", lambda *at: own[at].astype(INT32)))
        offset = total if zeros else staged("offset", lambda *at: total[at] * self.zero, top.shape)
        byte, part, block = reduce_axes([width, parts, blocks])

        def dot(*at: Expr) -> Expr:
            *row, column, number = at
            weight = unpacked(codes[column, number, byte], part, int(parts))
            return reduced(te.sum, own[(*row, number, part, byte)].astype(INT32) * weight, [byte, part])

        dots = staged("dot", dot, (*shape, blocks))

        def element(*at: Expr) -> Expr:
            here, column = (*at[:-1], block), at[-1]
            less = offset[here] * zeros[0][column, block].astype(INT32) if zeros else offset[here]
            factor = step[here] * scales[column, block].astype(FLOAT32)
            return reduced(te.sum, (dots[(*at, block)] - less).astype(FLOAT32) * factor, [block])

        return compute(shape, order, element, "product")

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        last = len(node.shape) - 1
        return [last, *[None] * (node.operands[position].rank - 1)] if position else [*range(last), None, None, None]

    def own_order(self, node: Node) -> Order:
        return View.dense(node.shape).order

    def describe(self, node: Node) -> str:
        blocks, parts, width = node.operands[0].shape[-3:]
        return f"int{8 // parts} blocks {blocks * parts * width}→{node.shape[-1]} ×{times(node.shape[:-1])}"


def block_product(x: Edge, weights: Edge, rounded_to: DType = INT8) -> Edge | None:
    """`x @ weights.T`, if those are unsigned codes in small blocks, as `dequantize_blocks` gives them."""
    node = weights.source
    if node.op != DEQUANTIZE or len(node.shape) != 4 or weights.view != View.dense(weights.shape) or not x.size:
        return None
    (columns, blocks, parts, width), (codes, zero, scale) = node.shape, node.operands
    codes = codes.source.operands[0] if isinstance(codes.source.op, Unpack) else codes
    if {codes.dtype, zero.dtype} != {UINT8} or x.dtype != FLOAT32 or parts * width > _LARGEST_BLOCK:
        return None
    common = zero.compact.item() if zero.compact.size == 1 else None
    each = [without_broadcasts(own).array.reshape(columns, blocks) for own in (scale, zero)[: 1 + (common is None)]]
    operands = x.reshape([*x.shape[:-1], blocks, parts, width]), codes.reshape([columns, blocks, width])
    return Node(
        BlockProduct(common, rounded_to), (*operands, *map(constant, each)), (*x.shape[:-1], columns), FLOAT32
    ).edge
