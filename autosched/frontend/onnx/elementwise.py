"""Element-wise operators."""

import functools
import math
import operator
from collections.abc import Callable

from autosched import te
from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Site, converts, expands
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.frontend.onnx.values import Value
from autosched.graph.ir import Constant, Edge, constant
from autosched.graph.ops import elementwise as ops, maths
from autosched.graph.ops.base import Map, add, div, exp, mul, reciprocal, sqrt, sub
from autosched.graph.ops.maths import where
from autosched.graph.ops.reductions import logarithm
from autosched.graph.stages import Expr
from autosched.graph.trace import current
from autosched.te.dtype import BOOL, FLOAT32, FLOAT64


def _hard_sigmoid(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    return te.max(te.min(x * alpha + beta, 1), 0)


_SHARED: dict[str, Callable[..., Edge]] = {
    "Add": add, "Sub": sub, "Mul": mul, "Div": ops.divide, "Pow": ops.power, "Reciprocal": reciprocal, "Exp": exp,
    "Sqrt": sqrt, "Log": logarithm, "Abs": ops.absolute, "IsNaN": ops.isnan, "Where": ops.where, "Equal": ops.equal,
    "Less": ops.less, "LessOrEqual": ops.less_equal, "And": ops.both, "Or": ops.either, "Not": ops.invert,
    "BitwiseAnd": ops.both, "BitwiseOr": ops.either, "BitwiseNot": ops.invert,
}  # fmt: skip

# A function takes the inputs, and then the attributes that are named after it.
_FUNCTIONS: dict[str, tuple[Callable[..., Expr], *tuple[str, ...]]] = {
    "Neg": (operator.neg,), "Greater": (operator.gt,), "GreaterOrEqual": (operator.ge,), "Xor": (operator.xor,),
    "BitwiseXor": (operator.xor,), "Floor": (te.floor,), "Ceil": (te.ceil,), "Round": (te.round,),
    "Tanh": (te.tanh,), "Sigmoid": (te.sigmoid,), "Sin": (te.sin,), "Cos": (te.cos,), "Erf": (te.erf,),
    "Sinh": (te.sinh,), "Cosh": (te.cosh,), "Asin": (te.asin,), "Acos": (te.acos,), "Atan": (te.atan,),
    "Asinh": (te.asinh,), "Acosh": (te.acosh,), "Atanh": (te.atanh,), "Log1p": (te.log1p,),
    "Expm1": (maths.expm1,), "Softplus": (maths.softplus,),
    "Tan": (te.tan,),
    "Sign": (lambda x: where(x > 0, 1, where(x < 0, -(x // x) if x.dtype.is_integer else -1, x)),),
    "Relu": (lambda x: te.max(x, 0),),
    "PRelu": (lambda x, slope: where(x < 0, x * slope, x),),
    "LeakyRelu": (lambda x, alpha: where(x < 0, x * alpha, x), "alpha"),
    "ThresholdedRelu": (lambda x, alpha: where(x > alpha, x, 0), "alpha"),
    "Elu": (lambda x, alpha: where(x < 0, alpha * maths.expm1(x), x), "alpha"),
    "Celu": (lambda x, alpha: where(x < 0, alpha * maths.expm1(x / alpha), x), "alpha"),
    "Selu": (lambda x, alpha, gamma: gamma * where(x < 0, alpha * maths.expm1(x), x), "alpha", "gamma"),
    "HardSigmoid": (_hard_sigmoid, "alpha", "beta"),
    "HardSwish": (lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5),),
    "Swish": (lambda x, alpha: x * te.sigmoid(x * alpha), "alpha"),
    "Mish": (lambda x: x * te.tanh(maths.softplus(x)),),
    "Softsign": (lambda x: x / (1 + te.abs(x)),),
    "Shrink": (lambda x, bias, edge: where(x < -edge, x + bias, where(x > edge, x - bias, 0)), "bias", "lambd"),
}  # fmt: skip
_SMOOTH = {"PRelu", "LeakyRelu", "Elu", "Celu", "Selu", "Mish", "Softplus", "Softsign", "Sinh", "Cosh", "Atan", "Asinh"}
_SMOOTH |= {"Expm1"}
_REAL = {"Erf", "Shrink"}
"""They take integers too, compute in floats, and give the type that they took."""


def _apply(name: str, function: Callable[..., Edge], attributes: tuple[str, ...], site: Site) -> Edge:
    x, settings = site[0], [site.attributes[each] for each in attributes]
    if name in _REAL and not x.dtype.is_float:
        return ops.cast(function(ops.cast(x, FLOAT64), *settings), x.dtype)
    return function(*site.all, *settings)


for _name, _shared in _SHARED.items():
    converts(_name)(functools.partial(_apply, _name, _shared, ()))
for _name, (_function, *_attributes) in _FUNCTIONS.items():
    _map = Map(_name.lower(), _function, _name in _SMOOTH)
    converts(_name)(functools.partial(_apply, _name, _map, tuple(_attributes)))
for _name, _pair in {"Max": ops.maximum, "Min": ops.minimum, "Sum": add}.items():
    converts(_name)(functools.partial(lambda pair, site: functools.reduce(pair, site.all), _pair))
expands("SwiGLU", "GeGLU")

_gelu = Map("gelu", maths.gelu, smooth=True)
_gelu_tanh = Map("gelu", lambda x: x * te.sigmoid(x * (math.sqrt(8 / math.pi) * (1 + 0.044715 * (x * x)))))
_clip = Map("clip", lambda x, low, high: te.min(te.max(x, low), high))
_SHIFTS = {"LEFT": Map("shift", operator.lshift), "RIGHT": Map("shift", operator.rshift)}
_remainder = Map("remainder", te.truncmod)


@converts("Mean")
def mean(site: Site) -> Edge:
    return div(functools.reduce(add, site.all), len(site.all))


@converts("Gelu")
def gelu(site: Site) -> Edge:
    return (_gelu_tanh if site.attributes["approximate"] == "tanh" else _gelu)(site[0])


@converts("Clip")
def clip(site: Site) -> Edge:
    x = site[0]
    if site.opset < 11:
        return _clip(x, site.attributes["min"], site.attributes["max"])
    low, high = site.scalar(1), site.scalar(2)
    if low and high:
        return _clip(x, low, high)
    return ops.maximum(x, low) if low else ops.minimum(x, high) if high else x


@converts("Mod")
def mod(site: Site) -> Edge:
    return (_remainder if site.attributes["fmod"] else ops.modulo)(site[0], site[1])


@converts("IsInf")
def is_inf(site: Site) -> Edge:
    signs = [sign for sign, side in ((1, "positive"), (-1, "negative")) if site.attributes[f"detect_{side}"]]
    tests = [ops.equal(site[0], sign * math.inf) for sign in signs]
    return functools.reduce(ops.either, tests) if tests else constant(False).broadcast(site[0].shape)


@converts("BitShift")
def bit_shift(site: Site) -> Edge:
    return _SHIFTS[site.attributes["direction"]](site[0], site[1])


@converts("Cast", "CastLike", narrow=True)
def cast(site: Site) -> Edge:
    x = site[0]
    dtype = supported(dtype_of(site.attributes["to"]) if "to" in site.attributes else site[1].dtype)
    if isinstance(x.source.op, Constant) and x.dtype.is_half and not dtype.is_half:  # The model asks for wide weights.
        x = Edge(constant(x.source.op.array.astype(FLOAT32)).source, x.view)
    supported(x.dtype)
    return ops.cast(x, dtype)


@converts("Identity", narrow=True)
def identity(site: Site) -> Value:
    return site.values[0] or site[0]


@converts("BitCast", narrow=True)
def bit_cast(site: Site) -> Edge:
    x, dtype = site[0], supported(dtype_of(site.attributes["to"]))
    if x.dtype == FLOAT32 and dtype.bits == 16:
        raise Unsupported("half floats are computed in float32, whose bits differ", "cast its input first")
    if supported(x.dtype).bits != dtype.bits:
        raise ValueError(f"{dtype} has another width")
    if dtype == BOOL:
        return ops.cast(x, BOOL)
    return constant(x.array.copy().view(dtype)) if x.is_known else current().load(current().store(x), x.shape, dtype)


@converts("Dropout", limits="inference only")
def dropout(site: Site) -> list[Edge]:
    site.inference_only(site.number("training_mode", False) and site.number("ratio", 0.5))
    return [site[0], constant(1, BOOL if site.opset >= 10 else site[0].dtype).broadcast(site[0].shape)]
