"""Unroll a register tile: its points, and at each its index checks, prefetches, epilogue and store."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from autosched.backends.cpu.emitter.indexing import Condition, Index
from autosched.backends.cpu.emitter.order import Point
from autosched.backends.cpu.emitter.reductions import Evaluator
from autosched.backends.cpu.emitter.scatter import Scatter
from autosched.backends.llvm.ir import Value
from autosched.errors import ScheduleError
from autosched.lowering.loops import RegisterTile
from autosched.runtime.memory import ALIGNMENT
from autosched.te import ir
from autosched.te.dtype import INT8

MOST_INSTRUCTIONS = 40_000
_LONG_CHAINS = ("exp", "log", "tanh", "erf", "sigmoid", "round")
_INTERLEAVED_POINTS = 4

T = TypeVar("T")
Sizes = dict[ir.Axis, int]


@dataclass(frozen=True)
class Piece:
    """The part of a register tile that one copy of its code covers."""

    sizes: Sizes = field(default_factory=dict)
    starts: Mapping[ir.Axis, Index] = field(default_factory=dict)
    """Where it starts, along the axes where that is not at 0."""
    limits: Mapping[ir.Axis, Index] = field(default_factory=dict)
    """How many of its elements exist, along the axes where only a run knows."""

    def along(self, axis: ir.Axis, size: int, start: Index | None = None, limit: Index | None = None) -> "Piece":
        starts, limits = ({} if each is None else {axis: each} for each in (start, limit))
        return Piece({**self.sizes, axis: size}, {**self.starts, **starts}, {**self.limits, **limits})


class UnrolledTile:
    def __init__(self, values: Evaluator, statement: RegisterTile, piece: Piece) -> None:
        self.values, self.fn, self.ranges = values, values.fn, values.ranges
        self.statement, self.sizes, self.vector = statement, piece.sizes, statement.vector
        self.starts, self.limits = piece.starts, dict(piece.limits)
        self.lanes = self.ranges.lanes = self.ranges.active = statement.nest.lanes
        self.ranges.left = None
        self.points = self.points_of(piece.sizes)
        values.memory.tile += 1
        self.stores = Scatter(values.memory, statement.target.buffer)
        self._fetched: set[tuple[ir.Load, Index]] = set()
        nodes = (node for root in statement.expressions for node in ir.walk(root))
        values.loads.guarded = {node.args[1] for node in nodes if isinstance(node, ir.Op) and node.kind == "masked"}

    def points_of(self, sizes: Sizes) -> list[Point]:
        steps = [range(0, size, self.lanes if axis is self.vector else 1) for axis, size in sizes.items()]
        return list(itertools.product(*steps))

    def move_to(self, point: Point, sizes: Sizes | None = None) -> None:
        """Bind the tile's axes, or else those of `sizes`."""
        if self.fn.instructions > MOST_INSTRUCTIONS:
            raise ScheduleError(f"The schedule unrolls into more than {MOST_INSTRUCTIONS} instructions.")
        for (axis, size), offset in zip((sizes or self.sizes).items(), point, strict=True):
            position = Index(offset, (), int(axis is self.vector))
            self.values.bindings[axis] = position.plus(self.starts[axis]) if axis in self.starts else position
            if axis is self.vector:
                self.ranges.active = min(self.lanes, size - offset)
                left = self.limits[axis].plus(Index(-offset)) if axis in self.limits else None
                self.ranges.left = left if left and self.ranges.bounds(left)[0] < self.lanes else None
            elif axis not in self.limits:
                self.values.loads.unrolled[axis] = offset, size

    def interleaved(self, expr: ir.Expr, items: list[T]) -> Iterator[T]:
        """The items, in groups whose instructions are interleaved if `expr` has a long latency."""
        slow = any(isinstance(node, ir.Op) and node.kind in _LONG_CHAINS for node in ir.walk(expr))
        if not slow or self.statement.checks or (self.statement.accumulate and self.statement.accumulate.checks):
            yield from items
            return
        groups = -(-len(items) // _INTERLEAVED_POINTS)
        for n in range(groups):
            with self.fn.interleaving():
                yield from items[n * len(items) // groups : (n + 1) * len(items) // groups]

    def finish_all(self, totals: Sequence[Value | None]) -> None:
        for point, total in self.interleaved(self.statement.value, list(zip(self.points, totals, strict=True))):
            self._if_it_exists(point, partial(self.finish, point, total))
        self.stores.flush()

    def _if_it_exists(self, point: Point, emit: Callable[[], None]) -> None:
        def alone() -> None:
            emit()
            self.stores.flush()

        rows = [(axis, offset) for axis, offset in zip(self.sizes, point) if offset and axis is not self.vector]
        tests = [self.limits[axis].plus(Index(-1 - offset)) for axis, offset in rows if axis in self.limits]
        if tests:
            self.stores.flush()
            self.fn.branch(self.ranges.truth(Condition(tuple(tests))), alone)
        else:
            emit()

    def finish(self, point: Point, total: Value | None) -> None:
        """Compute the epilogue of a reduction's total, if there is one, and store it."""
        self.values.loads.unrolled = {}
        self.move_to(point)
        self.check(self.statement.checks)
        if total is None:
            self.prefetch()
        self.store(self.values.materialize(self.values.applied(self.statement.value, [total] if total else [])))

    def check(self, tests: Sequence[ir.Expr]) -> None:
        """Set the flag at the start of the scratch memory if an index from data is out of range."""
        fn, flag = self.fn, self.values.memory.scratch
        for outside in map(self.values.value, tests):
            if outside.lanes > 1 and (mask := self.ranges.lane_mask()) is not None:
                outside = fn.binary("and", outside, mask)
            outside = fn.any_lane(outside)
            fn.store(flag, fn.binary("or", fn.load(flag, INT8), fn.convert("zext", outside, INT8)))

    def prefetch(self) -> None:
        """Once for each cache line."""
        for load in self.statement.prefetches:
            index = self._address(load)
            line = index._replace(offset=index.offset * load.dtype.itemsize // ALIGNMENT)
            if (load, line) not in self._fetched:
                self._fetched.add((load, line))
                self.values.memory.prefetch(load.buffer, index, self.statement.near)

    def store(self, value: Value, target: ir.Load | None = None) -> None:
        self.stores.store(self._address(target or self.statement.target), value)

    def _address(self, load: ir.Load) -> Index:
        return self.values.loads.address(self.values.loads.flat(load))
