"""The loop program: a schedule with every decision spelled out, between lowering and emitting.

Expressions are those of `te`, with loop variables as their axes, and one more operation: `masked(test, load, other)`
is a `select` that touches no memory where the test fails.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from autosched.runtime.packing import Packing
from autosched.te import ir
from autosched.te.dag import Buffer
from autosched.te.printer import show


@dataclass(frozen=True, slots=True)
class Storage:
    """Where a buffer's elements are."""

    buffer: Buffer
    slot: int | None = None
    """Its entry in the call's address table. None for the thread's scratch memory, and for a table."""
    offset: int = 0
    slack: bool = False
    """Whether a whole vector may be read wherever its first lane may."""


@dataclass(frozen=True, slots=True)
class Loop:
    var: ir.Axis
    start: ir.Expr
    stop: ir.Expr
    step: int = 1
    may_be_empty: bool = False


@dataclass(frozen=True, slots=True)
class For:
    loop: Loop
    body: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Let:
    var: ir.Axis
    value: ir.Expr


@dataclass(frozen=True, slots=True)
class Span:
    """One axis of a register tile: the coordinate is `counter * element.extent + element`, and below `extent`."""

    counter: ir.Axis
    element: ir.Axis
    extent: int

    @property
    def tail(self) -> int:
        return self.extent % self.element.extent


@dataclass(frozen=True, slots=True)
class Fetch:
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
    first: ir.Expr | None
    last: ir.Expr | None
    """With a split reduction, the tests for its first and its last block."""
    checks: tuple[ir.Expr, ...]
    fetches: tuple[Fetch, ...]
    """Made in every pass of the loops."""


@dataclass(frozen=True, slots=True)
class RegisterTile:
    """`target = value` at every element of the spans. In `value`, the first operand is the finished reduction."""

    target: ir.Load
    value: ir.Expr
    spans: tuple[Span, ...]
    vector: ir.Axis | None
    lanes: int
    accumulate: Accumulate | None
    checks: tuple[ir.Expr, ...]
    """Each is true where an index that came from data is out of range."""
    interior: tuple[ir.Expr, RegisterTile] | None = None
    """A test, and the same tile without the conditions that then hold."""
    ahead: tuple[ir.Load, ...] = ()
    """Prefetched for each element, before any reduction. They may lie outside their buffers."""
    near: bool = False
    """Whether into the first cache."""


Statement = For | Let | RegisterTile


@dataclass(frozen=True, slots=True)
class Phase:
    """The work between two barriers. Its chunks are independent."""

    chunk: ir.Axis
    body: tuple[Statement, ...]
    writes: frozenset[str]


@dataclass(frozen=True, slots=True)
class LoopProgram:
    storage: Mapping[str, Storage]
    phases: tuple[Phase, ...]
    packings: tuple[Packing, ...]
    workspace_bytes: int
    scratch_bytes: int
    checks_indices: bool

    def __str__(self) -> str:
        lines = []
        for each in self.storage.values():
            buffer = each.buffer
            where = "" if buffer.role != "temp" else " per thread" if each.slot is None else " shared"
            lines.append(f"{buffer.label}: {buffer.role} {buffer.dtype}{list(buffer.shape)}{where}")
        for phase in self.phases:
            lines += [
                f"parallel for {phase.chunk.name} in range({phase.chunk.extent}):",
                *self._lines(phase.body, "  "),
            ]
        return "\n".join(lines)

    def _show(self, expr: ir.Expr) -> str:
        return show(expr, lambda name: self.storage[name].buffer.label)

    def _header(self, loop: Loop) -> str:
        step = f", {loop.step}" if loop.step > 1 else ""
        return f"for {loop.var.name} in range({self._show(loop.start)}, {self._show(loop.stop)}{step}):"

    def _lines(self, body: tuple[Statement, ...], indent: str) -> Iterator[str]:
        for statement in body:
            match statement:
                case For(loop=loop):
                    yield indent + self._header(loop)
                    yield from self._lines(statement.body, indent + "  ")
                case Let(var=var, value=value):
                    yield f"{indent}{var.name} = {self._show(value)}"
                case RegisterTile(interior=(test, interior)):
                    yield f"{indent}if {self._show(test)}:"
                    yield from self._tile(interior, indent + "  ")
                    yield f"{indent}else:"
                    yield from self._tile(statement, indent + "  ")
                case RegisterTile():
                    yield from self._tile(statement, indent)

    def _tile(self, tile: RegisterTile, indent: str) -> Iterator[str]:
        def unrolled(spans: tuple[Span, ...]) -> str:
            parts = [
                f"{span.element.name}:{span.element.extent}"
                + f" in vectors of {tile.lanes}" * (span.element is tile.vector)
                + f" (last {span.tail})" * bool(span.tail)
                for span in spans
                if span.element.extent > 1
            ]
            return f"  # unrolled {', '.join(parts)}" if parts else ""

        yield from (f"{indent}prefetch {self._show(load)}" for load in tile.ahead)
        value = tile.value
        if part := tile.accumulate:
            value = ir.substitute(value, {ir.Operand(0, part.reduce.dtype): ir.Axis("acc", 0)})
            yield f"{indent}acc = {', '.join(map(self._show, part.reduce.identity))}"
            inner = indent
            for loop in part.loops:
                yield inner + self._header(loop)
                inner += "  "
            for fetch in part.fetches:
                yield f"{inner}prefetch {self._show(ir.Load(fetch.buffer, (fetch.offset,), 'bool'))}"
            sources = ", ".join(map(self._show, part.reduce.sources))
            yield f"{inner}acc = {part.reduce.kind or 'combine'}(acc, {sources}){unrolled(tile.spans + part.spans)}"
            if part.first and part.last:
                target = self._show(tile.target)
                yield f"{indent}if not ({self._show(part.first)}): acc = {part.reduce.kind or 'combine'}(acc, {target})"
                yield f"{indent}if not ({self._show(part.last)}): {target} = acc; continue"
        yield f"{indent}{self._show(tile.target)} = {self._show(value)}{unrolled(tile.spans)}"
