"""The loop program: a schedule with every decision spelled out, between lowering and emitting.

Expressions are those of `te`, with loop variables as their axes, and one more operation: `masked(test, load, other)`
is a `select` that touches no memory where the test fails.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from autosched.runtime.packing import Packing
from autosched.te import ir
from autosched.te.dag import Buffer


@dataclass(frozen=True, slots=True)
class Storage:
    """Where a buffer's elements are."""

    buffer: Buffer
    slot: int | None = None
    """Its entry in the call's address table. None for the thread's scratch memory, and for a table."""
    offset: int = 0
    packed: bool = False
    """A constant in the order of the loops. A whole vector may be read wherever its first lane may."""


@dataclass(frozen=True, slots=True)
class Loop:
    var: ir.Axis
    start: ir.Expr
    stop: ir.Expr
    step: int = 1
    may_be_empty: bool = False
    restarts: tuple[int, ...] = ()
    """A sum's loop runs in blocks of so many passes, the largest first. Each starts from zero, and is added as one."""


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
        from autosched.lowering.printer import Printer

        return Printer(self).text()
