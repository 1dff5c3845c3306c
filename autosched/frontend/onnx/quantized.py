"""Quantised operators. Each is spelled as dequantise, compute, quantise; a graph pass makes integer products."""

import dataclasses

import numpy as np

from autosched.frontend.onnx import layers
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.frontend.onnx.types import carrier_of, dtype_of, supported
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import mul
from autosched.graph.ops.elementwise import cast, maximum, minimum
from autosched.graph.ops.movement import take
from autosched.graph.ops.products import matmul
from autosched.graph.ops.quantized import (
    QUANTIZE,
    dequantize,
    dequantize_blocks,
    dynamically_quantized,
    parameter,
    widened,
)
from autosched.graph.view import Shape
from autosched.te.dtype import FLOAT32, INT32, UINT8, DType

_INTEGERS = "integer codes; those of 2 and 4 bits only as weights or between nodes"


def carried(x: Edge) -> Edge:
    """Constant codes of under 8 bits, one to a byte."""
    if x.is_known and x.dtype != carrier_of(x.dtype):
        return constant(x.array.astype(carrier_of(x.dtype)))
    supported(x.dtype)
    return x


def check_scale(scale: Edge, name: str, may_be_zero: bool = False) -> Edge:
    """A block of weights that are all zero may have that scale."""
    if scale.is_known:
        values = scale.compact.astype(np.float64)
        if (bad := values[~np.isfinite(values) | ((values == 0) & (not may_be_zero))]).size:
            raise ValueError(f"its scale `{name}` holds {bad[0]:g}, but a scale must be finite and not zero")
    return scale


