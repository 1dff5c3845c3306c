"""The memory and programs with which one thread at a time runs a network."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autosched.runtime.memory import ElasticBlock
from autosched.runtime.network.image import ARENA, FIRST_TENSOR, Bucket, Image
from autosched.runtime.network.layout import Layout
from autosched.runtime.program import Invocation, Program


class Workspace:
    """All buckets share its arena."""

    def __init__(self, image: Image, threads: int) -> None:
        self._image, self._threads = image, threads
        self._arena = ElasticBlock(image.fixed_arena_bytes)
        self._programs: dict[int, Linked] = {}

    @property
    def arena_bytes(self) -> int:
        return len(self._arena.bytes)

    def _linked(self, bucket: Bucket, clocks: Sequence[Invocation] = ()) -> "Linked":
        bases = [each.ctypes.data for each in (self._image.weights, self._image.tables)]
        return Linked(bucket, bases, lambda calls: Program(calls, self._threads), clocks)

    def prepare(self, number: int) -> "Linked":
        if number not in self._programs:
            self._programs[number] = self._linked(self._image.buckets[number])
        return self._programs[number]

    def run(self, number: int, layout: Layout, tensors: Sequence[np.ndarray]) -> None:
        """`tensors` are the bucket's inputs and then its outputs, which the code reads and writes where they are."""
        try:
            self.prepare(number).run(layout, self._arena.reserve(layout.arena_bytes), [x.ctypes.data for x in tensors])
        finally:
            self._arena.relax()

    def profile(self, bucket: Bucket, tensors: Sequence[np.ndarray], runs: int) -> np.ndarray:
        """Seconds by [run, layer]. Native code reads the clock, so the layers follow each other as in any run."""
        ticks, layout = np.zeros(len(bucket.layers) + 1, np.int64), Layout.of(bucket)
        clocks = [Invocation(self._image.clock, [ticks[n:].ctypes.data]) for n in range(len(ticks))]
        linked, times, readings = self._linked(bucket, clocks), [], []
        arena = self._arena.reserve(layout.arena_bytes)
        for _ in range(runs + 1):  # The first only warms up.
            linked.run(layout, arena, [each.ctypes.data for each in tensors])
            times.append(time.perf_counter())
            readings.append(ticks.copy())
        self._arena.relax()
        tick_s = (times[-1] - times[0]) / max(readings[-1][-1] - readings[0][-1], 1)
        return np.diff(readings[1:]) * tick_s


class Linked:
    """A bucket's program. Only what differs from the last run is written again.

    `bases` are the addresses of the weights and of the tables.
    """

    def __init__(
        self,
        bucket: Bucket,
        bases: Sequence[int],
        link: Callable[[Sequence[Invocation]], Any],
        clocks: Sequence[Invocation] = (),
    ) -> None:
        calls, self._is_open = list(clocks[:1]), bool(bucket.symbols)
        for n, layer in enumerate(bucket.layers):
            calls += [
                Invocation(layer.code, [0 if self._is_open else int(place.offset) for place in layer.places]),
                *clocks[n + 1 : n + 2],
            ]
        self.program = link(calls)
        blocks = [place.block for layer in bucket.layers for place in layer.places]
        is_layer = [not clocks or n % 2 == 1 for n in range(len(calls))]
        owners = np.repeat(is_layer, [len(call.addresses) for call in calls])
        self._slots = owners.nonzero()[0]
        self._moving = [(n, block - FIRST_TENSOR) for n, block in enumerate(blocks) if block >= FIRST_TENSOR]
        self._bases = np.array([dict(enumerate(bases)).get(block, 0) for block in blocks], np.int64)
        self._in_arena = np.array(blocks) == ARENA
        self._last: tuple[Layout | None, int] = None, 0
        self._tensors: list[tuple[int, int, int]] = []

    def run(self, layout: Layout, arena: int, addresses: Sequence[int]) -> None:
        """`addresses` are those of the inputs and then of the outputs."""
        program, words = self.program, self.program.words
        if self._last != (layout, arena):
            words[self._slots] = self._bases + self._in_arena * arena + layout.offsets
            self._tensors = [(int(self._slots[n]), tensor, int(layout.offsets[n])) for n, tensor in self._moving]
            self._last = layout, arena
        for slot, tensor, offset in self._tensors:
            words[slot] = addresses[tensor] + offset
        if not self._is_open:
            program.run()
            return
        try:
            program.resize(layout.chunks, layout.scratch_bytes)
            program.run()
        finally:
            program.relax()
