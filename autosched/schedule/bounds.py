"""The region that an attached stage computes: the hull of what its consumers read during one pass of a loop.

A region always has the same size. At an edge it is moved inwards rather than cut, so that an attached stage has static
extents like any other, and only its origin is known late. Along an open axis these are the sizes at the hints, and
`lowering/open_axes.py` finds the region of each run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from autosched.schedule.analysis import StageAnalysis
from autosched.te import ir
from autosched.te.affine import Linear, linear, within
from autosched.te.words import indices_read


@dataclass(frozen=True, slots=True)
class Bounds:
    """`size` consecutive coordinates along one axis."""

    origin: Linear
    """In the symbols of `origin_of`."""
    size: np.ndarray
    align: np.ndarray
    """Every origin is a multiple of this; 0 if it is always 0."""
    inside: bool
    """Whether the region always lies within its axis, and so is never moved."""


Region = Mapping[ir.Axis, Bounds]


def origin_of(stage: str, axis: ir.Axis) -> ir.Axis:
    """The symbol for where a stage's region starts. For a parent that is its current tile."""
    return ir.Axis(f"{stage}.{axis.name}", axis.extent)


def whole(extent: int, rows: int) -> Bounds:
    return Bounds(Linear(), np.full(rows, extent, np.int64), np.zeros(rows, np.int64), True)


def infer_bounds(producer: StageAnalysis, consumers: Sequence[tuple[StageAnalysis, Region]], rows: int) -> list[Bounds]:
    reads = [
        (load, region)
        for analysis, region in consumers
        for load in ir.loads(analysis.stage.body)
        if load.buffer == producer.name
    ]
    bounds = []
    for dim, axis in enumerate(producer.stage.axes):
        indices = [(index, region) for load, region in reads for index in indices_read(producer.buffer, load, dim)]
        parts = [_read(linear(index), region, rows) for index, region in indices]
        known = [part for part in parts if part is not None]
        unsteady = not axis.is_open and any(ir.open_sizes(index) for index, _ in indices)
        if unsteady or len(known) < len(parts) or len({frozenset(part.origin.terms) for part in known}) != 1:
            bounds.append(whole(axis.hint, rows))
            continue
        first = min(known, key=lambda part: part.origin.offset)
        size = reduce(np.maximum, (part.size + part.origin.offset - first.origin.offset for part in known))
        size = np.minimum(size, axis.hint)
        inside = all(part.inside for part in known) and all(within(index, axis.extent) for index, _ in indices)
        align = first.align if inside else np.gcd(first.align, axis.hint - size)
        bounds.append(Bounds(first.origin, size, np.where(size == axis.hint, 0, align), inside))
    return bounds


def _read(form: Linear, region: Region, rows: int) -> Bounds | None:
    """The values of an index while its axes run over a region; None if they could be anywhere."""
    origin, size, align, inside = Linear((), form.offset), np.ones(rows, np.int64), np.zeros(rows, np.int64), True
    for atom, coefficient in form.terms:
        match atom:
            case ir.Axis() if atom in region and coefficient > 0:
                part = region[atom]
            case ir.Axis():
                part = whole(atom.hint, rows)
            case ir.Extent():
                origin += linear(atom) * coefficient
                align = np.gcd(align, coefficient)
                continue
            case ir.Op(kind="mod", args=(_, ir.Const(value=int(k)))) if k > 0:
                part = whole(k, rows)
            case ir.Op(kind="floordiv", args=(a, ir.Const(value=int(k)))) if k > 0 and coefficient > 0:
                dividend = _read(linear(a), region, rows)
                if dividend is None:
                    return None
                aligned = dividend.align % k == 0
                start = linear(ir.op("floordiv", dividend.origin.expr(), ir.index(k)))
                count = (dividend.size + np.where(aligned, -1, k - 2)) // k + 1
                part = Bounds(start, count, np.where(aligned, dividend.align // k, 1), False)
            case _:
                return None
        if coefficient < 0:  # the part is whole, and read from its far end
            shift = coefficient * (int(part.size[0]) - 1)
            origin, align = origin + Linear((), shift), np.gcd(align, shift)
        origin += part.origin * coefficient
        size = size + abs(coefficient) * (part.size - 1)
        align = np.gcd(align, coefficient * part.align)
        inside &= part.inside
    return Bounds(origin, size, np.gcd(align, form.offset), inside)
