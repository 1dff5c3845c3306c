"""What a register tile costs the core, with every operand in the first cache. For all rows at once."""

import numpy as np

from autosched.backends.cpu.estimate.operands import (
    distinct_loads,
    load_cost,
    padding_shares,
    set_conflicts,
    store_cost,
)
from autosched.backends.cpu.tails import code_growth
from autosched.backends.work import work
from autosched.schedule.analysis import Access
from autosched.schedule.nest import REGISTER, Nest
from autosched.schedule.state import ceil_div
from autosched.target import Hardware
from autosched.te import ir

# A typical core. The rates are for one cycle.
SLOTS_PER_CYCLE = 2
_LOOP_LOAD_RATE, _EDGE_LOAD_RATE = 1.8, 2
_LOOP_ISSUE_RATE, _EDGE_ISSUE_RATE = 4.5, 4
_LATENCY = 4  # of an accumulator's update
_LOOKAHEAD = 48  # operations among which a core finds one that is ready
_WAYS = 8  # of the first cache
# Empirical corrections. The prior has learnt how they err, so it must be trained again when one changes.
_LOADS_PER_SPILL, _CONFLICTS_PER_LOAD = 1.5, 4  # for each update of an accumulator
_LOADS_PER_SWITCH, _LOADS_PER_NEW_SWITCH = 0.2, 2  # a switched pointer: in every pass, and when it is made
_INSTRUCTIONS_PER_TEST = 2
_LOOP_INSTRUCTIONS = 2  # to count and branch
_OPERAND_REGISTERS, _SPILL_PENALTY = 3, 0.5  # with fewer left for operands, LLVM spills accumulators, and badly
_STRAIGHT_POINTS, _REORDERING_PENALTY = 12, 0.25  # it also reorders straight code, the worse the longer that is
_TILE_CYCLES, _LOOP_CYCLES, _INNER_LOOP_CYCLES, _CYCLES_PER_POINT = 3, 6, 4, 0.25  # to start each; to clear a point
_MERGE_CYCLES = 16  # the latency of merging a vector's lanes
_UNFOLDED_PENALTY = 3  # where tables and divisions do not fold into the code


