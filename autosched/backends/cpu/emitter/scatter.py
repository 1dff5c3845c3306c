"""Stores whose lanes lie apart. Those of a tile that are neighbours in memory are transposed, and stored together."""

from collections.abc import Sequence

from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.vector_access import STORE_GROUPS, TRANSPOSED_ROWS
from autosched.backends.llvm.ir import Value
from autosched.backends.llvm.shuffles import interleaved, part, transposed_row


class Scatter:
    """A tile's stores to one buffer. `flush` must come before the end of the branch that they were made in."""

    def __init__(self, memory: Memory, name: str) -> None:
        self._memory, self._fn, self._name = memory, memory.fn, name
        self._waiting: dict[tuple[Index, int], Value] = {}
        """By address and number of lanes in use."""

    def store(self, index: Index, value: Value) -> None:
        if index.lane in (0, 1):
            return self._memory.store(self._name, index, value)
        ranges = self._memory.ranges
        self._waiting[index, ranges.active] = self._fn.splat(self._memory.as_stored(value), ranges.lanes)
        rows = min(index.lane if index.lane in STORE_GROUPS else STORE_GROUPS[0], ranges.lanes)
        self._store_rows(index.plus(Index(1 - rows)), ranges.active, rows)

    def flush(self) -> None:
        for rows in STORE_GROUPS[1:]:
            for index, active in list(self._waiting):
                self._store_rows(index, active, rows)

    def _store_rows(self, first: Index, active: int, rows: int) -> None:
        """Store `rows` neighbouring vectors together, if all of them are waiting."""
        keys = [(first.plus(Index(row)), active) for row in range(rows)]
        if all(key in self._waiting for key in keys):
            values = [self._waiting.pop(key) for key in keys]
            if first.lane == rows and active == values[0].lanes:
                self._put(first, interleaved(self._fn, values))
                return
            for lane in range(active):
                self._put(first.plus(Index(lane * first.lane)), self._column(values, lane))

    def _column(self, values: Sequence[Value], lane: int) -> Value:
        fn, rows = self._fn, len(values)
        if rows == TRANSPOSED_ROWS:
            return part(fn, transposed_row(fn, values, lane % rows), lane - lane % rows, rows)
        return part(fn, interleaved(fn, values), lane * rows, rows)

    def _put(self, index: Index, value: Value) -> None:
        self._fn.store(self._memory.address(self._name, index), value)
