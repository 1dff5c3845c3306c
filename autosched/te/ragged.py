"""Reduction axes whose bounds depend on other axes, or on data."""

from collections.abc import Iterable, Sequence
from functools import reduce

from autosched.errors import DefinitionError
from autosched.te import dim, ir
from autosched.te.affine import linear, never_negative, size_bound
from autosched.te.tensor import PrimExpr, ReduceAxis, Tensor, fresh

_UNKNOWN = 2 * ir.MAX_ELEMENTS
"""The extent of an axis until a reduction shows which tensors it indexes."""


def ragged_axis(start: PrimExpr, stop: PrimExpr, name: str) -> ReduceAxis:
    """One of a constant length moves with its start. Any other covers all that its bounds can, and keeps them."""
    first, end = (linear(ir.cast(each.expr, ir.INDEX)) for each in (start, stop))
    tensors, bounds = start.tensors | stop.tensors, list[ir.Expr]()
    if all(isinstance(atom, ir.Extent) for atom, _ in (end - first).terms):
        origin, extent = first, size_bound(end - first, 1)
    else:
        origin = linear(ir.index(size_bound(first, -1) or 0))
        extent, bounds = size_bound(end - origin, 1), [(first - origin).expr(), (end - origin).expr()]
    if extent is not None and dim.interval(extent)[1] < 1:
        raise DefinitionError(f"The range of {name} is always empty. It needs at least one value.")
    is_unknown = extent is None or dim.interval(extent)[0] > ir.MAX_ELEMENTS
    axis = ir.Axis(fresh(name), _UNKNOWN if extent is None or is_unknown else extent)
    return ReduceAxis((origin + linear(axis)).expr(), tensors, weak=True, axis=axis, bounds=tuple(bounds))


def is_segment(axis: ReduceAxis) -> bool:
    """Whether it needs a sweep. Affine bounds are conditions on the terms, from which schedules narrow their loops."""
    return axis.axis.extent == _UNKNOWN or not all(linear(each).is_affine for each in axis.bounds)


def conditions(axis: ReduceAxis) -> list[PrimExpr]:
    """Those of its affine bounds that can fail."""
    if not axis.bounds or is_segment(axis):
        return []
    start, stop = axis.bounds
    tests = [] if never_negative(linear(start) * -1) else [ir.op("le", start, axis.axis)]
    tests += [] if stop is ir.index(axis.axis.extent) else [ir.op("lt", axis.axis, stop)]
    return list(map(PrimExpr, tests))


def segmented(whole: ir.Reduce, axes: Sequence[ReduceAxis], tensors: Iterable[Tensor], name: str) -> ir.Expr:
    """The reduction, as a sweep if one of its axes needs that."""
    segments = list(filter(is_segment, axes))
    if not segments:
        return whole
    if len(segments) > 1 or not segments[0].bounds:
        raise DefinitionError(f"Only one axis of {name} may have bounds from data. Give the other its own te.compute.")
    old = new = segments[0].axis
    if old.extent == _UNKNOWN:
        new = ir.Axis(old.name, _room(whole, old, tensors, name))
    sources = tuple(ir.substitute(each, {old: new}) for each in whole.sources)
    order = (new, *(each for each in whole.axes if each is not old))
    return ir.Sweep("segment", ir.Reduce(sources, order, whole.combine, whole.identity, whole.pick), segments[0].bounds)


def _room(whole: ir.Reduce, axis: ir.Axis, tensors: Iterable[Tensor], name: str) -> dim.Size:
    """How far an axis can run before it leaves a tensor."""
    shapes = {tensor.uid: tensor.extents for tensor in tensors}
    dims = (each for load in ir.loads(whole) for each in zip(map(linear, load.indices), shapes[load.buffer]))
    limits = [n - form.offset for form, n in dims if form.coefficient(axis) == 1 and all(c > 0 for _, c in form.terms)]
    if not limits or dim.interval(room := reduce(dim.minimum, limits))[1] < 1:
        raise DefinitionError(
            f"The axis of {name} ends where data say, so it must index a tensor, as in x[r]. Or limit it with te.min."
        )
    return room
