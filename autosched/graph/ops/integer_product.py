"""A product of dequantised operands as a product of their codes, zero-point terms and one scale.

Σ (x − zx)·sx · (w − zw)·sw   =   (Σ x·w − zx·Σ w − zw·Σ (x − zx)) · sx·sw
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autosched.graph.ir import Edge, Node, constant
from autosched.graph.ops.base import Contract, Map, Product, mul, spread_over
from autosched.graph.ops.conv import Conv
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.quantized import varies_along, without_broadcasts
from autosched.graph.view import Shape, View
from autosched.te.dtype import FLOAT32, INT8, INT16, INT32, UINT8
from autosched.te.ranges import is_inside, limits

SAFE_WEIGHT = 64
"""Two products of such a weight and a byte fit 16 bits."""
_EXACT_TERMS = 256  # float32 holds any sum of so many products of two differences of bytes

_less_product = Map("sub", lambda total, a, b: total - a.astype(INT32) * b)


class Codes(NamedTuple):
    """Three edges of one shape."""

    codes: Edge
    zero: Edge
    scale: Edge


def integer_product(node: Node, x: Codes | Edge, weights: Codes) -> Edge | None:
    """The result of `node`, without its bias. None where a scale varies along the sum.

    An `x` that is not quantised is multiplied by the weights' codes in its own type.
    """
    op, shape = node.op, node.shape
    if not isinstance(op, Contract | Conv) or not weights.codes.is_known:
        return None
    axes = op.axes(node, 1)
    scale, zero = (_along(each, axes, shape) for each in (weights.scale, weights.zero))
    if not (scale and zero):
        return None
    centred = weights.codes.array.astype(INT32 if weights.codes.dtype.bits > 8 else INT16) - weights.zero.compact
    if isinstance(x, Edge):
        fits = node.dtype.is_float and (stored := _narrowest(centred)).itemsize < node.dtype.itemsize
        return mul(op.apply(x, spread_over(stored, stored.shape), shape), scale) if fits else None
    own = op.axes(node, 0) if isinstance(op, Contract) else [0, *[None] * (len(shape) - 1)]
    x_scale = _along(x.scale, own, shape)
    x_zero = _along(x.zero, own if isinstance(op, Contract) else [None] * len(shape), shape)
    if not (x_scale and x_zero) or x.codes.dtype not in (INT8, UINT8) or weights.codes.dtype.bits > 8:
        return None
    if isinstance(op, Conv) and x.codes.shape[2] == 1 and centred.size // (shape[1] * shape[2]) <= _EXACT_TERMS:
        # No dot instruction runs across a depthwise window, and integers multiply no faster than floats.
        total = _product(op, x, _narrowest(centred), np.zeros(_summed(centred, axes, shape).shape, FLOAT32), shape)
    elif is_inside((centred.min(), centred.max()), limits(INT8)):
        total = _centred_product(op, axes, x, x_zero, centred.astype(INT8), shape)
    else:
        middle = 128 * (weights.codes.dtype == UINT8)
        total = _centred_product(op, axes, x, x_zero, (weights.codes.array.astype(INT16) - middle).astype(INT8), shape)
        shared = [axis is None or axis in own or (isinstance(op, Conv) and axis == 1) for axis in axes]
        ones = np.ones([extent if kept else 1 for extent, kept in zip(centred.shape, shared)], INT8)
        narrow = tuple(1 if dim in axes and not shared[list(axes).index(dim)] else n for dim, n in enumerate(shape))
        sums = _centred_product(op, axes, x, without_broadcasts(x_zero), ones, narrow)
        total = _less_product(total, sums, spread_over(zero.compact.astype(INT32) - middle, shape))
    if not node.dtype.is_float:
        return cast(total, node.dtype)
    return mul(cast(total, node.dtype), mul(without_broadcasts(x_scale), without_broadcasts(scale)))


def _narrowest(values: np.ndarray) -> np.ndarray:
    own = values.min(), values.max()
    return values.astype(next(each for each in (INT8, INT16, INT32) if is_inside(own, limits(each))))


def _along(x: Edge, axes: Sequence[int | None], shape: Shape) -> Edge | None:
    """An operand's scale or zero point in the result's shape, unless it varies along a dimension that is summed."""
    if varies_along(x, [dim for dim, axis in enumerate(axes) if axis is None]):
        return None
    own, still = dict(zip(axes, x.view.dims, strict=True)), View.strided(shape, [0] * len(shape)).dims
    return Edge(x.source, View(tuple(own.get(n, dim) for n, dim in enumerate(still)), x.view.offset))


def _summed(weights: np.ndarray, axes: Sequence[int | None], shape: Shape) -> np.ndarray:
    """The sum of each result's weights, ready to broadcast."""
    kept = [axis for axis in axes if axis is not None]
    sums = weights.sum(tuple(dim for dim, axis in enumerate(axes) if axis is None), INT32)
    return np.reshape(sums.transpose(np.argsort(kept)), [n if dim in kept else 1 for dim, n in enumerate(shape)] or 1)


def _centred_product(
    op: Product, axes: Sequence[int | None], x: Codes, zero: Edge, weights: np.ndarray, shape: Shape
) -> Edge:
    """Σ (x − zero)·weights, in int32."""
    sums = _summed(weights, axes, shape)
    if is_inside((weights.min(), weights.max()), (-SAFE_WEIGHT, SAFE_WEIGHT)):
        op = dataclasses.replace(op, largest_weight=SAFE_WEIGHT)
    if zero.is_constant and zero.compact.size == 1:
        return _product(op, x, weights, -zero.compact.item() * sums, shape)
    return _less_product(_product(op, x, weights, np.zeros_like(sums), shape), zero, spread_over(sums, shape))


def _product(op: Product, x: Codes, weights: np.ndarray, bias: np.ndarray, shape: Shape) -> Edge:
    operands = [
        x.codes,
        spread_over(weights, weights.shape),
        spread_over(bias, shape),
        *[x.zero] * isinstance(op, Conv),
    ]
    return Node(op, tuple(operands), shape, constant(bias).dtype).edge
