"""What a register tile costs the core, with every operand in the first cache. For all rows at once."""

from dataclasses import dataclass

import numpy as np

from autosched.schedule.nest import REGISTER, Nest, ceil_div
from autosched.schedule.unit import Access
from autosched.search.work import work
from autosched.target import Hardware

_LATENCY = 4
_PAGE = 4096  # the span of the first cache's sets


@dataclass(frozen=True)
class TileCost:
    """For one register tile of average size; `slots`, `loads` and `step_cycles` for one pass of its loops."""

    accumulators: np.ndarray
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
    border: np.ndarray
    """The share of tiles that run with conditions."""
    instructions: np.ndarray
    """In all copies of the code."""
    cycles: np.ndarray
    """Of one run of the whole nest."""


def tile_cost(nest: Nest, hardware: Hardware) -> TileCost:
    unit, spatial = nest.unit, nest.unit.spatial
    lanes = np.where(np.arange(len(unit.axes)) == nest.vector, nest.lanes, 1)
    register = nest.tiles[:, REGISTER]
    counts = ceil_div(nest.extent, register)
    size = ceil_div(nest.extent, lanes) / counts
    full = ceil_div(np.minimum(register, nest.extent), lanes).astype(float)
    across = nest.vector is not None and nest.vector >= spatial
    own = (np.arange(len(unit.axes)) < spatial) | (lanes > 1)
    accumulators = full[:, own].prod(axis=1) * (len(unit.reduction.sources) if unit.reduction else 0)
    points = size[:, :spatial].prod(axis=1)
    blocks = ceil_div(nest.extent, nest.tiles[:, 1])[:, spatial:].prod(axis=1)
    passes = counts[:, spatial:].prod(axis=1) / blocks * (unit.reduction is not None)
    innermost = nest.trips[:, -1] if unit.reduction else np.ones(nest.rows)
    border = _border_share(nest, counts)

    loads = {True: np.zeros(nest.rows), False: np.zeros(nest.rows)}
    slots = {in_loop: work(unit, in_loop).in_tile(size) for in_loop in loads}
    held, conflicts = [np.zeros(nest.rows)], np.ones(nest.rows)
    sliding = np.zeros(len(unit.axes), bool)
    for access in unit.reads:
        sliding |= (access.slope[access.slope[:, :spatial].any(axis=1)] > 0).any(axis=0) & access.in_loop
    for access in unit.reads:
        count = _distinct(access, size, lanes)
        each, shuffles = _load_cost(access, nest)
        loads[access.in_loop] += count * (each + access.guarded * border * (0.2 if unit.has_reuse else 1))
        slots[access.in_loop] = slots[access.in_loop] + count * shuffles
        if access.in_loop:
            held.append(_distinct(access, np.where(own | sliding, full, 1), lanes))
            conflicts = np.maximum(conflicts, _conflicts(access, full, lanes))
    loads[True] += (nest.prefetch & 1) * size[:, lanes > 1].prod(axis=1) + (nest.prefetch >> 1)

    registers = (
        accumulators
        + np.sum(held, axis=0)
        - np.max(held, axis=0)
        + 1
        + (unit.reduction is not None and not hardware.has_fma)
    )
    chain = size[:, ~own].prod(axis=1)
    excess = np.maximum(registers - hardware.vector_registers, 0)
    traffic = loads[True] + 3 * excess * np.sqrt(chain) + np.maximum(conflicts - 8, 0) * chain / 2
    issue = (slots[True] + traffic + 2) / 4
    step = _soft_max(slots[True] / 2, traffic / 2, issue, chain * _LATENCY)

    stride = unit.write.strides[nest.vector] if nest.vector is not None else 0
    stores = points * (1 if stride in (0, 1) else 2 * nest.lanes)
    merging = across * points * (np.log2(nest.lanes) + accumulators / np.maximum(points, 1))
    finish = _soft_max(
        (slots[False] + merging) / 2, loads[False] / 2, stores, (slots[False] + loads[False] + stores) / 4
    )
    entries = passes / innermost * (passes > 1)
    edge = (
        (finish + (blocks - 1) * (2 * stores + merging)) / blocks
        + 3
        + entries * 6
        + (passes > 0) * (points / 4 + 8)
        + across * 16
    )
    unfolded = np.zeros(nest.rows, bool)
    for window, granule in zip(nest.windows, unit.granules, strict=True):
        unfolded |= window.align % granule != 0
    cycles = counts[:, :spatial].prod(axis=1) * blocks * (passes * step + edge) * (1 + 3 * unfolded)

    tails = ((nest.extent % register > 0) & (counts > 1) & own).sum(axis=1)
    body = slots[True] + loads[True] + slots[False] + loads[False] + stores * (1 + 2 * (blocks > 1)) + merging
    instructions = body * 2.0**tails * (1 + nest.borders)
    return TileCost(
        accumulators, registers, slots[True], loads[True], chain, passes, innermost, step, edge, conflicts, border,
        instructions, cycles,
    )  # fmt: skip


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
    if stride is None or access.guarded:
        return 1.5 * nest.lanes, nest.lanes
    if abs(stride) <= 4:
        return abs(stride), 2 * abs(stride)
    transposed = (nest.tiles[:, REGISTER, [each == 1 for each in access.strides]] % 4 == 0).any(axis=1)
    return np.where(transposed, nest.lanes / 4, nest.lanes), np.where(transposed, nest.lanes / 4 + 4, 2 * nest.lanes)


def _conflicts(access: Access, full: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    rows = np.ones(len(full))
    if access.buffer.role in ("input", "output"):  # the others are packed or padded
        for n, stride in enumerate(access.strides):
            if stride and lanes[n] == 1:
                rows *= np.ceil(full[:, n] * np.gcd(stride * access.buffer.itemsize, _PAGE) / _PAGE)
    return rows


def _border_share(nest: Nest, counts: np.ndarray) -> np.ndarray:
    guarded = [access for access in nest.unit.reads if access.guarded]
    if not guarded:
        return np.zeros(nest.rows)
    spatial = nest.unit.spatial
    windowed = [a.slope[(a.spread > 1) | ((a.slope > 0).sum(axis=1) > 1)].any(axis=0)[:spatial] for a in guarded]
    tiles = (counts * nest.unit.extents / nest.extent)[:, :spatial][:, np.any(windowed, axis=0)]
    return np.where(nest.borders, 1 - np.maximum(1 - 2 / tiles, 0).prod(axis=1), 1)
