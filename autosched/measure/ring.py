"""Cold weights. In a network, a layer's constants have left the cache by the time that it runs again."""

from functools import cached_property

import numpy as np

from autosched.runtime.memory import aligned, allocate

_TYPICAL = 0.015
"""Positive and small, so that roots are real and sums finite; and of no special class when read as any float."""


def harmless(count: int) -> np.ndarray:
    """The upper halves of such float32."""
    values = (_TYPICAL * np.random.default_rng(0).uniform(2 / 3, 4 / 3, count)).astype(np.float32)
    return (values.view(np.uint32) >> 16).astype(np.uint16)


class Ring:
    """Memory full of harmless floats, used as a ring buffer so that each piece is the one longest unused."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._next = 0

    @cached_property
    def memory(self) -> np.ndarray:
        """The memory in this process. A device allocates its own."""
        memory = allocate(-(-self.nbytes // 4096) * 4096)
        memory.view(np.uint16).reshape(-1, 2048)[:] = harmless(2048)
        return memory

    def take(self, nbytes: int) -> int:
        """The offset of the next piece."""
        assert nbytes <= self.nbytes
        offset = self._next if self._next + nbytes <= self.nbytes else 0
        self._next = offset + aligned(nbytes)
        return offset
