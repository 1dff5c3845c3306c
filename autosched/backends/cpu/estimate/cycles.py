"""A statement's time, from its arithmetic and from what it moves through the caches. The cost model corrects it."""

from dataclasses import dataclass

import numpy as np

from autosched.backends.cpu.estimate.caches import Footprints, accesses, traffic
from autosched.backends.cpu.estimate.registers import TileCost
from autosched.backends.cpu.estimate.work import cost_per_point
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import Nest
from autosched.target import Hardware, Setting
from autosched.target.families import family_of

_DECODED_INSTRUCTIONS = 1500  # what a core's micro-operation cache holds
# The figures below are rounded from a fit to the prior's records.
_STORE_PRICE = 2.0
_RESTART_BYTES = np.array([0, 40, 150])  # [cache]: what the start of each sweep costs, until the prefetchers catch on
_EXPOSED = np.array([0, 0.3, 1.5])  # [cache]: how much of the wait for a constant no arithmetic hides
_BURST_EXPOSED = np.array([0, 0.2, 0.2])  # the same for an epilogue, whose accesses all come at once
_PREFETCHED = np.array([0.5, 0.4, 0.2, 0.2])  # [mode]: the share of that which is left
_CHUNK_CYCLES, _BARRIER_CYCLES = 10, 2500


@dataclass(frozen=True)
class Estimate:
    """For one call; `cycles` on all cores together, and the others as if on one."""

    arithmetic: np.ndarray
    moved: np.ndarray
    """[cache, access, row]: bytes."""
    waits: np.ndarray
    """[cache, row]: cycles."""
    chunks: np.ndarray
    imbalance: np.ndarray
    """The busiest core's share of the work, over a fair one."""
    cycles: np.ndarray


def streamed_bytes(analysis: StageAnalysis, hardware: Hardware) -> int:
    """Of the arguments that a stage could fetch for its neighbours, if it has the arithmetic to hide that."""
    total = sum(arg.nbytes for arg in analysis.alike)
    return total if total > 2 * hardware.l1_bytes and cost_per_point(analysis) > 8 else 0


def estimate(
    nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], tile: TileCost, setting: Setting
) -> Estimate:
    own, cores = found[nest.analysis.name], setting.hardware.num_cores
    arithmetic = (
        (tile.cycles + 10) * own.runs * (1 + 0.06 * np.maximum(tile.instructions / _DECODED_INSTRUCTIONS - 1, 0))
    )
    moved = _moved(nest, nests, found, setting)
    fetching = moved / np.array(family_of(setting.hardware).bytes_per_cycle)[:, None, None]
    exposed = _EXPOSED @ fetching[:, [access.packed for access in accesses(nest)]].sum(axis=1)
    exposed *= _PREFETCHED[nest.prefetches.near + 2 * nest.prefetches.far]
    if nest.analysis.reduction:
        in_bursts = fetching[:, [access in nest.analysis.streamed_by_epilogue for access in accesses(nest)]].sum(axis=1)
        exposed += _BURST_EXPOSED @ in_bursts * (tile.passes > 1) * np.where(nest.prefetches.epilogue, 0.5, 1)
    fetching[:, -1] *= _STORE_PRICE
    waits = (fetching * (1 + _RESTART_BYTES[:, None, None] / (own.sweeps + 64))).sum(axis=1)
    if streamed := streamed_bytes(nest.analysis, setting.hardware):
        rate = family_of(setting.hardware).bytes_per_cycle[
            (streamed > setting.hardware.l2_bytes) + (streamed > setting.hardware.l3_bytes / 2)
        ]
        exposed -= np.minimum(streamed / rate / 3, arithmetic / 2) * (nest.prefetch > 0)
    chunks, busiest, largest = _shares(nest, cores)
    # Cores never run at quite the same speed, and only small chunks can make up for that.
    imbalance = np.minimum(busiest * cores + 0.04 * largest * (cores - 1), cores)
    cycles = (np.linalg.norm([arithmetic, *waits], 6, axis=0) + 0.1 * waits.sum(axis=0) + exposed) * imbalance / cores
    if nest.parent is None:
        cycles += chunks * _CHUNK_CYCLES / cores + _BARRIER_CYCLES * (chunks > 1) * (cores > 1)
    return Estimate(arithmetic, moved, waits, chunks, imbalance, cycles)


def _moved(nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], setting: Setting) -> np.ndarray:
    hardware = setting.hardware
    caches = ((hardware.l1_bytes, 1), (hardware.l2_bytes, hardware.num_cores), (hardware.l3_bytes / 2, 1))
    moved = np.array([traffic(nest, nests, found, capacity, sharers) for capacity, sharers in caches])
    sizes = np.array([access.buffer.nbytes for access in accesses(nest)])
    weights = sizes * [access.packed for access in accesses(nest)]
    for level, (capacity, sharers) in enumerate(caches[1:], 1):
        if sizes.sum() <= capacity:
            moved[level] = 0
        if 2 * setting.weight_bytes > capacity * sharers:
            moved[level] = np.maximum(moved[level], weights[:, None])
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
