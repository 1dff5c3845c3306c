"""Memory that shows when a candidate has written where it should not."""

import numpy as np

from autosched.runtime.memory import allocate
from autosched.te.dag import Buffer

GUARD_BYTES = 4096


class Guarded:
    """Bytes between two guards. Read as floats the guards are NaN, so using what lies outside spoils the result."""

    def __init__(self, nbytes: int, poison: int = 0xFF) -> None:
        self.memory = allocate(nbytes + 2 * GUARD_BYTES)
        self.memory.fill(poison)
        self._poison = poison
        self.pattern = bytes([poison])
        self._guard = self.pattern * GUARD_BYTES
        self.bytes = self.memory[GUARD_BYTES : GUARD_BYTES + nbytes]
        self.address = int(self.memory.ctypes.data) + GUARD_BYTES

    def poison(self) -> None:
        self.bytes.fill(self._poison)

    def is_intact(self) -> bool:
        end = GUARD_BYTES + len(self.bytes)
        return self.memory[:GUARD_BYTES].tobytes() == self._guard == self.memory[end : end + GUARD_BYTES].tobytes()


class GuardedArray(Guarded):
    """An argument with its strides. The gaps between its elements belong to others, and are guarded too."""

    def __init__(self, arg: Buffer) -> None:
        super().__init__(arg.nbytes, 0xFF if arg.dtype.is_float else 0xA5)
        strides = [stride * arg.itemsize for stride in arg.strides]
        self.array = np.ndarray(arg.shape, arg.dtype, self.bytes, strides=strides)
        self._gaps = None
        if arg.role == "output" and arg.span > arg.size:
            self._gaps = np.ones(arg.nbytes, bool)
            np.ndarray((*arg.shape, arg.itemsize), bool, self._gaps, strides=[*strides, 1])[...] = False

    def is_intact(self) -> bool:
        return super().is_intact() and (self._gaps is None or not ((self.bytes != self._poison) & self._gaps).any())

    def checksum(self) -> int:
        words = self.memory[: len(self.memory) // 8 * 8].view(np.uint64)
        return int(words.sum())
