"""What autosched needs of a GPU: allocate, copy, load, launch and time."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autosched.errors import AutoschedError


class GpuError(AutoschedError):
    """The driver is missing, or a call to it failed. After a fault in a kernel, the process cannot use it again."""


class Facts(NamedTuple):
    name: str
    generation: str
    """Such as "sm_90", or "opencl"."""
    cores: int
    threads: int
    shared_bytes: int
    """The most of one block, like `threads`."""
    cache_bytes: int
    has_float64: bool
    bytes_per_cycle: int = 0
    """From memory to all cores, if the driver says so."""


class Launch(NamedTuple):
    module: Any
    symbol: str
    blocks: int
    threads: int
    addresses: tuple[int, ...]
    numbers: tuple[int, ...]


class Device(ABC):
    """Calls take effect in their order. Any thread may make them. An address is a number that offsets are added to."""

    number: int

    def __init__(self, number: int) -> None:
        self.number, self._lock, self._process = number, threading.RLock(), os.getpid()

    @property
    def lock(self) -> threading.RLock:
        if os.getpid() != self._process:
            raise GpuError('A GPU cannot be used after a fork. Start processes with multiprocessing\'s "spawn".')
        return self._lock

    @staticmethod
    @abstractmethod
    def devices() -> list[Facts]: ...

    @abstractmethod
    def allocate(self, nbytes: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, array: np.ndarray) -> None:
        """The array is contiguous and not empty, and may be changed once this returns."""

    @abstractmethod
    def download(self, array: np.ndarray, address: int) -> None: ...

    @abstractmethod
    def load(self, code: bytes) -> Any:
        """A module, which is unloaded with the last reference to it."""

    @abstractmethod
    def prepare(self, launches: Sequence[Launch]) -> Callable[[], float]:
        """A call that makes the launches, waits for them, and gives the seconds that they took by the GPU's clock."""

    @property
    def dlpack(self) -> tuple[tuple[int, int], int] | None:
        """DLPack's name for the device, and the stream that a producer must order its work before."""
        return None

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self.download(data := np.empty(nbytes, np.uint8), source)
        self.upload(target, data)


def release_with(owner: object, release: Callable[..., object], *arguments: object) -> None:
    """When the owner is collected. Nothing can be released after a fault, and nothing need be as the process ends."""

    def quietly() -> None:
        with contextlib.suppress(GpuError):
            release(*arguments)

    weakref.finalize(owner, quietly).atexit = False


class Block:
    """Device memory, which is freed with this object."""

    def __init__(self, device: Device, nbytes: int) -> None:
        self.device, self.nbytes, self.address = device, nbytes, device.allocate(max(nbytes, 1))
        release_with(self, device.free, self.address)

    @staticmethod
    def of(device: Device, array: np.ndarray) -> Block:
        block = Block(device, array.nbytes)
        block.write(array)
        return block

    def write(self, array: np.ndarray) -> None:
        if array.size:
            self.device.upload(self.address, array.reshape(-1).view(np.uint8))

    def read(self, array: np.ndarray) -> None:
        if array.size:
            self.device.download(array.reshape(-1).view(np.uint8), self.address)
