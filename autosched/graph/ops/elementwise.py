"""The element-wise operators from which other operators are built."""

import functools
import operator

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, constant
from autosched.graph.ops import maths
from autosched.graph.ops.base import Map, ReduceOp, add, div, exp, mul, reciprocal, sqrt
from autosched.te.dim import Dim
from autosched.te.dtype import FLOAT64, DType

_DEEPEST_SIGN = 6

maximum, minimum = Map("max", te.max), Map("min", te.min)
equal, less, less_equal = Map("equal", operator.eq), Map("less", operator.lt), Map("less_equal", operator.le)
either, both, invert = Map("or", operator.or_), Map("and", operator.and_), Map("not", operator.invert)
where, isnan = Map("where", te.if_then_else), Map("isnan", te.isnan, smooth=True)
absolute, log, square = Map("abs", te.abs), Map("log", te.log), Map("square", lambda x: x * x)
floor_divide, modulo = Map("floordiv", operator.floordiv), Map("mod", operator.mod)
_quotient, _power, _whole_power = (
    Map("quotient", te.truncdiv),
    Map("power", te.power),
    Map("power", maths.whole_power),
)
_cube, _root = Map("cube", lambda x: x * x * x), Map("sqrt", maths.root)


@functools.cache
def cast_to(dtype: DType) -> Map:
    return Map("cast", lambda x: x.astype(dtype))


def cast(x: Edge, dtype: DType) -> Edge:
    return x if x.dtype == dtype else cast_to(dtype)(x)


def divide(a: Edge, b: Edge | float | Dim) -> Edge:
    """Integers are rounded towards zero."""
    return div(a, b) if a.dtype.is_float else _quotient(a, b)


def power(base: Edge, exponent: Edge | float) -> Edge:
    """In the type of the base."""
    if not isinstance(exponent, Edge):
        exponent = constant(exponent, base.dtype)
    if exponent.is_known and exponent.rank <= base.rank and exponent.size == 1:
        match exponent.array.item():
            case 1:
                return base
            case 2:
                return square(base)
            case 3:
                return _cube(base)
            case 0.5 if base.dtype.is_float:
                return _square_root(base)
            case -0.5 if base.dtype.is_float:
                return reciprocal(_square_root(base))
    if base.dtype.is_float:
        return _power(base, cast(exponent, base.dtype))
    if exponent.dtype.is_float:
        return cast(_power(cast(base, FLOAT64), cast(exponent, FLOAT64)), base.dtype)
    return _whole_power(base, exponent)


def _square_root(x: Edge) -> Edge:
    return (sqrt if _has_no_sign(x, _DEEPEST_SIGN) else _root)(x)


def _has_no_sign(x: Edge, depth: int) -> bool:
    """Whether its structure shows that it is neither negative nor -0, as a variance's does."""
    if x.is_constant:
        return not np.signbit(x.compact).any()
    op = x.source.op
    keeps_sign = op in (add, mul, div) or isinstance(op, ReduceOp)
    inherits = keeps_sign and depth > 0 and all(_has_no_sign(each, depth - 1) for each in x.source.operands)
    return inherits or op in (square, absolute, exp)
