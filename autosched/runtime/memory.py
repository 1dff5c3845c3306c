"""Aligned memory."""

import contextlib
import mmap
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from autosched.errors import AutoschedError
from autosched.te.dim import Size

ALIGNMENT = 64
"""A cache line, and the widest vector."""
_HUGE_PAGE = 2 << 20
_MARGIN = 256 << 10
"""Around a large block, read once. A padding's masked loads point there, and are slow on pages never touched."""
ALWAYS_KEPT = 32 << 20


_Bytes = TypeVar("_Bytes", int, Size)


def aligned(nbytes: _Bytes) -> _Bytes:
    return (nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


class BumpAllocator(Generic[_Bytes]):
    """Hands out aligned offsets in one block, each after the last. The same key gets the same offset again."""

    def __init__(self, start: int = 0) -> None:
        self.size: _Bytes = start
        self._offsets: dict[Hashable, _Bytes] = {}

    def offset(self, key: Hashable, nbytes: _Bytes) -> _Bytes:
        if key not in self._offsets:
            self._offsets[key], self.size = self.size, self.size + aligned(nbytes)
        return self._offsets[key]


class ElasticBlock:
    """Memory that grows with the requests. What only the latest needed goes back to the system."""

    def __init__(self, least: int = 0) -> None:
        self._least, self._needed = least, 0
        self._replace(least)

    def reserve(self, nbytes: int) -> int:
        """The address of at least so many bytes. They are zeros if the block is new."""
        if nbytes > len(self.bytes):
            self._replace(self._least)
            self._replace(nbytes)
        return self.address

    def relax(self, needed: int) -> None:
        """After a request that needed so many bytes."""
        usual, self._needed = min(self._needed, needed), needed
        if len(self.bytes) > ALWAYS_KEPT and len(self.bytes) > max(self._least, 2 * usual):
            self._replace(self._least)

    def _replace(self, nbytes: int) -> None:
        self.bytes = allocate(nbytes)
        self.view = self.bytes.data  # After a large run, the caches hold none of NumPy's code.
        self.address: int = self.bytes.ctypes.data


def fits_in_memory(nbytes: int) -> bool:
    """The system would promise more than it has, and kill the process that takes it at its word."""
    if nbytes <= ALWAYS_KEPT:
        return True
    from autosched.process.container import free_memory

    return nbytes <= free_memory()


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
        mapping = mmap.mmap(
            -1, max(nbytes, huge) + _HUGE_PAGE + 2 * _MARGIN, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        )
        block = np.frombuffer(mapping, np.uint8)
        start = _MARGIN + -(block.ctypes.data + _MARGIN) % _HUGE_PAGE
        with contextlib.suppress(OSError):  # a kernel without them
            mapping.madvise(mmap.MADV_HUGEPAGE, start, huge)
        for first in (start - _MARGIN, start + nbytes):
            block[first : first + _MARGIN : mmap.PAGESIZE].any()
    else:
        block = np.zeros(nbytes + ALIGNMENT, np.uint8)
        start = -block.ctypes.data % ALIGNMENT
    return block[start : start + nbytes]
