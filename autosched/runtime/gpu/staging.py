"""The addresses of one call's arrays. Those that the code cannot use where they lie are copied in and out."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from autosched.drivers import Device
from autosched.runtime.device_arrays import Array, DeviceArray, span_of
from autosched.runtime.gpu.program import GrowingBlock
from autosched.runtime.memory import allocate

_VECTOR_BYTES = 16


class Staging:
    def __init__(self, device: Device) -> None:
        self._device, self._blocks = device, dict[int, GrowingBlock]()

    @contextmanager
    def addresses(self, arrays: Mapping[int, Array], outputs: Collection[int]) -> Iterator[dict[int, int]]:
        found, copied = {}, {}
        for n, array in arrays.items():
            if isinstance(array, DeviceArray) and array.size and array.address % _VECTOR_BYTES == 0:
                found[n] = array.address
                continue
            span = span_of(array)
            if n not in self._blocks:
                self._blocks[n] = GrowingBlock(self._device)
            block = self._blocks[n].reserve(span)
            found[n] = block.address
            if isinstance(array, DeviceArray):
                if span:
                    self._device.copy(block.address, array.address, span)
            elif n not in outputs:
                block.write(with_gaps(array))
            if n in outputs and span:
                copied[n] = block
        yield found
        for n, block in copied.items():
            if isinstance(array := arrays[n], DeviceArray):
                self._device.copy(array.address, block.address, span_of(array))
            elif array.flags.c_contiguous:
                block.read(array)
            else:
                block.read(data := allocate(span_of(array)))
                array[...] = np.ndarray(array.shape, array.dtype, data, strides=array.strides)


def with_gaps(array: np.ndarray) -> np.ndarray:
    """Contiguous: all the memory from its first element to its last."""
    if array.flags.c_contiguous:
        return array
    return np.lib.stride_tricks.as_strided(array, [span_of(array) // array.itemsize], [array.itemsize])
