"""Mathematical functions as inline vector code, with no call into any library.

Each table of coefficients is a weighted minimax fit, found by Lawson's iteration on Chebyshev nodes of the interval
that its comment gives. The polynomials' coefficients were rounded lowest first, and the others fitted again after each.
The error bounds are in docs/expressions.md.
"""

from collections.abc import Callable
from functools import partial

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value
from autosched.backends.llvm.maths import exponential, logarithm, rounding, trigonometric
from autosched.backends.llvm.maths.number import Number

_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "exp": exponential.exp,
    "sigmoid": exponential.sigmoid,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "log": logarithm.log,
    "power": logarithm.power,
    "sin": partial(trigonometric.sine, quarter_turns=0),
    "cos": partial(trigonometric.sine, quarter_turns=1),
    "floor": rounding.floor,
    "ceil": rounding.ceil,
    "round": rounding.nearest,
    "trunc": rounding.trunc,
    "fmod": rounding.fmod,
}


def call(fn: Function, kind: str, *args: Value) -> Value:
    return _FUNCTIONS[kind](*(Number(fn, each) for each in fn.widen(*args))).value
