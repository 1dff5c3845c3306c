"""The statements of a loop program.

Expressions are those of `te`, with loop variables as their axes, and one more operation: `masked(test, load, other)`
is a `select` that touches no memory where the test fails.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autosched.schedule.nest import Nest
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dag import Buffer
from autosched.te.dim import Size, hint


@dataclass(frozen=True, slots=True)
class Storage:
    """Where a buffer's elements are."""

    buffer: Buffer
    slot: int | None = None
    """Its entry in the call's address table. None for the thread's scratch memory, and for a table."""
    offset: Size = 0
    padded: bool = False
    """A temporary whose open rows have room to end with a whole vector."""
    packed: bool = False
    """A constant in the order of the loops. A whole vector may be read wherever its first lane may."""


@dataclass(frozen=True, slots=True)
class Loop:
    var: ir.Axis
    start: ir.Expr
    stop: ir.Expr
    step: Size = 1
    trips: int = 1
    """The most iterations that it makes, at the hints."""
    may_be_empty: bool = False
    blocks: tuple[int, ...] = ()
    """A sum is made in blocks of so many iterations, the largest first. Each block starts from zero."""


@dataclass(frozen=True, slots=True)
class For:
    loop: Loop
    body: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Let:
    var: ir.Axis
    value: ir.Expr


@dataclass(frozen=True, slots=True)
class Put:
    """In a sweep: `targets = values`, all at once. A target is an element, or an operand, which is a variable there."""

    targets: tuple[ir.Expr, ...]
    values: tuple[ir.Expr, ...]


@dataclass(frozen=True, slots=True)
class When:
    test: ir.Expr
    body: Body


class While(When):
    pass


class Check(When):
    """Where its test fails, an index from data is out of range."""


@dataclass(frozen=True, slots=True)
class Span:
    """One axis of a register tile. `counter * width + element` runs up to `length`, from `origin`."""

    axis: ir.Axis
    origin: ir.Expr
    counter: ir.Axis
    element: ir.Axis
    length: ir.Expr
    capacity: Size
    """The length along a fixed axis. Along an open one the length is never more."""

    @property
    def width(self) -> int:
        return self.element.hint

    @property
    def position(self) -> Linear:
        return linear(self.origin) + linear(self.counter) * self.width + linear(self.element)

    @property
    def size(self) -> int:
        """Of the largest tile."""
        return min(self.capacity, self.width) if isinstance(self.capacity, int) else self.width

    @property
    def tail(self) -> int:
        """The size of the last tile of a fixed axis, if that is short."""
        return 0 if self.axis.is_open else hint(self.capacity) % self.width


@dataclass(frozen=True, slots=True)
class Fetch:
    """A prefetch of adjacent elements, into the first cache if `near`."""

    buffer: str
    offset: ir.Expr
    elements: int
    near: bool


@dataclass(frozen=True, slots=True)
class Accumulate:
    """The part of a reduction that runs with its accumulators in registers."""

    reduce: ir.Reduce
    spans: tuple[Span, ...]
    loops: tuple[Loop, ...]
    first: ir.Expr | None = None
    last: ir.Expr | None = None
    """With a split reduction, the tests for its first and its last block."""
    checks: tuple[ir.Expr, ...] = ()
    fetches: tuple[Fetch, ...] = ()
    """Made in every iteration of the loops."""


@dataclass(frozen=True, slots=True)
class RegisterTile:
    """`target = value` at every element of the spans. In `value`, the first operand is the finished reduction."""

    nest: Nest
    tiling: tuple[Loop, ...]
    """All of the nest's loops, outermost first, as they were before any was narrowed."""
    target: ir.Load
    value: ir.Expr
    spans: tuple[Span, ...]
    vector: ir.Axis | None
    accumulate: Accumulate | None
    checks: tuple[ir.Expr, ...] = ()
    """Each is true where an index that came from data is out of range."""
    interior: tuple[ir.Expr, RegisterTile] | None = None
    """A test, and the same tile without the conditions that then hold."""
    prefetches: tuple[ir.Load, ...] = ()
    """Prefetched for each element, before any reduction. They may lie outside their buffers."""
    near: bool = False
    """Whether they go into the first cache."""
    sweep: Body = ()
    """If there is one, each element runs this instead."""

    @property
    def span_of(self) -> dict[ir.Axis, Span]:
        return {span.axis: span for span in self.spans + (self.accumulate.spans if self.accumulate else ())}

    @property
    def expressions(self) -> tuple[ir.Expr, ...]:
        """Those that the tile evaluates."""
        part = self.accumulate
        return (self.value, *self.checks, *((part.reduce, *part.checks) if part else ()), *expressions_of(self.sweep))

    def map(self, change: Callable[[ir.Expr], Any]) -> RegisterTile:
        """Rewrite every expression that is written in the stage's axes. A load or a reduction must stay one."""
        if part := self.accumulate:
            part = replace(part, reduce=change(part.reduce), checks=tuple(map(change, part.checks)))
        target, value = change(self.target), change(self.value)
        checks, prefetches = tuple(map(change, self.checks)), tuple(map(change, self.prefetches))
        changed = replace(self, accumulate=part, target=target, value=value, checks=checks, prefetches=prefetches)
        return replace(changed, sweep=mapped(self.sweep, change)) if self.sweep else changed


Statement = For | Let | RegisterTile | Put | When
Body = tuple[Statement, ...]


def statements_in(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, For | When):
            yield from statements_in(statement.body)


def tiles_in(body: Sequence[Statement]) -> Iterator[RegisterTile]:
    return (each for each in statements_in(body) if isinstance(each, RegisterTile))


def mapped(sweep: Body, change: Callable[[ir.Expr], ir.Expr]) -> Body:
    def visit(statement: Statement) -> Statement:
        match statement:
            case For(loop, body):
                return For(replace(loop, start=change(loop.start), stop=change(loop.stop)), mapped(body, change))
            case Let(var, value):
                return Let(var, change(value))
            case Put(targets, values):
                return Put(tuple(map(change, targets)), tuple(map(change, values)))
            case When(test, body):
                return type(statement)(change(test), mapped(body, change))
        raise AssertionError(statement)

    return tuple(map(visit, sweep))


def expressions_of(sweep: Body) -> list[ir.Expr]:
    found: dict[ir.Expr, ir.Expr] = {}
    mapped(sweep, lambda expr: found.setdefault(expr, expr))
    return list(found)


def variables_of(sweep: Body) -> list[ir.Operand]:
    """By position."""
    found = {each for each in expressions_of(sweep) if isinstance(each, ir.Operand)}
    return sorted(found, key=lambda each: each.position)


@dataclass(frozen=True, slots=True)
class Phase:
    """The work between two barriers. Its chunks are independent."""

    chunk: ir.Axis
    body: tuple[Statement, ...]
    writes: frozenset[str]
