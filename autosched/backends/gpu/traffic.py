"""What a stage's accesses cost. The addresses of one warp give its coalescing and its bank conflicts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autosched.backends.gpu.memory import BANK_BYTES, SharedOperand, distances, widest
from autosched.schedule.analysis import Access
from autosched.schedule.binding import MMA_PAIRS, WARP, Binding
from autosched.schedule.state import ceil_div

LINE_BYTES, SECTOR_BYTES = 128, 32


class Cost(NamedTuple):
    """[row]: of one thread's part, or of its warp's."""

    elements: np.ndarray
    instructions: np.ndarray
    wavefronts: np.ndarray
    """The cycles for which it occupies the core's shared memory and first cache."""


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[row, lane]: in order, and whether each is the first of its value."""
    ordered = np.sort(numbers.astype(np.int64), axis=1)
    return ordered, np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0


def _lines(addresses: np.ndarray) -> np.ndarray:
    return _distinct(addresses // LINE_BYTES)[1].sum(axis=1)


def _bank_turns(addresses: np.ndarray, nbytes: np.ndarray) -> np.ndarray:
    """The most different words that one bank must deliver."""
    unit = np.maximum(nbytes, BANK_BYTES)[:, None]
    units, is_new = _distinct(addresses // unit)
    banks = units % (LINE_BYTES // unit) + WARP * np.arange(len(units))[:, None]
    return np.bincount(banks[is_new], minlength=units.size).reshape(units.shape).max(axis=1)


def warp_places(binding: Binding) -> np.ndarray:
    """[row, lane, axis]: where the first warp's threads start in their block's tile."""
    places = np.zeros((len(binding.tile), WARP, binding.tile.shape[1]), np.int64)
    number = np.tile(np.arange(WARP), (len(places), 1))
    for axis, count, step in binding.digits:
        number, digit = np.divmod(number, count[:, None])
        places[:, :, axis] += digit * step
    return places * binding.register[:, None]


def unrolled(binding: Binding) -> np.ndarray:
    """[row, axis]: a thread's points in one pass of its innermost loop."""
    is_spatial = np.arange(binding.tile.shape[1]) < binding.analysis.spatial
    return binding.register * np.where(is_spatial, binding.repeats, 1)


def _vector(register: np.ndarray, strides: np.ndarray, itemsize: int) -> np.ndarray:
    """The lanes of the accesses: a thread's neighbours along the axis of stride 1, if the other strides align them."""
    along = np.where(strides == 1, register, 1).max(axis=1, initial=1)
    others = np.gcd.reduce(np.where(strides == 1, 0, strides).astype(np.int64), axis=-1, initial=0)
    return np.gcd(np.gcd(along, others), widest(itemsize))


def direct(access: Access, binding: Binding, places: np.ndarray, in_shared: bool) -> Cost:
    """Of one pass. Windows that overlap are loaded once."""
    itemsize, apart, sizes = access.buffer.itemsize, distances(access, binding), unrolled(binding)
    each = len(access.loads) * np.where(access.uses, sizes, 1).prod(axis=1, dtype=float)
    window = ((binding.register - 1) @ access.slope.T + access.spread).prod(axis=1)
    repeats = np.where(access.uses, sizes // binding.register, 1).prod(axis=1, dtype=float)
    elements = np.minimum(each, window * repeats) if access.spread.prod() <= len(access.loads) else window * repeats
    is_whole = np.gcd(binding.register, np.where(binding.analysis.is_open, 1, binding.analysis.extents))
    width = _vector(is_whole, apart, itemsize)
    addresses = places @ apart * itemsize
    turns = _bank_turns(addresses, width * itemsize) if in_shared else _lines(addresses)
    return Cost(elements, elements / width * (1 + 2 * access.guarded), elements / width * turns)


def shared_reads(operand: SharedOperand, binding: Binding, places: np.ndarray) -> Cost:
    """Of one pass."""
    register, sizes = binding.register, unrolled(binding)
    if binding.matrix:
        (rows, columns, words), lane = binding.matrix, np.arange(WARP)
        register, sizes, places = register.copy(), sizes.copy(), np.zeros_like(places)
        sizes[:, words] = register[:, words] = register[:, words] // MMA_PAIRS
        sizes[:, columns], register[:, columns] = sizes[:, columns] // 2, 1
        places[:, :, rows] = places[:, :, columns] = lane // MMA_PAIRS
        places[:, :, words] = lane % MMA_PAIRS * register[:, [words]]
    elements = sizes[:, operand.axes].prod(axis=1, dtype=float)
    strides = operand.strides * (binding.tile > 1)
    width = _vector(register, strides, operand.itemsize)
    addresses = np.einsum("rla,ra->rl", places, strides) * operand.itemsize
    return Cost(elements, elements / width, elements / width * _bank_turns(addresses, width * operand.itemsize))


def copy(operand: SharedOperand, binding: Binding) -> Cost:
    """Of one round."""
    places = np.zeros((len(binding.tile), WARP, binding.tile.shape[1]), np.int64)
    number = np.arange(WARP) * operand.width[:, None]
    for axis in reversed(operand.axes):
        number, places[:, :, axis] = np.divmod(number, binding.tile[:, [axis]])
    instructions, wavefronts = np.zeros((2, len(places)))
    for access in operand.accesses:
        apart = distances(access, binding)
        width = _vector(operand.width[:, None] * (apart == 1), apart, access.buffer.itemsize)
        count = len(access.loads) * (operand.width / width if apart[operand.axes[-1]] else 1)
        instructions += count * (3 + 4 * access.guarded)
        wavefronts += count * _lines(places @ apart * access.buffer.itemsize)
    strides = operand.strides * (binding.tile > 1)
    width = _vector(
        operand.width[:, None] * (np.arange(places.shape[2]) == operand.axes[-1]), strides, operand.itemsize
    )
    addresses = np.einsum("rla,ra->rl", places, strides) * operand.itemsize
    instructions += operand.width / width
    wavefronts += operand.width / width * _bank_turns(addresses, width * operand.itemsize)
    return Cost(operand.passes * operand.width, operand.passes * instructions, operand.passes * wavefronts)


def footprint(access: Access, binding: Binding, span: np.ndarray) -> np.ndarray:
    """[row]: the bytes that a block fetches for so many points along each axis, in whole sectors."""
    itemsize, apart = access.buffer.itemsize, distances(access, binding)
    nbytes = np.minimum((span - 1) @ access.slope.T + access.spread, access.shape).prod(axis=1) * itemsize
    if not apart.any():
        return nbytes
    inner = int(np.argmin(np.where(apart > 0, apart, np.inf)))
    run = span[:, inner] * itemsize
    cut = np.where(
        span[:, inner] < binding.analysis.extents[inner], ceil_div(run, SECTOR_BYTES) * SECTOR_BYTES / run, 1
    )
    return nbytes * np.maximum(cut, min(apart[inner], SECTOR_BYTES / itemsize))
