"""Report the indices from data that are out of range. `guard_loads` has clamped them, so the loads are safe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from autosched.lowering.guards import guard
from autosched.lowering.loops import RegisterTile
from autosched.lowering.program import LoopProgram
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import Nest
from autosched.te import ir
from autosched.te.dtype import BOOL
from autosched.te.indices import checked_indices


def check_indices(program: LoopProgram, nests: Sequence[Nest]) -> LoopProgram:
    """y[i] = x[clamp(k[i])]   →   failed |= k[i] < 0 or len(x) <= k[i]; y[i] = x[clamp(k[i])]"""
    if not any(checked_indices(nest.analysis.stage.body, nest.analysis.definition.by_name) for nest in nests):
        return program
    return replace(program.map_tiles(_with_checks), checks_indices=True)


def _with_checks(tile: RegisterTile) -> RegisterTile:
    analysis, part = tile.nest.analysis, tile.accumulate

    def tests(*exprs: ir.Expr) -> tuple[ir.Expr, ...]:
        return tuple(guard(each, analysis.definition.by_name) for each in out_of_range(analysis, *exprs))

    if part and analysis.reduction:
        part = replace(part, checks=tests(*analysis.reduction.sources))
    return replace(tile, accumulate=part, checks=tests(analysis.epilogue))


def out_of_range(analysis: StageAnalysis, *exprs: ir.Expr) -> Iterator[ir.Expr]:
    """In the stage's axes alone: a test inside an unrolled reduction is reduced with `or`."""
    buffers, either = analysis.definition.by_name, ir.op("or", ir.Operand(0, BOOL), ir.Operand(1, BOOL))
    for outside in (test for expr in exprs for test, _ in checked_indices(expr, buffers)):
        if inner := tuple(sorted(outside.free - set(analysis.axes), key=lambda axis: axis.name)):
            outside = ir.Reduce((outside,), inner, (either,), (ir.Const(False, BOOL),), 0)
        yield outside
