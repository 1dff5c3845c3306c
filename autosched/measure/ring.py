"""Cold weights. In a network, a layer's constants have left the cache by the time that it runs again."""

from functools import cached_property

import numpy as np

from autosched.runtime.memory import aligned, allocate

TYPICAL = 0.015
"""Positive and small, so that roots are real and sums finite; and of no special class when read as float64."""


class Ring:
    """Memory full of harmless floats, used as a ring buffer so that each piece is the one longest unused."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._next = 0

    @cached_property
    def memory(self) -> np.ndarray:
        """The memory in this process. A device allocates its own."""
        memory = allocate(-(-self.nbytes // 4096) * 4096)
        memory.view(np.float32).reshape(-1, 1024)[:] = TYPICAL * np.random.default_rng(0).uniform(2 / 3, 4 / 3, 1024)
        return memory

    def take(self, nbytes: int) -> int:
        """The offset of the next piece."""
        assert nbytes <= self.nbytes
        offset = self._next if self._next + nbytes <= self.nbytes else 0
        self._next = offset + aligned(nbytes)
        return offset
