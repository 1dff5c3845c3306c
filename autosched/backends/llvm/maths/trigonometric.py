"""sin and cos, right for every argument."""

import math
from collections.abc import Sequence
from functools import cache

from autosched.backends.llvm.ir import Value, const
from autosched.backends.llvm.maths.number import Number, exact_sum, where
from autosched.backends.llvm.maths.rounding import nearest
from autosched.te.dtype import FLOAT32, FLOAT64, INT32

# (sin(r) / r - 1) / r² and (cos(r) - 1) / r², in r², for |r| <= π / 4
_SIN = {
    32: (-0.16666655, 0.00833219, -0.00019518408),
    64: (
        -0.16666666666666632, 0.008333333333322455, -0.0001984126982981345, 2.7557313687594883e-06,
        -2.5050756718799133e-08, 1.5896682146793327e-10,
    ),
}  # fmt: skip
_COS = {
    32: (-0.5, 0.041666646, -0.001388731, 2.443233e-05),
    64: (
        -0.5, 0.041666666666666595, -0.0013888888888873307, 2.4801587288965254e-05, -2.755731420309405e-07,
        2.0875703142487843e-09, -1.1358617197359916e-11,
    ),
}  # fmt: skip

_LARGE = 2.0**21  # below this, the number of quarter turns times 32 bits of π is exact
_PI_BITS = 1400
_DIGIT_BITS = 24


@cache
def _half_pi() -> int:
    """π / 2 times 2**_PI_BITS, by Machin's formula."""

    def arccot(n: int) -> int:
        return sum((-1) ** k * ((1 << _PI_BITS) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(_PI_BITS // 4))

    return 8 * arccot(5) - 2 * arccot(239)


@cache
def _half_pi_parts(lengths: Sequence[int]) -> list[float]:
    """Positive terms of these many bits that add up to π / 2."""
    rest, parts = _half_pi(), []
    for length in lengths:
        dropped = rest.bit_length() - length
        parts.append(math.ldexp(rest >> dropped, dropped - _PI_BITS))
        rest &= (1 << dropped) - 1
    return parts


def _reduce_small(x: Number, width: int) -> tuple[Number, Number]:
    """n and r in x = n π / 2 + r. n comes added to the rounder."""
    shifted = x.fma(2 / math.pi, x.rounder)
    n = shifted - x.rounder
    for part in _half_pi_parts((32, 53) if width == 32 else (32, 32, 32, 53)):
        x = n.fma(-part, x)
    return shifted, x


def _reduce_large(x: Number, width: int) -> tuple[Number, Number]:
    """The same, modulo whole turns: x times one digit of 2 / π after another. Every product is exact."""
    fn = x.fn
    count = (240 if width == 32 else 1200) // _DIGIT_BITS  # the exponent's range, the worst cancellation, the result
    inverse = (1 << (_PI_BITS + count * _DIGIT_BITS)) // _half_pi()
    digits = [(inverse >> (_DIGIT_BITS * k)) % (1 << _DIGIT_BITS) for k in reversed(range(count))]
    table = fn.source.table(f"two_over_pi{width}", digits, FLOAT64)

    def add_digit(position: Value, carried: list[Value]) -> list[Value]:
        scaled, n, high, low = (Number(fn, each) for each in carried)
        scaled = scaled * 2.0**-_DIGIT_BITS
        digit = Number(fn, fn.load(fn.advance(table, position, FLOAT64), FLOAT64))
        for part in scaled.halves() if width == 64 else (scaled,):
            product = part * digit
            high, lost = exact_sum(high, product - 4 * nearest(product * 0.25))
            whole = nearest(high)
            n = n + whole
            high, low = exact_sum(high - whole, low + lost)
        return [each.value for each in (scaled, n, high, low)]

    start = [each.value for each in (x, x.like(x.rounder), x.like(0), x.like(0))]
    _, n, high, low = (Number(fn, each) for each in fn.loop(const(0), const(count), add_digit, start))
    return n, high.fma(math.pi / 2, low.fma(math.pi / 2, high * _half_pi_parts((53, 53))[1]))


def sine(x: Number, quarter_turns: int) -> Number:
    """sin(x + quarter_turns π / 2). Only a vector with a huge argument takes the branch."""
    fn, wide = x.fn, x.to(FLOAT64)
    small = _reduce_small(wide, x.width)

    def with_large_lanes() -> list[Value]:
        pairs = zip(_reduce_large(wide, x.width), small, strict=True)
        return [where(abs(wide) > _LARGE, *pair).value for pair in pairs]

    any_large = fn.any_lane((abs(x) > _LARGE).value)
    reduced = fn.branch(any_large, with_large_lanes, lambda: [each.value for each in small])
    shifted, r = (Number(fn, each) for each in reduced)
    quadrant = shifted.reinterpreted()
    if x.width == 32:
        quadrant, r = Number(fn, fn.convert("trunc", quadrant.value, INT32)), r.to(FLOAT32)
    quadrant = quadrant + quarter_turns
    square = r * r
    sin, cos = r * square.polynomial((1, *_SIN[x.width])), square.polynomial((1, *_COS[x.width]))
    value = where((quadrant & 1).equals(0), sin, cos)
    return (value.reinterpreted() ^ ((quadrant & 2) << (x.width - 2))).reinterpreted()
