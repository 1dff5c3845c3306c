"""What a register tile costs the core, with every operand in the first cache. For all rows at once."""

from dataclasses import dataclass

import numpy as np

from autosched.backends.borders import borders
from autosched.backends.cpu.estimate.work import work
from autosched.schedule.analysis import Access, StageAnalysis
from autosched.schedule.nest import REGISTER, Nest, ceil_div
from autosched.target import Hardware

_LATENCY = 4
_WINDOW = 48  # operations that a core looks ahead for one that is ready
_PAGE = 4096  # the span of the first cache's sets


@dataclass(frozen=True)
class TileCost:
    """For one register tile of average size; `slots`, `loads` and `step_cycles` for one pass of its loops."""

    accumulators: np.ndarray
    """Those alive at one time."""
    streams: np.ndarray
    """Whether the reduction has no loops, so that each result is stored as soon as it is whole."""
    registers: np.ndarray
    slots: np.ndarray
    loads: np.ndarray
    chain: np.ndarray
    """Updates of one accumulator in a pass, each waiting for the last."""
    passes: np.ndarray
    innermost_passes: np.ndarray
    step_cycles: np.ndarray
    edge_cycles: np.ndarray
    """Setting up, and the epilogue."""
    conflicts: np.ndarray
    """The most rows of one operand that share a cache set."""
    scattered: np.ndarray
    """Whether tiles start at places that packing cannot foresee, so that a constant is not read in order."""
    border: np.ndarray
    """The share of tiles that run with conditions."""
    kept: np.ndarray
    """The share of the terms that padding does not remove."""
    instructions: np.ndarray
    """In all copies of the code."""
    cycles: np.ndarray
    """Of one run of the whole nest."""


