"""The limits of this machine, measured: how fast it multiplies and adds, and how fast it moves data.

The probes are plain loops, independent of the search. They load LLVM, so call them in a worker.
"""

import ctypes
import functools
import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from autosched.backends.cpu.probes import CHAINS, PROBE, VECTORS_PER_STEP, arithmetic_probe, streaming_probe
from autosched.backends.llvm.machine import object_code
from autosched.runtime.loader import load
from autosched.runtime.memory import allocate
from autosched.schedule.analysis import running_stages
from autosched.schedule.tensorize import operands_for, summed_axes
from autosched.target import Hardware
from autosched.target.dots import Dot, dots_of
from autosched.te.dag import Stage
from autosched.te.definition import Definition
from autosched.te.ir import loads

_SAMPLES, _SAMPLE_S = 25, 0.002

Sampler = Callable[[int], list[float]]
"""Takes so many samples, of a few milliseconds each."""


def peak_flops(hardware: Hardware, dot: Dot | None = None) -> float:
    return max(peak_sampler(hardware, dot)(_SAMPLES))


def streaming_seconds(hardware: Hardware, read_bytes: int, written_bytes: int) -> float:
    return min(streaming_sampler(hardware, read_bytes, written_bytes)(_SAMPLES // 3))


@functools.lru_cache(maxsize=4)
def peak_sampler(hardware: Hardware, dot: Dot | None = None) -> Sampler:
    """Operations a second on all of the target's cores, from multiply-adds or dots that touch no memory."""
    steps = 4096
    sample = _sampler(hardware, arithmetic_probe(hardware, dot), steps, CHAINS + 1, 0)
    flops = 2 * (hardware.vector_bytes // 4) * CHAINS * steps * hardware.num_cores * (dot.terms if dot else 1)
    return lambda count: [flops / seconds for seconds in sample(count)]


def arithmetic(definition: Definition, hardware: Hardware) -> float:
    """The float32 operations that would take as long as its own do, with the fastest dot instructions that fit."""

    def share(stage: Stage) -> float:
        fitting = [dot for dot in dots_of(hardware) if summed_axes(stage) and operands_for(definition, stage, dot)]
        return min((dot.slots / dot.terms for dot in fitting), default=1)

    return sum(stage.operations * share(stage) for stage in running_stages(definition))


@functools.lru_cache(maxsize=1024)
def traffic(definition: Definition) -> tuple[int, int]:
    """The bytes of the arguments that a call reads, and of those that it writes. A lookup reads only some rows."""
    touched: Counter[str] = Counter()
    for each in {each for stage in definition.stages for each in loads(stage.body)}:
        touched[each.buffer] += math.prod(axis.hint for axis in each.free)
    read = (arg for arg in definition.args if arg.role != "output")
    written = sum(arg.size * arg.itemsize for arg in definition.args if arg.role == "output")
    return sum(min(arg.nbytes, min(arg.size, touched[arg.name]) * arg.itemsize) for arg in read), written


def streaming_sampler(hardware: Hardware, read_bytes: int, written_bytes: int) -> Sampler:
    """How long the target's cores take to read and write that much, in order, from whichever cache it fits."""
    total = read_bytes + written_bytes
    reads = min(VECTORS_PER_STEP, round(VECTORS_PER_STEP * read_bytes / total))
    writes = VECTORS_PER_STEP - reads
    step_bytes = VECTORS_PER_STEP * hardware.vector_bytes * hardware.num_cores
    steps = max(1, total // step_bytes)
    sample = _sampler(hardware, streaming_probe(hardware, reads, writes), steps, steps * reads, steps * writes)
    return lambda count: [seconds * total / (steps * step_bytes) for seconds in sample(count)]


def _sampler(hardware: Hardware, probe: str, steps: int, source_vectors: int, target_vectors: int) -> Sampler:
    """Of the time of one repeat, with every core running the probe on buffers of its own."""
    library, cores = load(object_code(probe, hardware)), hardware.num_cores
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    sizes = [max(count, VECTORS_PER_STEP) * hardware.vector_bytes for count in (source_vectors, target_vectors)]
    buffers, barrier = [list(map(allocate, sizes)) for _ in range(cores)], threading.Barrier(cores)
    for source, target in buffers:
        source[:] = target[:] = 0  # Untouched pages would all be one page of zeros.

    def run(count: int, core: int) -> list[float]:
        function = signature(library.address(PROBE))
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
