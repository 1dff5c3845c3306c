"""The memory and programs with which one thread at a time runs a network."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autosched.runtime.memory import ElasticBlock
from autosched.runtime.network.image import ARENA, FIRST_TENSOR, Bucket, Image
from autosched.runtime.network.layout import Layout
from autosched.runtime.network.variables import Variables, check_memory
from autosched.runtime.program import Invocation, Program
from autosched.te.dim import is_fixed


class Workspace:
    """All buckets share its arena."""

    def __init__(self, image: Image, threads: int) -> None:
        self._image, self._threads = image, threads
        self._arena, self._needed = ElasticBlock(image.fixed_arena_bytes), 0
        self._programs: dict[int, Linked] = {}
        self.variables = Variables()

    @property
    def arena_bytes(self) -> int:
        return len(self._arena.bytes)

    def _linked(self, bucket: Bucket, clocks: Sequence[Invocation] = ()) -> "Linked":
        bases = [each.ctypes.data for each in (self._image.weights, self._image.tables)]
        return Linked(bucket, bases, lambda calls: Program(calls, self._threads), clocks)

    def prepare(self, bucket: Bucket) -> "Linked":
        if id(bucket) not in self._programs:
            self._programs[id(bucket)] = self._linked(bucket)
        return self._programs[id(bucket)]

    @contextmanager
    def placed(self, tensors: Sequence[np.ndarray], outputs: int) -> Iterator[list[int]]:
        """The addresses of one run's tensors, which the code reads and writes where they are."""
        try:
            yield [each.ctypes.data for each in tensors]
        finally:
            self._arena.relax(self._needed)
            self._needed = 0
            self.variables.relax()

    def launch(self, bucket: Bucket, layout: Layout, addresses: Any) -> None:
        self.prepare(bucket).run(layout, self._reserve(layout), addresses)

    def _reserve(self, layout: Layout) -> int:
        self._needed = max(self._needed, layout.arena_bytes)
        check_memory(layout.arena_bytes + self._threads * layout.scratch_bytes - self.arena_bytes)
        return self._arena.reserve(layout.arena_bytes)

    def profile(self, bucket: Bucket, addresses: Sequence[int], runs: int) -> np.ndarray:
        """Seconds by [run, layer]. Native code reads the clock, so the layers follow each other as in any run."""
        ticks, layout = np.zeros(len(bucket.layers) + 1, np.int64), Layout.of(bucket)
        clocks = [Invocation(self._image.clock, [ticks[n:].ctypes.data]) for n in range(len(ticks))]
        linked, times, readings = self._linked(bucket, clocks), [], []
        arena = self._reserve(layout)
        for _ in range(runs + 1):  # The first only warms up.
            linked.run(layout, arena, addresses)
            times.append(time.perf_counter())
            readings.append(ticks.copy())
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
        calls = list(clocks[:1])
        self._is_open = not is_fixed(*(place.offset for layer in bucket.layers for place in layer.places))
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
        self._moving = (np.array(blocks, np.int64) >= FIRST_TENSOR).nonzero()[0]
        self._moving_slots, self._tensors = (
            self._slots[self._moving],
            np.array(blocks, np.int64)[self._moving] - FIRST_TENSOR,
        )
        self._bases = np.array([dict(enumerate(bases)).get(block, 0) for block in blocks], np.int64)
        self._in_arena = np.array(blocks) == ARENA
        self._last: tuple[Layout | None, int] = None, 0
        self._offsets = np.empty(0, np.int64)

    def run(self, layout: Layout, arena: int, addresses: Any) -> None:
        """`addresses` are those of the inputs and then of the outputs, or a row of them for each step."""
        program, words = self.program, self.program.words
        if self._last != (layout, arena):
            words[self._slots] = self._bases + self._in_arena * arena + layout.offsets
            self._offsets = layout.offsets[self._moving]
            self._last = layout, arena
        try:
            if self._is_open:
                program.resize(layout.chunks, layout.scratch_bytes)
            if (addresses := np.asarray(addresses, np.int64)).ndim == 1:
                words[self._moving_slots] = addresses[self._tensors] + self._offsets
                program.run()
            else:
                steps = np.tile(words, (len(addresses), 1))
                steps[:, self._moving_slots] = addresses[:, self._tensors] + self._offsets
                program.run_steps(steps)
        finally:
            if self._is_open:
                program.relax()
