"""Emit a register tile: accumulators as SSA values, the reduction's loops around their updates, and the epilogue."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.order import Point, fewest_registers
from autosched.backends.cpu.emitter.scatter import Scatter
from autosched.backends.cpu.emitter.values import Evaluator, Known, Result
from autosched.backends.llvm import shuffles
from autosched.backends.llvm.builder import Value, const
from autosched.errors import ScheduleError
from autosched.lowering.loops import Accumulate, Loop, RegisterTile, Span
from autosched.runtime.memory import ALIGNMENT
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dtype import BOOL, INT8

MOST_INSTRUCTIONS = 40_000
_LONG_CHAINS = ("exp", "log", "tanh", "erf", "sigmoid")
_SIDE_BY_SIDE = 4

T = TypeVar("T")
Sizes = dict[ir.Axis, int]


def when(
    values: Evaluator,
    test: ir.Expr,
    then: Callable[[], Sequence[Value] | None],
    otherwise: Callable[[], Sequence[Value] | None],
) -> list[Value]:
    outcome = values.result(test)
    if isinstance(outcome, Known):
        return list((then if outcome.value else otherwise)() or ())
    return values.fn.branch(values.materialize(outcome), then, otherwise)


def run_loop(
    values: Evaluator,
    loop: Loop,
    body: Callable[[list[Value]], Sequence[Value] | None],
    carried: Sequence[Value] = (),
    *,
    hot: bool = False,
) -> list[Value]:
    ranges = values.ranges
    start, stop = values.result(loop.start), values.result(loop.stop)
    assert isinstance(start, Index) and isinstance(stop, Index)
    low, high = max(0, ranges.bounds(start)[0]), min(loop.var.extent, ranges.bounds(stop)[1]) - 1

    def once(counter: Value, current: list[Value]) -> Sequence[Value] | None:
        values.bindings[loop.var] = ranges.assume(counter, low, high)
        return body(current)

    def all_passes() -> list[Value]:
        return values.fn.loop(ranges.value(start), ranges.value(stop), once, carried, loop.step, hot=hot)

    if not loop.may_be_empty:
        return all_passes()
    return when(values, ir.op("lt", loop.start, loop.stop), all_passes, lambda: carried)


def emit_tile(values: Evaluator, tile: RegisterTile) -> None:
    """One copy of the code for each combination of whole and last, short tiles."""

    def case(spans: Sequence[Span], sizes: Sizes) -> None:
        if not spans:
            if tile.interior is None:
                _Tile(values, tile, sizes).emit()
            else:
                test, interior = tile.interior
                when(
                    values,
                    test,
                    lambda: _Tile(values, interior, sizes).emit(),
                    lambda: _Tile(values, tile, sizes).emit(),
                )
            return
        span, rest = spans[0], spans[1:]
        whole = span.extent // span.element.extent
        if not (span.tail and whole):
            return case(rest, {**sizes, span.element: span.tail or span.element.extent})
        counter = values.bindings[span.counter]

        def full() -> None:
            value = values.ranges.value(counter)
            values.bindings[span.counter] = values.ranges.assume(value, 0, whole - 1) if whole > 1 else Index()
            case(rest, {**sizes, span.element: span.element.extent})

        def short() -> None:
            values.bindings[span.counter] = Index(whole)
            case(rest, {**sizes, span.element: span.tail})

        when(values, ir.op("lt", span.counter, ir.index(whole)), full, short)
        values.bindings[span.counter] = counter

    case(tile.spans, {})


class _Tile:
    def __init__(self, values: Evaluator, tile: RegisterTile, sizes: Sizes) -> None:
        self.values, self.fn, self.ranges, self.tile, self.sizes = values, values.fn, values.ranges, tile, sizes
        self.points = self.points_of(sizes)
        self.ranges.lanes = self.ranges.active = tile.lanes
        values.memory.tile += 1
        self.stores = Scatter(values.memory, tile.target.buffer)
        self._fetched: set[tuple[ir.Load, Index]] = set()
        roots = [
            tile.value,
            *tile.checks,
            *([tile.accumulate.reduce, *tile.accumulate.checks] if tile.accumulate else []),
        ]
        values.guarded = {
            node.args[1]
            for root in roots
            for node in ir.walk(root)
            if isinstance(node, ir.Op) and node.kind == "masked"
        }

    def emit(self) -> None:
        part = self.tile.accumulate
        if part is None:
            return self._finish([None] * len(self.points))
        reduction = _Reduction(self, part)
        if not part.loops and part.first is None and reduction.across is None:
            return reduction.stream()
        for point in self.points if self.tile.ahead else ():
            self.move_to(self.sizes, point)
            self._prefetch()
        totals = reduction.totals()
        if part.first is None or part.last is None:
            return self._finish(totals)

        def with_earlier_blocks() -> list[Value]:
            merged = []
            for point, total in zip(self.points, totals, strict=True):
                self.move_to(self.sizes, point)
                [result] = self.values.combine(part.reduce, [self.values.result(self.tile.target)], [total])
                merged.append(self.values.materialize(result))
            return merged

        def keep() -> None:
            for point, total in zip(self.points, so_far, strict=True):
                self.move_to(self.sizes, point)
                self._store(total)
            self.stores.flush()

        so_far = when(self.values, part.first, lambda: totals, with_earlier_blocks)
        if isinstance(self.tile.value, ir.Operand):
            return keep()
        when(self.values, part.last, lambda: self._finish(so_far), keep)

    def move_to(self, sizes: Sizes, point: Point) -> None:
        if self.fn.instructions > MOST_INSTRUCTIONS:
            raise ScheduleError(f"The schedule unrolls into more than {MOST_INSTRUCTIONS} instructions.")
        for (axis, size), offset in zip(sizes.items(), point, strict=True):
            if axis is self.tile.vector:
                self.values.bindings[axis] = Index(offset, (), 1)
                self.ranges.active = min(self.tile.lanes, size - offset)
            else:
                self.values.bindings[axis] = Index(offset)
                self.values.unrolled[axis] = size

    def check(self, tests: Sequence[ir.Expr]) -> None:
        """Raise the flag at the start of the scratch memory if an index from data is out of range."""
        fn, flag = self.fn, self.values.memory.scratch
        for test in tests:
            outside = self.values.value(test)
            if outside.lanes > 1:
                if (mask := self.ranges.lane_mask()) is not None:
                    outside = fn.binary("and", outside, mask)
                outside = fn.emit(fn.call_text(f"llvm.vector.reduce.or.v{outside.lanes}i1", "i1", [outside]), BOOL)
            fn.store(flag, fn.binary("or", fn.load(flag, INT8), fn.convert("zext", outside, INT8)))

    def points_of(self, sizes: Sizes) -> list[Point]:
        steps = [range(0, size, self.tile.lanes if axis is self.tile.vector else 1) for axis, size in sizes.items()]
        return list(itertools.product(*steps))

    def _finish(self, totals: Sequence[Value | None]) -> None:
        for point, total in self.side_by_side(self.tile.value, list(zip(self.points, totals, strict=True))):
            self.finish(point, total)
        self.stores.flush()

    def side_by_side(self, expr: ir.Expr, items: list[T]) -> Iterator[T]:
        """The items, in groups whose instructions are interleaved if `expr` takes long to give its result."""
        slow = any(isinstance(node, ir.Op) and node.kind in _LONG_CHAINS for node in ir.walk(expr))
        if not slow or self.tile.checks or (self.tile.accumulate and self.tile.accumulate.checks):
            yield from items
            return
        groups = -(-len(items) // _SIDE_BY_SIDE)
        for n in range(groups):
            with self.fn.interleaving():
                yield from items[n * len(items) // groups : (n + 1) * len(items) // groups]

    def finish(self, point: Point, total: Value | None) -> None:
        self.values.unrolled = {}
        self.move_to(self.sizes, point)
        self.check(self.tile.checks)
        if total is None:
            self._prefetch()
        self._store(self.values.materialize(self.values.applied(self.tile.value, [] if total is None else [total])))

    def _prefetch(self) -> None:
        memory = self.values.memory
        for load in self.tile.ahead:
            index = self.values.address(load)
            assert isinstance(index, Index)
            line = index._replace(offset=index.offset * memory.storage[load.buffer].buffer.itemsize // ALIGNMENT)
            if (load, line) not in self._fetched:
                self._fetched.add((load, line))
                memory.prefetch(load.buffer, index, self.tile.near)

    def _store(self, value: Value) -> None:
        index = self.values.address(self.tile.target)
        assert isinstance(index, Index)
        self.stores.store(index, value)


class _Reduction:
    """On a vectorised reduction axis each vector of the tile has accumulators of its own, merged at the end."""

    def __init__(self, tile: _Tile, part: Accumulate) -> None:
        self.tile, self.part, self.values, self.fn = tile, part, tile.values, tile.fn
        self.across = next((span for span in part.spans if span.element is tile.tile.vector), None)
        self.lanes = tile.tile.lanes
        self.slots = -(-min(self.across.extent, self.across.element.extent) // self.lanes) if self.across else 1
        self.width = len(part.reduce.sources)
        self.sizes = {span.element: min(span.extent, span.element.extent) for span in part.spans}
        identities = [const(each.value, each.dtype, self.lanes) for each in part.reduce.identity]
        self.start = identities * self.slots * len(tile.points)

    def stream(self) -> None:
        """Without loops, each result is stored as soon as it is whole, and frees its register."""
        self._update(self.sizes, self.start, finishing=True)
        self.tile.stores.flush()

    def totals(self) -> list[Value]:
        reduce = self.part.reduce
        flat = self._loops(self.part.loops, self.sizes, self.start)
        groups = [flat[n : n + self.width] for n in range(0, len(flat), self.width)]
        if self.across is not None:
            self.tile.ranges.active = self.lanes
            groups = [self._merged(groups[n : n + self.slots]) for n in range(0, len(groups), self.slots)]
        return [group[reduce.pick] for group in groups]

    def _loops(self, loops: Sequence[Loop], sizes: Sizes, carried: list[Value]) -> list[Value]:
        if not loops:
            return self._update(sizes, carried)
        loop, span, hot = loops[0], self.across, len(loops) == 1

        def inner(current: list[Value]) -> list[Value]:
            return self._loops(loops[1:], sizes, current)

        if span is None or loop.var is not span.counter or not span.tail:
            return self._in_blocks(loop, inner, carried, hot)
        whole = span.extent // span.element.extent
        carried = self._in_blocks(replace(loop, stop=ir.index(whole)), inner, carried, hot)
        self.values.bindings[span.counter] = Index(whole)
        return self._loops(loops[1:], {**sizes, span.element: span.tail}, carried)

    def _in_blocks(
        self, loop: Loop, body: Callable[[list[Value]], list[Value]], carried: list[Value], hot: bool
    ) -> list[Value]:
        if not loop.restarts:
            return run_loop(self.values, loop, body, carried, hot=hot)
        size, *smaller = loop.restarts
        first = loop.var if size == 1 else ir.Axis(f"{loop.var.name}.{size}", loop.var.extent)
        end = ir.op("min", ir.op("add", first, ir.index(size)), loop.stop)
        block = Loop(loop.var, first, end, restarts=tuple(smaller))

        def add_block(totals: list[Value]) -> list[Value]:
            sums = body(self.start) if size == 1 else self._in_blocks(block, body, self.start, hot)
            return [self.fn.binary("fadd", *pair) for pair in zip(totals, sums, strict=True)]

        return run_loop(self.values, replace(loop, var=first, step=size), add_block, carried)

    def _update(self, own: Sizes, carried: list[Value], finishing: bool = False) -> list[Value]:
        tile, values, reduce = self.tile, self.values, self.part.reduce
        for fetch in self.part.fetches:
            first = values.offset(linear(fetch.offset))
            assert isinstance(first, Index)
            for offset in range(0, fetch.elements, ALIGNMENT // values.memory.storage[fetch.buffer].buffer.itemsize):
                values.memory.prefetch(fetch.buffer, first.plus(Index(offset)), fetch.near)
        sizes, updated = tile.sizes | own, list(carried)
        numbers = {point: n for n, point in enumerate(tile.points)}
        across = list(sizes).index(self.across.element) if self.across else None
        terms = dict.fromkeys(tile.points, math.prod(own.values()))
        for point in tile.side_by_side(reduce, self._in_order(sizes, finishing)):
            tile.move_to(sizes, point)
            tile.check(self.part.checks)
            slot = 0 if across is None else point[across] // self.lanes
            at = (numbers[point[: len(tile.sizes)]] * self.slots + slot) * self.width
            before = updated[at : at + self.width]
            after = [self.fn.splat(values.materialize(each), self.lanes) for each in values.fold(reduce, before)]
            if across is not None and (mask := tile.ranges.lane_mask()) is not None:
                after = [self.fn.select(mask, new, old) for new, old in zip(after, before, strict=True)]
            updated[at : at + self.width] = after
            terms[output := point[: len(tile.sizes)]] -= 1
            if finishing and not terms[output]:
                tile.finish(output, after[reduce.pick])
        return updated

    def _in_order(self, sizes: Sizes, finishing: bool) -> list[Point]:
        def rates(form: Linear) -> list[int]:
            return [form.coefficient(axis) for axis in sizes]

        operands = [
            [rates(self.values.flat(load)), *([] if self._is_packed(load) else map(rates, map(linear, load.indices)))]
            for load in ir.loads(self.part.reduce)
        ]
        return fewest_registers(self.tile.points_of(sizes), len(self.tile.sizes), operands, finishing)

    def _is_packed(self, load: ir.Load) -> bool:
        return self.values.memory.storage[load.buffer].packed

    def _merged(self, groups: list[list[Value]]) -> list[Value]:
        """First the vectors into one, then its halves, down to one lane."""
        fn = self.fn

        def combined(left: Sequence[Result], right: Sequence[Result]) -> list[Value]:
            return [self.values.materialize(each) for each in self.values.combine(self.part.reduce, left, right)]

        while len(groups) > 1:
            groups = [*groups[2:], combined(groups[0], groups[1])]
        total = groups[0]
        while (half := total[0].lanes // 2) > 1:
            total = combined(*([shuffles.part(fn, v, side, half) for v in total] for side in (0, half)))
        return combined(*([fn.extract(value, lane) for value in total] for lane in (0, 1)))
