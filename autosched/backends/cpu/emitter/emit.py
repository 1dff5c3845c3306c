"""From a loop program to LLVM IR. Each phase is a function `(buffers, scratch, first chunk, end)`."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.backends.cpu.dispatcher import PHASE_PARAMETERS
from autosched.backends.cpu.emitter import nan_fast_path
from autosched.backends.cpu.emitter.accumulate import Accumulators
from autosched.backends.cpu.emitter.control import run_loop, when
from autosched.backends.cpu.emitter.indexing import Index, Ranges
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.emitter.reductions import Evaluator
from autosched.backends.cpu.emitter.unroll import Sizes, UnrolledTile
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Source, Value
from autosched.lowering.loops import For, Let, Phase, RegisterTile, Statement
from autosched.lowering.program import LoopProgram
from autosched.target import Hardware
from autosched.te import ir


def phase_symbol(number: int) -> str:
    return f"autosched_phase{number}"


def emit(program: LoopProgram, hardware: Hardware) -> str:
    source = Source(hardware)
    for number, phase in enumerate(program.phases):
        _phase(Function(source, phase_symbol(number), PHASE_PARAMETERS), program, phase)
    return source.text()


def _phase(fn: Function, program: LoopProgram, phase: Phase) -> None:
    values = Evaluator(Memory(Ranges(fn), program.storage, phase))

    def run(test_nans: Value | None) -> None:
        def chunk(number: Value, _: list[Value]) -> None:
            values.bindings[phase.chunk] = values.ranges.assume(number, 0, phase.chunk.extent - 1)
            _statements(values, phase.body, test_nans)

        fn.loop(fn.parameters[2], fn.parameters[3], chunk)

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
                    result = values.ranges.assume(values.materialize(result), 0, var.extent - 1)
                values.bindings[var] = result
            case RegisterTile() if test_nans and nan_fast_path.applies([statement], values.fn.source.isa):
                _both_ways(values, statement, test_nans)
            case RegisterTile():
                _tile(values, statement, {})


def _both_ways(values: Evaluator, tile: RegisterTile, test_nans: Value) -> None:
    def fast_path() -> None:
        values.nan_fast_path = True
        _tile(values, tile, {})
        values.nan_fast_path = False

    values.fn.branch(test_nans, lambda: _tile(values, replace(tile, interior=None), {}), fast_path)


def _tile(values: Evaluator, tile: RegisterTile, sizes: Sizes) -> None:
    """One copy of the code for each combination of whole and last, short tiles. `sizes` has those decided so far."""
    if len(sizes) == len(tile.spans):
        return _unrolled(values, tile, sizes)
    span = tile.spans[len(sizes)]
    whole = span.extent // span.element.extent
    if not (span.tail and whole):
        return _tile(values, tile, {**sizes, span.element: span.size})
    counter = values.bindings[span.counter]

    def full() -> None:
        value = values.ranges.value(counter)
        values.bindings[span.counter] = values.ranges.assume(value, 0, whole - 1) if whole > 1 else Index()
        _tile(values, tile, {**sizes, span.element: span.element.extent})

    def short() -> None:
        values.bindings[span.counter] = Index(whole)
        _tile(values, tile, {**sizes, span.element: span.tail})

    when(values, ir.op("lt", span.counter, ir.index(whole)), full, short)
    values.bindings[span.counter] = counter


def _unrolled(values: Evaluator, tile: RegisterTile, sizes: Sizes) -> None:
    if tile.interior:
        (test, interior), border = tile.interior, replace(tile, interior=None)
        when(values, test, lambda: _unrolled(values, interior, sizes), lambda: _unrolled(values, border, sizes))
    elif tile.accumulate:
        Accumulators(UnrolledTile(values, tile, sizes), tile.accumulate).emit()
    else:
        unrolled = UnrolledTile(values, tile, sizes)
        unrolled.finish_all([None] * len(unrolled.points))
