"""Calls of compiled code, linked into one native call."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.loader import load
from autosched.runtime.memory import allocate
from autosched.runtime.module import Code
from autosched.runtime.pool import pool

_PAGE = 4096  # between threads' scratch memory, which keeps each one's prefetcher out of its neighbour's


@dataclass(frozen=True, slots=True)
class Invocation:
    code: Code
    addresses: Sequence[int]


class Program:
    """One thread at a time may run it. The memory behind its addresses is the caller's to keep alive."""

    def __init__(self, calls: Sequence[Invocation], threads: int) -> None:
        self.tables = [np.array(call.addresses, np.uint64) for call in calls]
        """Each call's addresses, which may be changed between runs."""
        self._libraries = [load(call.code.code) for call in calls]
        rows = [
            (library.address(phase.symbol), table.ctypes.data, phase.chunks)
            for call, library, table in zip(calls, self._libraries, self.tables, strict=True)
            for phase in call.code.phases
        ]
        self._calls = np.array(rows, np.uint64)
        threads = threads if any(chunks > 1 for _, _, chunks in rows) else 1
        stride = scratch_stride(call.code for call in calls)
        self._scratch = allocate(stride * threads)
        self._scratch.fill(0)  # A first touch can take milliseconds, which must not fall into a timed run.
        self._flags = self._scratch[::stride] if any(call.code.checks_indices for call in calls) else None
        self.pool = pool(calls[0].code.dispatcher, threads) if rows else None
        self.where = self._calls.ctypes.data, len(rows), self._scratch.ctypes.data, stride

    def run(self, repeat: int = 1) -> None:
        if self.pool is None or repeat < 1:
            return
        calls, count, scratch, stride = self.where
        self.pool.run(calls, count, repeat, scratch, stride)
        self.check_indices()

    def timed(self, repeat: int = 1) -> float:
        began = time.perf_counter()
        self.run(repeat)
        return max(time.perf_counter() - began, 1e-9)

    def check_indices(self) -> None:
        if self._flags is not None and self._flags.any():
            self._flags[:] = 0
            raise index_error()


def scratch_stride(codes: Iterable[Code]) -> int:
    return (max((code.scratch_bytes for code in codes), default=0) // _PAGE + 2) * _PAGE


def index_error() -> ArgumentError:
    return ArgumentError(
        "An index that came from the input data is out of range for the tensor that it indexes. Nothing was "
        "read outside the tensor, but the outputs mean nothing. Check the integer inputs."
    )
