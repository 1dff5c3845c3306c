"""Functions of scalars that `te` lacks, built from those that it has, and accurate near zero."""

import math

import numpy as np

from autosched import te
from autosched.graph.stages import Expr
from autosched.te.dtype import FLOAT32, FLOAT64

where = te.if_then_else

# A minimax fit on [0, 6.5] to the normal distribution's tail to the power of -1/16, the highest degree first.
_TAIL = (
    1.70818595e-07, -1.28905901e-06, 8.58011936e-06, 5.04363015e-05, 3.35714394e-05, 0.00343050575, 0.0220737699,
    0.0520755313, 1.04427373,
)  # fmt: skip


def with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return where(x < 0, -magnitude, magnitude)


def log1p(x: Expr) -> Expr:
    """The quotient cancels the error of rounding 1 + x."""
    u = 1 + x
    return where(u == 1, x, where(x > 1, te.log(u), te.log(u) * (x / (u - 1))))


def expm1(x: Expr) -> Expr:
    t = te.tanh(x * 0.5)
    return where(te.abs(x) < 1e-18, x, where(te.abs(x) < 1, 2 * t / (1 - t), te.exp(x) - 1))


def softplus(x: Expr) -> Expr:
    return te.max(x, 0) + log1p(te.exp(-te.abs(x)))


def gelu(x: Expr) -> Expr:
    """max(x, 0) - |x| * tail(|x|), because in float32 `1 + erf` cancels to three digits at x = -4."""
    if x.dtype != FLOAT32:
        return x * 0.5 * (1 + te.erf(x * math.sqrt(0.5)))
    size = where(te.abs(x) > 20, 20, te.abs(x))  # the tail is 0 from here on, and must not meet an infinity
    power: Expr = _TAIL[0]
    for coefficient in _TAIL[1:]:
        power = power * size + coefficient
    for _ in range(4):
        power = power * power
    return te.max(x, 0) - size / power


def cosh(x: Expr) -> Expr:
    half = te.exp(te.abs(x) * 0.5)  # exp(x) itself overflows before cosh(x) does
    return 0.5 * half * half + 0.5 / half / half


def sinh(x: Expr) -> Expr:
    return te.tanh(x) * cosh(x)


def asinh(x: Expr) -> Expr:
    a = te.abs(x)
    return with_sign_of(x, where(a > 1e9, te.log(a) + math.log(2), log1p(a + a * a / (1 + te.sqrt(1 + a * a)))))


def acosh(x: Expr) -> Expr:
    t = x - 1
    return where(x > 1e9, te.log(x) + math.log(2), log1p(t + te.sqrt(t) * te.sqrt(t + 2)))


def atanh(x: Expr) -> Expr:
    return 0.5 * (log1p(x) - log1p(-x))


def atan(x: Expr) -> Expr:
    """A guess within 0.005 on [0, 1], then steps of y += tan(atan(t) - y), each of which cubes the error."""
    a = te.abs(x)
    t = where(a > 1, 1 / a, a)
    y = t / (1 + 0.28 * t * t)
    for _ in range(2 if x.dtype == FLOAT64 else 1):
        sin, cos = te.sin(y), te.cos(y)
        y = y + (t * cos - sin) / (cos + t * sin)
    return with_sign_of(x, where(a > 1, math.pi / 2 - y, y))


def asin(x: Expr) -> Expr:
    return atan(x / te.sqrt((1 - x) * (1 + x)))


def acos(x: Expr) -> Expr:
    return 2 * atan(te.sqrt((1 - x) / (1 + x)))


def root(x: Expr) -> Expr:
    """x to the power of a half, which unlike a square root is inf at -inf and 0 at -0."""
    return te.abs(te.sqrt(where(x == -math.inf, math.inf, x)))


def whole_power(base: Expr, exponent: Expr) -> Expr:
    """Of integers, by squaring. It wraps as a product does, and a negative exponent rounds towards zero."""
    square, factors = base, []
    for bit in range(np.iinfo(exponent.dtype).max.bit_length()):
        factors.append(where(exponent & (1 << bit) != 0, square, 1))
        square = square * square
    while factors[1:]:  # in pairs, which keeps the expression shallow
        factors = [*factors[2:], factors[0] * factors[1]]
    return where(te.all(exponent < 0, te.abs(base) != 1), 0, factors[0])


def _was_rounded_down(a: Expr, b: Expr) -> Expr:
    return te.all(a % b != 0, (a < 0) != (b < 0))


def quotient(a: Expr, b: Expr) -> Expr:
    """Of integers, rounded towards zero."""
    return a // b + _was_rounded_down(a, b).astype(a.dtype)


def remainder(a: Expr, b: Expr) -> Expr:
    """With the sign of `a`."""
    if a.dtype.is_float:
        return with_sign_of(a, te.abs(a) % te.abs(b))
    return where(_was_rounded_down(a, b), a % b - b, a % b)
