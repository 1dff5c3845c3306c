"""Functions that are formulas of the built-in ones, and accurate near zero."""

import functools
import math
from collections.abc import Callable
from typing import Any

from autosched.errors import DefinitionError
from autosched.spellings import also_takes
from autosched.te.dtype import FLOAT32, FLOAT64, DType
from autosched.te.language import abs, all, cos, exp, if_then_else as where, log, sin, sqrt, tanh
from autosched.te.tensor import PrimExpr, binary, common_type, converted, elementwise, resolve_dtype, value_of


def _of_a_float(formula: Callable[[PrimExpr], PrimExpr]) -> Callable[[Any], PrimExpr]:
    @functools.wraps(formula)
    def function(x: Any) -> PrimExpr:
        value = resolve_dtype(x)
        return formula(value if value.dtype.is_float else value.astype(FLOAT32))

    return elementwise(function)


def _with_sign_of(x: PrimExpr, magnitude: PrimExpr) -> PrimExpr:
    return where(x < 0, -magnitude, magnitude)


@_of_a_float
def log1p(x: PrimExpr) -> PrimExpr:
    """log(1 + x). The quotient cancels the error of rounding 1 + x."""
    u = 1 + x
    return where(u == 1, x, where(x > 1, log(u), log(u) * (x / (u - 1))))


def _logarithm(x: PrimExpr, base: int) -> PrimExpr:
    """In float64, so that a float32 power of the base gives a whole number."""
    return (log(x.astype(FLOAT64)) / math.log(base)).astype(x.dtype)


@_of_a_float
def log2(x: PrimExpr) -> PrimExpr:
    return _logarithm(x, 2)


@_of_a_float
def log10(x: PrimExpr) -> PrimExpr:
    return _logarithm(x, 10)


@_of_a_float
def tan(x: PrimExpr) -> PrimExpr:
    return sin(x) / cos(x)


@_of_a_float
def cosh(x: PrimExpr) -> PrimExpr:
    half = exp(abs(x) * 0.5)  # exp(x) itself overflows before cosh(x) does
    return 0.5 * half * half + 0.5 / half / half


@_of_a_float
def sinh(x: PrimExpr) -> PrimExpr:
    return tanh(x) * cosh(x)


@_of_a_float
def asinh(x: PrimExpr) -> PrimExpr:
    a = abs(x)
    return _with_sign_of(x, where(a > 1e9, log(a) + math.log(2), log1p(a + a * a / (1 + sqrt(1 + a * a)))))


@_of_a_float
def acosh(x: PrimExpr) -> PrimExpr:
    t = x - 1
    return where(x > 1e9, log(x) + math.log(2), log1p(t + sqrt(t) * sqrt(t + 2)))


@_of_a_float
def atanh(x: PrimExpr) -> PrimExpr:
    return 0.5 * (log1p(x) - log1p(-x))


@_of_a_float
def atan(x: PrimExpr) -> PrimExpr:
    """A guess within 0.005 on [0, 1], then steps of y += tan(atan(t) - y), each of which cubes the error."""
    a = abs(x)
    t = where(a > 1, 1 / a, a)
    y = t / (1 + 0.28 * t * t)
    for _ in range(2 if x.dtype == FLOAT64 else 1):
        sine, cosine = sin(y), cos(y)
        y = y + (t * cosine - sine) / (cosine + t * sine)
    return _with_sign_of(x, where(a > 1, math.pi / 2 - y, y))


@_of_a_float
def asin(x: PrimExpr) -> PrimExpr:
    return atan(x / sqrt((1 - x) * (1 + x)))


@_of_a_float
def acos(x: PrimExpr) -> PrimExpr:
    return 2 * atan(sqrt((1 - x) / (1 + x)))


@also_takes("span")
@_of_a_float
def isinf(x: PrimExpr) -> PrimExpr:
    return abs(x) == math.inf


@also_takes("span")
@_of_a_float
def isfinite(x: PrimExpr) -> PrimExpr:
    return abs(x) < math.inf


def _alike(*things: Any) -> list[PrimExpr]:
    values = list(map(value_of, things))
    dtype, weak = common_type(values), not any(not each.weak or each.dtype.is_float for each in values)
    return [PrimExpr(converted(each, dtype), each.tensors, weak) for each in values]


def _was_rounded_down(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return all(a % b != 0, (a < 0) != (b < 0))


@also_takes("span")
@elementwise
def truncdiv(a: Any, b: Any) -> PrimExpr:
    """The quotient, rounded towards zero."""
    a, b = _alike(a, b)
    return a // b + _was_rounded_down(a, b).astype(a.dtype)


@also_takes("span")
@elementwise
def truncmod(a: Any, b: Any) -> PrimExpr:
    """The remainder, with the sign of `a`."""
    a, b = _alike(a, b)
    if a.dtype.is_float:
        return _with_sign_of(a, abs(a) % abs(b))
    return where(_was_rounded_down(a, b), a % b - b, a % b)


def fmod(x: Any, y: Any) -> PrimExpr:
    return truncmod(x, y)


@also_takes("span")
@elementwise
def div(a: Any, b: Any) -> PrimExpr:
    """As in C, where a quotient of integers is rounded towards zero."""
    return binary("div", a, b) if _alike(a, b)[0].dtype.is_float else truncdiv(a, b)


@elementwise
def popcount(x: Any) -> PrimExpr:
    """The number of bits that are set. Neighbouring counts are added, in ever wider fields."""
    dtype = (value := resolve_dtype(x)).dtype
    if not dtype.is_integer:
        raise DefinitionError(f"te.popcount needs an integer, not {dtype}.")
    counts, width = value.astype(DType(f"uint{dtype.bits}")), 1
    while width < dtype.bits:
        lower = ((1 << dtype.bits) - 1) // ((1 << width) + 1)
        counts, width = (counts & lower) + (counts >> width & lower), 2 * width
    return counts.astype(dtype)
