"""The functions in which a definition is written."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autosched.errors import DefinitionError
from autosched.spellings import also_takes
from autosched.te import ir, ragged
from autosched.te.dim import Dim, Size, Symbol, interval, is_fixed
from autosched.te.dtype import BFLOAT16, BOOL, FLOAT32, INT32
from autosched.te.tensor import (
    PrimExpr,
    ReduceAxis,
    Tensor,
    WithInit,
    as_dtype,
    binary,
    computed,
    converted,
    elementwise,
    fresh,
    resolve_dtype,
    select,
    unary,
    value_of,
)


@also_takes("span")
def var(name: str = "n", dtype: Any = None) -> PrimExpr:
    """An open extent, which a kernel reads from the shapes of its arguments. Those of one name are the same."""
    if not isinstance(name, str) or not name:
        raise DefinitionError(f"te.var takes a name, such as 'n', not {name!r}.")
    if dtype is not None and not as_dtype(dtype).is_integer:
        raise DefinitionError(f"te.var({name!r}) is an extent, so it cannot be {dtype}. Use a placeholder of shape ().")
    return value_of(Symbol(name).dim)


def _size(thing: Any) -> Size:
    if isinstance(thing, PrimExpr) and thing.weak and (size := ir.size_of(thing.expr)) is not None:
        return size
    return thing if isinstance(thing, Dim) else operator.index(thing)


def _varies(thing: Any) -> bool:
    return isinstance(thing, Tensor) or (isinstance(thing, PrimExpr) and bool(thing.tensors or thing.expr.free))


def _shape(shape: Any, name: str) -> tuple[Size, ...]:
    try:
        extents = tuple(map(_size, shape if isinstance(shape, Sequence | np.ndarray) else (shape,)))
    except TypeError:
        raise DefinitionError(f"The shape of {name} must be whole numbers, not {shape!r}.") from None
    if builtins.any(interval(n)[1] < 1 for n in extents) or math.prod(filter(is_fixed, extents)) > ir.MAX_ELEMENTS:
        raise DefinitionError(f"{name} has shape {extents}, but a tensor needs between 1 and 2**40 elements.")
    if len(extents) > ir.MAX_AXES:
        raise DefinitionError(f"{name} has {len(extents)} dimensions, and a tensor at most {ir.MAX_AXES}.")
    return extents


def placeholder(shape: Any, dtype: Any = None, name: str = "placeholder") -> Tensor:
    """An input. Its type is float32 unless `dtype` says otherwise."""
    return Tensor(name, _shape(shape, name), as_dtype(FLOAT32 if dtype is None else dtype))


def table(values: Any, dtype: Any = None, name: str = "table") -> Tensor:
    """A small constant array. Its values are part of the definition, and fold into the code."""
    try:
        array = np.array(values)
    except ValueError:
        raise DefinitionError(f"The rows of {name} differ in length.") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != BFLOAT16:
        raise DefinitionError(f"The elements of {name} must be real numbers that fit 64 bits.")
    if dtype is None:
        dtype = FLOAT32 if array.dtype.kind == "f" and not isinstance(values, np.ndarray) else array.dtype
    if array.size > ir.MAX_TABLE_ELEMENTS:
        raise DefinitionError(
            f"{name} has {array.size} elements and a table at most {ir.MAX_TABLE_ELEMENTS}. Make it a placeholder."
        )
    dtype = as_dtype(dtype)
    with np.errstate(all="ignore"):
        stored = array.astype(dtype)
    if not dtype.is_float and (lost := array[stored != array]).size:
        raise DefinitionError(f"{name} holds {lost[0]}, which does not fit {dtype}. Give it another dtype.")
    return Tensor(name, _shape(array.shape, name), dtype, values=stored)


@also_takes("thread_tag", "span")
def reduce_axis(dom: Any, name: str = "rv") -> ReduceAxis:
    """An axis to reduce over, which runs from `dom[0]` up to but not including `dom[1]`.

    Inside a `compute`, these may depend on its axes and on integer tensors.
    """
    start: Any
    stop: Any
    try:
        is_ragged = builtins.any(map(_varies, dom)) and builtins.all(value_of(x).dtype.is_integer for x in dom)
        start, stop = [value_of(each) if is_ragged else _size(each) for each in dom]
    except (TypeError, ValueError):
        raise DefinitionError(f"The range of {name} must be two whole numbers, such as (0, 64), not {dom!r}.") from None
    if is_ragged:
        return ragged.ragged_axis(start, stop, name)
    if interval(stop - start)[1] < 1:
        raise DefinitionError(f"The range of {name}, from {start} up to {stop}, is empty. It needs at least one value.")
    axis = ir.Axis(fresh(name), _shape(stop - start, name)[0])
    return ReduceAxis(ir.op("add", axis, ir.index(start)) if start else axis, weak=True, axis=axis)


@also_takes("varargs_names")
def compute(
    shape: Any,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """The tensor whose element at `(i, j, ...)` is `fcompute(i, j, ...)`; a tuple of tensors if that is a tuple.

    `attrs={"layout_free_placeholders": [w]}` marks inputs as constants, which the compiler may rearrange.
    """
    extents = _shape(shape, name)
    axes = tuple(ir.Axis(fresh("i"), extent) for extent in extents)
    try:
        inspect.signature(fcompute).bind(*axes)
    except TypeError:
        raise DefinitionError(f"{name} has {len(axes)} dimensions, so its function must take as many.") from None
    if not isinstance(attrs, Mapping | None):
        raise DefinitionError(f"attrs of {name} must be a dict, not {type(attrs).__name__}.")
    constants = tuple((attrs or {}).get("layout_free_placeholders", ()))
    if not builtins.all(isinstance(each, Tensor) for each in constants):
        raise DefinitionError(f"layout_free_placeholders of {name} must be a list of placeholders.")

    result = fcompute(*(PrimExpr(axis, weak=True) for axis in axes))
    if isinstance(result, tuple | list):
        return tuple(computed(f"{name}.v{n}", axes, each, constants) for n, each in enumerate(result))
    return computed(name, axes, result, constants)


@also_takes("span")
def const(value: ir.Scalar, dtype: Any = None) -> PrimExpr:
    return resolve_dtype(value) if dtype is None else PrimExpr(ir.const(value, as_dtype(dtype)))


@also_takes("span")
def min_value(dtype: Any) -> PrimExpr:
    """The value that no other of the type is below: the identity of `max`."""
    dtype = as_dtype(dtype)
    return const(-math.inf if dtype.is_float else dtype != BOOL and np.iinfo(dtype).min, dtype)


@also_takes("span")
def max_value(dtype: Any) -> PrimExpr:
    """The value that no other of the type is above: the identity of `min`."""
    dtype = as_dtype(dtype)
    return const(math.inf if dtype.is_float else dtype == BOOL or np.iinfo(dtype).max, dtype)


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """A reduction of one's own, called like `te.sum`. `fcombine` must be associative and commutative.

    It may reduce a tuple of values at once, as an argmax does; `fidentity` then gets one type for each.
    """

    def reducer(expr: Any, axis: Any, where: Any = None, init: Any = None) -> Any:
        several = isinstance(expr, tuple | list)
        sources = [resolve_dtype(each) for each in (expr if several else [expr])]
        given = list(axis) if isinstance(axis, tuple | list) else [axis]
        axes = tuple(each.axis for each in given if isinstance(each, ReduceAxis))
        if len(set(axes)) != len(given):
            raise DefinitionError(f"The axes of {name} must be distinct, and come from te.reduce_axis.")
        types = [source.dtype for source in sources]
        operands = [PrimExpr(ir.Operand(n, dtype)) for n, dtype in enumerate(types * 2)]
        count = len(sources)

        def components(result: Any) -> tuple[ir.Expr, ...]:
            values = [value_of(each) for each in (result if isinstance(result, tuple | list) else [result])]
            if len(values) != count or builtins.any(value.tensors or value.expr.free for value in values):
                raise DefinitionError(
                    f"The functions of {name} must give {count} value(s), from their arguments alone."
                )
            return tuple(converted(value, dtype) for value, dtype in zip(values, types, strict=True))

        combine = components(fcombine(operands[:count], operands[count:]) if several else fcombine(*operands))
        identity = tuple(each for each in components(fidentity(*types)) if isinstance(each, ir.Const))
        if len(identity) != count:
            raise DefinitionError(f"The identity of {name} must be a constant, such as te.const(0, dtype).")
        if tests := [test for each in given for test in ragged.conditions(each)] + [where] * (where is not None):
            sources = [
                select(all(*tests), each, PrimExpr(neutral)) for each, neutral in zip(sources, identity, strict=True)
            ]
        tensors = frozenset[Tensor]().union(*(each.tensors for each in (*sources, *given)))
        exprs = tuple(source.expr for source in sources)
        if axes:
            wholes = (ir.Reduce(exprs, axes, combine, identity, n) for n in range(count))
            exprs = tuple(ragged.segmented(each, given, tensors, name) for each in wholes)
        results = tuple(PrimExpr(each, tensors) for each in exprs)
        if init is not None:
            if len(starts := [*map(value_of, init if isinstance(init, tuple | list) else [init])]) != count:
                raise DefinitionError(f"init of {name} must be {count} value(s).")
            starts = [PrimExpr(converted(each, dtype), each.tensors) for each, dtype in zip(starts, types)]
            results = tuple(_with_init(each, starts, results) for each in combine)
        return results if several else results[0]

    return reducer


def _with_init(combine: ir.Expr, starts: Sequence[PrimExpr], reductions: Sequence[PrimExpr]) -> WithInit:
    def finish(totals: Sequence[PrimExpr]) -> PrimExpr:
        values = [*starts, *totals]
        operands = {ir.Operand(n, each.dtype): each.expr for n, each in enumerate(values)}
        return PrimExpr(ir.substitute(combine, operands), frozenset[Tensor]().union(*(each.tensors for each in values)))

    whole = finish(reductions)
    return WithInit(whole.expr, whole.tensors, reductions=reductions, finish=finish)


def sum(expr: Any, axis: Any, where: Any = None, init: Any = None) -> Any:
    """The sum over an axis or a list of axes, which starts from `init`. Bools are counted."""
    value = resolve_dtype(expr)
    reducer = comm_reducer(operator.add, lambda dtype: const(0, dtype), "te.sum")
    return reducer(value.astype(INT32) if value.dtype == BOOL else value, axis, where, init)


def _extremum(kind: str, identity: Callable[[Any], PrimExpr]) -> Callable[..., Any]:
    reducer = comm_reducer(functools.partial(binary, kind), identity, f"te.{kind}")

    def function(
        expr: Any, other: Any = None, where: Any = None, init: Any = None, *rest: Any, axis: Any = None
    ) -> Any:
        """A reduction when given an axis or a list of axes; else of two values or more. NaN propagates."""
        if (axis is not None or isinstance(other, ReduceAxis | tuple | list)) and not rest:
            return reducer(expr, other if axis is None else axis, where, init)
        values = [each for each in (expr, other, where, init, *rest) if each is not None]
        if other is None or axis is not None or getattr(where, "dtype", None) == BOOL:
            raise DefinitionError(f"te.{kind} takes either two values, or one value and the axis to reduce over.")
        return functools.reduce(functools.partial(binary, kind), values)

    function.__name__ = function.__qualname__ = kind
    return function


max = _extremum("max", min_value)
min = _extremum("min", max_value)


@also_takes("span")
def if_then_else(cond: Any, t: Any, f: Any) -> PrimExpr:
    """`t` where `cond` holds, else `f`. A branch may read outside a tensor where it is not taken."""
    if isinstance(cond, bool) and builtins.any(isinstance(each, Tensor) and each.ndim for each in (t, f)):
        raise DefinitionError("`==` of two whole tensors asks whether they are one. Compare them in a te.compute.")
    return select(cond, t, f)


@elementwise
def _junction(kind: str, *conditions: Any) -> PrimExpr:
    values = [value_of(each).astype(BOOL) for each in conditions]
    return functools.reduce(functools.partial(binary, kind), values) if values else value_of(kind == "and")


@also_takes(ignored="span")
def all(*conditions: Any) -> PrimExpr:
    return _junction("and", *conditions)


@also_takes(ignored="span")
def any(*conditions: Any) -> PrimExpr:
    return _junction("or", *conditions)


@also_takes("span")
def isnan(x: Any) -> PrimExpr:
    return binary("ne", x, x)


def rsqrt(x: Any) -> PrimExpr:
    return 1 / unary("sqrt", x)


@also_takes("span")
def power(x: Any, y: Any) -> PrimExpr:
    return binary("power", x, y)


@also_takes("span")
def floordiv(a: Any, b: Any) -> PrimExpr:
    return binary("floordiv", a, b)


@also_takes("span")
def floormod(a: Any, b: Any) -> PrimExpr:
    return binary("mod", a, b)


indexdiv, indexmod = floordiv, floormod


def _function(kind: str) -> Callable[[Any], PrimExpr]:
    def function(x: Any) -> PrimExpr:
        return unary(kind, x)

    function.__name__ = function.__qualname__ = kind
    return also_takes("span")(function)


exp, log, sqrt, tanh, erf, sigmoid = map(_function, ("exp", "log", "sqrt", "tanh", "erf", "sigmoid"))
sin, cos, abs, floor, ceil, round, trunc = map(_function, ("sin", "cos", "abs", "floor", "ceil", "round", "trunc"))
