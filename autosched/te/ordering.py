"""Sorting and scattering: the functions of the language in which data say where a result goes."""

from collections.abc import Callable
from typing import Any

from autosched.arguments import is_whole
from autosched.errors import DefinitionError
from autosched.te import ir, language, sweeps
from autosched.te.dim import interval
from autosched.te.tensor import PrimExpr, Tensor, binary, value_of


def argsort(x: Tensor, axis: int = -1, count: Any = None, descending: bool = False, name: str = "argsort") -> Tensor:
    """The positions along `axis` that put `x` in order, as int64; with `count`, only the first so many.

    Equal elements keep the lower position first, in either direction. NaN is the largest.
    """
    axis = _dimension("te.argsort", x, axis)
    other = language.reduce_axis((0, x.shape[axis]))

    def element(*at: Any) -> PrimExpr:
        return ranked(x[with_item(at, axis, other)], other, at[axis], descending)

    order: Tensor = language.compute(with_item(x.shape, axis, x.shape[axis] if count is None else count), element, name)
    if interval(x.extents[axis] - order.extents[axis])[1] < 0:
        raise DefinitionError(f"{name} takes the first {count} of only {x.shape[axis]} elements. Lower its count.")
    return order


def scatter(
    values: Tensor,
    places: Tensor,
    extent: Any,
    axis: int = 0,
    reducer: Callable[..., Any] | None = None,
    name: str = "scatter",
) -> Tensor:
    """The tensor with `extent` elements along `axis`, in which each of `values` is added into its place.

    `places` has the shape of `values`, or only that axis. Another `reducer` may take the sum's part. A place
    that gets no value has its identity.
    """
    axis = _dimension("te.scatter", values, axis)
    if not isinstance(places, Tensor) or not places.dtype.is_integer:
        raise DefinitionError(f"The places of {name} must be a tensor of integers, not {places!r:.80}.")
    if places.extents not in (values.extents, (values.extents[axis],)):
        raise DefinitionError(
            f"The places of {name} must have the shape {values.shape} or {(values.shape[axis],)}, not {places.shape}."
        )
    if not callable(reducer := reducer or language.sum):
        raise DefinitionError(f"The reducer of {name} must be one such as te.sum or te.max, not {reducer!r:.80}.")
    other = language.reduce_axis((0, values.shape[axis]))

    def element(*at: Any) -> PrimExpr:
        source = with_item(at, axis, other)
        return scattered(reducer, values[source], places[source if places.ndim > 1 else other], other, at[axis])

    result: Tensor = language.compute(with_item(values.shape, axis, extent), element, name)
    return result


def ranked(key: Any, axis: Any, place: Any, descending: bool) -> PrimExpr:
    """One element of `argsort`: the value of the reduction axis whose key comes at `place`."""
    return _swept("sort", (language.max if descending else language.min)(key, axis=axis), place)


def scattered(reducer: Callable[..., Any], term: Any, target: Any, axis: Any, place: Any) -> PrimExpr:
    """One element of `scatter`: the reduction of the terms whose target is `place`."""
    is_here = binary("eq", value_of(target).astype(ir.INDEX), place)
    return _swept("scatter", reducer(term, axis=axis, where=is_here), place)


def _swept(kind: str, total: Any, place: Any) -> PrimExpr:
    if isinstance(total, PrimExpr) and isinstance(total.expr, ir.Reduce):
        sweep = ir.Sweep(kind, total.expr, (value_of(place).expr,))
        if sweeps.is_well_formed(sweep):
            return PrimExpr(sweep, total.tensors)
    raise DefinitionError(f"A {kind} needs a reducer of one value, such as te.sum or one from te.comm_reducer.")


def _dimension(function: str, x: Any, axis: Any) -> int:
    if not isinstance(x, Tensor):
        raise DefinitionError(f"{function} takes a whole tensor, not {type(x).__name__}. Make one with te.compute.")
    if not is_whole(axis) or not -x.ndim <= axis < x.ndim:
        raise DefinitionError(f"{x.name} has {x.ndim} dimensions, and so no axis {axis!r} for {function}.")
    return int(axis) % x.ndim


def with_item(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])
