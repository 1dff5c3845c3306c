"""A register tile's reduction: accumulators as SSA values, and the loops around their updates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from autosched.backends.cpu.emitter.control import run_loop, when
from autosched.backends.cpu.emitter.folding import Result
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.loads import Flat
from autosched.backends.cpu.emitter.order import Point, fewest_registers
from autosched.backends.cpu.emitter.row_pairs import RowPairs
from autosched.backends.cpu.emitter.unroll import Sizes, UnrolledTile
from autosched.backends.cpu.tails import tail_chains
from autosched.backends.llvm import shuffles
from autosched.backends.llvm.ir import Value, const
from autosched.lowering.loops import Accumulate, Loop, Span
from autosched.runtime.memory import ALIGNMENT
from autosched.schedule.analysis import products_with_pair
from autosched.te import ir
from autosched.te.affine import flat_index, linear
from autosched.te.dim import Size, hint

_Body = Callable[[list[Value]], list[Value]]


def _up_to(loop: Loop, end: Size) -> Loop:
    """It may stop sooner, under a mask."""
    return replace(loop, stop=ir.op("min", loop.stop, ir.index(end)) if ir.loads(loop.stop) else ir.index(end))


class Accumulators:
    """On a vectorised reduction axis each vector of the tile has accumulators of its own, merged at the end.

    In a short tail of an open axis, each sum has several that take turns.
    """

    def __init__(self, tile: UnrolledTile, part: Accumulate) -> None:
        self.tile, self.part, self.values, self.fn = tile, part, tile.values, tile.fn
        self.across = next((span for span in part.spans if span.element is tile.vector), None)
        self.lanes = tile.lanes
        self.slots = -(-self.across.size // self.lanes) if self.across else 1
        self.width = len(part.reduce.sources)
        self.sizes = {span.element: span.size for span in part.spans}
        is_tail = any(span.axis.is_open and tile.sizes[span.element] < span.width for span in tile.statement.spans)
        if is_tail and part.loops and not self.across and part.reduce.kind == "add" and part.reduce.dtype.is_float:
            self.slots = tail_chains(len(tile.points), math.prod(self.sizes.values()))
        identities = [const(each.value, each.dtype, self.lanes) for each in part.reduce.identity]
        self.start = identities * self.slots * len(tile.points)
        self.pairs = RowPairs(tile, part)

    def emit(self) -> None:
        tile, part, values = self.tile, self.part, self.values
        if not part.loops and part.first is None and self.across is None:
            # Each result is stored as soon as it is complete, which frees its register.
            self._update(self.sizes, self.start, finishing=True)
            return tile.stores.flush()
        for point in tile.points if tile.statement.prefetches else ():
            tile.move_to(point)
            tile.prefetch()
        totals = self._totals()
        if part.first is None or part.last is None:
            return tile.finish_all(totals)

        def with_earlier_blocks() -> list[Value]:
            merged = []
            for point, total in zip(tile.points, totals, strict=True):
                tile.move_to(point)
                merged += self._combined([values.result(tile.statement.target)], [total])
            return merged

        def store_partial() -> None:
            for point, total in zip(tile.points, so_far, strict=True):
                tile.move_to(point)
                tile.store(total)
            tile.stores.flush()

        so_far = when(values, part.first, lambda: totals, with_earlier_blocks)
        if isinstance(tile.statement.value, ir.Operand):
            return store_partial()
        when(values, part.last, lambda: tile.finish_all(so_far), store_partial)

    def _totals(self) -> list[Value]:
        flat = self.pairs.as_rows(self._loops(self.part.loops, self.sizes, self.start))
        groups = [flat[n : n + self.width] for n in range(0, len(flat), self.width)]
        if self.across is not None:
            self.tile.ranges.active, self.tile.ranges.left = self.lanes, None
        groups = [self._merged(groups[n : n + self.slots]) for n in range(0, len(groups), self.slots)]
        return [group[self.part.reduce.pick] for group in groups]

    def _loops(self, loops: Sequence[Loop], sizes: Sizes, carried: list[Value]) -> list[Value]:
        if not loops:
            return self._update(sizes, carried)
        loop, span, hot = loops[0], self.across, len(loops) == 1

        def inner(current: list[Value]) -> list[Value]:
            return self._loops(loops[1:], sizes, current)

        if span is not None and loop.var is span.counter and span.axis.is_open:
            return self._with_open_tail(loop, span, inner, carried, hot)
        if span is None or loop.var is not span.counter or not span.tail:
            return self._in_blocks(loop, inner, carried, hot)
        whole = hint(span.capacity) // span.width
        carried = self._in_blocks(_up_to(loop, whole), inner, carried, hot)
        self.values.bindings[span.counter] = Index(whole)
        return self._loops(loops[1:], {**sizes, span.element: span.tail}, carried)

    def _with_open_tail(self, loop: Loop, span: Span, body: _Body, carried: list[Value], hot: bool) -> list[Value]:
        """The whole tiles, and then one more whose vectors are all masked."""
        values, whole, rest = self.values, span.capacity // span.width, span.capacity % span.width
        carried = self._in_blocks(_up_to(loop, whole), body, carried, hot)

        def tail() -> list[Value]:
            values.bindings[span.counter] = values.index(ir.index(whole))
            left = self.fn.emit(f"freeze {values.value(ir.index(rest))}", ir.INDEX)
            self.tile.limits[span.element] = values.ranges.assume(left, 1, span.width - 1)
            totals = body(carried)
            del self.tile.limits[span.element]
            return totals

        return when(values, ir.op("lt", ir.index(0), ir.index(rest)), tail, lambda: carried)

    def _in_blocks(self, loop: Loop, body: _Body, carried: list[Value], hot: bool) -> list[Value]:
        """An open loop that turns out short does without its blocks."""
        if not (loop.var.is_open and loop.blocks and loop.blocks[-1] > 1):
            return self._blocked(loop, body, carried, hot)
        short = ir.op("le", ir.op("sub", loop.stop, loop.start), ir.index(loop.blocks[-1]))
        plain, blocked = (partial(self._blocked, each, body, carried, hot) for each in (replace(loop, blocks=()), loop))
        return when(self.values, short, plain, blocked)

    def _blocked(self, loop: Loop, body: _Body, carried: list[Value], hot: bool) -> list[Value]:
        if not loop.blocks:
            return run_loop(self.values, loop, body, carried, hot=hot)
        size, *smaller = loop.blocks
        first = loop.var if size == 1 else ir.Axis(f"{loop.var.name}.{size}", loop.var.extent)
        end = ir.op("min", ir.op("add", first, ir.index(size)), loop.stop)
        block = Loop(loop.var, first, end, blocks=tuple(smaller))

        def add_block(totals: list[Value]) -> list[Value]:
            sums = body(self.start) if size == 1 else self._blocked(block, body, self.start, hot)
            return [self.fn.binary("fadd", *pair) for pair in zip(totals, sums, strict=True)]

        return run_loop(self.values, replace(loop, var=first, step=size), add_block, carried)

    def _update(self, own: Sizes, carried: list[Value], finishing: bool = False) -> list[Value]:
        """Products that make up one term are added one after another, as the operands of all would not fit."""
        values, reduce = self.values, self.part.reduce
        for fetch in self.part.fetches:
            first = values.loads.address(Flat(linear(fetch.offset)))
            for offset in range(0, fetch.elements, ALIGNMENT // values.memory.storage[fetch.buffer].buffer.itemsize):
                values.memory.prefetch(fetch.buffer, first.plus(Index(offset)), fetch.near)
        sums = (ir.Reduce((x,), reduce.axes, reduce.combine, reduce.identity, 0) for x in products_with_pair(reduce))
        *earlier, last = [*sums] or [reduce]
        for each in earlier:
            carried = self._add(each, own, carried, finishing=False)
        return self._add(last, own, carried, finishing)

    def _add(self, reduce: ir.Reduce, own: Sizes, carried: list[Value], finishing: bool) -> list[Value]:
        tile, values, analysis = self.tile, self.values, self.tile.statement.nest.analysis
        sizes, updated = tile.sizes | own, list(carried)
        numbers = {point: n for n, point in enumerate(tile.points)}
        across = list(sizes).index(self.across.element) if self.across else None
        terms = dict.fromkeys(tile.points, math.prod(own.values()))
        points, block = self._in_order(reduce, sizes, finishing), analysis.block
        inner = (node for node in ir.walk(reduce.sources[0]) if isinstance(node, ir.Reduce))
        for each in (node for node in inner if block and node.axes == block.axes):
            values.side_by_side(each, [partial(tile.move_to, point, sizes) for point in points])
        for point in tile.interleaved(reduce, points):
            if self.pairs.update(point, sizes, updated):
                continue
            tile.move_to(point, sizes)
            tile.check(self.part.checks)
            slot = 0 if across is None else point[across] // self.lanes
            at = (numbers[point[: len(tile.sizes)]] * self.slots + slot) * self.width
            before = updated[at : at + self.width]
            results = values.add_term(reduce, before, in_place=bool(analysis.pairs))
            after = [self.fn.splat(values.materialize(each), self.lanes) for each in results]
            if across is not None and (mask := tile.ranges.lane_mask()) is not None:
                after = [self.fn.select(mask, new, old) for new, old in zip(after, before, strict=True)]
            end = at + self.width * (self.slots if across is None else 1)
            updated[at:end] = [*updated[at + self.width : end], *after]
            terms[output := point[: len(tile.sizes)]] -= 1
            if finishing and not terms[output]:
                tile.finish(output, after[reduce.pick])
        return updated

    def _in_order(self, reduce: ir.Reduce, sizes: Sizes, finishing: bool) -> list[Point]:
        operands = []
        for load in ir.loads(reduce):
            storage = self.values.memory.storage[load.buffer]
            flat = flat_index(load.indices, storage.buffer.hinted_strides)
            forms = [flat, *([] if storage.packed else map(linear, load.indices))]
            operands.append([[form.coefficient(axis) for axis in sizes] for form in forms])
        return fewest_registers(self.tile.points_of(sizes), len(self.tile.sizes), operands, finishing)

    def _combined(self, left: Sequence[Result], right: Sequence[Result]) -> list[Value]:
        return [self.values.materialize(each) for each in self.values.combine(self.part.reduce, left, right)]

    def _merged(self, groups: list[list[Value]]) -> list[Value]:
        """First the vectors into one. Along a reduction's axis, then its halves, down to one lane."""
        while len(groups) > 1:
            groups = [*groups[2:], self._combined(groups[0], groups[1])]
        total = groups[0]
        while self.across and (half := total[0].lanes // 2):
            total = self._combined(*([shuffles.part(self.fn, v, side, half) for v in total] for side in (0, half)))
        return total
