"""The memory and programs with which one thread at a time runs a network."""

import time
from collections.abc import Sequence

import numpy as np

from autosched.runtime.memory import allocate
from autosched.runtime.network.image import FIRST_TENSOR, Bucket, Image
from autosched.runtime.program import Invocation, Program


class Workspace:
    """All buckets share its arena."""

    def __init__(self, image: Image, threads: int) -> None:
        self._image, self._threads = image, threads
        self._arena = allocate(max(bucket.arena_bytes for bucket in image.buckets))
        self._programs: dict[int, _Linked] = {}

    def prepare(self, number: int) -> "_Linked":
        if number not in self._programs:
            self._programs[number] = self._link(self._image.buckets[number], [])
        return self._programs[number]

    def run(self, number: int, tensors: Sequence[np.ndarray]) -> None:
        """`tensors` are the bucket's inputs and then its outputs, which the code reads and writes where they are."""
        self.prepare(number).run(tensors)

    def profile(self, number: int, tensors: Sequence[np.ndarray], runs: int) -> np.ndarray:
        """Seconds by [run, layer]. Native code reads the clock, so the layers follow each other as in any run."""
        bucket = self._image.buckets[number]
        ticks = np.zeros(len(bucket.layers) + 1, np.int64)
        clocks = [Invocation(self._image.clock, [ticks[n:].ctypes.data]) for n in range(len(ticks))]
        linked, times, readings = self._link(bucket, clocks), [], []
        for _ in range(runs + 1):  # The first only warms up.
            linked.run(tensors)
            times.append(time.perf_counter())
            readings.append(ticks.copy())
        tick_s = (times[-1] - times[0]) / max(readings[-1][-1] - readings[0][-1], 1)
        return np.diff(readings[1:]) * tick_s

    def _link(self, bucket: Bucket, clocks: Sequence[Invocation]) -> "_Linked":
        bases = [block.ctypes.data for block in (self._image.weights, self._image.tables, self._arena)]
        calls, moving = list(clocks[:1]), []
        for n, layer in enumerate(bucket.layers):
            addresses = [bases[block] + offset if block < FIRST_TENSOR else 0 for block, offset in layer.places]
            moving += [
                (len(calls), slot, block - FIRST_TENSOR, offset)
                for slot, (block, offset) in enumerate(layer.places)
                if block >= FIRST_TENSOR
            ]
            calls += [Invocation(layer.code, addresses), *clocks[n + 1 : n + 2]]
        return _Linked(Program(calls, self._threads), moving)


class _Linked:
    def __init__(self, program: Program, moving: Sequence[tuple[int, int, int, int]]) -> None:
        self._program = program
        self._moving = [(program.tables[call], slot, tensor, offset) for call, slot, tensor, offset in moving]

    def run(self, tensors: Sequence[np.ndarray]) -> None:
        addresses = [tensor.ctypes.data for tensor in tensors]
        for table, slot, tensor, offset in self._moving:
            table[slot] = addresses[tensor] + offset
        self._program.run()
