"""Talking to `bench.c`: memory on the device, and programs that run on it."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from autosched.measure.device import programs
from autosched.measure.device.address import DeviceError
from autosched.measure.device.agent import Agent
from autosched.process.failures import Crashed, OutOfMemory, repeated
from autosched.runtime.module import Code
from autosched.runtime.program import Invocation, index_error, scratch_stride

_Operation = IntEnum("_Operation", "PHASES ALLOCATE RELEASE FILL LOAD STORE FETCH SAME RUN", start=0)
_HOUSEKEEPING_S = 300.0


class LinkedBatch:
    """Some codes, linked with the measuring program."""

    def __init__(self, arch: str, codes: Iterable[Code]) -> None:
        self.codes = list(dict.fromkeys(codes))
        self.program = repeated(lambda: programs.bench(arch, self.codes), DeviceError)  # A signal may end the linker.


class Process:
    """Operations without a result are sent along with the next that has one. A run may take `timeout` seconds."""

    def __init__(self, agent: Agent, batch: LinkedBatch, threads: int, timeout: float) -> None:
        self._agent, self.threads, self.timeout = agent, threads, timeout
        self.waiting: list[int] = []
        addresses = iter(repeated(lambda: self._start(batch), Crashed))
        self.phases = {code: [next(addresses) for _ in code.phases] for code in batch.codes}

    def _start(self, batch: LinkedBatch) -> list[int]:
        self._agent.start(batch.program, self._agent.folder, str(self.threads))
        return self.ask(_Operation.PHASES)

    def ask(self, *words: int, timeout: float = _HOUSEKEEPING_S) -> list[int]:
        return np.frombuffer(self.exchange(words, timeout), "<u8").tolist()

    def exchange(self, words: Sequence[int] = (), timeout: float = _HOUSEKEEPING_S) -> bytes:
        waiting, self.waiting = self.waiting, []
        return self._agent.call(np.array([*waiting, *words], "<u8").tobytes(), timeout)

    def block_of(self, data: np.ndarray) -> DeviceBlock:
        block = DeviceBlock(self, data.nbytes)
        self.exchange([_Operation.LOAD, block.address, data.nbytes, self._agent.file_of(data)])
        return block

    def all_same(self, pairs: Iterable[tuple[int, int, int, int, float]]) -> bool:
        """Compares blocks, each given by two addresses, a size, the bytes of a float or 0, and a tolerance."""
        words = [word for *numbers, allowed in pairs for word in (_Operation.SAME, *numbers, _bits(allowed))]
        return all(self.ask(*words))


class DeviceBlock:
    """Zeroed memory, which is freed with this object."""

    address = 0

    def __init__(self, process: Process, nbytes: int) -> None:
        self._process, self.nbytes = process, nbytes
        [self.address] = process.ask(_Operation.ALLOCATE, nbytes)
        if not self.address:
            raise OutOfMemory(f"the device refused {nbytes / 2**20:,.0f} MiB of memory")

    def __del__(self) -> None:
        self._process.waiting += [_Operation.RELEASE, self.address]

    def fill(self, pattern: bytes) -> None:
        word = int.from_bytes(pattern * (8 // len(pattern)), "little")
        self._process.waiting += [_Operation.FILL, self.address, self.nbytes, word]

    def store(self, words: Sequence[int]) -> None:
        self._process.waiting += [_Operation.STORE, self.address, len(words), *words]

    def fetch(self) -> np.ndarray:
        return np.frombuffer(self._process.exchange([_Operation.FETCH, self.address, self.nbytes]), np.uint8)


class RemoteProgram:
    """As `runtime.program.Program`."""

    def __init__(self, process: Process, calls: Sequence[Invocation]) -> None:
        self._process, self._calls = process, calls
        self.tables = [np.array(call.addresses, np.uint64) for call in calls]
        self._stride = scratch_stride(max((call.scratch_bytes for call in calls), default=0))
        self._scratch = DeviceBlock(process, self._stride * process.threads)
        self._scratch.fill(b"\0")  # Its first touch must not fall into a timed run.
        self._edges = np.cumsum([0, *(len(call.code.phases) for call in calls)]).tolist()
        self._words = DeviceBlock(process, 8 * (3 * self._edges[-1] + sum(map(len, self.tables))))

    def timed(self, repeat: int = 1) -> float:
        return self._run([(0, self._edges[-1])], repeat)[0]

    def timed_by_call(self) -> list[float]:
        return self._run(list(zip(self._edges, self._edges[1:])), 1)

    def _run(self, spans: Sequence[tuple[int, int]], repeat: int) -> list[float]:
        process, rows = self._process, self._words.address
        words, table = [], rows + 24 * self._edges[-1]
        for call in self._calls:
            for address, chunks in zip(process.phases[call.code], call.chunks):
                words += [address, table, chunks]
            table += 8 * len(call.addresses)
        self._words.store([*words, *(address for each in self.tables for address in each.tolist())])
        scratch, request = self._scratch.address, []
        for first, end in spans:
            request += [_Operation.RUN, rows + 24 * first, end - first, repeat, scratch, self._stride]
        for thread in range(process.threads):
            request += [_Operation.FETCH, scratch + thread * self._stride, 8]
        answers = process.ask(*request, timeout=process.timeout)
        if any(call.code.checks_indices for call in self._calls) and any(flag & 0xFF for flag in answers[len(spans) :]):
            raise index_error()
        return [max(nanoseconds, 1) / 1e9 for nanoseconds in answers[: len(spans)]]


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")
