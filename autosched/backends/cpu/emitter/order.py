"""In which order a register tile makes its updates. LLVM keeps to it, and spills whatever lives too long."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

Point = tuple[int, ...]
_MOST_PERMUTED = 3


def fewest_registers(
    points: list[Point], spatial: int, operands: Sequence[Sequence[Sequence[int]]], finishing: bool
) -> list[Point]:
    """One operand's values are each loaded, used up and dropped, while those of the others are held.

    An operand is the rates at which its address moves along the tile's axes, and then those of each of its indices.
    The first `spatial` axes tell the accumulators apart. If `finishing`, those live only while they are updated.
    """
    if not operands or len(points) == 1:
        return points
    grid = np.array(points, np.int64)
    indices = [grid @ np.array(operand, np.int64).T for operand in operands]
    values = [each[:, 0] for each in indices]
    if finishing:
        values.append(grid[:, :spatial] @ np.cumprod([1, *grid.max(axis=0) + 1])[:spatial])
    numbers = [np.unique(each, return_inverse=True)[1] for each in values]
    steps = [grid[:, n] for n in range(spatial, grid.shape[1]) if grid[-1, n]]
    orders = [np.lexsort(keys[::-1]) for each in indices for keys in _sort_keys(each, steps)]
    return [points[n] for n in min(orders, key=lambda order: np.max(sum(_alive(each[order]) for each in numbers)))]


def _sort_keys(indices: np.ndarray, steps: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """The reduction's steps one after another, where neighbours share no values; or else along the operand's rows."""
    address, *others = indices.T
    for count in reversed(range(len(steps) + 1)):
        for first in itertools.islice(itertools.combinations(steps, count), _MOST_PERMUTED):
            yield [*first, address]
    moving = [index for index in others if index.any()]
    for rest in itertools.permutations(moving[-_MOST_PERMUTED:]) if len(moving) > 1 else ():
        yield [*moving[:-_MOST_PERMUTED], *rest]


def _alive(uses: np.ndarray) -> np.ndarray:
    """At each moment, how many values are between their first and their last use."""
    moments = np.arange(len(uses))
    first, last = np.empty((2, uses.max() + 1), np.int64)
    last[uses], first[uses[::-1]] = moments, moments[::-1]
    return np.cumsum(np.bincount(first, minlength=len(uses)) - np.bincount(last + 1, minlength=len(uses) + 1)[:-1])
