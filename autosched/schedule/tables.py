"""A constant matrix times a vector, in few operations: sums that several rows share are made once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations

import numpy as np

from autosched.te import ir
from autosched.te.dag import Buffer

Matrix = tuple[tuple[float, ...], ...]
Terms = tuple[tuple[float, int], ...]
"""Coefficients, each with the number of an input or of an earlier sum."""

_MOST_ROWS = 16


@dataclass(frozen=True)
class Transform:
    """`sum(matrix[row][axis] * operand for axis)`"""

    matrix: Matrix
    row: ir.Expr
    axis: ir.Axis
    operand: ir.Expr


def transform(reduce: ir.Reduce, table_of: Callable[[str], Buffer]) -> Transform | None:
    source = reduce.sources[0]
    if not (reduce.kind == "add" and reduce.dtype.is_float and len(reduce.axes) == 1):
        return None
    [axis] = reduce.axes
    for load, operand in permutations(source.args) if isinstance(source, ir.Op) and source.kind == "mul" else ():
        if isinstance(load, ir.Load) and (table := table_of(load.buffer)).role == "table" and len(table.shape) == 2:
            values = np.reshape(table.values, table.shape)
            for (row, column), matrix in ((load.indices, values), (load.indices[::-1], values.T)):
                small = len(matrix) <= _MOST_ROWS and np.isfinite(matrix).all()
                if column is axis and axis not in row.free and small:
                    return Transform(tuple(map(tuple, matrix[:, : axis.extent].tolist())), row, axis, operand)
    return None


@lru_cache(maxsize=256)
def factored(matrix: Matrix) -> tuple[list[Terms], list[Terms]]:
    """The shared sums, which are numbered after the inputs, and the rows.

    a + 2b + 4c, a - 2b + 4c   →   t = a + 4c;  t + 2b, t - 2b
    """
    rows = [{n: value for n, value in enumerate(row) if value} for row in matrix]
    sums: list[Terms] = []
    while True:
        counts = Counter(pair for row in rows for i, j in combinations(row, 2) if (pair := _pair(row, i, j)))
        if not counts or max(counts.values()) < 2:
            return sums, [_plain_first([(value, n) for n, value in row.items()]) for row in rows]
        kept, scaled, ratio = best = max(counts, key=lambda pair: (counts[pair], abs(pair[2]) == 1))
        for row in rows:
            if kept in row and scaled in row and _pair(row, kept, scaled) == best:
                del row[scaled]
                row[len(matrix[0]) + len(sums)] = row.pop(kept)
        sums.append(((1.0, kept), (ratio, scaled)))


def _pair(row: dict[int, float], i: int, j: int) -> tuple[int, int, float] | None:
    """Two terms as a multiple of `x[kept] + ratio * x[scaled]`, if the ratio is exact in single precision."""
    for kept, scaled in sorted([(i, j), (j, i)], reverse=True):
        ratio = row[scaled] / row[kept]
        if 1e-6 < abs(ratio) < 1e6 and float(np.float32(ratio)) == ratio:
            return kept, scaled, ratio
    return None


def _plain_first(terms: list[tuple[float, int]]) -> Terms:
    """Coefficients of 1 and -1 first, so that every product fuses with an addition."""
    return tuple(sorted(terms, key=lambda term: (abs(term[0]) != 1, term[0] != 1)))


def operations(matrix: Matrix) -> int:
    sums, rows = factored(matrix)
    return sum(len(terms) - (abs(terms[0][0]) == 1) for terms in (*sums, *rows) if terms)
