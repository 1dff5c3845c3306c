"""Maxima and minima at one instruction a term.

x86's instructions forget a NaN, and testing each term for one takes two more. But they raise the invalid-operation
flag when they meet one. So a phase runs without the tests, and again with them if the flag has gone up.
"""

from collections.abc import Callable, Sequence

from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.llvm.builder import Value, const
from autosched.lowering.loops import For, RegisterTile, Statement
from autosched.runtime.module import SCRATCH_STATUS
from autosched.te.dtype import BOOL, INT8, INT32

_INVALID = 1


def gains(statements: Sequence[Statement], isa: str) -> bool:
    def in_statement(statement: Statement) -> bool:
        match statement:
            case For(body=body):
                return gains(body, isa)
            case RegisterTile(accumulate=part) if part is not None:
                return part.reduce.kind in ("min", "max") and part.reduce.dtype.is_float
        return False

    return isa != "neon" and any(map(in_statement, statements))


def twice_if_invalid(memory: Memory, run: Callable[[Value], object]) -> None:
    """`run` is told whether it must be careful."""
    fn = memory.fn
    place = fn.advance(memory.scratch, const(SCRATCH_STATUS), INT8)

    def status() -> tuple[Value, Value]:
        fn.effect(fn.call_text("llvm.x86.sse.stmxcsr", "void", [place]))
        word = fn.load(place, INT32)
        return word, fn.binary("icmp ne", fn.binary("and", word, const(_INVALID, INT32)), const(0, INT32))

    def clear() -> None:
        fn.store(place, fn.binary("and", word, const(~_INVALID, INT32)))
        fn.effect(fn.call_text("llvm.x86.sse.ldmxcsr", "void", [place]))

    def attempt(careful: list[Value]) -> tuple[Value, list[Value]]:
        run(careful[0])
        return fn.select(careful[0], const(False, BOOL), status()[1]), [const(True, BOOL)]

    word, raised = status()
    fn.branch(raised, clear)
    fn.repeat(attempt, [const(False, BOOL)])
