"""Calls of compiled code, linked into one native call."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.loader import load
from autosched.runtime.memory import ElasticBlock
from autosched.runtime.module import Code
from autosched.runtime.pool import pool
from autosched.te.dim import Size, value

PAGE = 4096  # between threads' scratch memory, which keeps each one's prefetcher out of its neighbour's


@dataclass(frozen=True, slots=True)
class Invocation:
    code: Code
    addresses: Sequence[int]

    @property
    def chunks(self) -> list[int]:
        return [self._value(phase.chunks) for phase in self.code.phases]

    @property
    def scratch_bytes(self) -> int:
        return self._value(self.code.scratch_bytes)

    def _value(self, size: Size) -> int:
        return value(size, {each.name: n for each, n in zip(self.code.symbols[::-1], self.addresses[::-1])})


class Program:
    """One thread at a time may run it. The memory behind its addresses is the caller's to keep alive."""

    def __init__(self, calls: Sequence[Invocation], threads: int) -> None:
        self.words = np.array([address for call in calls for address in call.addresses], np.uint64)
        self.tables = np.split(self.words, np.cumsum([len(call.addresses) for call in calls]))[:-1] if calls else []
        """Each call's addresses, which may be changed between runs."""
        self._libraries = [load(call.code.code) for call in calls]
        rows = [
            (library.address(phase.symbol), table.ctypes.data, 0)
            for call, library, table in zip(calls, self._libraries, self.tables, strict=True)
            for phase in call.code.phases
        ]
        self._rows = np.array(rows, np.uint64).reshape(-1, 3)
        self._threads = threads if any(phase.chunks != 1 for call in calls for phase in call.code.phases) else 1
        self._checks_indices = any(call.code.checks_indices for call in calls)
        self.pool = pool(calls[0].code.dispatcher, self._threads) if rows else None
        self._scratch, self._chunks = ElasticBlock(), np.empty(0)
        chunks = np.array([count for call in calls for count in call.chunks], np.int64)
        self.resize(chunks, max((call.scratch_bytes for call in calls), default=0))
        self._scratch.bytes.fill(0)  # A first touch can take milliseconds, which must not fall into a timed run.

    def resize(self, chunks: np.ndarray, scratch_bytes: int) -> None:
        """For other sizes in the tables: the chunks of every phase, and the most scratch memory of any."""
        if chunks is not self._chunks:
            self._rows[:, 2] = self._chunks = chunks
            self._calls = self._rows[chunks > 0]
            self._first_call = self._calls.ctypes.data
        self._needed = scratch_stride(scratch_bytes) * self._threads
        scratch = self._scratch.reserve(self._needed)
        stride = len(self._scratch.bytes) // self._threads  # It changes only with the block, whose headers are zeros.
        self.where = self._first_call, len(self._calls), scratch, stride

    def relax(self) -> None:
        """Give back the scratch memory of an unusually large run. The next must `resize` first."""
        self._scratch.relax(self._needed)

    def run(self, repeat: int = 1) -> None:
        if self.pool is None or repeat < 1 or not self.where[1]:
            return
        calls, count, scratch, stride = self.where
        self.pool.run(calls, count, repeat, scratch, stride)
        self.check_indices()

    def run_steps(self, steps: np.ndarray) -> None:
        """Once with each row in place of `words`."""
        if self.pool is None or not self.where[1]:
            return
        calls = np.tile(self._calls.view(np.int64), (len(steps), 1, 1))
        calls[..., 1] += steps.ctypes.data - self.words.ctypes.data + steps.strides[0] * np.arange(len(steps))[:, None]
        self.pool.run(calls.ctypes.data, len(steps) * len(self._calls), 1, *self.where[2:])
        self.check_indices()

    def timed(self, repeat: int = 1) -> float:
        began = time.perf_counter()
        self.run(repeat)
        return max(time.perf_counter() - began, 1e-9)

    def check_indices(self) -> None:
        if self._checks_indices and any(self._scratch.view[:: self.where[3]]):
            self._scratch.bytes[:: self.where[3]] = 0
            raise index_error()


def scratch_stride(nbytes: int) -> int:
    return (nbytes // PAGE + 2) * PAGE


def index_error() -> ArgumentError:
    return ArgumentError(
        "An index that came from the input data is out of range for the tensor that it indexes. Nothing was "
        "read outside the tensor, but the outputs mean nothing. Check the integer inputs."
    )
