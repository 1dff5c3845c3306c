"""log and power."""

import math

import numpy as np

from autosched.backends.llvm.maths.exponential import LN2, exp
from autosched.backends.llvm.maths.number import Number, exact_product, exact_sum, where
from autosched.backends.llvm.maths.rounding import nearest
from autosched.te.dtype import FLOAT32, FLOAT64

# With s = (m - 1) / (m + 1), log m = 2 atanh s, and |s| <= 0.1716.
# (2 atanh(s) / s - 2) / s², in s²
_ATANH = {
    32: (0.66666776, 0.39977577, 0.29871053),
    64: (
        0.6666666666666734, 0.3999999999941629, 0.28571428742158805, 0.22222198587437228, 0.1818356394987336,
        0.15314052644303278, 0.147959923058674,
    ),
}  # fmt: skip
# (2 atanh(s) / s - 2 - 2 s² / 3) / s⁴, in s²
_ATANH_TAIL = (
    0.3999999999999998, 0.28571428571443847, 0.22222222217787396, 0.18181818844373165, 0.15384558397610465,
    0.13336265844380282, 0.11675750784183915, 0.11982021085450872,
)  # fmt: skip
_TWO_THIRDS_REST = 2.0**-53 / 3  # what float64 drops from 2 / 3


def _split(x: Number) -> tuple[Number, Number]:
    """n and m in x = 2**n m, with m between √½ and √2, for a positive finite x."""
    shift = x.fraction_bits
    denormal = x < 2.0 ** (1 - x.bias)
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(f"int{x.width}"))
    bits = where(denormal, x * 2.0**shift, x).reinterpreted() + ((x.bias << shift) - root_half)
    # Before AVX-512 no vector instruction converts an int64, so the exponent goes into the low bits of a float.
    exponent = ((bits >> shift) | x.like(x.rounder).reinterpreted()).reinterpreted()
    n = exponent - where(denormal, x.rounder + x.bias + shift, x.like(x.rounder + x.bias))
    return n, ((bits & ((1 << shift) - 1)) + root_half).reinterpreted()


def log(x: Number) -> Number:
    n, m = _split(x)
    f = m - 1
    s = f / (m + 1)
    square = s * s
    head, rest = LN2[x.width]
    # 2 s = f - s f, and f is exact.
    result = n.fma(head, s.fma(square.fma(square.polynomial(_ATANH[x.width]), -f), n * rest) + f)
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), -math.inf, x.like(math.nan)))


def _long_log(x: Number) -> tuple[Number, Number]:
    """Two float64 values whose sum is log x to about 64 bits. `power` magnifies its error up to 745 times."""
    n, m = _split(x)
    below, below_rest = exact_sum(m, m.like(1))
    s = (m - 1) / below
    back, back_rest = exact_product(s, below)
    s_rest = (m - 1 - back - back_rest - s * below_rest) / below
    square, square_rest = exact_product(s, s)
    cube, cube_rest = exact_product(square, s)
    term, term_rest = exact_product(cube, x.like(2 / 3))
    term_rest = cube.fma(_TWO_THIRDS_REST, square_rest.fma(s, cube_rest).fma(2 / 3, term_rest))
    slope = square.polynomial((2, 2, 2))  # of 2 atanh s
    small = (cube * square).fma(square.polynomial(_ATANH_TAIL), s_rest.fma(slope, term_rest))
    series, series_rest = exact_sum(s + s, term)
    total, total_rest = exact_sum(n * LN2[64][0], series)
    return exact_sum(total, n.fma(LN2[64][1], total_rest + series_rest) + small)


def _positive_power(x: Number, y: Number) -> Number:
    """For finite operands. float32 borrows the extra bits that it needs from float64."""
    if x.width == 32:
        return exp(y.to(FLOAT64) * log(x.to(FLOAT64))).to(FLOAT32)
    high, low = _long_log(x)
    product, rest = exact_product(y, high)
    return exp(product, where(abs(product) < 1000, y.fma(low, rest), x.like(0)))


def power(x: Number, y: Number) -> Number:
    """The special cases are those of C's pow."""
    y = y.clamped(-(2.0**70), 2.0**70)  # still even, and enough to overflow any base but 1
    size = abs(x)
    regular = (size > 0) & (size < math.inf)
    extreme = where(y > 0, size, where(y < 0, x.like(1) / size, y))
    result = where(regular, _positive_power(size, y), extreme)
    whole = nearest(y).equals(y)
    odd = whole & ~nearest(y * 0.5).equals(y * 0.5)
    result = where(odd, result.with_sign_of(x), result)
    result = where((x < 0) & regular & ~whole, math.nan, result)
    return where(y.equals(0) | x.equals(1), 1, result)
