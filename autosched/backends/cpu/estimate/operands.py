"""What a register tile's loads and stores cost, in the ways that `vector_access` names."""

import numpy as np

from autosched.backends.cpu.vector_access import STORE_GROUPS, TRANSPOSED_ROWS, Pattern, is_transposed, pattern_of
from autosched.backends.padding import borders
from autosched.schedule.analysis import Access
from autosched.schedule.nest import REGISTER, Nest
from autosched.schedule.state import ceil_div

SET_SPAN = 4096  # bytes after which addresses fall into the same set of the first cache
LINE_BYTES = 64
_LOADS_PER_GATHERED_LANE = 1.5
_SLOTS_PER_SHUFFLE = 2
_SLOTS_PER_TRANSPOSE = 4
_CYCLES_PER_SHUFFLED_STORE = 2


def distinct_loads(access: Access, size: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """The loads that a tile of this many vectors needs."""
    width = np.floor((size - 1) @ (access.slope * lanes).T + 0.01) + access.spread
    separate = np.exp(np.log(size) @ (access.slope > 0).T) * access.spread
    combined = np.minimum(width, separate).prod(axis=1)
    most = size[:, access.uses].prod(axis=1) * access.taps if access.taps > 1 else np.inf
    return np.asarray(np.minimum(combined, most))


def load_cost(access: Access, nest: Nest) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Loads and shuffle slots for one vector."""
    stride, lanes = _stride(access, nest), nest.lanes
    match pattern_of(stride, masked=access.guarded):
        case Pattern.BROADCAST:
            return 1, 0
        case Pattern.CONTIGUOUS:  # a vector that may straddle two lines is loaded twice that often
            unaligned = any(each is None or each % lanes for n, each in enumerate(access.strides) if n != nest.vector)
            straddles = unaligned and not access.packed and access.buffer.role != "temp"
            return 1 + straddles * lanes * access.buffer.itemsize / LINE_BYTES, 0
        case Pattern.SHUFFLED if stride:
            return abs(stride), _SLOTS_PER_SHUFFLE * abs(stride)
        case Pattern.BY_LANE:  # priced as transposed only if all of the tile's vectors are
            count, shared = _neighbours(access, nest), lanes / TRANSPOSED_ROWS
            transposed = is_transposed(count - 1, count)
            slots = np.where(transposed, shared + _SLOTS_PER_TRANSPOSE, _SLOTS_PER_SHUFFLE * lanes)
            return np.where(transposed, shared, lanes), slots
    return _LOADS_PER_GATHERED_LANE * lanes, lanes


def store_cost(access: Access, nest: Nest) -> np.ndarray | float:
    """Cycles for one vector. A group of neighbours takes a store for each lane, unless it leaves no gaps."""
    stride = _stride(access, nest)
    if pattern_of(stride) in (Pattern.BROADCAST, Pattern.CONTIGUOUS):
        return 1
    count = left = _neighbours(access, nest)
    groups = np.zeros_like(count)
    for size in STORE_GROUPS:
        groups, left = groups + left // size, left % size
    return _CYCLES_PER_SHUFFLED_STORE * np.where((count == stride) & (groups == 1), 1, nest.lanes * groups / count)


def _stride(access: Access, nest: Nest) -> int | None:
    return 0 if nest.vector is None else access.strides[nest.vector]


def _neighbours(access: Access, nest: Nest) -> np.ndarray:
    """The register tile's size along the axis that runs through adjacent elements."""
    return np.asarray(nest.tiles[:, REGISTER, [each == 1 for each in access.strides]].max(axis=1, initial=1))


def set_conflicts(access: Access, full: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """How many of the rows that a tile touches share a cache set."""
    rows = np.ones(len(full))
    if access.buffer.role in ("input", "output"):  # the others are packed or padded
        for n, stride in enumerate(access.strides):
            if stride and lanes[n] == 1:
                rows *= np.ceil(full[:, n] * np.gcd(stride * access.buffer.itemsize, SET_SPAN) / SET_SPAN)
    return rows


def padding_shares(nest: Nest) -> tuple[np.ndarray, np.ndarray]:
    """The share of tiles that test conditions at run time, and the share of terms that are computed.

    A condition folds away where one tile covers its axes, and bounds a loop where a tile has one point along them.
    """
    register, clear, kept = nest.tiles[:, REGISTER], np.ones(nest.rows), np.ones(nest.rows)
    tested = np.zeros(nest.rows, bool)
    for border in borders(nest.analysis):
        axes = [border.axis, *border.window]
        folds = (register[:, axes] >= nest.analysis.extents[axes]).all(axis=1) & ~nest.analysis.is_open[axes].any()
        bounds = (register[:, axes] == 1).all(axis=1) & (border.kept < 1) & bool(border.window)
        kept *= np.where(folds | bounds, max(border.kept, 0.01), 1)
        tiles = ceil_div(nest.analysis.extents[axes[0]], np.minimum(register, nest.extent)[:, axes[0]])
        clear *= np.where(folds | bounds, 1, np.maximum(1 - 2 / tiles, 0))
        tested |= ~(folds | bounds)
    return np.where(nest.borders, 1 - clear, tested), kept
