"""The loop program of a GPU: kernels, each written for one thread.

Expressions are those of the CPU's loop program, with two more operations: `fma(a, b, c)`, which may round once, and
`shuffle(x, d)`, the `x` of the thread in the same warp whose number differs in the bits `d`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autosched.lowering.guards import TRUE
from autosched.runtime.packing import Packing
from autosched.te import ir
from autosched.te.dag import Buffer
from autosched.te.dim import Size, Symbol
from autosched.te.dtype import INT32
from autosched.te.printer import show

GLOBAL, SHARED, REGISTERS, STACK, TABLE = "global", "shared", "registers", "stack", "table"
FAILED = "failed"
"""The array in which a kernel notes that an index from data was out of range."""


@dataclass(frozen=True, slots=True)
class Array:
    buffer: Buffer
    space: str
    slot: int = 0
    offset: Size = 0
    """In global memory: its entry in the call's address table, and the bytes after that."""


@dataclass(frozen=True, slots=True)
class Assign:
    """`targets = values` where the test holds, at every point of the unrolled axes `over`, the last fastest.

    With an `instruction`, that takes the targets and the values.
    """

    targets: tuple[ir.Load, ...]
    values: tuple[ir.Expr, ...]
    over: tuple[ir.Axis, ...] = ()
    test: ir.Expr = TRUE
    instruction: str = ""


FAILURE = Assign((ir.Load(FAILED, (), INT32),), (ir.const(1, INT32),))


@dataclass(frozen=True, slots=True)
class Let:
    var: ir.Axis
    value: ir.Expr


@dataclass(frozen=True, slots=True)
class For:
    var: ir.Axis
    body: tuple[Statement, ...]
    bounds: tuple[ir.Expr, ...] = ()
    """Its start and stop, unless it covers the variable's extent."""


@dataclass(frozen=True, slots=True)
class If:
    """It holds no barrier."""

    test: ir.Expr
    body: tuple[Statement, ...]


class While(If):
    pass


@dataclass(frozen=True, slots=True)
class Barrier:
    pass


Statement = Assign | Let | For | If | Barrier


def assignments(body: Sequence[Statement]) -> Iterator[Assign]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement
        elif isinstance(statement, For | If):
            yield from assignments(statement.body)


def expressions(body: Sequence[Statement]) -> Iterator[ir.Expr]:
    for statement in body:
        match statement:
            case Assign(targets, values, test=test):
                yield from (*values, *targets, test)
            case Let(_, value):
                yield value
            case For(_, inner, bounds):
                yield from (*bounds, *expressions(inner))
            case If(test, inner):
                yield from (test, *expressions(inner))


@dataclass(frozen=True, slots=True)
class GpuKernel:
    block: ir.Axis
    thread: ir.Axis
    body: tuple[Statement, ...]

    @property
    def writes(self) -> list[str]:
        return list(dict.fromkeys(target.buffer for each in assignments(self.body) for target in each.targets))

    @property
    def arrays(self) -> list[str]:
        return list(dict.fromkeys(load.buffer for expr in expressions(self.body) for load in ir.loads(expr)))


@dataclass(frozen=True, slots=True)
class GpuProgram:
    kernels: tuple[GpuKernel, ...]
    arrays: Mapping[str, Array]
    packings: tuple[Packing, ...]
    workspace_bytes: Size
    symbols: tuple[Symbol, ...]

    def __str__(self) -> str:
        return "\n".join(line for kernel in self.kernels for line in self._kernel(kernel))

    def _label(self, name: str) -> str:
        return self.arrays[name].buffer.printed

    def _kernel(self, kernel: GpuKernel) -> Iterator[str]:
        yield f"kernel of {kernel.block.extent} blocks × {kernel.thread.extent} threads:"
        for array in (self.arrays[name] for name in kernel.writes if self.arrays[name].space != GLOBAL):
            yield f"  {array.space} {array.buffer.printed}: {array.buffer.dtype}{list(array.buffer.shape)}"
        yield from self._lines(kernel.body, "  ")

    def _lines(self, body: Sequence[Statement], indent: str) -> Iterator[str]:
        def listed(*exprs: ir.Expr) -> str:
            return ", ".join(show(each, self._label) for each in exprs)

        for statement in body:
            match statement:
                case Assign(targets, values, over, test, instruction):
                    value = f"{instruction}({listed(*targets, *values)})" if instruction else listed(*values)
                    unrolled = ", ".join(f"{axis.name}:{axis.extent}" for axis in over if axis.extent != 1)
                    notes = f" if {listed(test)}" * (test is not TRUE) + f"  # unrolled {unrolled}" * bool(unrolled)
                    yield f"{indent}{listed(*targets)} = {value}{notes}"
                case Let(var, value):
                    yield f"{indent}{var.name} = {listed(value)}"
                case For(var, inner, bounds):
                    yield f"{indent}for {var.name} in range({listed(*bounds) or var.extent}):"
                    yield from self._lines(inner, indent + "  ")
                case If(test, inner):
                    yield f"{indent}{type(statement).__name__.lower()} {listed(test)}:"
                    yield from self._lines(inner, indent + "  ")
                case Barrier():
                    yield f"{indent}barrier"