def tile_cost(nest: Nest, hardware: Hardware) -> TileCost:
    analysis, spatial = nest.analysis, nest.analysis.spatial
    lanes = np.where(np.arange(len(analysis.axes)) == nest.vector, nest.lanes, 1)
    register = nest.tiles[:, REGISTER]
    counts = ceil_div(nest.extent, register)
    size = ceil_div(nest.extent, lanes) / counts
    full = ceil_div(np.minimum(register, nest.extent), lanes).astype(float)
    across = nest.vector is not None and nest.vector >= spatial
    own = (np.arange(len(analysis.axes)) < spatial) | (lanes > 1)
    points = size[:, :spatial].prod(axis=1)
    blocks = ceil_div(nest.extent, nest.tiles[:, 1])[:, spatial:].prod(axis=1)
    passes = counts[:, spatial:].prod(axis=1) / blocks * (analysis.reduction is not None)
    innermost = nest.trips[:, -1] if analysis.reduction else np.ones(nest.rows)
    border, kept = _padding(nest)
    tests = np.zeros(nest.rows)

    loads = {True: np.zeros(nest.rows), False: np.zeros(nest.rows)}
    slots = {in_loop: work(analysis, in_loop).in_tile(size) for in_loop in loads}
    for access in analysis.reads:
        count = _distinct(access, size, lanes)
        each, shuffles = _load_cost(access, nest)
        # A switched pointer is made anew in each pass of an outer loop, and mostly lives on the stack.
        switching = count * access.guarded * (0.2 + 2 / np.where(access.in_loop, innermost, 1))
        loads[access.in_loop] += count * each + switching * border
        tests += 2 * switching * (border > 0)
        slots[access.in_loop] = slots[access.in_loop] + count * shuffles
    if analysis.reduction:
        loads[True] += nest.prefetches.near * size[:, lanes > 1].prod(axis=1) / 2 + nest.prefetches.far
        loads[False] += nest.prefetches.epilogue * points * len(analysis.streamed_by_epilogue)
    conflicts = np.max([_conflicts(access, full, lanes) for access in (*analysis.reads, analysis.write)], axis=0)

    streams = (passes == 1) & (blocks == 1) & (not across)
    accumulators, registers = _registers(analysis, full, lanes, own, streams)
    registers += analysis.reduction is not None and not hardware.has_fma
    chain = size[:, ~own].prod(axis=1)
    excess = np.maximum(registers - hardware.vector_registers, 0)
    traffic = (
        loads[True]
        + excess * np.where(streams, 1.5 * np.sqrt(chain), 1.5 * chain)
        + np.maximum(conflicts - 8, 0) * chain / 4
    )
    issue = (slots[True] + traffic + 2) / 4.5
    waits = np.where(streams, slots[True] * _LATENCY / (accumulators + _WINDOW / chain), chain * _LATENCY)
    step = _soft_max(slots[True] / 2, traffic / 1.8, issue, waits)
    # With no registers left for operands, LLVM spills accumulators, and badly. It also reorders long straight code.
    step *= (
        1 + 0.5 * (accumulators + 3 > hardware.vector_registers) * (excess > 0) + streams * np.log1p(points / 12) / 4
    )
    rest = ceil_div(nest.extent - (counts - 1) * register, lanes) / size  # a last, short tile may only be waiting
    step += (np.maximum(waits[:, None] - step[:, None] * rest, 0) / counts)[:, :spatial].sum(axis=1) * ~streams

    stores = points * _store_cost(analysis.write, nest)
    merging = across * points * (np.log2(nest.lanes) + accumulators / np.maximum(points, 1))
    finish = _soft_max(
        (slots[False] + merging) / 2, loads[False] / 2, stores, (slots[False] + loads[False] + stores) / 4
    )
    entries = passes / innermost * (passes > 1)
    looping = (entries * 4 + points / 4 + 6) * (passes > 1)
    edge = (finish + (blocks - 1) * (2 * stores + merging)) / blocks + 3 + looping + across * 16
    unfolded = np.zeros(nest.rows, bool)
    for bounds, granule in zip(nest.bounds, analysis.granules, strict=True):
        unfolded |= bounds.align % granule != 0
    scattered = np.zeros(nest.rows, bool)
    for n in np.any(
        [np.zeros_like(own), *(a.uses for a in analysis.reads if a.packed and a.in_loop)], axis=0
    ).nonzero()[0]:
        scattered |= nest.bounds[n].align % register[:, n] != 0
    cycles = counts[:, :spatial].prod(axis=1) * blocks * (passes * step * kept + edge) * (1 + 3 * unfolded + scattered)

    tails = ((nest.extent % register > 0) & (counts > 1) & own).sum(axis=1)
    body = slots[True] + loads[True] + slots[False] + loads[False] + stores * (1 + 2 * (blocks > 1)) + merging
    instructions = (body * (1 + nest.borders * (border > 0)) + tests) * 2.0**tails
    return TileCost(
        accumulators, streams, registers, slots[True], loads[True], chain, passes, innermost, step, edge, conflicts,
        scattered, border, kept, instructions, cycles,
    )  # fmt: skip


