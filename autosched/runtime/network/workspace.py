"""The memory and programs with which one thread at a time runs a network."""

import operator
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autosched.runtime.memory import ElasticBlock
from autosched.runtime.network.image import FIRST_TENSOR, NUMBER, Bucket, Image
from autosched.runtime.network.layout import Layout
from autosched.runtime.network.variables import Variables, check_memory
from autosched.runtime.program import Invocation, Program
from autosched.te.dim import is_fixed

_MOST_PATCHES = 16  # sets of words that change together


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
            linked.run(layout, arena, list(addresses))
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
        is_layer = [not clocks or n % 2 == 1 for n in range(len(calls))]
        self._slots = np.repeat(is_layer, [len(call.addresses) for call in calls]).nonzero()[0]
        self._blocks = np.array([place.block - NUMBER for layer in bucket.layers for place in layer.places], np.int64)
        self._bases, self._last = [0, *bases], list[int]()
        self._patches: dict[bytes, tuple[np.ndarray, ...]] = {}

    def run(self, layout: Layout, arena: int, addresses: Any) -> None:
        """`addresses` are those of the inputs and then of the outputs: a list, or an array with a row for each step."""
        program, is_single = self.program, type(addresses) is list
        self._write([*self._bases, arena, *(addresses if is_single else addresses[0].tolist())], layout)
        try:
            if self._is_open:
                program.resize(layout.chunks, layout.scratch_bytes)
            if is_single:
                program.run()
            else:
                moving = (tensors := self._blocks + NUMBER - FIRST_TENSOR) >= 0
                steps = np.tile(program.words.view(np.int64), (len(addresses), 1))
                steps[:, self._slots[moving]] += (addresses - addresses[0])[:, tensors[moving]]
                program.run_steps(steps.view(np.uint64))
        finally:
            if self._is_open:
                program.relax()

    def _write(self, bases: list[int], layout: Layout) -> None:
        """Each word is a block's address and an offset."""
        if (table := bases + layout.values) == self._last:
            return
        changed, self._last = bytes(map(operator.ne, table, self._last) if self._last else [1] * len(table)), []
        if changed not in self._patches:
            sources, differs = layout.offsets.sources + len(bases), np.frombuffer(changed, bool)
            own = differs[self._blocks] | differs[sources]
            if len(self._patches) >= _MOST_PATCHES:
                self._patches.clear()
            self._patches[changed] = tuple(x[own] for x in (self._slots, layout.offsets.fixed, self._blocks, sources))
        (slots, fixed, blocks, sources), numbers = self._patches[changed], np.array(table, np.int64)
        self.program.words.view(np.int64)[slots] = fixed + numbers[blocks] + numbers[sources]
        self._last = table
