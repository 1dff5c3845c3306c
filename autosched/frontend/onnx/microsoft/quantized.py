"""The quantised operators: dequantise, compute in floats, quantise."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx import layers, quantized
from autosched.frontend.onnx.loops import at_step
from autosched.frontend.onnx.microsoft.signatures import converts_codes
from autosched.frontend.onnx.quantized import blocked, carried, decoded, encoded, whole_bias, with_inputs
from autosched.frontend.onnx.recurrent import CELLS, recurrent
from autosched.frontend.onnx.registry import OPERATORS, REQUIRED, Site, normalized
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import add, mul
from autosched.graph.ops.block_product import block_product
from autosched.graph.ops.elementwise import where
from autosched.graph.ops.movement import concat, pad, take
from autosched.graph.ops.products import matmul
from autosched.graph.ops.quantized import dequantize, dynamically_quantized, take_rows, widened
from autosched.te.dtype import UINT8

_WINDOW = {"kernel_shape": REQUIRED, "auto_pad": "NOTSET", "ceil_mode": 0, "count_include_pad": 0}
_SIZES = dict.fromkeys(("K", "N", "block_size"), REQUIRED)
_INT8_ACCURACY = 4  # the level that lets activations be quantised


def _unary(name: str, site: Site) -> Edge:
    x, convert = decoded(site, 0), OPERATORS[name].convert
    assert convert
    last = bool(site.attributes.get("channels_last"))
    own = with_inputs(site, x.transpose([0, x.rank - 1, *range(1, x.rank - 1)]) if last else x)
    result = convert(dataclasses.replace(own, opset=site.attributes.get("opset", 13)))
    assert isinstance(result, Edge)
    return encoded(site, result.transpose([0, *range(2, x.rank), 1]) if last else result, 3, site[0].dtype)


def _binary(function: Callable[[Edge, Edge], Edge], site: Site) -> Edge:
    return encoded(site, function(decoded(site, 0), decoded(site, 3)), 6, site[0].dtype)


for _name, _defaults in {
    "Sigmoid": {},
    "LeakyRelu": {"alpha": 0.01},
    "Softmax": {"axis": -1},
    "ReduceMean": {"keepdims": 1},
    "AveragePool": _WINDOW,
    "GlobalAveragePool": {},
}.items():
    _inputs = "X X_scale X_zero_point Y_scale Y_zero_point"
    converts_codes(f"QLinear{_name}", _inputs, **_defaults)(functools.partial(_unary, _name))  # type: ignore[arg-type]
for _name, _function in {"Add": add, "Mul": mul}.items():
    _inputs = "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point"
    converts_codes(f"QLinear{_name}", _inputs)(functools.partial(_binary, _function))
converts_codes("QuantizeLinear", "x y_scale y_zero_point", "integer codes")(quantized.quantize_linear)
converts_codes("DequantizeLinear", "x x_scale x_zero_point", "integer codes")(quantized.dequantize_linear)


@converts_codes("QLinearWhere", "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point")
def qlinear_where(site: Site) -> Edge:
    return encoded(site, where(site[0], decoded(site, 1), decoded(site, 4)), 7, site[1].dtype)


@converts_codes("QLinearConcat", "Y_scale Y_zero_point", axis=REQUIRED)
def qlinear_concat(site: Site) -> Edge:
    pieces = [decoded(site, position) for position in range(2, len(site.inputs), 3)]
    return encoded(site, concat(pieces, site.axis(pieces[0].rank)), 0, site[2].dtype)


@converts_codes(
    "QGemm", "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point", alpha=1, transA=0, transB=0
)
def qgemm(site: Site) -> Edge:
    """Unlike a float one's, its `alpha` scales the bias too."""
    operands = decoded(site, 0), decoded(site, 3, 0 if site.attributes["transB"] else 1), whole_bias(site, 6, (1, 4))
    result = layers.gemm(with_inputs(site, *operands, beta=site.attributes["alpha"]))
    return encoded(site, result, 7, site[0].dtype) if site.optional(7) else result


def _with_bias(x: Edge, bias: Edge | None) -> Edge:
    return add(x, widened(bias)) if bias else x


@converts_codes("MatMulIntegerToFloat", "A B a_scale b_scale a_zero_point b_zero_point bias")
def matmul_integer_to_float(site: Site) -> Edge:
    return _with_bias(matmul(decoded(site, 0, -2, (2, 4)), decoded(site, 1, -1, (3, 5))), site.optional(6))


@converts_codes("DynamicQuantizeMatMul", "A B b_scale b_zero_point bias")
def dynamic_quantize_matmul(site: Site) -> Edge:
    codes, scale, zero = dynamically_quantized(widened(site[0]))
    return _with_bias(matmul(dequantize(codes, zero, scale), decoded(site, 1, -1, (2, 3))), site.optional(4))


