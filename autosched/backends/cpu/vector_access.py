"""How a vector is loaded or stored, by the distance between its lanes. The emitter does it; the estimate prices it."""

from enum import Enum, auto
from typing import TypeVar

import numpy as np

_Count = TypeVar("_Count", int, np.ndarray)
_LARGEST_SHUFFLED_STRIDE = 4
TRANSPOSED_ROWS = 4
STORE_GROUPS = (TRANSPOSED_ROWS, 2, 1)
"""How many strided vectors that are neighbours in memory are interleaved and stored together, the best first."""


class Pattern(Enum):
    BROADCAST = auto()  # one element for all lanes
    CONTIGUOUS = auto()
    SHUFFLED = auto()  # contiguous runs, from which shuffles pick the lanes
    BY_LANE = auto()  # a load for each lane, which four neighbouring vectors share where `is_transposed`
    GATHERED = auto()


def pattern_of(stride: int | None, masked: bool = False) -> Pattern:
    """`stride` is None where it varies.

    A condition that differs between lanes masks the load. One that does not switches its pointer to a row of zeros.
    """
    if stride is None:
        return Pattern.GATHERED
    if stride in (0, 1):
        return Pattern.CONTIGUOUS if stride else Pattern.BROADCAST
    if (0 if masked else -_LARGEST_SHUFFLED_STRIDE) <= stride <= _LARGEST_SHUFFLED_STRIDE:
        return Pattern.SHUFFLED
    return Pattern.GATHERED if masked else Pattern.BY_LANE


def is_transposed(place: _Count, neighbours: _Count) -> bool | np.ndarray:
    """Whether one of a tile's vectors that read adjacent elements belongs to a whole block of four."""
    return place < neighbours - neighbours % TRANSPOSED_ROWS
