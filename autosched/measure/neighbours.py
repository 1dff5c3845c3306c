"""A stand-in for the layers around a network's task: each core rewrites its share of the task's activations.

Timed alone, a task would find its inputs in every core's cache, however it splits its work among them.
"""

from collections.abc import Sequence
from functools import cache

from autosched.backends.cpu.dispatcher import PHASE_PARAMETERS
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source, Value, const
from autosched.backends.llvm.machine import object_code
from autosched.runtime.module import Code, EntryPoint
from autosched.runtime.program import Invocation
from autosched.target import Hardware
from autosched.te.dtype import INT8, INT64

_NAME = "autosched_neighbours"


def neighbours(blocks: Sequence[tuple[int, int]], hardware: Hardware, dispatcher: bytes) -> Invocation:
    """`blocks` are addresses and numbers of bytes. What they hold does not change."""
    code = Code(_object_code(hardware), dispatcher, (EntryPoint(_NAME, hardware.num_cores),), 0, False)
    lines = [word for address, nbytes in blocks for word in (address, nbytes // hardware.cache_line_bytes)]
    return Invocation(code, [len(blocks), *lines])


@cache
def _object_code(hardware: Hardware) -> bytes:
    fn = Function(Source(hardware), _NAME, PHASE_PARAMETERS)
    table, _, begin, end = fn.parameters

    def block(number: Value, _: list[Value]) -> None:
        entry = fn.stride(fn.advance(table, const(1), INT64), number, 2, INT64)
        start, lines = fn.load(entry, POINTER), fn.load(fn.advance(entry, const(1), INT64), INT64)

        def rewrite(line: Value, _: list[Value]) -> None:
            byte = fn.stride(start, line, hardware.cache_line_bytes, INT8)
            fn.effect(f"store volatile {fn.emit(f'load volatile i8, {byte}', INT8)}, {byte}")

        first, last = (fn.binary("udiv", fn.binary("mul", lines, x), const(hardware.num_cores)) for x in (begin, end))
        fn.loop(first, last, rewrite)

    fn.loop(const(0), fn.load(table, INT64), block)
    return object_code(fn.source.text(), hardware)