class TileCost:
    """One register tile of average size; [row] unless noted. A pass is one of the reduction's loop body. The edge is
    all that lies outside its loops: setting up, and the epilogue."""

    def __init__(self, nest: Nest, hardware: Hardware) -> None:
        analysis, spatial, register = nest.analysis, nest.analysis.spatial, nest.tiles[:, REGISTER]
        self._nest, self._analysis, self._available = nest, analysis, hardware.vector_registers
        self._lanes = np.where(np.arange(len(analysis.axes)) == nest.vector, nest.lanes, 1)  # [axis]
        self._own = (np.arange(len(analysis.axes)) < spatial) | (self._lanes > 1)  # [axis]: has separate accumulators
        self._counts = ceil_div(nest.extent, register)  # [row, axis]: tiles
        self._size = ceil_div(nest.extent, self._lanes) / self._counts  # [row, axis]: vectors of an average tile
        self._full = ceil_div(np.minimum(register, nest.extent), self._lanes).astype(float)  # and of a whole one
        self._points = self._size[:, :spatial].prod(axis=1)
        self.merges_lanes = nest.vector is not None and nest.vector >= spatial
        self.blocks = ceil_div(nest.extent, nest.tiles[:, 1])[:, spatial:].prod(axis=1)
        self.passes = self._counts[:, spatial:].prod(axis=1) / self.blocks * (analysis.reduction is not None)
        self.innermost_passes = nest.trips[:, -1] if analysis.reduction else np.ones(nest.rows)
        self.chain = self._size[:, ~self._own].prod(axis=1)
        """Updates of one accumulator in a pass, each waiting for the last."""
        self.streams = (self.passes == 1) & (self.blocks == 1) & (not self.merges_lanes)
        """Whether the reduction has no loops, so that each result is stored as soon as it is whole."""
        self.border, self.kept = padding_shares(nest)
        self.conflicts = np.max([set_conflicts(each, self._full, self._lanes) for each in analysis.accesses], axis=0)
        self.accumulators, self.registers = self._live_values()
        self.registers += analysis.dot.registers if analysis.dot else bool(analysis.reduction and not hardware.has_fma)

        self.slots, self.loads = self._operations(in_loop=True)
        self._edge_slots, self._edge_loads = self._operations(in_loop=False)
        self._stores = self._points * store_cost(analysis.write, nest)
        per_point = np.log2(nest.lanes) + self.accumulators / np.maximum(self._points, 1)
        self._merging = self.merges_lanes * self._points * per_point
        self.pass_cycles, self.edge_cycles = self._pass_cycles(), self._edge_cycles()
        self.instructions = self._instructions()

        unfolded, self.scattered = self._misalignment()
        tiles = self._counts[:, :spatial].prod(axis=1) * self.blocks
        each = self.passes * self.pass_cycles * self.kept + self.edge_cycles
        self.cycles = tiles * each * (1 + _UNFOLDED_PENALTY * unfolded + self.scattered)
        """Of one run of the whole nest."""

    def _operations(self, in_loop: bool) -> tuple[np.ndarray, np.ndarray]:
        """Arithmetic slots and loads, of a pass or of the edge."""
        nest, analysis = self._nest, self._analysis
        slots, loads = work(analysis, in_loop).in_tile(self._size), np.zeros(nest.rows)
        for access in (each for each in analysis.reads if each.in_loop == in_loop):
            count, (each, shuffles) = distinct_loads(access, self._size, self._lanes), load_cost(access, nest)
            loads += count * each + self._switching(access) * self.border
            slots = slots + count * shuffles
        if analysis.reduction and in_loop:  # a near prefetch serves two vectors
            loads += nest.prefetches.near * self._size[:, self._lanes > 1].prod(axis=1) / 2 + nest.prefetches.far
        elif analysis.reduction:
            loads += nest.prefetches.epilogue * self._points * len(analysis.streamed_by_epilogue)
        return slots, loads

    def _switching(self, access: Access) -> np.ndarray | float:
        """Loads for switched pointers, which are made in each pass of an outer loop and mostly live on the stack."""
        if not access.guarded:
            return 0.0
        each = _LOADS_PER_SWITCH + _LOADS_PER_NEW_SWITCH / np.where(access.in_loop, self.innermost_passes, 1)
        return np.asarray(distinct_loads(access, self._size, self._lanes) * each)

    def _pass_cycles(self) -> np.ndarray:
        """The worst of four limits: arithmetic, loads, issuing, and the accumulators' latency."""
        slots, chain, streams = self.slots, self.chain, self.streams
        excess = np.maximum(self.registers - self._available, 0)
        spills = excess * (_LOADS_PER_SPILL * np.where(streams, np.sqrt(chain), chain))
        loads = self.loads + spills + np.maximum(self.conflicts - _WAYS, 0) * chain / _CONFLICTS_PER_LOAD
        issue = (slots + loads + _LOOP_INSTRUCTIONS) / _LOOP_ISSUE_RATE
        latency = chain * _LATENCY * max(len(self._analysis.pairs), 1)
        waits = np.where(streams, slots * _LATENCY / (self.accumulators + _LOOKAHEAD / chain), latency)
        cycles = _soft_max(slots / SLOTS_PER_CYCLE, loads / _LOOP_LOAD_RATE, issue, waits)
        spilling = _SPILL_PENALTY * (self.accumulators + _OPERAND_REGISTERS > self._available) * (excess > 0)
        cycles *= 1 + spilling + streams * np.log1p(self._points / _STRAIGHT_POINTS) * _REORDERING_PENALTY
        # A last, short tile has less to do, but waits as long.
        last = ceil_div(self._nest.extent - (self._counts - 1) * self._nest.tiles[:, REGISTER], self._lanes)
        idle = np.maximum(waits[:, None] - cycles[:, None] * (last / self._size), 0) / self._counts
        return np.asarray(cycles + idle[:, : self._analysis.spatial].sum(axis=1) * ~streams)

    def _edge_cycles(self) -> np.ndarray:
        """For each block of the reduction. All but the last store partial results, which the next one loads."""
        slots, loads, stores, merging = self._edge_slots, self._edge_loads, self._stores, self._merging
        issue = (slots + loads + stores) / _EDGE_ISSUE_RATE
        epilogue = _soft_max((slots + merging) / SLOTS_PER_CYCLE, loads / _EDGE_LOAD_RATE, stores, issue)
        finishing = (epilogue + (self.blocks - 1) * (2 * stores + merging)) / self.blocks
        entries = self.passes / self.innermost_passes
        looping = (entries * _INNER_LOOP_CYCLES + self._points * _CYCLES_PER_POINT + _LOOP_CYCLES) * (self.passes > 1)
        return np.asarray(finishing + _TILE_CYCLES + looping + self.merges_lanes * _MERGE_CYCLES)

    def _instructions(self) -> np.ndarray:
        """In all copies of the code: split borders add one, and each axis with a short last tile doubles them."""
        nest, tested = self._nest, self.border > 0
        is_open, units = self._analysis.is_open & self._own, ceil_div(nest.tiles[:, REGISTER], self._lanes)
        copies = 2.0 ** ((nest.extent % nest.tiles[:, REGISTER] > 0) & (self._counts > 1) & self._own & ~is_open).sum(1)
        for n in is_open.nonzero()[0]:
            copies *= 2 if self._analysis.granules[n] > 1 else code_growth(units[:, n], n == nest.vector)
        stores = self._stores * (1 + 2 * (self.blocks > 1))
        body = self.slots + self.loads + self._edge_slots + self._edge_loads + stores + self._merging
        tests = sum(_INSTRUCTIONS_PER_TEST * self._switching(access) * tested for access in self._analysis.reads)
        return np.asarray((body * (1 + nest.borders * tested) + tests) * copies)

    def _misalignment(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether a region may start inside a granule; or inside a tile, so that a constant is read out of order."""
        nest, analysis = self._nest, self._analysis
        unfolded, scattered = np.zeros((2, nest.rows), bool)
        for n, bounds in enumerate(nest.bounds):
            unfolded |= bounds.align % analysis.granules[n] != 0
            if any(access.packed and access.in_loop and access.uses[n] for access in analysis.reads):
                scattered |= bounds.align % nest.tiles[:, REGISTER, n] != 0
        return unfolded, scattered

    def _live_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The accumulators and all values that are alive at once, in the best order of updates."""
        analysis, full, lanes, own, streams = self._analysis, self._full, self._lanes, self._own, self.streams
        operands, spatial = [access for access in analysis.reads if access.in_loop], analysis.spatial
        width = len(analysis.reduction.sources) if analysis.reduction else 0

        def held(sizes: np.ndarray) -> np.ndarray:
            counts = [np.zeros(len(full)), *(distinct_loads(access, sizes, lanes) for access in operands)]
            return np.sum(counts, axis=0) - np.max(counts, axis=0) + 1

        sliding, windows = np.zeros(len(analysis.axes), bool), np.full(full.shape, np.inf)
        for access in operands:
            for slope, spread in zip(access.slope * lanes, access.spread, strict=True):
                if (moves := slope[:spatial] > 0).any() and (slope[spatial:].any() or spread > 1):
                    sliding |= slope > 0
                    reach = (full[:, spatial:] - 1) @ slope[spatial:] + spread
                    windows[:, moves.nonzero()[0]] = np.ceil(reach[:, None] / slope[:spatial][moves])
        accumulators = full[:, own].prod(axis=1) * width
        if analysis.block:  # One of its terms at a time, beside the totals.
            words = [each for each in operands if each.loads[0] in ir.loads(analysis.block)]
            counts = [distinct_loads(each, full, lanes) / each.spread.prod() for each in words]
            return 2 * accumulators, 2 * accumulators + np.min(counts, axis=0) + 1
        if analysis.pairs:  # Two rows' or columns' worth of one operand, two values of the other, and their sums.
            counts = [distinct_loads(each, full, lanes) / (len(analysis.pairs) + 1) for each in operands]
            return accumulators, accumulators + 2 * np.min(counts, axis=0) + 4
        registers = accumulators + held(np.where(own | sliding, full, 1))
        if streams.any():
            separate = own & ~sliding & np.all([access.uses for access in operands], axis=0)
            sizes = np.where(separate, 1, full)
            alive = sizes[:, own].prod(axis=1) * width * np.minimum(windows / full, 1).min(axis=1, initial=1)
            fewer = streams & (alive + (others := held(sizes)) < registers)
            return np.where(fewer, alive, accumulators), np.where(fewer, alive + others, registers)
        return accumulators, registers


def _soft_max(*limits: np.ndarray) -> np.ndarray:
    """Two limits that are nearly reached slow each other."""
    return np.sqrt(np.sqrt(np.sqrt(sum(np.square(np.square(np.square(limit))) for limit in limits))))
