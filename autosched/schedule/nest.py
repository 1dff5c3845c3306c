"""Loop nests for a whole population at once. A concrete schedule is a population of one.

A stage's loops come in the back end's levels, around its register tile. Nothing here branches on a number: every
size is fitted to the extents by array operations, so every row is a valid schedule.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.analysis import MOST_UNROLLED, StageAnalysis, analyses, reaches
from autosched.schedule.binding import Binding, bind
from autosched.schedule.bounds import Bounds, Region, infer_bounds, origin_of, whole
from autosched.schedule.state import WHOLE, StageSchedule, State, as_matrix, ceil_div
from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.running import running

REGISTER = 2
"""The last of an axis's three tile sizes. The points of such a tile are unrolled."""
NEAR, FAR, EPILOGUE = 1, 2, 4
"""The parts of a prefetch mode, which `steps.Prefetch` explains."""


class Prefetches(NamedTuple):
    """[row]: what a stage fetches early, as `steps.Prefetch` explains."""

    near: np.ndarray
    far: np.ndarray
    epilogue: np.ndarray


def level_axes(analysis: StageAnalysis, level: str) -> range:
    """The axes that have a loop in a level, which is "S" or "R"."""
    return range(analysis.spatial) if level == "S" else range(analysis.spatial, len(analysis.axes))


