"""A kernel's time, from its occupancy, its instructions and its traffic. The latencies and rates are NVIDIA's."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from autosched.backends.gpu import traffic
from autosched.backends.gpu.memory import LEAST_ON_STACK, block_threads, region, shared_operands, whole_vectors
from autosched.backends.work import work
from autosched.schedule.binding import WARP
from autosched.schedule.gpu_steps import binding_of
from autosched.schedule.nest import Nest
from autosched.schedule.state import ceil_div
from autosched.target import Hardware
from autosched.target.features import enabled_features
from autosched.te.dtype import FLOAT64

_SCHEDULERS, _REGISTER_FILE, _MOST_BLOCKS = 4, 1 << 16, 32
_CACHE_BYTES_PER_CYCLE = 32  # from the last cache into one core
_LAUNCH, _BLOCK_START, _GLOBAL, _SHARED, _BARRIER, _ARITHMETIC = 2500, 12, 400, 30, 40, 4  # cycles
_CYCLES_OF_A_LONE_WARP = 1.6  # for each instruction
_SETUP, _LOOP = 30, 4  # instructions
_SPARE_REGISTERS, _SAFE_SHARE = 28, 0.8
_LOADED_EARLY = 0.4  # the share of an unrolled loop's shared operands that the compiler may hold at once
_SLOW_FLOAT64, _PLAIN_DOT, _SLOTS_OF_AN_MMA = 4, 30, 8
_MOST_INSTRUCTIONS = 12_000


class StageCost:
    """[row]: what one thread of a block does for a stage, or one warp."""

    def __init__(self, nest: Nest, threads: np.ndarray, hardware: Hardware, in_shared: Collection[str]) -> None:
        analysis, self.binding = nest.analysis, (binding := binding_of(nest))
        spatial, reduce, zero = analysis.spatial, analysis.reduction, np.zeros(nest.rows)
        self.span = span = np.tile(analysis.extents, (nest.rows, 1))
        """[row, axis]: what a block computes."""
        span[:, :spatial] = region(nest) if nest.parent else np.minimum(binding.tile, span)[:, :spatial]
        trips, sizes, places = ceil_div(span, binding.tile), traffic.unrolled(binding), traffic.warp_places(binding)
        self.pieces, self.rounds = trips[:, :spatial].prod(axis=1, dtype=float), trips[:, spatial:].prod(1, dtype=float)
        self.steps = binding.repeats[:, spatial:].prod(axis=1, dtype=float)
        self.outputs, self.terms = sizes[:, :spatial].prod(axis=1, dtype=float), sizes[:, spatial:].prod(1, dtype=float)
        self.operands = shared_operands(binding, threads)

        def total(costs: Sequence[traffic.Cost]) -> traffic.Cost:
            return traffic.Cost(*(sum(each, zero) for each in zip((zero,) * 3, *costs)))

        def direct(in_loop: bool) -> traffic.Cost:
            own = (each for each in analysis.accesses if each.in_loop == in_loop and each not in copied)
            return total([traffic.direct(each, binding, places, each.buffer.name in in_shared) for each in own])

        copied = [access for each in self.operands for access in each.accesses]
        self.copies = total([traffic.copy(each, binding) for each in self.operands])
        self.shared = total([traffic.shared_reads(each, binding, places) for each in self.operands])
        self.loads, self.ends = direct(True), direct(False)
        distant = [each for each in analysis.accesses if each.buffer.name not in in_shared]
        self.cache_bytes = sum((traffic.footprint(each, binding, span) for each in distant), zero)
        self.buffers = {each.buffer.name: each.buffer.size * each.buffer.itemsize for each in distant}

        slowness = _SLOW_FLOAT64 if FLOAT64 in (each.buffer.dtype for each in analysis.accesses) else 1
        slowness *= _PLAIN_DOT if analysis.dot and not binding.matrix else 1
        self.arithmetic = work(analysis, True).in_tile(sizes) * slowness if reduce else zero
        epilogue = work(analysis, False).in_tile(sizes)
        merging, merge_cycles, parts_bytes = self._merging("shuffle" in enabled_features(hardware.features))
        issued = self.arithmetic / (_SLOTS_OF_AN_MMA if binding.matrix else 1)
        step = issued + self.shared.instructions + self.loads.instructions + _LOOP * bool(reduce)
        turn = self.copies.instructions + _LOOP * (trips[:, spatial:] > 1).sum(axis=1) * 2
        ends = _SETUP + epilogue + self.ends.instructions + merging + self.outputs * bool(reduce)
        self.code = step + turn * 2 + ends

        def in_all(of_step: np.ndarray, of_round: np.ndarray | float, of_ends: np.ndarray) -> np.ndarray:
            return self.pieces * (self.rounds * (self.steps * of_step + of_round) + of_ends)

        self.instructions = in_all(step, turn, ends)
        self.multiplies = in_all(self.arithmetic, 0, epilogue)
        reads = self.shared.wavefronts + self.loads.wavefronts
        self.wavefronts = in_all(reads, self.copies.wavefronts, self.ends.wavefronts + merging)
        is_distant = any(each.in_loop and each not in copied for each in distant)
        alone = np.maximum(step * _CYCLES_OF_A_LONE_WARP, self.terms * _ARITHMETIC / (8 if binding.matrix else 1))
        alone += (_GLOBAL if is_distant else _SHARED) * bool(reduce)
        waiting = np.where(binding.double, np.maximum(_GLOBAL - self.steps * alone, 0), _GLOBAL + _BARRIER) + _BARRIER
        first = _GLOBAL * (binding.double + any(not each.in_loop for each in distant)) + _BARRIER * bool(nest.parent)
        self.latency = in_all(
            alone,
            waiting * bool(copied) + turn * _CYCLES_OF_A_LONE_WARP,
            ends * _CYCLES_OF_A_LONE_WARP + merge_cycles + first,
        )
        """The cycles of a warp that has the core to itself."""

        kept = region(nest).prod(axis=1, dtype=float) * analysis.buffer.itemsize if nest.parent else zero
        self.shared_bytes = whole_vectors(kept) + parts_bytes + sum((each.nbytes for each in self.operands), zero)
        self.registers = self._registers()

    def _merging(self, shuffles: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The instructions, the cycles and the shared memory with which threads merge their parts of a reduction."""
        binding, reduce = self.binding, self.binding.analysis.reduction
        parts = binding.counts[:, binding.analysis.spatial :].prod(axis=1)
        in_warp = np.minimum(parts, WARP if shuffles and binding.lead == binding.across else 1)
        partners = np.minimum(parts / in_warp, 16 + parts / in_warp / 16) - 1
        sources = reduce.sources if reduce else ()
        sizes = (whole_vectors(self.outputs * binding.threads * each.dtype.itemsize) for each in sources)
        instructions = self.outputs * len(sources) * (2 * np.log2(in_warp) + partners + (partners > 0))
        cycles = _SHARED * (np.log2(in_warp) + partners) + _BARRIER * (partners > 0)
        return instructions, cycles, sum(sizes, 0 * self.outputs) * (partners > 0)

    def _registers(self) -> np.ndarray:
        analysis = self.binding.analysis
        words = max(ceil_div(np.array([each.buffer.itemsize for each in analysis.accesses]), 4))
        if not (reduce := analysis.reduction):  # Its loads come before its stores.
            return _SPARE_REGISTERS + words * np.maximum(self.ends.elements - self.outputs, self.outputs)
        words = max(words, *(-(-each.dtype.itemsize // 4) for each in reduce.sources))
        blocks = 1 + (self.outputs < LEAST_ON_STACK) * (analysis.longest_chain is not None) * 2
        operands = self.shared.elements * (1 if self.binding.matrix else np.clip(3 / self.terms, _LOADED_EARLY, 1))
        copies = self.copies.elements + 3 * sum(each.passes for each in self.operands)
        looping = self.outputs * len(reduce.sources) * blocks + operands + self.loads.elements + copies
        return _SPARE_REGISTERS + words * np.maximum(looping, self.ends.elements)


class KernelCost:
    """[row]. `members` are a stage and those attached to it."""

    def __init__(self, members: Sequence[Nest], hardware: Hardware) -> None:
        gpu = hardware.gpu
        assert gpu
        self._hardware, self._gpu, root = hardware, gpu, members[0]
        self.threads, attached = block_threads(members), {each.analysis.name for each in members[1:]}
        self.stages = [StageCost(each, self.threads, hardware, attached) for each in members]
        self.blocks = ceil_div(root.extent, binding_of(root).tile)[:, : root.analysis.spatial].prod(axis=1, dtype=float)
        self.shared_bytes = sum(each.shared_bytes for each in self.stages) + 0 * self.blocks
        self.registers = np.max([each.registers for each in self.stages], axis=0)
        most_registers = np.minimum(hardware.vector_registers, _REGISTER_FILE / self.threads)
        self.pressure = self.registers / most_registers
        limits = [
            gpu.resident_threads / self.threads,
            _REGISTER_FILE / (self.threads * np.minimum(self.registers, most_registers)),
            hardware.l1_bytes / (self.shared_bytes + 1024),
        ]
        self.share = np.ceil(self.blocks / hardware.num_cores)
        """The blocks of the busiest core."""
        self.resident = np.clip(np.floor(np.min(limits, axis=0)), 1, np.minimum(self.share, _MOST_BLOCKS))
        code = sum(each.code for each in self.stages)
        demands = [self.threads / gpu.threads, self.shared_bytes / gpu.shared_bytes, code / _MOST_INSTRUCTIONS]
        self.demand = np.max(demands, axis=0)
        """Above 1, it cannot be built."""

    def bounds(self, number: int) -> dict[str, np.ndarray]:
        """The cycles of one stage if only one thing limited it."""
        stage, warps = self.stages[number], self.share * self.threads / WARP
        later = {name for each in self.stages[number + 1 :] for name in each.buffers}
        return {
            "issue": warps * stage.instructions / _SCHEDULERS,
            "arithmetic": warps * stage.multiplies * WARP / self._gpu.lanes,
            "first_cache": warps * stage.wavefronts,
            "last_cache": self.share * stage.cache_bytes / _CACHE_BYTES_PER_CYCLE,
            "memory": sum(n for name, n in stage.buffers.items() if name not in later) / self._gpu.bytes_per_cycle
            + 0 * warps,
            "latency": np.ceil(self.share / self.resident) * stage.latency,
        }

    def cycles(self, number: int) -> np.ndarray:
        """The limits overlap, but not perfectly."""
        busy = np.linalg.norm(list(self.bounds(number).values()), ord=3, axis=0)
        spills = 1 + 20 * np.maximum(self.pressure - _SAFE_SHARE, 0)
        return (busy + (number == 0) * (_LAUNCH + _BLOCK_START * self.share)) * spills * np.maximum(self.demand, 1) ** 2
