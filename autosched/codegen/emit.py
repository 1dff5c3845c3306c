"""From a loop program to LLVM IR. Each phase is a function `(buffers, scratch, first chunk, end)`."""

from collections.abc import Sequence

from autosched.codegen.indexing import Index, Ranges
from autosched.codegen.llvm import Function, Source, Value
from autosched.codegen.loops import For, Let, LoopProgram, Phase, RegisterTile, Statement
from autosched.codegen.memory import Memory
from autosched.codegen.unroll import emit_tile, run_loop
from autosched.codegen.values import Evaluator
from autosched.target import Hardware


def phase_symbol(number: int) -> str:
    return f"autosched_phase{number}"


def emit(program: LoopProgram, hardware: Hardware) -> str:
    source = Source(hardware.isa)
    for number, phase in enumerate(program.phases):
        parameters = {"buffers": "ptr", "scratch": "ptr", "begin": "int64", "end": "int64"}
        _phase(Function(source, phase_symbol(number), parameters), program, phase)
    return source.text()


def _phase(fn: Function, program: LoopProgram, phase: Phase) -> None:
    values = Evaluator(Memory(Ranges(fn), program.storage, phase))

    def chunk(number: Value, _: list[Value]) -> None:
        values.bindings[phase.chunk] = values.ranges.assume(number, 0, phase.chunk.extent - 1)
        _statements(values, phase.body)

    fn.loop(fn.parameters[2], fn.parameters[3], chunk)


def _statements(values: Evaluator, body: Sequence[Statement]) -> None:
    for statement in body:
        match statement:
            case For(loop=loop, body=inner):
                run_loop(values, loop, lambda _, inner=inner: _statements(values, inner))  # type: ignore[misc]
            case Let(var=var):
                result = values.result(statement.value)
                if not (isinstance(result, Index) and result.is_known):
                    result = values.ranges.assume(values.materialize(result), 0, var.extent - 1)
                values.bindings[var] = result
            case RegisterTile():
                emit_tile(values, statement)
