"""Calls of a GPU's code, made as one."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from autosched.drivers import Device
from autosched.drivers.device import Block, Launch
from autosched.runtime.memory import ALWAYS_KEPT
from autosched.runtime.module import Code
from autosched.runtime.program import Invocation, index_error

_REMEMBERED = 16  # lists of launches, the latest used
_loaded: weakref.WeakValueDictionary[tuple[Device, bytes], Any] = weakref.WeakValueDictionary()


class _Module:
    def __init__(self, device: Device, code: bytes) -> None:
        self.own = device.load(code)


def _load(device: Device, code: bytes) -> _Module:
    with device.lock:
        return _loaded.get((device, code)) or _loaded.setdefault((device, code), _Module(device, code))


class GpuProgram:
    """As `Program`. A change of an address or a size costs a new list of launches, unless it was seen lately."""

    def __init__(self, calls: Sequence[Invocation], device: Device) -> None:
        self.words = np.array([address for call in calls for address in call.addresses], np.uint64)
        edges = np.cumsum([0, *(len(call.addresses) for call in calls)]).tolist()
        self.tables = [self.words[start:end] for start, end in itertools.pairwise(edges)]
        self._chunks = np.array([count for call in calls for count in call.chunks], np.int64)
        self._checks_indices = any(call.code.checks_indices for call in calls)
        self._flag = Block.of(device, np.zeros(1, np.int32))
        layers = [(call.code, _load(device, call.code.code), start) for call, start in zip(calls, edges)]
        self._prepared = lru_cache(_REMEMBERED)(partial(_prepare, self._flag, layers, edges[1:]))

    def resize(self, chunks: np.ndarray, scratch_bytes: int = 0) -> None:
        self._chunks = chunks

    def relax(self) -> None:
        pass

    def run(self, repeat: int = 1) -> None:
        self.timed(repeat)

    def run_steps(self, steps: np.ndarray) -> None:
        for self.words[:] in steps:
            self.run()

    def timed(self, repeat: int = 1) -> float:
        """By the GPU's clock."""
        seconds = self._prepared(self.words.tobytes(), self._chunks.tobytes(), repeat)()
        if self._checks_indices:
            self._flag.read(flag := np.zeros(1, np.int32))
            if flag[0]:
                self._flag.write(0 * flag)
                raise index_error()
        return max(seconds, 1e-9)


def _prepare(
    flag: Block,
    layers: Sequence[tuple[Code, _Module, int]],
    ends: Sequence[int],
    words: bytes,
    chunks: bytes,
    repeat: int,
) -> Callable[[], float]:
    table, counts = np.frombuffer(words, np.uint64).tolist(), iter(np.frombuffer(chunks, np.int64).tolist())
    launches = []
    for (code, module, start), end in zip(layers, ends, strict=True):
        symbols = tuple(table[end - len(code.symbols) : end])
        for phase in code.phases:
            if blocks := next(counts):
                addresses = flag.address, *(table[start + slot] for slot in phase.slots)
                launches.append(Launch(module.own, phase.symbol, blocks, phase.threads, addresses, symbols))
    return flag.device.prepare(launches * repeat) if launches else lambda: 0.0


class GrowingBlock:
    """Device memory that grows with the requests, and shrinks after an unusually large one."""

    def __init__(self, device: Device) -> None:
        self._device, self.block = device, Block(device, 0)

    def reserve(self, nbytes: int) -> Block:
        if nbytes > self.block.nbytes or self.block.nbytes > max(8 * ALWAYS_KEPT, 4 * nbytes):
            self.block = Block(self._device, 0)
            self.block = Block(self._device, nbytes)
        return self.block
