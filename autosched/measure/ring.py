"""Cold weights. In a network, a layer's constants have left the cache by the time that it runs again."""

import numpy as np

from autosched.runtime.memory import aligned, allocate


class Ring:
    """Memory full of harmless floats, handed out in a circle so that each piece is the one longest unused."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._memory = allocate(-(-nbytes // 4096) * 4096)
        # Positive and small, so that roots are real and sums finite; and of no special class when read as float64.
        self._memory.view(np.float32).reshape(-1, 1024)[:] = np.random.default_rng(0).uniform(0.01, 0.02, 1024)
        self._start = int(self._memory.ctypes.data)
        self._next = 0

    def take(self, nbytes: int) -> int:
        """The address of the next piece."""
        assert nbytes <= self.nbytes
        offset = self._next if self._next + nbytes <= self.nbytes else 0
        self._next = offset + aligned(nbytes)
        return self._start + offset
