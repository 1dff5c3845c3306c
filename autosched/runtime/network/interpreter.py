"""One run of a bucket that has control instructions. All that computes is native: this only passes on addresses."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.network.control import FARTHEST, Address, Instruction, Let, Read, Repeat, Run
from autosched.runtime.network.layout import LARGEST, Layout, Layouts
from autosched.runtime.network.variables import Variables
from autosched.te.dim import Size, Sizes, symbols_of, value

_STEPS_AT_ONCE = 512  # of a loop, in one native call. Ctrl-C is heard between two.


Launch = Callable[[int, Layout, Any], None]
"""Runs a segment at the addresses of its tensors: a list, or an array with a row for each of several steps."""


class Interpreter:
    def __init__(
        self, segments: Sequence[Layouts], memory: Variables, launch: Launch, inputs: Sequence[int], sizes: Sizes
    ) -> None:
        self._segments, self._memory, self._launch = segments, memory, launch
        self.sizes = defaultdict(int, sizes)
        self.bases = defaultdict(int, enumerate(inputs))

    def execute(self, instructions: Sequence[Instruction]) -> None:
        for each in instructions:
            match each:
                case Run(number, addresses):
                    layout = self._segments[number].of(self.sizes)
                    offsets = [value(at.offset, self.sizes) for at in addresses]
                    self._reserve(layout, addresses, offsets)
                    self._launch(number, layout, [self.bases[at.variable] + n for at, n in zip(addresses, offsets)])
                case Read(names, (variable, offset)):
                    numbers = np.empty(len(names), np.int64)
                    self._memory.fetch(numbers, self.bases[variable] + value(offset, self.sizes))
                    self.sizes.update(zip(names, (max(-FARTHEST, min(n, FARTHEST)) for n in numbers.tolist())))
                case Let(names, values):
                    self.sizes.update(zip(names, [value(size, self.sizes) for size in values]))
                case Repeat():
                    self._repeat(each)

    def _reserve(self, layout: Layout, addresses: Sequence[Address], offsets: Sequence[int]) -> None:
        for (_, shape, dtype), at, offset in zip(layout.outputs[::-1], addresses[::-1], offsets[::-1]):
            self.bases[at.variable] = self._memory.reserve(
                at.variable, offset + math.prod(shape) * dtype.itemsize, offset > 0
            )

    def _repeat(self, loop: Repeat) -> None:
        sizes, counter = self.sizes, loop.counter
        sizes[counter] = 0
        match loop.body:
            case [Run(number) as run] if counter not in self._segments[number].names and not _uses(loop.limit, counter):
                self._counted(run, counter, value(loop.limit, sizes))
        while sizes[counter] < value(loop.limit, sizes):
            self.execute(loop.body)
            sizes[counter] += 1

    def _counted(self, run: Run, counter: str, count: int) -> None:
        """Steps that differ only in their addresses need no Python between them."""
        layouts, others = self._segments[run.segment], tuple((x, self.sizes[x]) for x in _names(run) if x != counter)
        for steps in (range(count)[first : first + _STEPS_AT_ONCE] for first in range(0, count, _STEPS_AT_ONCE)):
            layout, (offsets, last) = layouts.of(self.sizes), _offsets(run, counter, steps, others)
            self.sizes[counter] = steps.stop
            self._reserve(layout, run.addresses, last)
            self._launch(run.segment, layout, offsets + [self.bases[at.variable] for at in run.addresses])


@lru_cache(maxsize=256)
def _names(run: Run) -> list[str]:
    return [each.name for each in symbols_of(at.offset for at in run.addresses)]


@lru_cache(maxsize=64)
def _offsets(run: Run, counter: str, steps: range, others: tuple[tuple[str, int], ...]) -> tuple[np.ndarray, list[int]]:
    """[step, address], and the largest of each address."""
    offsets, sizes = np.zeros((len(steps), len(run.addresses)), np.int64), dict[str, Any](others)
    for column, (_, offset) in enumerate(run.addresses):
        sizes[counter] = steps.start
        if value(offset, sizes) >= LARGEST:
            raise ArgumentError("The model cannot take these inputs: there is not enough memory.")
        sizes[counter] = np.array(steps)
        offsets[:, column] = value(offset, sizes)
    return offsets, offsets.max(0).tolist()


def _uses(size: Size, name: str) -> bool:
    return any(each.name == name for each in symbols_of([size]))
