"""exp, and the functions that saturate: sigmoid, tanh and erf."""

import math

from autosched.backends.llvm.maths.number import Number, where

# ln 2 as a head that is short enough to multiply any exponent exactly, and the rest.
LN2 = {32: (0.693145751953125, 1.428606820309417e-06), 64: (0.6931471803691238, 1.9082149292705877e-10)}

# expm1(r) / r for |r| <= ln 2 / 2
_EXP = {
    32: (0.9999997, 0.49999148, 0.16667649, 0.041898247, 0.0082896855),
    64: (
        1.0, 0.5000000000000011, 0.16666666666666452, 0.04166666666652805, 0.008333333333476686, 0.0013888888943998522,
        0.00019841269535680105, 2.4801492794837094e-05, 2.7557565626865936e-06, 2.7630346386420974e-07,
        2.5005535425526314e-08,
    ),
}  # fmt: skip
# (tanh(r) / r - 1) / r², in r², for |r| <= ln 2 / 4
_TANH = {
    32: (-0.3333127, 0.13110404),
    64: (
        -0.33333333333332477, 0.13333333332779332, -0.05396825277446429, 0.02186937015400949, -0.008857289998734178,
        0.003444605651778966,
    ),
}  # fmt: skip
# erf(x) / x as a quotient, in x², up to where float32 rounds erf to 1
_ERF_END = 3.92
_ERF_ABOVE = (1.1283791, 0.19040728, 0.052748837, 0.0037656538, 0.00028488386, 2.050085e-06)
_ERF_BELOW = (1.0, 0.5020768, 0.11410946, 0.014969289, 0.001162545, 3.8091748e-05)
# erf(x) / x - 1, in x², for |x| <= 1
_ERF_NEAR = (
    0.12837916709551256, -0.3761263890318334, 0.11283791670936467, -0.02686617064184346, 0.005223977595493054,
    -0.0008548325412396133, 0.00012055277964118269, -1.4924410537527943e-05, 1.6443396377905022e-06,
    -1.617768233589016e-07, 1.3587246220889107e-08, -7.54903262857939e-10,
)  # fmt: skip
# erfc(x) exp(x²), in (x - 2) / (x + 2), for 1 <= x <= 6, weighted by exp(-x²)
_ERF_FAR = (
    0.2553956763105071, -0.4271858474139428, 0.24165819424103996, -0.07897858103685744, 0.0037328925041753493,
    0.006997464544242435, -0.0008471351662199445, -0.0009820557196769041, 4.3043218790186524e-05,
    0.00017408346529121415, 3.2753327223642784e-05, -1.1922756706293956e-05,
)  # fmt: skip


def _nearest_multiple(x: Number, step: float, offset: int) -> tuple[Number, Number]:
    """n = round(x / step) as a float, and an integer whose low bits are n + offset."""
    shifted = x.fma(1 / step, x.rounder + offset)
    return shifted - (x.rounder + offset), shifted.reinterpreted()


def _reduce(x: Number, offset: int) -> tuple[Number, Number, Number]:
    """n and r in x = n ln 2 + r, and an integer whose low bits are n + offset."""
    n, bits = _nearest_multiple(x, math.log(2), offset)
    head, rest = LN2[x.width]
    return n, n.fma(-rest, n.fma(-head, x)), bits


def _power_of_two(biased_exponent: Number) -> Number:
    return (biased_exponent << biased_exponent.fraction_bits).reinterpreted()


def exp(x: Number, correction: Number | None = None) -> Number:
    """Of `x + correction`. Short of an instruction for it, 2**n comes as two factors, which lets the product overflow
    and underflow by itself.

    The lower limit makes both factors 0, so that a masked softmax never pays for an underflow.
    """
    n, r, bits = _reduce(x.clamped(-2 * x.bias * math.log(2), (x.bias + 2) * math.log(2)), 2 * x.bias)
    if correction is not None:
        r = r + correction
    fraction = r.polynomial((1, *_EXP[x.width]))
    if x.fills_avx512_register:
        return fraction.scaled(n, vanishes=n < -x.bias - x.fraction_bits - 1)
    half = bits >> 1
    return fraction * _power_of_two(half) * _power_of_two(bits - half)


def sigmoid(x: Number) -> Number:
    """2**n / (2**n + exp(-r)). Both sides are scaled up, so that only the quotient can be denormal."""
    lift = x.width
    _, r, bits = _reduce(x.clamped(-(x.bias + lift) * math.log(2), 40), x.bias + lift)
    scale = _power_of_two(bits)
    mirrored = [c * (-1) ** k * 2.0**lift for k, c in enumerate((1, *_EXP[x.width]))]
    return scale / (scale + r.polynomial(mirrored))


def tanh(x: Number) -> Number:
    """The addition theorem at x = n ln 2 / 2 + r, where tanh(n ln 2 / 2) = (2**n - 1) / (2**n + 1).

    An error in r fades as n grows, so ln 2 needs no second part.
    """
    x = x.clamped(-20, 20)
    n, bits = _nearest_multiple(x, math.log(2) / 2, x.bias)
    r = n.fma(-math.log(2) / 2, x)
    t = r * (r * r).polynomial((1, *_TANH[x.width]))
    scale = _power_of_two(bits)
    less, more = -(1 - scale), scale + 1  # `scale - 1` would lose the sign of -0
    return more.fma(t, less) / less.fma(t, more)


def erf(x: Number) -> Number:
    if x.width == 32:
        square = (x * x).at_most(_ERF_END**2)  # past the end the product grows with x, and is cut to exactly ±1
        return (square.polynomial(_ERF_ABOVE) / square.polynomial(_ERF_BELOW) * x).clamped(-1, 1)
    size = abs(x).at_most(6)
    square = size * size
    near = size.fma(square.polynomial(_ERF_NEAR), size)
    far = (-exp(-square)).fma(((size - 2) / (size + 2)).polynomial(_ERF_FAR), 1)
    return where(size < 1, near, far).with_sign_of(x)
