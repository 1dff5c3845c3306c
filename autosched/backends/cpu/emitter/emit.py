"""From a loop program to LLVM IR. Each phase is a function `(buffers, scratch, first chunk, end)`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from autosched.backends.cpu.dispatcher import PHASE_PARAMETERS
from autosched.backends.cpu.emitter import nan_fast_path
from autosched.backends.cpu.emitter.accumulate import Accumulators
from autosched.backends.cpu.emitter.control import largest, run_loop, when
from autosched.backends.cpu.emitter.indexing import Index, Ranges
from autosched.backends.cpu.emitter.lockstep import Lockstep
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.emitter.pieces import for_each_piece
from autosched.backends.cpu.emitter.reductions import Evaluator
from autosched.backends.cpu.emitter.unroll import Piece, UnrolledTile
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Source, Value
from autosched.lowering.loops import For, Let, Phase, RegisterTile, Statement
from autosched.lowering.program import LoopProgram
from autosched.target import Hardware


def phase_symbol(number: int) -> str:
    return f"autosched_phase{number}"


def emit(program: LoopProgram, hardware: Hardware) -> str:
    source = Source(hardware)
    for number, phase in enumerate(program.phases):
        _phase(Function(source, phase_symbol(number), PHASE_PARAMETERS), program, phase)
    return source.text()


def _phase(fn: Function, program: LoopProgram, phase: Phase) -> None:
    values = Evaluator(Memory(Ranges(fn), program, phase))

    def run(test_nans: Value | None) -> None:
        def chunk(number: Value, _: list[Value]) -> None:
            values.bindings[phase.chunk] = values.ranges.assume(number, 0, largest(phase.chunk))
            _statements(values, phase.body, test_nans)

        begin, end = fn.parameters[2:]
        if phase.chunk.is_open:
            fn.branch(fn.binary("icmp slt", begin, end), lambda: fn.loop(begin, end, chunk))
        else:
            fn.loop(begin, end, chunk)

    if nan_fast_path.applies(phase.body, fn.source.isa):
        nan_fast_path.rerun_if_invalid(values.memory, run)
    else:
        run(None)


def _statements(values: Evaluator, body: Sequence[Statement], test_nans: Value | None) -> None:
    for statement in body:
        match statement:
            case For(loop=loop, body=inner):
                run_loop(values, loop, lambda _: _statements(values, inner, test_nans))
            case Let(var=var):
                result = values.result(statement.value)
                if not (isinstance(result, Index) and result.is_known):
                    result = values.ranges.assume(values.materialize(result), 0, largest(var))
                values.bindings[var] = result
            case RegisterTile() if test_nans and nan_fast_path.applies([statement], values.fn.source.isa):
                _both_ways(values, statement, test_nans)
            case RegisterTile():
                _tile(values, statement)


def _both_ways(values: Evaluator, tile: RegisterTile, test_nans: Value) -> None:
    def fast_path() -> None:
        values.nan_fast_path = True
        _tile(values, tile)
        values.nan_fast_path = False

    values.fn.branch(test_nans, lambda: _tile(values, replace(tile, interior=None)), fast_path)


def _tile(values: Evaluator, tile: RegisterTile) -> None:
    for_each_piece(values, tile, Piece(), partial(_unrolled, values))


def _unrolled(values: Evaluator, tile: RegisterTile, piece: Piece) -> None:
    if tile.interior:
        (test, interior), border = tile.interior, replace(tile, interior=None)
        values.ranges.left = None  # That of an earlier tile would mask what the test loads.
        when(values, test, lambda: _unrolled(values, interior, piece), lambda: _unrolled(values, border, piece))
    elif tile.sweep:
        Lockstep(UnrolledTile(values, tile, piece)).emit()
    elif tile.accumulate:
        Accumulators(UnrolledTile(values, tile, piece), tile.accumulate).emit()
    else:
        unrolled = UnrolledTile(values, tile, piece)
        unrolled.finish_all([None] * len(unrolled.points))
