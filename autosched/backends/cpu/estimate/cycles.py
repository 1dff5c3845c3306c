"""A statement's time, from its arithmetic and from what it moves through the caches. The cost model corrects it."""

import numpy as np

from autosched.backends.cpu.estimate.caches import Footprints, consecutive_tiles, traffic
from autosched.backends.cpu.estimate.crossing import crossing_bytes, readers
from autosched.backends.cpu.estimate.operands import LINE_BYTES
from autosched.backends.cpu.estimate.registers import TileCost
from autosched.backends.work import cost_per_point
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import REGISTER, Nest
from autosched.target import Hardware, Setting
from autosched.target.families import family_of

_DECODED_INSTRUCTIONS, _DECODING_PENALTY = 1500, 0.06  # what a micro-operation cache holds; for each time as much again
_RUN_CYCLES = 10  # to start a nest
_OVERLAP_NORM, _NEVER_OVERLAPPED = (
    6,
    0.1,
)  # the longest of arithmetic and waits counts most, and this share of each wait
_SPEED_SPREAD = 0.04  # between cores, for which only small chunks can make up
_LEAST_HIDING_SLOTS = 8  # of arithmetic for each point
_HIDDEN_FETCHES, _HIDING_ARITHMETIC = 3, 2  # prefetching for neighbours saves 1 / this of the fetch, or of arithmetic
# These are rounded from a fit to the prior's records.
_STORE_PRICE = 2.0  # of a stored byte, in loaded ones
_RESTART_BYTES = np.array([0, 40, 150])  # [cache]: what the start of each sweep costs, until the prefetchers catch on
_EXPOSED = np.array([0, 0.3, 1.5])  # [cache]: how much of the wait for a constant no arithmetic hides
_BURST_EXPOSED = np.array([0, 0.2, 0.2])  # the same for an epilogue, whose accesses all come at once
_LEFT_UNFETCHED, _LEFT_BY_NEAR, _LEFT_BY_FAR, _LEFT_OF_BURST = 0.5, 0.4, 0.2, 0.5  # of those, after each prefetch
_CHUNK_CYCLES, _BARRIER_CYCLES = 10, 2500
_CROSSING_BYTES_PER_CYCLE = 7  # where the cores share a cache. Between others it is 1.5, which only trials show.


class Estimate:
    """[row] unless noted, for one call; `cycles` on all cores together, and the others as if on one."""

    def __init__(
        self, nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], tile: TileCost, setting: Setting
    ) -> None:
        own, hardware, cores = found[nest.analysis.name], setting.hardware, setting.hardware.num_cores
        decoding = 1 + _DECODING_PENALTY * np.maximum(tile.instructions / _DECODED_INSTRUCTIONS - 1, 0)
        self.arithmetic = (tile.cycles + _RUN_CYCLES) * own.runs * decoding
        self.moved = _moved(nest, nests, found, setting)
        """[cache, access, row]: bytes."""
        fetching = self.moved / np.array(family_of(hardware).bytes_per_cycle)[:, None, None]
        exposed = _exposed(nest, tile, fetching) - _saved_for_neighbours(nest, self.arithmetic, hardware)
        exposed += _first_fetches(nest, fetching[-1], cores)
        fetching[:, -1] *= _STORE_PRICE
        self.waits = (fetching * (1 + _RESTART_BYTES[:, None, None] / (own.sweeps + LINE_BYTES))).sum(axis=1)
        """[cache, row]: cycles."""
        self.chunks, busiest, largest = _shares(nest, cores)
        self.imbalance = np.minimum(busiest * cores + _SPEED_SPREAD * largest * (cores - 1), cores)
        """The busiest core's share of the work, over a fair one."""
        overlapped = np.linalg.norm([self.arithmetic, *self.waits], _OVERLAP_NORM, axis=0)
        self.cycles = (overlapped + _NEVER_OVERLAPPED * self.waits.sum(axis=0) + exposed) * self.imbalance / cores
        self.cycles += crossing_bytes(nest, nests, setting) / _CROSSING_BYTES_PER_CYCLE
        if nest.parent is None:
            self.cycles += self.chunks * _CHUNK_CYCLES / cores + _BARRIER_CYCLES * (self.chunks > 1) * (cores > 1)


