"""The limits of this machine, measured: how fast it multiplies and adds, and how fast it moves data.

The probes are plain loops that owe nothing to the search. They load LLVM, so call them in a worker.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from autosched.runtime.memory import allocate
from autosched.target import Hardware
from autosched.te.definition import Definition
from autosched.te.ir import loads

# Enough independent chains to hide a multiply-add's latency on two ports, and few enough for 16 registers.
_CHAINS = 12
_VECTORS_PER_STEP = 16
_SAMPLES, _SAMPLE_S = 25, 0.002

Sampler = Callable[[int], list[float]]
"""Takes so many samples, of a few milliseconds each."""


def peak_flops(hardware: Hardware) -> float:
    return max(peak_sampler(hardware)(_SAMPLES))


def streaming_seconds(hardware: Hardware, read_bytes: int, written_bytes: int) -> float:
    return min(streaming_sampler(hardware, read_bytes, written_bytes)(_SAMPLES // 3))


@functools.lru_cache(maxsize=4)
def peak_sampler(hardware: Hardware) -> Sampler:
    """Float32 operations a second on all of the target's cores, from multiply-adds that touch no memory."""
    probe = _Probe(hardware)
    builder, ir = probe.builder, probe.ir
    fma = ir.Function(
        probe.module, ir.FunctionType(probe.vector, [probe.vector] * 3), f"llvm.fmuladd.v{probe.lanes}f32"
    )
    factor = probe.load(0)
    probe.loop(
        [probe.load(n + 1) for n in range(_CHAINS)], lambda _, xs: [builder.call(fma, [x, factor, x]) for x in xs]
    )
    steps = 4096
    sample, flops = probe.sampler(steps, _CHAINS + 1, 0), 2 * probe.lanes * _CHAINS * steps * hardware.num_cores
    return lambda count: [flops / seconds for seconds in sample(count)]


@functools.lru_cache(maxsize=1024)
def traffic(definition: Definition) -> tuple[int, int]:
    """The bytes of the arguments that a call reads, and of those that it writes. A lookup reads only some rows."""
    touched: Counter[str] = Counter()
    for load in {load for stage in definition.stages for load in loads(stage.body)}:
        touched[load.buffer] += math.prod(axis.extent for axis in load.free)
    read = (arg for arg in definition.args if arg.role != "output")
    written = sum(arg.size * arg.itemsize for arg in definition.args if arg.role == "output")
    return sum(min(arg.nbytes, min(arg.size, touched[arg.name]) * arg.itemsize) for arg in read), written


def streaming_sampler(hardware: Hardware, read_bytes: int, written_bytes: int) -> Sampler:
    """How long the target's cores take to read and write that much, in order, from whichever cache it fits."""
    total = read_bytes + written_bytes
    reads = min(_VECTORS_PER_STEP, round(_VECTORS_PER_STEP * read_bytes / total))
    writes = _VECTORS_PER_STEP - reads
    probe = _Probe(hardware)

    def step(index: Any, sums: list[Any]) -> list[Any]:
        sums = list(sums)
        for n in range(_VECTORS_PER_STEP):
            if n < reads:
                sums[n % len(sums)] = probe.builder.fadd(sums[n % len(sums)], probe.load(probe.at(index, reads, n)))
            if n < writes:
                probe.store(sums[n % len(sums)], probe.at(index, writes, n))
        return sums

    probe.loop([probe.load(n) for n in range(8)], step)
    step_bytes = _VECTORS_PER_STEP * hardware.vector_bytes * hardware.num_cores
    steps = max(1, total // step_bytes)
    sample = probe.sampler(steps, steps * reads, steps * writes)
    return lambda count: [seconds * total / (steps * step_bytes) for seconds in sample(count)]


class _Probe:
    """`void probe(source, target, steps, repeats)`: a loop over `steps` that carries vectors, run `repeats` times."""

    def __init__(self, hardware: Hardware) -> None:
        from llvmlite import ir

        self.ir, self._hardware, self.lanes = ir, hardware, hardware.vector_bytes // 4
        self.vector, self._int = ir.VectorType(ir.FloatType(), self.lanes), ir.IntType(64)
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [self.vector.as_pointer()] * 2 + [self._int] * 2)
        self._function = ir.Function(self.module, signature, "probe")
        self.builder = ir.IRBuilder(self._function.append_basic_block())

    def at(self, index: Any, stride: int, offset: int) -> Any:
        return self.builder.add(self.builder.mul(index, self._int(stride)), self._int(offset))

    def load(self, index: Any) -> Any:
        return self.builder.load(self._address(0, index))

    def store(self, value: Any, index: Any) -> None:
        self.builder.store(value, self._address(1, index))

    def _address(self, argument: int, index: Any) -> Any:
        return self.builder.gep(self._function.args[argument], [self._int(index) if isinstance(index, int) else index])

    def loop(self, initial: Sequence[Any], step: Callable[[Any, list[Any]], list[Any]]) -> None:
        _, _, steps, repeats = self._function.args
        final = self._counted(repeats, initial, lambda _, values: self._counted(steps, values, step))
        for index, value in enumerate(final):
            self.store(value, index)
        self.builder.ret_void()

    def _counted(self, count: Any, initial: Sequence[Any], body: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
        builder, before = self.builder, self.builder.block
        head = builder.append_basic_block()
        builder.branch(head)
        builder.position_at_end(head)
        index, *values = phis = [builder.phi(value.type) for value in (count, *initial)]
        results, following = body(index, values), builder.add(index, self._int(1))
        for phi, first, later in zip(phis, (self._int(0), *initial), (following, *results)):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following, count), head, after)
        builder.position_at_end(after)
        return results

    def sampler(self, steps: int, source_vectors: int, target_vectors: int) -> Sampler:
        """Of the time of one repeat, with every core running the probe on buffers of its own."""
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        hardware, cores = self._hardware, self._hardware.num_cores
        machine = binding.Target.from_default_triple().create_target_machine(hardware.cpu, hardware.features)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(self.module)), machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        sizes = [max(count, _VECTORS_PER_STEP) * hardware.vector_bytes for count in (source_vectors, target_vectors)]
        buffers, barrier = [list(map(allocate, sizes)) for _ in range(cores)], threading.Barrier(cores)
        for source, target in buffers:
            source[:] = target[:] = 0  # Untouched pages would all be one page of zeros.

        def run(count: int, core: int) -> list[float]:
            function = signature(self._engine.get_function_address("probe"))
            addresses = [each.ctypes.data for each in buffers[core]]
            if cores > 1 and sys.platform == "linux":  # or new threads may share a processor for the whole time
                os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[core::cores] or os.sched_getaffinity(0))

            def timed(repeats: int) -> float:
                started = time.perf_counter()
                function(*addresses, steps, repeats)
                return (time.perf_counter() - started) / repeats

            repeats = 1
            while timed(repeats) * repeats < _SAMPLE_S:
                repeats *= 2
            return [timed(repeats) for _ in range(count) if barrier.wait() >= 0]

        def sample(count: int) -> list[float]:
            with ThreadPoolExecutor(cores) as pool:
                return list(map(max, zip(*pool.map(run, [count] * cores, range(cores)))))

        return sample
