"""Stores whose lanes lie apart. Those of a tile that are neighbours in memory are transposed, and stored together."""

import copy
from collections.abc import Sequence

from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.vector_access import STORE_GROUPS, TRANSPOSED_ROWS
from autosched.backends.llvm.ir import Value
from autosched.backends.llvm.shuffles import interleaved, part, transposed_row

_InUse = tuple[int, Index | None]


class Scatter:
    """A tile's stores to one buffer. `flush` must come before the end of the branch that they were made in."""

    def __init__(self, memory: Memory, name: str) -> None:
        self._memory, self._fn, self._name = memory, memory.fn, name
        self._waiting: dict[tuple[Index, _InUse], Value] = {}
        """By address and lanes in use."""

    def store(self, index: Index, value: Value) -> None:
        if index.stride in (0, 1):
            return self._memory.store(self._name, index, value)
        ranges = self._memory.ranges
        self._waiting[index, ranges.in_use] = self._fn.splat(self._memory.as_stored(value), ranges.lanes)
        rows = min(index.lane if index.stride in STORE_GROUPS else STORE_GROUPS[0], ranges.lanes)
        self._store_rows(index.plus(Index(1 - rows)), ranges.in_use, rows)

    def flush(self) -> None:
        for rows in STORE_GROUPS[1:]:
            for index, in_use in list(self._waiting):
                self._store_rows(index, in_use, rows)

    def _store_rows(self, first: Index, in_use: _InUse, rows: int) -> None:
        """Store `rows` neighbouring vectors together, if all of them are waiting."""
        keys = [(first.plus(Index(row)), in_use) for row in range(rows)]
        if all(key in self._waiting for key in keys):
            values = [self._waiting.pop(key) for key in keys]
            if first.stride == rows and in_use == (values[0].lanes, None):
                self._put(first, interleaved(self._fn, values))
                return
            ranges = copy.copy(self._memory.ranges)
            ranges.active, ranges.left = in_use
            # In an open tail the idle lanes write to the last element, before the lane that has it does.
            for lane in range(ranges.active)[:: 1 if ranges.left is None else -1]:
                self._put(first.plus(ranges.distance(first, lane)), self._column(values, lane))

    def _column(self, values: Sequence[Value], lane: int) -> Value:
        fn, rows = self._fn, len(values)
        if rows == TRANSPOSED_ROWS:
            return part(fn, transposed_row(fn, values, lane % rows), lane - lane % rows, rows)
        return part(fn, interleaved(fn, values), lane * rows, rows)

    def _put(self, index: Index, value: Value) -> None:
        self._fn.store(self._memory.address(self._name, index), value)
