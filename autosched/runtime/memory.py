"""Aligned memory."""

import contextlib
import mmap
from collections.abc import Hashable

import numpy as np

from autosched.errors import AutoschedError

ALIGNMENT = 64
"""A cache line, and the widest vector."""
_HUGE_PAGE = 2 << 20


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


class BumpAllocator:
    """Hands out aligned offsets in one block, each after the last. The same key gets the same offset again."""

    def __init__(self, start: int = 0) -> None:
        self.size = start
        self._offsets: dict[Hashable, int] = {}

    def offset(self, key: Hashable, nbytes: int) -> int:
        if key not in self._offsets:
            self._offsets[key], self.size = self.size, self.size + aligned(nbytes)
        return self._offsets[key]


def allocate(nbytes: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line. A large block is on huge pages, where the system offers them."""
    try:
        return _allocate(nbytes)
    except (MemoryError, OSError, OverflowError, ValueError):
        raise AutoschedError(
            f"The system refused {nbytes / 2**30:,.1f} GiB of memory. Use smaller shapes, or a larger machine."
        ) from None


def _allocate(nbytes: int) -> np.ndarray:
    if nbytes >= _HUGE_PAGE // 2 and hasattr(mmap, "MADV_HUGEPAGE"):
        # A page that is mostly unused stays small, so that memory is not rounded up by much.
        huge = (nbytes + _HUGE_PAGE // 2) // _HUGE_PAGE * _HUGE_PAGE
        mapping = mmap.mmap(-1, max(nbytes, huge) + _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        block = np.frombuffer(mapping, np.uint8)
        start = -block.ctypes.data % _HUGE_PAGE
        with contextlib.suppress(OSError):  # a kernel without them
            mapping.madvise(mmap.MADV_HUGEPAGE, start, huge)
    else:
        block = np.zeros(nbytes + ALIGNMENT, np.uint8)
        start = -block.ctypes.data % ALIGNMENT
    return block[start : start + nbytes]
