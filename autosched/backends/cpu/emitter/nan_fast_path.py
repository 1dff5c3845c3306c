"""Maxima and minima at one instruction a term.

x86's instructions drop a NaN, and testing each term for one takes two more. But they raise the invalid-operation
flag when they meet one. So a phase runs without the tests, and again with them if the flag is set.
"""

from collections.abc import Callable, Sequence

from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.llvm.ir import Value, const
from autosched.lowering.loops import Statement, tiles_in
from autosched.runtime.module import SCRATCH_STATUS
from autosched.te.dtype import BOOL, INT8, INT32

_INVALID = 1


def applies(statements: Sequence[Statement], isa: str) -> bool:
    reductions = (tile.accumulate.reduce for tile in tiles_in(statements) if tile.accumulate)
    return isa != "neon" and any(each.kind in ("min", "max") and each.dtype.is_float for each in reductions)


def rerun_if_invalid(memory: Memory, run: Callable[[Value], object]) -> None:
    """`run` is told whether it must test for NaNs."""
    fn = memory.fn
    place = fn.advance(memory.scratch, const(SCRATCH_STATUS), INT8)

    def status() -> tuple[Value, Value]:
        fn.call_void("llvm.x86.sse.stmxcsr", place)
        word = fn.load(place, INT32)
        return word, fn.binary("icmp ne", fn.binary("and", word, const(_INVALID, INT32)), const(0, INT32))

    def clear() -> None:
        fn.store(place, fn.binary("and", word, const(~_INVALID, INT32)))
        fn.call_void("llvm.x86.sse.ldmxcsr", place)

    def attempt(test_nans: list[Value]) -> tuple[Value, list[Value]]:
        run(test_nans[0])
        return fn.select(test_nans[0], const(False, BOOL), status()[1]), [const(True, BOOL)]

    word, raised = status()
    fn.branch(raised, clear)
    fn.repeat(attempt, [const(False, BOOL)])