def _registers(
    analysis: StageAnalysis, full: np.ndarray, lanes: np.ndarray, own: np.ndarray, streams: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The accumulators and all values that are alive at once, in the best order of updates."""
    operands, spatial = [access for access in analysis.reads if access.in_loop], analysis.spatial
    width = len(analysis.reduction.sources) if analysis.reduction else 0

    def held(sizes: np.ndarray) -> np.ndarray:
        counts = [np.zeros(len(full)), *(_distinct(access, sizes, lanes) for access in operands)]
        return np.sum(counts, axis=0) - np.max(counts, axis=0) + 1

    sliding, windows = np.zeros(len(analysis.axes), bool), np.full(full.shape, np.inf)
    for access in operands:
        for slope, spread in zip(access.slope * lanes, access.spread, strict=True):
            if (moves := slope[:spatial] > 0).any() and (slope[spatial:].any() or spread > 1):
                sliding |= slope > 0
                reach = (full[:, spatial:] - 1) @ slope[spatial:] + spread
                windows[:, moves.nonzero()[0]] = np.ceil(reach[:, None] / slope[:spatial][moves])
    accumulators = full[:, own].prod(axis=1) * width
    registers = accumulators + held(np.where(own | sliding, full, 1))
    if streams.any():
        separate = own & ~sliding & np.all([access.uses for access in operands], axis=0)
        sizes = np.where(separate, 1, full)
        alive = sizes[:, own].prod(axis=1) * width * np.minimum(windows / full, 1).min(axis=1, initial=1)
        fewer = streams & (alive + (others := held(sizes)) < registers)
        return np.where(fewer, alive, accumulators), np.where(fewer, alive + others, registers)
    return accumulators, registers


def _padding(nest: Nest) -> tuple[np.ndarray, np.ndarray]:
    """The share of tiles that test conditions at run time, and the share of terms that are computed.

    A condition folds away where one tile covers its axes, and bounds a loop where a tile has one point along them.
    """
    register, clear, kept = nest.tiles[:, REGISTER], np.ones(nest.rows), np.ones(nest.rows)
    tested = np.zeros(nest.rows, bool)
    for border in borders(nest.analysis):
        axes = [border.axis, *border.window]
        folds = (register[:, axes] >= nest.analysis.extents[axes]).all(axis=1)
        bounds = (register[:, axes] == 1).all(axis=1) & (border.kept < 1) & bool(border.window)
        kept *= np.where(folds | bounds, max(border.kept, 0.01), 1)
        tiles = ceil_div(nest.analysis.extents[axes[0]], np.minimum(register, nest.extent)[:, axes[0]])
        clear *= np.where(folds | bounds, 1, np.maximum(1 - 2 / tiles, 0))
        tested |= ~(folds | bounds)
    return np.where(nest.borders, 1 - clear, tested), kept


def _soft_max(*limits: np.ndarray) -> np.ndarray:
    """Two limits that are nearly reached slow each other."""
    return np.sqrt(np.sqrt(np.sqrt(sum(np.square(np.square(np.square(limit))) for limit in limits))))


def _distinct(access: Access, size: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """The loads that a tile of this many vectors needs."""
    width = np.floor((size - 1) @ (access.slope * lanes).T + 0.01) + access.spread
    separate = np.exp(np.log(size) @ (access.slope > 0).T) * access.spread
    combined = np.minimum(width, separate).prod(axis=1)
    return (
        np.minimum(combined, size[:, access.uses].prod(axis=1) * len(access.loads))
        if len(access.loads) > 1
        else combined
    )


def _load_cost(access: Access, nest: Nest) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Loads and shuffle slots for one vector."""
    stride = 0 if nest.vector is None else access.strides[nest.vector]
    if stride == 0 or access.packed:
        return 1, 0
    if stride == 1:
        others = [each for n, each in enumerate(access.strides) if n != nest.vector]
        straddles = access.buffer.role != "temp" and any(each is None or each % nest.lanes for each in others)
        return 1 + straddles * nest.lanes * access.buffer.itemsize / 64, 0
    if stride is None or (access.guarded and not 0 < stride <= 4):
        return 1.5 * nest.lanes, nest.lanes
    if abs(stride) <= 4:
        return abs(stride), 2 * abs(stride)
    transposed = _neighbours(access, nest) % 4 == 0
    return np.where(transposed, nest.lanes / 4, nest.lanes), np.where(transposed, nest.lanes / 4 + 4, 2 * nest.lanes)


def _store_cost(access: Access, nest: Nest) -> np.ndarray | float:
    """Cycles for one vector. Neighbours are stored in fours, and the rest as a pair and alone."""
    stride = 0 if nest.vector is None else access.strides[nest.vector]
    if stride in (0, 1):
        return 1
    count = _neighbours(access, nest)
    pieces = count // 4 + count % 4 // 2 + count % 2
    return np.where((count == stride) & (pieces == 1), 2, 2 * nest.lanes * pieces / count)


def _neighbours(access: Access, nest: Nest) -> np.ndarray:
    """The register tile's size along the axis that runs through adjacent elements."""
    return np.asarray(nest.tiles[:, REGISTER, [each == 1 for each in access.strides]].max(axis=1, initial=1))


def _conflicts(access: Access, full: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    rows = np.ones(len(full))
    if access.buffer.role in ("input", "output"):  # the others are packed or padded
        for n, stride in enumerate(access.strides):
            if stride and lanes[n] == 1:
                rows *= np.ceil(full[:, n] * np.gcd(stride * access.buffer.itemsize, _PAGE) / _PAGE)
    return rows