@converts_codes(
    "DynamicQuantizeLSTM", "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
    direction="forward", hidden_size=REQUIRED,
)  # fmt: skip
def dynamic_quantize_lstm(site: Site) -> list[Edge]:
    """Its weights are transposed, and have a scale for each direction, or for each of its columns too."""

    @functools.cache
    def weights(position: int, direction: int) -> Edge:
        own = list(site.inputs)
        for n in (position, 6 + 2 * position, 7 + 2 * position):
            own[n] = at_step(site[n], 0, direction)
        return decoded(dataclasses.replace(site, values=own), position, -1, (6 + 2 * position, 7 + 2 * position))

    def multiply(x: Edge, position: int, direction: int, _: slice) -> Edge:
        codes, scale, zero = dynamically_quantized(x)
        return matmul(dequantize(codes, zero, scale), weights(position, direction))

    return recurrent(CELLS["LSTM"], site, multiply)


def _unpacked(packed: np.ndarray, bits: int) -> np.ndarray:
    """Along the last dimension, the lowest bits of each byte first."""
    if bits not in (2, 4, 8):
        raise Unsupported(f"its codes have {bits} bits")
    return (packed[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & (1 << bits) - 1).reshape(*packed.shape[:-1], -1)


def _weights(site: Site, position: int) -> np.ndarray:
    if not site[position].is_known:
        raise Unsupported(f"its input `{site.name_of(position)}` is only known at run time", "give it in params=")
    return carried(site[position]).array


def _from_bytes(site: Site, codes: np.ndarray, bits: int, block: int) -> Edge:
    """Blocks along the last dimension. Zero points are packed as the codes are, unless they are floats."""
    shape, _ = (*codes.shape[:-1], -(-codes.shape[-1] // block)), _weights(site, 2)
    zero = _weights(site, 3) if site.optional(3) else np.full(shape, 1 << bits - 1, UINT8)
    if site.optional(3) and zero.dtype == UINT8:
        if zero.size != math.prod(packed := [*shape[:-1], -(-shape[-1] * bits // 8)]):
            raise ValueError(f"its input `zero_points` has the shape {list(zero.shape)}, but needs {packed}")
        zero = _unpacked(zero.reshape(packed), bits)[..., : shape[-1]]
    return blocked(site, bits, codes, codes.ndim - 1, block, (2, 3), zero)


@converts_codes("MatMulNBits", "A B scales zero_points g_idx bias", "constant weights, in order", bits=4, **_SIZES)
def matmul_n_bits(site: Site) -> Edge:
    x, (bits, block, terms, columns) = widened(site[0]), (site.attributes[k] for k in ("bits", "block_size", "K", "N"))
    codes = _unpacked(_weights(site, 1).reshape(columns, -1), bits)
    if block < 1 or codes.shape[1] != -(-terms // block) * block or x.shape[-1] != terms:
        raise ValueError(f"its inputs do not fit K={terms}, N={columns} and blocks of {block}")
    is_reordered = site.optional(4) and not np.array_equal(_weights(site, 4)[:terms], np.arange(terms) // block)
    if is_reordered or site.attributes.get("weight_prepacked"):
        raise Unsupported("its weights are reordered by `g_idx`, or prepacked")
    x = pad(x, [0] * x.rank, [*[0] * (x.rank - 1), codes.shape[1] - terms], "constant", constant(0, x.dtype))
    weights = _from_bytes(site, codes, bits, block)
    in_bytes = block_product(x, weights) if site.attributes.get("accuracy_level") == _INT8_ACCURACY else None
    return _with_bias(in_bytes or matmul(x, weights.transpose([1, 0])), site.optional(5))


@converts_codes(
    "GatherBlockQuantized", "data indices scales zero_points", "constant weights",
    bits=4, block_size=128, gather_axis=0, quantize_axis=1,
)  # fmt: skip
def gather_block_quantized(site: Site) -> Edge:
    data, _, (bits, block) = _weights(site, 0), _weights(site, 2), (site.attributes[k] for k in ("bits", "block_size"))
    if block < 1:
        raise ValueError("its block_size must be positive")
    gathered, axis = (normalized(site.attributes[name], data.ndim) for name in ("gather_axis", "quantize_axis"))
    if site[0].dtype != UINT8:
        table = blocked(site, site[0].dtype.bits, data, axis, block, (2, 3))
    elif axis == data.ndim - 1:
        table = _from_bytes(site, _unpacked(data, bits), bits, block)
    else:
        raise ValueError("codes that are packed in bytes must be quantised along the last axis")
    return take(table, site[1], gathered) if gathered else take_rows(table, site[1])
