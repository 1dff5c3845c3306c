"""How the last, short tile of an open axis is covered. The emitter does it; the estimate counts the code."""

import numpy as np

_MOST_EXACT = 5
_IN_FLIGHT = 8  # multiply-adds that keep two units with a latency of four busy


def ladder(most: int) -> list[int]:
    """The sizes of the pieces that cover up to `most` rows or vectors: one for each count, or its binary digits."""
    if most <= _MOST_EXACT:
        return list(range(most, 0, -1))
    return [1 << bit for bit in reversed(range(most.bit_length()))]


def tail_chains(sums: int, unrolled: int) -> int:
    """The accumulators for each of a piece's sums. With one, a single row would wait as long as four rows compute.

    They rotate, which takes register moves unless the reduction is unrolled as often.
    """
    return min(-(-_IN_FLIGHT // sums), max(unrolled, 2), 4)


def code_growth(units: np.ndarray, is_vector: bool) -> np.ndarray:
    """The code of a tile with its ladder, over that of the whole tile alone."""
    return np.array([1 + sum(ladder(n - (not is_vector))) / n for n in range(1, int(units.max()) + 1)])[units - 1]
