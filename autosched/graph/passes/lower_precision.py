"""`precision=`: narrowing the products of a float model."""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from autosched.errors import ArgumentError
from autosched.graph.ir import Edge, Graph, Node, constant
from autosched.graph.ops.base import Contract, Product, add, mul, reciprocal, spread_over
from autosched.graph.ops.conv import Conv
from autosched.graph.ops.elementwise import absolute, cast, maximum
from autosched.graph.ops.integer_product import SAFE_WEIGHT, Codes, integer_product
from autosched.graph.ops.quantized import ENCODE, dequantize_blocks
from autosched.graph.ops.reductions import reduce
from autosched.graph.passes.align import align
from autosched.graph.passes.rewrite import rewrite
from autosched.te.dtype import BFLOAT16, FLOAT32, INT8, UINT8

PRECISIONS = ("bfloat16", "int8", "int4")
_FEWEST_TERMS = 32  # Shorter sums lose accuracy and gain no time, as depthwise ones do.
_BLOCK = 32
_DEAD = 2.0**-30  # of the largest scale. A dead channel's own would make denormal products, which are slow.
_TINY = float(np.finfo(FLOAT32).tiny)


def lower_precision(graph: Graph, precision: str | None) -> Graph:
    if precision is None:
        return graph
    if precision not in PRECISIONS:
        raise ArgumentError(f"precision must be one of {', '.join(PRECISIONS)}, or None; not {precision!r}.")
    rounded, by_row = functools.cache(_rounded), functools.cache(_by_row)  # once for all the layers that read a tensor

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        if not isinstance(node.op, Product) or len(node.operands) != 3 or node.dtype != FLOAT32:
            return None
        x, weights, bias = node.operands
        is_depthwise = isinstance(node.op, Conv) and x.shape[2] == 1
        if not weights.dtype.is_float or is_depthwise or weights.size < _FEWEST_TERMS * bias.compact.size:
            return None
        if precision == "bfloat16":
            narrow = spread_over(weights.array.astype(BFLOAT16), weights.shape)
            return Node(node.op, (rounded(x), narrow, bias), node.shape, FLOAT32).edge
        if not isinstance(node.op, Contract | Conv) or not np.isfinite(values := weights.array.astype(FLOAT32)).all():
            return None
        total = _in_four_bits(node, values) if precision == "int4" else _in_eight_bits(node, values, by_row)
        return total and add(total, bias)

    return align(rewrite(graph, rule))


def _rounded(x: Edge) -> Edge:
    whole = x.source.edge
    return cast(whole, BFLOAT16).through(x.view) if x.size == whole.size else cast(x, BFLOAT16)


def _summed_dims(node: Node, position: int) -> tuple[int, ...]:
    return tuple(dim for dim, axis in enumerate(node.op.axes(node, position)) if axis is None)


def _by_row(x: Edge, dims: tuple[int, ...]) -> Codes:
    """Each row's largest magnitude becomes 127, about a zero point of 128. An infinite one keeps its sign."""
    scale, zero = maximum(mul(reduce("max", absolute(x), dims), 1 / 127), _TINY), constant(128, UINT8)
    codes = ENCODE(mul(x, maximum(reciprocal(scale), _TINY)), zero)
    return Codes(codes, zero.broadcast(x.shape), scale.broadcast(x.shape))


def _by_channel(node: Node, weights: np.ndarray, largest: int) -> Codes:
    scale = np.abs(weights).max(_summed_dims(node, 1), keepdims=True) / largest
    scale = np.maximum(scale, max(scale.max() * _DEAD, _TINY))
    parts = np.rint(weights / scale).astype(INT8), np.zeros([1] * weights.ndim, INT8), scale
    return Codes(*(spread_over(each, weights.shape) for each in parts))


def _in_eight_bits(node: Node, weights: np.ndarray, by_row: Callable[[Edge, tuple[int, ...]], Codes]) -> Edge | None:
    """A convolution's row is a whole image. With a bit less in the weights, every CPU's fastest way is exact."""
    x = node.operands[0]
    dims = _summed_dims(node, 0) if isinstance(node.op, Contract) else tuple(range(1, x.rank))
    return integer_product(node, by_row(x, dims), _by_channel(node, weights, SAFE_WEIGHT))


def _in_four_bits(node: Node, weights: np.ndarray) -> Edge | None:
    """Each block's extreme becomes -8. A convolution, or a sum that is no whole number of blocks, gets 8 bits."""
    axis = max((dim for dim in _summed_dims(node, 1) if weights.shape[dim] % _BLOCK == 0), default=None)
    if not isinstance(node.op, Contract) or axis is None:
        return integer_product(node, node.operands[0], _by_channel(node, weights, 127))
    blocks = weights.reshape(*weights.shape[:axis], -1, _BLOCK, *weights.shape[axis + 1 :])
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(axis + 1, keepdims=True), axis + 1)
    scale = (extreme / -8).astype(BFLOAT16)
    codes = np.clip(np.rint(blocks / np.where(scale == 0, 1, scale.astype(FLOAT32))), -8, 7).astype(INT8)
    zero = np.zeros([1] * weights.ndim, INT8)
    narrow = dequantize_blocks(codes.reshape(weights.shape), zero, scale.squeeze(axis + 1), axis, 4)
    return Node(node.op, (node.operands[0], narrow), node.shape, FLOAT32).edge
