"""Functions of scalars that `te` lacks, built from those that it has."""

import math

import numpy as np

from autosched import te
from autosched.graph.stages import Expr
from autosched.te.dtype import FLOAT32

where = te.if_then_else

# A minimax fit on [0, 6.5] to the normal distribution's tail to the power of -1/16, the highest degree first.
_TAIL = (
    1.70818595e-07, -1.28905901e-06, 8.58011936e-06, 5.04363015e-05, 3.35714394e-05, 0.00343050575, 0.0220737699,
    0.0520755313, 1.04427373,
)  # fmt: skip


def expm1(x: Expr) -> Expr:
    t = te.tanh(x * 0.5)
    return where(te.abs(x) < 1e-18, x, where(te.abs(x) < 1, 2 * t / (1 - t), te.exp(x) - 1))


def softplus(x: Expr) -> Expr:
    return te.max(x, 0) + te.log1p(te.exp(-te.abs(x)))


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
