"""The element-wise operators from which other operators are built."""

import functools
import operator

from autosched import te
from autosched.frontend.ops import maths
from autosched.graph import ops
from autosched.graph.ir import Value, constant
from autosched.graph.ops import Map

maximum, minimum = Map("max", te.max), Map("min", te.min)
equal, less, less_equal = Map("equal", operator.eq), Map("less", operator.lt), Map("less_equal", operator.le)
either, both, invert = Map("or", operator.or_), Map("and", operator.and_), Map("not", operator.invert)
where, isnan = Map("where", te.if_then_else), Map("isnan", te.isnan)
absolute, log, square = Map("abs", te.abs), Map("log", te.log), Map("square", lambda x: x * x)
_quotient, _power, _round = Map("quotient", maths.quotient), Map("power", te.power), Map("round", te.round)
_cube = Map("cube", lambda x: x * x * x)


def is_float(x: Value) -> bool:
    return x.dtype.startswith("float")


@functools.cache
def _cast_to(dtype: str) -> Map:
    return Map("cast", lambda x: x.astype(dtype))


def cast(x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else _cast_to(dtype)(x)


def divide(a: Value, b: Value | float) -> Value:
    """Integers are rounded towards zero."""
    return ops.div(a, b) if is_float(a) else _quotient(a, b)


def power(base: Value, exponent: Value | float) -> Value:
    """In the type of the base."""
    if not isinstance(exponent, Value):
        exponent = constant(exponent, base.dtype)
    if exponent.is_constant and exponent.rank <= base.rank and exponent.size == 1:
        match exponent.array.item():
            case 1:
                return base
            case 2:
                return square(base)
            case 3:
                return _cube(base)
            case 0.5 if is_float(base):
                return ops.sqrt(base)
            case -0.5 if is_float(base):
                return ops.reciprocal(ops.sqrt(base))
    if is_float(base):
        return _power(base, cast(exponent, base.dtype))
    exact = _power(cast(base, "float64"), cast(exponent, "float64"))
    return cast(exact if is_float(exponent) else _round(exact), base.dtype)
