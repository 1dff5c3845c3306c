"""The memory of a network's variables, on the host or on a GPU. It stays from one run to the next."""

import ctypes
import mmap
from types import SimpleNamespace
from typing import Any

import numpy as np

from autosched.drivers.device import Block, Device
from autosched.errors import AutoschedError
from autosched.runtime.device_arrays import DeviceArray
from autosched.runtime.memory import ALWAYS_KEPT, ElasticBlock, fits_in_memory


class Variables:
    def __init__(self) -> None:
        self._blocks: dict[int, tuple[Any, int]] = {}

    def reserve(self, variable: int, nbytes: int, keep: bool) -> int:
        """Its address. With `keep` its contents stay and it doubles, so that appending in a loop takes linear time."""
        block, size = self._blocks.get(variable, (None, 0))
        if block is None or nbytes > size:
            old, block = block, self._allocate(grown := max(nbytes, 2 * size * keep))
            if keep and size:
                self.copy(block.address, old.address, size)
            self._blocks[variable] = block, grown
        return int(block.address)

    def relax(self) -> None:
        """After a run."""
        self._blocks = {variable: each for variable, each in self._blocks.items() if each[1] <= ALWAYS_KEPT}

    def fetch(self, array: Any, address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def store(self, address: int, array: np.ndarray) -> None:
        """The array is contiguous and not empty."""
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def _allocate(self, nbytes: int) -> Any:
        check_memory(nbytes)
        return ElasticBlock(nbytes)


class LastingVariables(Variables):
    """On small pages, so that the room which is kept for growth takes no memory until it is used."""

    def _allocate(self, nbytes: int) -> Any:
        check_memory(nbytes)
        pages = np.frombuffer(mmap.mmap(-1, nbytes + 1, access=mmap.ACCESS_COPY), np.uint8)
        return SimpleNamespace(bytes=pages, address=pages.ctypes.data)


class GpuVariables(Variables):
    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device

    def fetch(self, array: Any, address: int) -> None:
        if array.size and isinstance(array, DeviceArray):
            self._device.copy(array.address, address, array.size * array.itemsize)
        elif array.size:
            self._device.download(array.reshape(-1).view("uint8"), address)

    def _allocate(self, nbytes: int) -> Any:
        return Block(self._device, nbytes)

    def store(self, address: int, array: np.ndarray) -> None:
        self._device.upload(address, array.reshape(-1).view("uint8"))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._device.copy(target, source, nbytes)


def check_memory(nbytes: int) -> None:
    if not fits_in_memory(nbytes):
        raise AutoschedError(
            f"There is not enough memory ({nbytes / 2**30:,.1f} GiB) for the sizes that follow from these inputs."
        )
