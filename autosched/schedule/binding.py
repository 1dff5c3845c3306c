"""A nest on a GPU: which points each block and each thread computes, for a whole population at once.

Along every axis a block's tile is `repeats × counts × register`. A thread computes `register` neighbours, and again
after every other thread has had its turn: those are Ansor's virtual threads. Along a reduction's axis the tile is one
round, whose operands are in shared memory together, and the repeats are a loop.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.state import WHOLE, StageSchedule, as_matrix, ceil_div
from autosched.te import ir

WARP = 32
MMA_ROWS, MMA_PAIRS, MMA_WORDS = 8, 4, 8
"""The threads of a warp lie over 8 rows and 4 pairs of columns, and one instruction sums 8 words."""
_MOST_NEIGHBOURS, _MOST_REPEATS, _MOST_THREADS = 16, 32, 1024


class Matrix(NamedTuple):
    """The axes that a tensor core's instruction spans."""

    rows: int
    columns: int
    words: int


class Digit(NamedTuple):
    """Part of a thread's number. A step of it moves the thread so many places along the axis."""

    axis: int
    count: np.ndarray  # type: ignore[assignment]
    places: int = 1


@dataclass(frozen=True, eq=False)
class Binding:
    analysis: StageAnalysis
    repeats: np.ndarray
    counts: np.ndarray
    register: np.ndarray
    """[row, axis], like the two before it."""
    lead: int | None
    """The axis along which neighbouring threads lie."""
    across: int | None
    """The reduction's axis that several threads share."""
    matrix: Matrix | None
    shared: Mapping[int, np.ndarray]
    """By the numbers of `operands`, [row, 2]: see `Share`."""
    double: np.ndarray

    @cached_property
    def tile(self) -> np.ndarray:
        return self.repeats * self.counts * self.register

    @cached_property
    def threads(self) -> np.ndarray:
        return self.counts.prod(axis=1, dtype=float)

    @cached_property
    def digits(self) -> list[Digit]:
        """The fastest first. After the lead come the axes along which the result is densest."""
        analysis, counts = self.analysis, self.counts
        order = sorted(range(analysis.spatial), key=lambda n: (abs(analysis.write.strides[n] or 0), -n))
        order = sorted(order if self.across is None else [*order, self.across], key=lambda n: n != self.lead)
        if self.matrix is None:
            return [Digit(n, counts[:, n]) for n in order]
        warp = {self.matrix.columns: MMA_PAIRS, self.matrix.rows: MMA_ROWS}
        inner = [Digit(n, np.full(len(counts), size)) for n, size in warp.items()]
        return inner + [Digit(n, counts[:, n] // warp.get(n, 1), warp.get(n, 1)) for n in order]

    @property
    def tiles(self) -> np.ndarray:
        """As `Nest.tiles`."""
        middle = self.counts * self.register
        middle[:, self.analysis.spatial :] = self.tile[:, self.analysis.spatial :]
        return np.stack([self.tile, middle, self.register], axis=1)


@lru_cache(maxsize=1024)
def operands(analysis: StageAnalysis) -> tuple[ir.Expr, ...]:
    """The largest parts of a reduction's terms that several outputs have in common."""
    if analysis.reduction is None or analysis.sweep:
        return ()
    buffers, spatial = analysis.definition.by_name, {axis for axis in analysis.stage.axes if axis.extent != 1}
    found, reached = [], set(analysis.reduction.sources)
    for node in reversed(ir.walk(analysis.reduction)):  # parents before children
        if node in reached and any(buffers[load.buffer].role != "table" for load in ir.loads(node)):
            if spatial - node.free and node.free - spatial and node.free <= set(analysis.axes):
                found.append(node)
            elif not isinstance(node, ir.Load):
                reached.update(node.children)
    return tuple(reversed(found))


def is_product_of(analysis: StageAnalysis, factors: set[ir.Expr]) -> bool:
    """Whether it sums products of two of these that vary along all its axes, so that zeros in them add nothing."""
    reduce = analysis.reduction
    if reduce is None or reduce.kind != "add" or not isinstance(term := reduce.sources[0], ir.Op):
        return False
    multiplies = term.kind == "mul" or (analysis.dot is not None and term.kind == analysis.dot.name)
    return multiplies and all(each in factors and each.free >= set(reduce.axes) for each in term.args)


def matrix_axes(analysis: StageAnalysis, shared: set[ir.Expr]) -> Matrix | None:
    if not (analysis.reduction and analysis.dot and analysis.dot.by_warp and is_product_of(analysis, shared)):
        return None
    left, right = analysis.reduction.sources[0].children
    rows, columns = (
        [n for n, axis in enumerate(analysis.stage.axes) if axis in a.free - b.free and analysis.granules[n] == 1]
        for a, b in ((left, right), (right, left))
    )
    words = [n for n, axis in enumerate(analysis.axes) if n >= analysis.spatial and axis in left.children[-1].free]
    if not (rows and columns and words):
        return None
    longest = analysis.extents.__getitem__
    return Matrix(max(rows, key=longest), max(columns, key=longest), max(words, key=longest))


def _power_of_two(least: np.ndarray) -> np.ndarray:
    return 1 << np.ceil(np.log2(least)).astype(np.int64)


def bind(analysis: StageAnalysis, plan: StageSchedule, extent: np.ndarray) -> Binding:
    """Each of the plan's sizes is an upper bound. None need divide."""
    rows, spatial, granule = len(extent), analysis.spatial, analysis.granules
    if not all(number < len(operands(analysis)) for number in plan.shared):
        raise ScheduleError(f"The stage {analysis.name!r} has only {len(operands(analysis))} operands to share.")
    lead, across = (analysis.position(name) if name else None for name in (plan.lead, plan.across))
    matrix = matrix_axes(analysis, {operands(analysis)[n] for n in plan.shared}) if across is None else None
    sizes = [plan.tiles.get(axis.name, (1, 1, 1)) for axis in analysis.axes]
    outer, middle, inner = (as_matrix([each[max(n, -len(each))] for each in sizes], rows) for n in (-3, -2, -1))
    if analysis.sweep:  # A thread makes one, alone.
        outer, middle, inner, across = np.ones_like(outer), middle // np.maximum(inner, 1), np.ones_like(inner), None

    register = np.clip(inner // granule, 1, np.minimum(ceil_div(extent, granule), _MOST_NEIGHBOURS)) * granule
    least_counts, least_repeats = np.ones((2, len(analysis.axes)), np.int64)
    if matrix:
        register[:, [matrix.rows, matrix.columns]], register[:, spatial:] = (1, 2), 1
        twice = np.minimum(inner, extent)[:, matrix.words] >= 2 * MMA_WORDS
        register[:, matrix.words] = MMA_WORDS * (1 + twice)
        least_counts[[matrix.rows, matrix.columns]], least_repeats[matrix.rows] = (MMA_ROWS, MMA_PAIRS), 2
    left = np.full(rows, analysis.longest_chain or WHOLE)  # One round's terms are one chain of additions.
    for n in reversed(range(spatial, len(analysis.axes))):
        register[:, n] = np.minimum(register[:, n], np.maximum(left // granule[n], 1) * granule[n])
        left = np.maximum(left // register[:, n], 1)

    needed = ceil_div(extent, register)
    counts = np.minimum(middle // register, np.minimum(_power_of_two(needed), _MOST_THREADS))
    counts = np.maximum(counts // least_counts, 1) * least_counts
    counts[:, spatial:] = 1
    if across is not None:
        wanted = np.clip(as_matrix([plan.parts], rows)[:, 0], 1, _MOST_THREADS)
        counts[:, across] = _power_of_two(np.minimum(wanted, needed[:, across]))

    repeats = np.clip(outer // (register * counts), 1, np.minimum(ceil_div(needed, counts), _MOST_REPEATS))
    repeats = ceil_div(repeats, least_repeats) * least_repeats
    for n in reversed(range(spatial, len(analysis.axes))):
        repeats[:, n] = np.minimum(repeats[:, n], left) if plan.shared else 1
        left //= repeats[:, n]

    shared = {number: as_matrix(layout, rows) % (2, 3) for number, layout in plan.shared.items()}
    several = (extent > repeats * counts * register)[:, spatial:] | analysis.is_open[spatial:]
    double = as_matrix([plan.double], rows)[:, 0] & (several.any(axis=1) & bool(shared))
    return Binding(analysis, repeats, counts, register, lead, across, matrix, shared, double)
