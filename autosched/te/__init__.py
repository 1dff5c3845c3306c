"""Tensor expressions: say *what* to compute, element by element."""

from autosched.te.language import (
    abs,
    all,
    any,
    ceil,
    comm_reducer,
    compute,
    const,
    cos,
    erf,
    exp,
    floor,
    if_then_else,
    indexdiv,
    indexmod,
    isnan,
    log,
    max,
    max_value,
    min,
    min_value,
    placeholder,
    power,
    reduce_axis,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    sum,
    table,
    tanh,
    trunc,
    var,
)
from autosched.te.ordering import argsort, scatter
from autosched.te.tensor import Tensor

__all__ = [
    "Tensor", "abs", "all", "any", "argsort", "ceil", "comm_reducer", "compute", "const", "cos", "erf", "exp", "floor",
    "if_then_else", "indexdiv", "indexmod", "isnan", "log", "max", "max_value", "min", "min_value", "placeholder",
    "power", "reduce_axis", "round", "rsqrt", "scatter", "sigmoid", "sin", "sqrt", "sum", "table", "tanh", "trunc",
    "var",
]  # fmt: skip
