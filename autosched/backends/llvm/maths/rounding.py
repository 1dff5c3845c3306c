"""Whole numbers and remainders. For these LLVM would call the C library: on SSE2 always, and for fmod everywhere."""

import math

from autosched.backends.llvm.maths.number import Number, repeat, where


def _has_instruction(x: Number) -> bool:
    return x.fn.source.isa != "sse"


def nearest(x: Number) -> Number:
    """Halves go to the even side."""
    if _has_instruction(x):
        return x.intrinsic("rint")
    size, all_whole = abs(x), 2.0**x.fraction_bits
    return where(size < all_whole, size + all_whole - all_whole, size).with_sign_of(x)


def floor(x: Number) -> Number:
    if _has_instruction(x):
        return x.intrinsic("floor")
    whole = nearest(x)
    return whole - where(whole > x, 1, x.like(0))


def ceil(x: Number) -> Number:
    return x.intrinsic("ceil") if _has_instruction(x) else -floor(-x)


def trunc(x: Number) -> Number:
    return x.intrinsic("trunc") if _has_instruction(x) else floor(abs(x)).with_sign_of(x)


def fmod(x: Number, y: Number) -> Number:
    """The exact remainder, with the sign of x, by long division: two short steps for each bit of the quotient."""
    defined = (abs(x) < math.inf) & (abs(y) > 0)
    divides = defined & (abs(y) < math.inf)
    dividend, divisor = where(divides, abs(x), x.like(0)), where(divides, abs(y), x.like(1))

    def double(step: Number) -> tuple[Number, list[Number]]:
        fits = step + step <= dividend
        return fits, [where(fits, step + step, step)]

    def subtract(rest: Number, step: Number) -> tuple[Number, list[Number]]:
        more = step > divisor
        return more, [where(rest >= step, rest - step, rest), where(more, step * 0.5, step)]

    rest, _ = repeat(subtract, dividend, *repeat(double, divisor))
    return where(divides, rest.with_sign_of(x), where(defined, x, x.like(math.nan)))