@dataclass(frozen=True, eq=False)
class Nest:
    analysis: StageAnalysis
    vector: int | None
    lanes: int
    bounds: Sequence[Bounds]
    """[axis]: what one run of the nest computes."""
    extent: np.ndarray
    """[row, axis]"""
    tiles: np.ndarray
    """[row, 3, axis]: in elements, each a multiple of the last, which is the register tile."""
    levels: np.ndarray
    """[loop]: the number of its level."""
    steps_by: np.ndarray
    """[loop]: which of its axis's three tile sizes is its step."""
    order: np.ndarray
    """[row, loop]: the axis of each loop. Within a level, loops of one pass come first."""
    trips: np.ndarray
    """[row, loop]"""
    parent: Nest | None
    depth: np.ndarray
    """[row]: how many of the parent's loops enclose this nest."""
    parallel: np.ndarray
    borders: np.ndarray
    prefetch: np.ndarray
    """[row]: the mode as it is stored. `prefetches` decodes it."""
    binding: Binding | None
    """On a GPU."""

    @cached_property
    def prefetches(self) -> Prefetches:
        return Prefetches(*(self.prefetch & bit > 0 for bit in (NEAR, FAR, EPILOGUE)))

    @property
    def rows(self) -> int:
        return len(self.extent)

    @property
    def outer_loops(self) -> int:
        """The number of loops around the register tile. The last level's are inside it, around its updates."""
        return 2 * self.analysis.spatial + len(self.analysis.axes)

    @cached_property
    def passed(self) -> np.ndarray:
        """[row, depth, axis]: how many of its three tile sizes an axis has gone through, inside `depth` loops."""
        hits = self.order[:, :, None] == np.arange(len(self.analysis.axes))
        passed = np.zeros((self.rows, len(self.levels) + 1, len(self.analysis.axes)), np.int64)
        np.cumsum(hits, axis=1, out=passed[:, 1:])
        passed[:, :, self.analysis.spatial :] += 1
        return passed

    def region(self, depth: np.ndarray) -> Region:
        """What one pass covers, inside `depth` loops. A last, short tile is moved inwards, unless tables forbid it."""
        passed = self.passed[np.arange(self.rows), depth][:, None]
        sizes = np.minimum(np.concatenate([self.extent[:, None], self.tiles], axis=1), self.extent[:, None])
        size = np.take_along_axis(sizes, passed, axis=1)[:, 0]
        splits = (sizes[:, 1:] < sizes[:, :-1]) & (np.arange(3)[:, None] < passed)
        align = np.gcd.reduce(self.tiles * splits, axis=1)
        region = {}
        for n, (axis, own) in enumerate(zip(self.analysis.axes, self.bounds, strict=True)):
            moved = self.analysis.granules[n] == 1
            steps = np.gcd(align[:, n], self.extent[:, n] - size[:, n]) if moved else align[:, n]
            region[axis] = Bounds(
                linear(origin_of(self.analysis.name, axis)), size[:, n], np.gcd(steps, own.align), moved
            )
        return region

    def run_region(self) -> Region:
        """What one run of the whole nest covers."""
        return {
            axis: w if w.inside else Bounds(linear(origin_of(self.analysis.name, axis)), w.size, w.align, True)
            for axis, w in zip(self.analysis.axes, self.bounds, strict=True)
        }

    def depth_at(self, level: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """The depth inside the loop of that level and axis, moved out past loops of one pass."""
        loops = np.arange(self.outer_loops)
        levels = self.levels[: self.outer_loops]
        named = (levels == level[:, None]) & (self.order[:, loops] == axis[:, None])
        last = np.where(named.any(axis=1), (named * loops).sum(axis=1), (levels <= level[:, None]).sum(axis=1) - 1)
        enclosing = (loops <= last[:, None]) & (self.trips[:, loops] > 1)
        return np.asarray((enclosing * (loops + 1)).max(axis=1, initial=self.analysis.spatial))


def resolve(state: State, rows: int = 1) -> dict[str, Nest]:
    """Every stage's nest, consumers first."""
    found = analyses(state.definition)
    readers = {name: [found[each.name] for each in state.consumers(name)] for name in found}
    groups = _attachment_groups(state, found, readers)
    nests: dict[str, Nest] = {}
    for name, analysis in reversed(found.items()):
        plan, parent, depth = state.plan(name), None, np.zeros(rows, np.int64)
        bounds = [whole(axis.hint, rows) for axis in analysis.axes]
        if plan.parent is not None:
            parent = nests[plan.parent]
            depth = parent.depth_at(*as_matrix(state.plan(groups[name]).at, rows).T)
            regions = [
                (each, parent.region(depth) if each is parent.analysis else nests[each.name].run_region())
                for each in readers[name]
            ]
            bounds[: analysis.spatial] = infer_bounds(analysis, regions, rows)
        nests[name] = _nest(state, analysis, bounds, parent, depth)
    return nests


def lone_nest(analysis: StageAnalysis, plan: StageSchedule, rows: int) -> Nest:
    """Of a stage that is computed whole, whatever becomes of the others."""
    state, bounds = State(analysis.definition, {analysis.name: plan}), [whole(x.hint, rows) for x in analysis.axes]
    return _nest(state, analysis, bounds, None, np.zeros(rows, np.int64))


def can_attach(state: State, name: str, parent: str) -> bool:
    """The parent's loop must enclose every consumer: each is the parent itself, or attached to it."""
    consumers = [stage.name for stage in state.consumers(name)]
    enclosed = all(each == parent or state.plan(each).parent == parent for each in consumers)
    # Every tile would repeat all of an open run, which costs nothing at a small hint and a square at a large size.
    runs = any(found.axis.is_open for each in (name, *consumers) if (found := running(state.stage(each).body)))
    sweeps = any(isinstance(state.stage(each).body, ir.Sweep) for each in (name, *consumers))
    is_inner = state.definition.by_name[name].role == "temp" and not any(
        name in reaches(x) for x in state.consumers(name)
    )
    return is_inner and bool(consumers) and enclosed and not (runs or sweeps)


def _attachment_groups(
    state: State, found: dict[str, StageAnalysis], readers: dict[str, list[StageAnalysis]]
) -> dict[str, str]:
    """For each stage, the last of those that feed each other inside its parent. They share that one's loop."""
    groups = {name: name for name in found}
    position = {name: n for n, name in enumerate(found)}

    def last_of(name: str) -> str:
        while groups[name] != name:
            groups[name] = groups[groups[name]]
            name = groups[name]
        return name

    for name in found:
        if (parent := state.plan(name).parent) is None:
            continue
        if parent not in found or not can_attach(state, name, parent):
            raise ScheduleError(
                f"The stage {name!r} cannot be computed inside {parent!r}, which must hold its consumers."
            )
        linked = {last_of(name), *(last_of(each.name) for each in readers[name] if each.name != parent)}
        groups |= dict.fromkeys(linked, max(linked, key=position.__getitem__))
    return {name: last_of(name) for name in found}


def _nest(state: State, analysis: StageAnalysis, bounds: list[Bounds], parent: Nest | None, depth: np.ndarray) -> Nest:
    plan, rows = state.plan(analysis.name), len(depth)
    vector = None if plan.vector is None else analysis.position(plan.vector)
    extent = as_matrix([own.size for own in bounds], rows)
    binding = None if plan.lead is None else bind(analysis, plan, extent)
    tiles = binding.tiles if binding else _fit_tiles(analysis, plan, vector, extent)
    counts = ceil_div(np.minimum(np.concatenate([extent[:, None], tiles[:, :2]], axis=1), extent[:, None]), tiles)
    loops, orders, trips = [], [], []
    for number, level in enumerate(state.levels):
        axes, size = level_axes(analysis, level), REGISTER - state.levels[number + 1 :].count(level)
        passes = counts[:, size, axes.start : axes.stop]
        ranks = as_matrix(plan.ranks.get(number, axes), rows)
        order = np.argsort(np.where(passes > 1, ranks, -WHOLE), axis=1, kind="stable")
        loops += [(number, size)] * len(axes)
        orders.append(order + axes.start)
        trips.append(np.take_along_axis(passes, order, axis=1))
    levels, steps_by = np.array(loops, np.int64).reshape(-1, 2).T
    parallel, borders, prefetch = as_matrix([plan.parallel, plan.borders, plan.prefetch], rows).T
    parallel = np.clip(parallel, (trips[0] == 1).sum(axis=1), analysis.spatial) * (parent is None)
    prefetch = _effective_prefetch(analysis, prefetch, trips[-1].prod(axis=1) > 1)
    arranged = levels, steps_by, np.concatenate(orders, axis=1), np.concatenate(trips, axis=1)
    choices = parallel, borders & 1, prefetch, binding
    return Nest(analysis, vector, plan.lanes, bounds, extent, tiles, *arranged, parent, depth, *choices)


def _effective_prefetch(analysis: StageAnalysis, mode: np.ndarray, looped: np.ndarray) -> np.ndarray:
    if analysis.reduction is None:
        return np.where(mode & FAR, FAR, mode & NEAR)
    constant = any(access.packed and access.in_loop for access in analysis.reads)
    mode = np.full_like(mode, NEAR) if analysis.streams_weights else mode
    return np.asarray(mode & (EPILOGUE + (NEAR + FAR) * constant) * looped)


def _fit_tiles(analysis: StageAnalysis, plan: StageSchedule, vector: int | None, extent: np.ndarray) -> np.ndarray:
    """Each size is an upper bound. Tiles are evened out: 49 in tiles of at most 12 is five of 10, the last of 9."""
    sizes = [plan.tiles.get(axis.name, (WHOLE, WHOLE, 1)) for axis in analysis.axes]
    limits = [as_matrix([(WHOLE, *each)[n - 3] for each in sizes], len(extent)) for n in range(3)]
    granule = plan.granules(analysis)

    def even(total: np.ndarray, most: np.ndarray) -> np.ndarray:
        return ceil_div(total, ceil_div(total, np.maximum(most, 1)))

    wanted = np.clip(limits[REGISTER] // granule, 1, analysis.most_unrolled)
    register = even(ceil_div(extent, granule), wanted) * granule
    # A sum's unrolled terms are one chain of additions, and so are its blocks, which meet in memory.
    unrolled, blocks = np.full((2, len(extent)), analysis.longest_chain or WHOLE)
    for n in reversed(range(analysis.spatial, len(analysis.axes))):
        if n != vector:
            most = np.clip(unrolled // granule[n], 1, wanted[:, n])
            terms = 1 if analysis.is_open[n] else analysis.extents[n] // granule[n]
            register[:, n] = most if analysis.sweep else _divisors(terms)[most] * granule[n]
        if n == vector or not analysis.can_split_reduction:
            limits[1][:, n] = WHOLE
        if analysis.longest_chain and n != vector:
            unrolled //= register[:, n]
    for n in range(analysis.spatial, len(analysis.axes)) if analysis.longest_chain else ():
        limits[1][:, n] = np.maximum(limits[1][:, n], ceil_div(extent[:, n], blocks))
        blocks //= ceil_div(extent[:, n], np.maximum(limits[1][:, n], register[:, n]))
    outer = even(ceil_div(extent, register), ceil_div(limits[0], register))
    middle = even(outer, ceil_div(limits[1], register))
    return np.stack([outer * register, middle * register, register], axis=1)


@lru_cache(maxsize=1024)
def _divisors(number: int) -> np.ndarray:
    """[n]: the largest divisor that is at most n."""
    return np.maximum.accumulate([n if n and number % n == 0 else 1 for n in range(MOST_UNROLLED + 1)])
