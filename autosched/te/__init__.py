"""Tensor expressions: say *what* to compute, element by element."""

from typing import TYPE_CHECKING, NoReturn

from autosched.spellings import missing
from autosched.te.functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    cosh,
    div,
    fmod,
    isfinite,
    isinf,
    log1p,
    log2,
    log10,
    popcount,
    sinh,
    tan,
    truncdiv,
    truncmod,
)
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
    floordiv,
    floormod,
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
    "Tensor", "abs", "acos", "acosh", "all", "any", "argsort", "asin", "asinh", "atan", "atanh", "ceil", "comm_reducer",
    "compute", "const", "cos", "cosh", "div", "erf", "exp", "floor", "floordiv", "floormod", "fmod", "if_then_else",
    "indexdiv", "indexmod", "isfinite", "isinf", "isnan", "log", "log1p", "log2", "log10", "max", "max_value", "min",
    "min_value", "placeholder", "popcount", "power", "reduce_axis", "round", "rsqrt", "scatter", "sigmoid", "sin",
    "sinh", "sqrt", "sum", "table", "tan", "tanh", "trunc", "truncdiv", "truncmod", "var",
]  # fmt: skip

_OF_TVM = {
    "add subtract multiply": "Use +, - and *.",
    "nearbyint": "Use te.round.",
    "size_var": "Use te.var.",
    "scan": "For a running sum, give te.sum a where= such as k <= i. For other recurrences, use ONNX's Scan.",
    "extern extern_primfunc hybrid trace": "Write it with te.compute, te.scatter and te.argsort.",
    "create_schedule thread_axis decl_tensor_intrin tag_scope create_prim_func Schedule Stage": (
        "SearchTask finds the schedule, and PreloadCustomSketchRule steers it."
    ),
    "gradient": "Write the derivative with te.compute.",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        raise missing("autosched.te", name, _OF_TVM)
