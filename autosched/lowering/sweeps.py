"""The loops of each kind of sweep, for any processor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from autosched.lowering.heap_sort import HeapSort
from autosched.lowering.loops import Body, Check, Let, Put, RegisterTile, When, statements_in, tiles_in
from autosched.lowering.procedure import Position, Procedure, counted
from autosched.lowering.program import LoopProgram
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import REGISTER
from autosched.te import ir, sweeps
from autosched.te.dtype import FLOAT32, FLOAT64
from autosched.te.running import running


def expand_sweeps(program: LoopProgram) -> LoopProgram:
    """Replace each reduction that has stood in for a sweep.

    acc = sum(x[i, r] for r); y[i, 0] = acc   →   acc = 0; for r: acc += x[i, r]; y[i, r] = acc
    """

    def change(tile: RegisterTile) -> RegisterTile:
        if not (sweep := tile.nest.analysis.sweep):
            return tile
        body = sweep_body(tile.nest.analysis, sweep, int(tile.nest.tiles[0, REGISTER, -1]), has_float64=True)
        target, value = tile.nest.analysis.write.loads[0], ir.Operand(0, sweep.dtype)
        return RegisterTile(tile.nest, tile.tiling, target, value, tile.spans, tile.vector, None, sweep=body)

    program = program.map_tiles(change)
    bodies = (tile.sweep for phase in program.phases for tile in tiles_in(phase.body))
    checks = any(isinstance(each, Check) for body in bodies for each in statements_in(body))
    return replace(program, checks_indices=program.checks_indices or checks)


def sweep_body(analysis: StageAnalysis, sweep: ir.Sweep, unrolled: int, has_float64: bool) -> Body:
    """In the stage's separate axes. Its innermost loop takes `unrolled` terms at a time."""
    procedure = Procedure(analysis, sweep, unrolled)
    match sweep.kind:
        case "sort":
            return HeapSort(procedure).statements()
        case "scatter":
            return _scatter(procedure)
        case "scan":
            return _scan(procedure, _Totals(sweep.reduction, has_float64))
    return _segment(procedure, _Totals(sweep.reduction, has_float64))


class _Totals:
    """A reduction's variables. A float32 sum is kept in float64, which does for its error what blocks would."""

    def __init__(self, reduce: ir.Reduce, has_float64: bool) -> None:
        self._reduce, self._is_wide = reduce, has_float64 and reduce.kind == "add" and reduce.dtype == FLOAT32
        types = [FLOAT64] if self._is_wide else [each.dtype for each in reduce.sources]
        self._variables = tuple(ir.Operand(n, dtype) for n, dtype in enumerate(types))
        self.start = Put(self._variables, tuple(map(ir.cast, reduce.identity, types)))
        self.result = ir.cast(self._variables[reduce.pick], reduce.dtype)

    def add(self, term: Sequence[ir.Expr]) -> Put:
        if self._is_wide:
            return Put(self._variables, (ir.op("add", *self._variables, ir.cast(term[0], FLOAT64)),))
        return Put(self._variables, ir.combined(self._reduce, self._variables, term))


def _scan(procedure: Procedure, totals: _Totals) -> Body:
    found, [axis] = running(procedure.sweep.reduction), procedure.sweep.axes
    assert found

    def step(own: Position) -> Body:
        place = ir.op("sub", ir.index(axis.extent - 1), own.at[axis]) if found.is_reversed else own.at[axis]
        store = Put((procedure.result(place),), (totals.result,))
        return procedure.checked(
            [ir.substitute(found.term, {found.axis: place})],
            lambda term: (store, totals.add(term)) if found.is_exclusive else (totals.add(term), store),
        )

    return (totals.start, *procedure.for_terms(lambda group: sum(map(step, group), ())))


def _segment(procedure: Procedure, totals: _Totals) -> Body:
    sweep, reduce = procedure.sweep, procedure.sweep.reduction
    width, extent = len(reduce.sources), sweep.axes[0].extent
    first, end = procedure.var("start", extent), procedure.var("stop", extent + 1)

    def add_in_pairs(group: list[Position], sources: Sequence[ir.Expr]) -> Body:
        """Only their sum waits for the total."""
        terms: list[Sequence[ir.Expr]] = [
            [ir.op("select", own.counts, *pair) for pair in zip(sources[n * width :], reduce.identity)]
            for n, own in enumerate(group)
        ]
        while len(terms) > 1:
            terms = [*terms[2:], ir.combined(reduce, *terms[:2])]
        return (totals.add(terms[0]),)

    def add(group: list[Position]) -> Body:
        sources = [ir.substitute(each, own.at) for own in group for each in reduce.sources]
        return procedure.checked(sources, partial(add_in_pairs, group))

    def between(bounds: Sequence[ir.Expr]) -> Body:
        start, stop = bounds
        inside = ir.op("and", ir.op("le", ir.index(0), start), ir.op("le", stop, ir.index(extent)))
        loops = Let(first, start), Let(end, stop), *procedure.for_terms(add, (first, end))
        return (When(ir.op("lt", start, stop), (Check(inside, loops),)),)

    store = Put((procedure.result(ir.index(0)),), (totals.result,))
    return (totals.start, *procedure.checked(sweep.args, between), store)


def _scatter(procedure: Procedure) -> Body:
    sweep, reduce = procedure.sweep, procedure.sweep.reduction
    place = procedure.var("place", sweep.count)
    clear = counted(place, ir.index(0), ir.index(sweep.count), (Put((procedure.result(place),), reduce.identity),))

    def merge(safe: Sequence[ir.Expr]) -> Body:
        def into(target: ir.Axis) -> Body:
            result = procedure.result(target)
            return (Put((result,), ir.combined(reduce, [result], safe[1:])),)

        return procedure.in_range(safe[0], sweep.count, into)

    def step(own: Position) -> Body:
        return procedure.checked([ir.substitute(each, own.at) for each in sweeps.target_and_term(sweep)], merge)

    return (clear, *procedure.for_terms(lambda group: sum(map(step, group), ())))
