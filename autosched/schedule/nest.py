"""Loop nests for a whole population at once. A concrete schedule is a population of one.

A stage's loops come in five levels, S S R S R, around its register tile. Nothing here branches on a number: every
wish is fitted to the extents by array operations, so every row is a valid schedule.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.analysis import StageAnalysis, units
from autosched.schedule.bounds import Bounds, Region, box, origin_of, whole
from autosched.schedule.state import WHOLE, Column, StageSchedule, State
from autosched.te.affine import linear

LEVELS = ((True, 0), (True, 1), (False, 1), (True, 2), (False, 2))
"""Outermost first: whether the level's loops are spatial, and which of an axis's three tile sizes is their step."""
REGISTER = 2
MOST_UNROLLED = 64
NEAR, FAR, EPILOGUE = 1, 2, 4
"""The parts of a prefetch mode, which `steps.Prefetch` explains."""


def level_axes(unit: StageAnalysis, level: int) -> range:
    return range(unit.spatial) if LEVELS[level][0] else range(unit.spatial, len(unit.axes))


def ceil_div(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
    return -(-a // b)


@dataclass(frozen=True, eq=False)
class Nest:
    unit: StageAnalysis
    vector: int | None
    lanes: int
    windows: Sequence[Bounds]
    """[axis]: what one run of the nest computes."""
    extent: np.ndarray
    """[row, axis]"""
    tiles: np.ndarray
    """[row, 3, axis]: in elements, each a multiple of the last, which is the register tile."""
    order: np.ndarray
    """[row, loop]: the axis of each loop. Within a level, loops of one pass come first."""
    trips: np.ndarray
    """[row, loop]"""
    host: Nest | None
    depth: np.ndarray
    """[row]: how many of the host's loops enclose this nest."""
    parallel: np.ndarray
    borders: np.ndarray
    prefetch: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.extent)

    @cached_property
    def levels(self) -> np.ndarray:
        """[loop]"""
        return np.array([level for level in range(len(LEVELS)) for _ in level_axes(self.unit, level)], np.int64)

    @property
    def outer_loops(self) -> int:
        """Those around the register tile. The last level's loops are inside it, around the accumulators' updates."""
        return 2 * self.unit.spatial + len(self.unit.axes)

    @cached_property
    def passed(self) -> np.ndarray:
        """[row, depth, axis]: how many of its three tile sizes an axis has gone through, inside `depth` loops."""
        hits = self.order[:, :, None] == np.arange(len(self.unit.axes))
        passed = np.zeros((self.rows, len(self.levels) + 1, len(self.unit.axes)), np.int64)
        np.cumsum(hits, axis=1, out=passed[:, 1:])
        passed[:, :, self.unit.spatial :] += 1
        return passed

    def region(self, depth: np.ndarray) -> Region:
        """What one pass covers, inside `depth` loops. A last, short tile is moved inwards, unless tables forbid it."""
        passed = self.passed[np.arange(self.rows), depth][:, None]
        sizes = np.minimum(np.concatenate([self.extent[:, None], self.tiles], axis=1), self.extent[:, None])
        size = np.take_along_axis(sizes, passed, axis=1)[:, 0]
        splits = (sizes[:, 1:] < sizes[:, :-1]) & (np.arange(3)[:, None] < passed)
        align = np.gcd.reduce(self.tiles * splits, axis=1)
        region = {}
        for n, (axis, window) in enumerate(zip(self.unit.axes, self.windows, strict=True)):
            moved = self.unit.granules[n] == 1
            steps = np.gcd(align[:, n], self.extent[:, n] - size[:, n]) if moved else align[:, n]
            region[axis] = Bounds(
                linear(origin_of(self.unit.name, axis)), size[:, n], np.gcd(steps, window.align), moved
            )
        return region

    def box_region(self) -> Region:
        """What one run covers."""
        return {
            axis: w if w.inside else Bounds(linear(origin_of(self.unit.name, axis)), w.size, w.align, True)
            for axis, w in zip(self.unit.axes, self.windows, strict=True)
        }

    def depth_at(self, level: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """The depth inside the loop of that level and axis, moved out past loops of one pass."""
        loops = np.arange(self.outer_loops)
        levels = self.levels[: self.outer_loops]
        named = (levels == level[:, None]) & (self.order[:, loops] == axis[:, None])
        last = np.where(named.any(axis=1), (named * loops).sum(axis=1), (levels <= level[:, None]).sum(axis=1) - 1)
        enclosing = (loops <= last[:, None]) & (self.trips[:, loops] > 1)
        return np.asarray((enclosing * (loops + 1)).max(axis=1, initial=self.unit.spatial))


def resolve(state: State, rows: int = 1) -> dict[str, Nest]:
    """Every stage's nest, consumers first."""
    found = units(state.definition)
    readers = {name: [found[each.name] for each in state.consumers(name)] for name in found}
    leaders = _leaders(state, found, readers)
    nests: dict[str, Nest] = {}
    for name, unit in reversed(found.items()):
        plan, host, depth = state.plan(name), None, np.zeros(rows, np.int64)
        windows = [whole(axis.extent, rows) for axis in unit.axes]
        if plan.host is not None:
            host = nests[plan.host]
            depth = host.depth_at(*_matrix(state.plan(leaders[name]).at, rows).T)
            regions = [
                (each, host.region(depth) if each is host.unit else nests[each.name].box_region())
                for each in readers[name]
            ]
            windows[: unit.spatial] = box(unit, regions, rows)
        nests[name] = _nest(unit, plan, windows, host, depth)
    return nests


def can_attach(state: State, name: str, host: str) -> bool:
    """The host's loop must enclose every consumer: each is the host itself, or attached to it."""
    consumers = [stage.name for stage in state.consumers(name)]
    enclosed = all(each == host or state.plan(each).host == host for each in consumers)
    return state.definition.by_name[name].role == "temp" and bool(consumers) and enclosed


def _leaders(state: State, found: dict[str, StageAnalysis], readers: dict[str, list[StageAnalysis]]) -> dict[str, str]:
    """Stages that feed each other inside one host share a loop: that of the last of them."""
    leaders = {name: name for name in found}
    position = {name: n for n, name in enumerate(found)}

    def leader_of(name: str) -> str:
        while leaders[name] != name:
            leaders[name] = leaders[leaders[name]]
            name = leaders[name]
        return name

    for name in found:
        if (host := state.plan(name).host) is None:
            continue
        if host not in found or not can_attach(state, name, host):
            raise ScheduleError(
                f"The stage {name!r} cannot be computed inside {host!r}, which must hold its consumers."
            )
        linked = {leader_of(name), *(leader_of(each.name) for each in readers[name] if each.name != host)}
        leaders |= dict.fromkeys(linked, max(linked, key=position.__getitem__))
    return {name: leader_of(name) for name in found}


def _matrix(columns: Sequence[Column], rows: int) -> np.ndarray:
    matrix = np.empty((rows, len(columns)), np.int64)
    for n, column in enumerate(columns):
        matrix[:, n] = column
    return matrix


def _nest(
    unit: StageAnalysis, plan: StageSchedule, windows: list[Bounds], host: Nest | None, depth: np.ndarray
) -> Nest:
    rows = len(depth)
    vector = None if plan.vector is None else unit.position(plan.vector)
    extent = _matrix([window.size for window in windows], rows)
    tiles = _fit_tiles(unit, plan, vector, extent)
    counts = ceil_div(np.minimum(np.concatenate([extent[:, None], tiles[:, :2]], axis=1), extent[:, None]), tiles)
    orders, trips = [], []
    for level, (_, size) in enumerate(LEVELS):
        axes = level_axes(unit, level)
        passes = counts[:, size, axes.start : axes.stop]
        ranks = _matrix(plan.ranks.get(level, axes), rows)
        order = np.argsort(np.where(passes > 1, ranks, -WHOLE), axis=1, kind="stable")
        orders.append(order + axes.start)
        trips.append(np.take_along_axis(passes, order, axis=1))
    parallel, borders, prefetch = _matrix([plan.parallel, plan.borders, plan.prefetch], rows).T
    parallel = np.clip(parallel, (trips[0] == 1).sum(axis=1), unit.spatial) * (host is None)
    loops = np.concatenate(orders, axis=1), np.concatenate(trips, axis=1)
    prefetch = _effective_prefetch(unit, prefetch, trips[-1].prod(axis=1) > 1)
    return Nest(unit, vector, plan.lanes, windows, extent, tiles, *loops, host, depth, parallel, borders & 1, prefetch)


def _effective_prefetch(unit: StageAnalysis, mode: np.ndarray, looped: np.ndarray) -> np.ndarray:
    if unit.reduction is None:
        return np.where(mode & FAR, FAR, mode & NEAR)
    constant = any(access.packed and access.in_loop for access in unit.reads)
    return np.asarray(mode & (EPILOGUE + (NEAR + FAR) * constant) * looped)


def _fit_tiles(unit: StageAnalysis, plan: StageSchedule, vector: int | None, extent: np.ndarray) -> np.ndarray:
    """Each size is an upper bound. Tiles are evened out: 49 in tiles of at most 12 is five of 10, the last of 9."""
    sizes = [plan.tiles.get(axis.name, (WHOLE, WHOLE, 1)) for axis in unit.axes]
    wishes = [_matrix([(WHOLE, *each)[n - 3] for each in sizes], len(extent)) for n in range(3)]
    granule = unit.granules.copy()
    if vector is not None:
        granule[vector] = plan.lanes

    def even(total: np.ndarray, most: np.ndarray) -> np.ndarray:
        return ceil_div(total, ceil_div(total, np.maximum(most, 1)))

    wanted = np.clip(wishes[REGISTER] // granule, 1, MOST_UNROLLED)
    register = even(ceil_div(extent, granule), wanted) * granule
    # A sum's unrolled terms are one chain of additions, and so are its blocks, which meet in memory.
    unrolled, blocks = np.full((2, len(extent)), unit.longest_chain or WHOLE)
    for n in reversed(range(unit.spatial, len(unit.axes))):
        if n != vector:
            most = np.clip(unrolled // granule[n], 1, wanted[:, n])
            register[:, n] = _divisors(unit.axes[n].extent // granule[n])[most] * granule[n]
        if n == vector or not unit.can_split_reduction:
            wishes[1][:, n] = WHOLE
        if unit.longest_chain and n != vector:
            unrolled //= register[:, n]
    for n in range(unit.spatial, len(unit.axes)) if unit.longest_chain else ():
        wishes[1][:, n] = np.maximum(wishes[1][:, n], ceil_div(extent[:, n], blocks))
        blocks //= ceil_div(extent[:, n], np.maximum(wishes[1][:, n], register[:, n]))
    outer = even(ceil_div(extent, register), ceil_div(wishes[0], register))
    middle = even(outer, ceil_div(wishes[1], register))
    return np.stack([outer * register, middle * register, register], axis=1)


@lru_cache(maxsize=1024)
def _divisors(number: int) -> np.ndarray:
    """[n]: the largest divisor that is at most n."""
    return np.maximum.accumulate([n if n and number % n == 0 else 1 for n in range(MOST_UNROLLED + 1)])
