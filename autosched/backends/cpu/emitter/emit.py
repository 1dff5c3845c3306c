"""From a loop program to LLVM IR. Each phase is a function `(buffers, scratch, first chunk, end)`."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.backends.cpu.dispatcher import PHASE_PARAMETERS
from autosched.backends.cpu.emitter import nan_fast_path
from autosched.backends.cpu.emitter.indexing import Index, Ranges
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.emitter.unroll import emit_tile, run_loop
from autosched.backends.cpu.emitter.values import Evaluator
from autosched.backends.llvm.builder import Function, Source, Value
from autosched.lowering.loops import For, Let, LoopProgram, Phase, RegisterTile, Statement
from autosched.target import Hardware


def phase_symbol(number: int) -> str:
    return f"autosched_phase{number}"


def emit(program: LoopProgram, hardware: Hardware) -> str:
    source = Source(hardware)
    for number, phase in enumerate(program.phases):
        _phase(Function(source, phase_symbol(number), PHASE_PARAMETERS), program, phase)
    return source.text()


def _phase(fn: Function, program: LoopProgram, phase: Phase) -> None:
    values = Evaluator(Memory(Ranges(fn), program.storage, phase))

    def run(careful: Value | None) -> None:
        def chunk(number: Value, _: list[Value]) -> None:
            values.bindings[phase.chunk] = values.ranges.assume(number, 0, phase.chunk.extent - 1)
            _statements(values, phase.body, careful)

        fn.loop(fn.parameters[2], fn.parameters[3], chunk)

    if nan_fast_path.gains(phase.body, fn.source.isa):
        nan_fast_path.twice_if_invalid(values.memory, run)
    else:
        run(None)


def _statements(values: Evaluator, body: Sequence[Statement], careful: Value | None) -> None:
    for statement in body:
        match statement:
            case For():
                _loop(values, statement, careful)
            case Let(var=var):
                result = values.result(statement.value)
                if not (isinstance(result, Index) and result.is_known):
                    result = values.ranges.assume(values.materialize(result), 0, var.extent - 1)
                values.bindings[var] = result
            case RegisterTile() if careful and nan_fast_path.gains([statement], values.fn.source.isa):
                _both_ways(values, statement, careful)
            case RegisterTile():
                emit_tile(values, statement)


def _loop(values: Evaluator, statement: For, careful: Value | None) -> None:
    run_loop(values, statement.loop, lambda _: _statements(values, statement.body, careful))


def _both_ways(values: Evaluator, tile: RegisterTile, careful: Value) -> None:
    def optimistic() -> None:
        values.optimistic = True
        emit_tile(values, tile)
        values.optimistic = False

    values.fn.branch(careful, lambda: emit_tile(values, replace(tile, interior=None)), optimistic)