def streamed_bytes(analysis: StageAnalysis, hardware: Hardware) -> int:
    """Of the arguments that a stage could fetch for its neighbours, if it has the arithmetic to hide that."""
    total = sum(arg.nbytes for arg in analysis.alike)
    return total if total > 2 * hardware.l1_bytes and cost_per_point(analysis) > _LEAST_HIDING_SLOTS else 0


def _exposed(nest: Nest, tile: TileCost, fetching: np.ndarray) -> np.ndarray:
    """The cycles of `fetching` that no arithmetic hides: those of constants, and of a reduction's epilogue."""
    analysis, (near, far, epilogue) = nest.analysis, nest.prefetches
    constants = fetching[:, [access.packed for access in analysis.accesses]].sum(axis=1)
    exposed = _EXPOSED @ constants * np.where(far, _LEFT_BY_FAR, np.where(near, _LEFT_BY_NEAR, _LEFT_UNFETCHED))
    if analysis.reduction:
        bursts = fetching[:, [access in analysis.streamed_by_epilogue for access in analysis.accesses]].sum(axis=1)
        exposed += _BURST_EXPOSED @ bursts * (tile.passes > 1) * np.where(epilogue, _LEFT_OF_BURST, 1)
    return np.asarray(exposed)


def _first_fetches(nest: Nest, from_memory: np.ndarray, cores: int) -> np.ndarray:
    """A constant comes from memory in the first sweep over it, so the rows of later sweeps hide none of that wait."""
    analysis, exposed = nest.analysis, np.zeros(nest.rows)
    for access, wait in zip(analysis.accesses, from_memory, strict=True):
        if access.packed and access.in_loop:
            sharing = ~access.uses & (np.arange(len(analysis.axes)) < analysis.spatial)
            first = consecutive_tiles(nest, access.uses) * nest.tiles[:, REGISTER, sharing].prod(axis=1)
            sweeps = analysis.extents[sharing].prod() / first
            exposed += wait * (1 - 1 / np.maximum(sweeps / cores, 1)) ** 2 * cores
    return exposed


def _saved_for_neighbours(nest: Nest, arithmetic: np.ndarray, hardware: Hardware) -> np.ndarray:
    """The cycles that other stages gain when this one prefetches their arguments."""
    streamed = streamed_bytes(nest.analysis, hardware)
    rate = family_of(hardware).bytes_per_cycle[(streamed > hardware.l2_bytes) + (streamed > hardware.l3_bytes / 2)]
    saved = np.minimum(streamed / rate / _HIDDEN_FETCHES, arithmetic / _HIDING_ARITHMETIC)
    return np.asarray(saved * (nest.prefetches.near | nest.prefetches.far))


def _moved(nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], setting: Setting) -> np.ndarray:
    hardware = setting.hardware
    caches = ((hardware.l1_bytes, 1), (hardware.l2_bytes, hardware.num_cores), (hardware.l3_bytes / 2, 1))
    moved = np.array([traffic(nest, nests, found, capacity, sharers) for capacity, sharers in caches])
    sizes = np.array([access.buffer.nbytes for access in nest.analysis.accesses])
    weights = sizes * [access.packed for access in nest.analysis.accesses]
    for level, (capacity, sharers) in enumerate(caches[1:], 1):
        if sizes.sum() <= capacity:
            moved[level] = 0
        if 2 * setting.weight_bytes > capacity * sharers:
            moved[level] = np.maximum(moved[level], weights[:, None] * readers(nest, hardware.num_cores))
    return moved


def _shares(nest: Nest, cores: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of its phase's chunks; and the shares of the work that the busiest core and the largest chunk have."""
    while nest.parent is not None:
        nest = nest.parent
    spatial = nest.analysis.spatial
    fused = np.arange(spatial) < nest.parallel[:, None]
    chunks = np.where(fused, nest.trips[:, :spatial], 1).prod(axis=1, dtype=float)
    shares = np.take_along_axis(np.minimum(nest.tiles[:, 0] / nest.extent, 1), nest.order[:, :spatial], axis=1)
    largest = np.where(fused, shares, 1).prod(axis=1)
    return chunks, (np.ceil(chunks / cores) - 1) / chunks + largest, largest
