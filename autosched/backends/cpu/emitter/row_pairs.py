"""For a dot instruction that makes a block of 2 × 2 sums, as ARM's matrix multiplications do.

Two rows of the register tile are updated together. Inside the reduction's loops, the first row's accumulator holds the
block of the vector's first two lanes, and the second row's that of the others.
"""

from autosched.backends.cpu.emitter.order import Point
from autosched.backends.cpu.emitter.unroll import Sizes, UnrolledTile
from autosched.backends.llvm.dots import add_blocks, rows_of_blocks
from autosched.backends.llvm.ir import Value
from autosched.lowering.loops import Accumulate
from autosched.target.dots import DOTS, WORD_BYTES


class RowPairs:
    """It pairs none under other instructions, or where no axis of the tile shares the operand that is in vectors."""

    def __init__(self, tile: UnrolledTile, part: Accumulate) -> None:
        self._tile, self._words = tile, part.reduce.sources[0].children
        self._dot = dot = DOTS.get(getattr(part.reduce.sources[0], "kind", ""))
        self._numbers = {point: n for n, point in enumerate(tile.points)}
        self._seconds: dict[Point, Point] = {}
        if not (dot and dot.rows == 2 and dot.intrinsic(tile.lanes * WORD_BYTES, tile.fn.source.features)):
            return
        sides = [n for n, word in enumerate(self._words) if tile.vector in word.free]
        if len(sides) == 1 and part.loops and tile.vector in tile.sizes:
            self._side = sides[0]
            free = [size if axis not in self._words[self._side].free else 0 for axis, size in tile.sizes.items()]
            n = free.index(max(free))
            firsts = (point for point in tile.points if point[n] % 2 == 0 and point[n] + 1 < free[n])
            self._seconds = {point: (*point[:n], point[n] + 1, *point[n + 1 :]) for point in firsts}

    def update(self, point: Point, sizes: Sizes, totals: list[Value]) -> bool:
        """Adds a term to a pair's totals, at its first row. False for a row that has no partner."""
        tile, count = self._tile, len(self._tile.sizes)
        if (second := self._seconds.get(point[:count])) is None or self._dot is None:
            return point[:count] in self._seconds.values()
        rows = []
        for row in (point[:count], second):
            tile.move_to(row + point[count:], sizes)
            rows.append(tile.values.value(self._words[1 - self._side]))
        columns = tile.fn.splat(tile.values.value(self._words[self._side]), tile.lanes)
        a, b = self._numbers[point[:count]], self._numbers[second]
        totals[a], totals[b] = add_blocks(tile.fn, self._dot, (totals[a], totals[b]), rows, columns, self._side)
        return True

    def as_rows(self, totals: list[Value]) -> list[Value]:
        for a, b in (map(self._numbers.__getitem__, pair) for pair in self._seconds.items()):
            totals[a], totals[b] = rows_of_blocks(self._tile.fn, (totals[a], totals[b]), self._side)
        return totals