def fitted(given: Edge, shape: Shape, axis: int | None, name: str, block: int = 0) -> Edge:
    """A scale or a zero point, ready to broadcast to `shape`. Without an `axis`, it must broadcast as it is."""
    given = parameter(carried(given))
    if given.size == 1 and not block:
        return given.reshape([1] * len(shape))
    if axis is None:
        if given.rank == len(shape) and all(n in (1, extent) for n, extent in zip(given.shape, shape)):
            return given
        raise ValueError(f"its input `{name}` has the shape {list(given.shape)}, which does not fit {list(shape)}")
    axis = normalized(axis, len(shape))
    wanted = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]) if block else (shape[axis],)
    if given.shape != wanted:
        needs = f"{list(wanted)}, for blocks of {block}" if block else f"one element, or {list(wanted)}"
        raise ValueError(f"its input `{name}` has the shape {list(given.shape)}, but needs {needs} along axis {axis}")
    if block:
        return take(given, constant(np.arange(int(shape[axis])) // block), axis)
    return given.reshape([extent if dim == axis else 1 for dim, extent in enumerate(shape)])


def parameters(
    site: Site, x: Edge, at: tuple[int | None, int], dtype: DType, axis: int | None = None, block: int = 0
) -> tuple[Edge, Edge]:
    """The zero point and the scale for `x`. `at` has the positions of the scale, if there is one, and of the zero."""

    def one(position: int, edge: Edge) -> Edge:
        own = block if site.optional(position) else 0
        return fitted(edge, x.shape, axis if edge.rank == 1 or own else None, site.name_of(position), own)

    zero = one(at[1], site.optional(at[1]) or constant(0, dtype))
    if not (dtype.is_integer and zero.dtype.is_integer):
        raise ValueError("codes and zero points must be integers")
    if at[0] is None:
        return zero, constant(1, INT32)
    scale = cast(widened(carried(site[at[0]])), FLOAT32)
    return zero, one(at[0], check_scale(scale, site.name_of(at[0])))


def decoded(site: Site, position: int, axis: int | None = None, at: tuple[int | None, int] | None = None) -> Edge:
    """An input's numbers. By default its scale and its zero point are the next two."""
    codes = carried(site[position])
    return dequantize(codes, *parameters(site, codes, at or (position + 1, position + 2), codes.dtype, axis))


def encoded(site: Site, x: Edge, position: int, dtype: DType) -> Edge:
    """Codes of `x`, by the scale at `position` and the zero point after it, or else of `dtype`."""
    return QUANTIZE(x, *parameters(site, x, (position, position + 1), dtype))


def _block_size(site: Site) -> int:
    if (block := int(site.attributes.get("block_size", 0))) < 0:
        raise ValueError("its block_size is negative")
    return block


@converts("QuantizeLinear", limits=_INTEGERS, narrow=True)
def quantize_linear(site: Site) -> Edge:
    x, zero, stated = widened(site[0]), site.optional(2), site.attributes.get("output_dtype")
    dtype = zero.dtype if zero else dtype_of(stated) if stated else UINT8
    x = x if x.dtype.is_float else cast(x, FLOAT32)
    axis, block = site.attributes.get("axis", 1), _block_size(site)
    codes = QUANTIZE(x, *parameters(site, x, (1, 2), supported(carrier_of(dtype)), axis, block))
    if dtype.bits >= 8:
        return codes
    least = -(dtype.kind == "int") << dtype.bits - 1
    return minimum(maximum(codes, least), least + (1 << dtype.bits) - 1)


@converts("DequantizeLinear", limits=_INTEGERS, narrow=True)
def dequantize_linear(site: Site) -> Edge:
    codes, axis, block = carried(site[0]), site.attributes.get("axis", 1), _block_size(site)
    if block and codes.size and all(each.is_known for each in site.all):
        return blocked(site, site[0].dtype.bits, codes.array, normalized(axis, codes.rank), block, (1, 2))
    return dequantize(codes, *parameters(site, codes, (1, 2), codes.dtype, axis, block))


def blocked(
    site: Site, bits: int, codes: np.ndarray, axis: int, block: int, at: tuple[int, int], zero: np.ndarray | None = None
) -> Edge:
    """Constant weights. A last, short block is filled up, and cut off again."""
    blocks, extent = -(-codes.shape[axis] // block), codes.shape[axis]
    block = min(block, extent) if blocks == 1 else block
    wanted = (*codes.shape[:axis], blocks, *codes.shape[axis + 1 :])
    scale = check_scale(carried(site[at[0]]), site.name_of(at[0]), may_be_zero=True).array
    if zero is None:
        zero = carried(given).array if (given := site.optional(at[1])) else np.zeros(wanted, codes.dtype)
    for position, array in zip(at, (scale, zero)):
        if array.shape not in (wanted, (np.prod(wanted),)):
            raise ValueError(
                f"its input `{site.name_of(position)}` has the shape {list(array.shape)}, but needs {list(wanted)}, "
                f"for blocks of {block} along axis {axis}"
            )
    codes = np.pad(codes, [(0, (blocks * block - extent) * (dim == axis)) for dim in range(codes.ndim)])
    return dequantize_blocks(codes, zero.reshape(wanted), scale.reshape(wanted), axis, bits).slice(axis, 0, extent)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(site: Site) -> tuple[Edge, Edge, Edge]:
    return dynamically_quantized(site[0])


def with_inputs(site: Site, *inputs: Edge | None, **attributes: object) -> Site:
    """For the converter of the float operator."""
    return dataclasses.replace(site, values=inputs, input_names=(), attributes={**site.attributes, **attributes})


@converts("MatMulInteger")
def matmul_integer(site: Site) -> Edge:
    return matmul(decoded(site, 0, -2, (None, 2)), decoded(site, 1, -1, (None, 3)))


@converts("ConvInteger")
def conv_integer(site: Site) -> Edge:
    return layers.convolution(with_inputs(site, decoded(site, 0, None, (None, 2)), decoded(site, 1, 0, (None, 3))))


@converts("QLinearMatMul", limits="integer codes")
def qlinear_matmul(site: Site) -> Edge:
    return encoded(site, matmul(decoded(site, 0, -2), decoded(site, 3, -1)), 6, site[0].dtype)


def whole_bias(site: Site, position: int, scales: tuple[int, int]) -> Edge | None:
    """An int32 bias counts in the product of both operands' scales."""
    bias, (a, b) = site.optional(position), (widened(site[n]).reshape([site[n].size]) for n in scales)
    return bias and mul(cast(bias, FLOAT32), mul(a, b))


@converts("QLinearConv")
def qlinear_conv(site: Site) -> Edge:
    result = layers.convolution(with_inputs(site, decoded(site, 0), decoded(site, 3, 0), whole_bias(site, 8, (1, 4))))
    return encoded(site, result, 6, site[0].dtype)
