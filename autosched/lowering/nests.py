"""Build each stage's loops around its register tile, and put attached stages inside their parent's loops.

t[i] = x[i] * 2              for y.i.0 in range(0, 25, 5):
y[i] = t[i] + 1        →       t.i.origin = y.i.0
                               for ...: t[i] = x[i] * 2
                               for ...: y[i] = t[i] + 1

Loops count register tiles. The tiles' expressions are still in their stage's axes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autosched.errors import ScheduleError
from autosched.lowering.guards import conjunction
from autosched.lowering.loops import Accumulate, For, Let, Loop, Phase, RegisterTile, Span, Statement
from autosched.lowering.open_axes import Range, Steps, alignment, hull, plan_steps, whole_range
from autosched.lowering.program import LoopProgram
from autosched.runtime.module import MOST_CHUNKS
from autosched.schedule.bounds import origin_of
from autosched.schedule.nest import REGISTER, Nest
from autosched.te import ir
from autosched.te.affine import Linear, linear, never_negative
from autosched.te.dag import Buffer
from autosched.te.dim import Size, ceil_div, is_fixed, minimum, product
from autosched.te.words import indices_read


@dataclass(frozen=True)
class _Coverage:
    """What one run of a nest covers along an axis."""

    origin: ir.Expr
    length: ir.Expr
    capacity: Size
    """The length is never more."""

    @staticmethod
    def whole(extent: Size) -> "_Coverage":
        return _Coverage(ir.index(0), ir.index(extent), extent)


@dataclass(frozen=True)
class _Context:
    """A point inside some of a nest's loops."""

    nest: Nest
    covered: Mapping[ir.Axis, _Coverage]
    steps: Mapping[ir.Axis, Steps]
    """For the open axes."""
    ranges: Mapping[ir.Axis, tuple[ir.Axis, ir.Expr]]
    """The register tiles that are left to cover along each axis."""
    most: Mapping[ir.Axis, Size]
    """How many those are at most."""
    loops: tuple[Loop, ...] = ()

    def count(self, n: int) -> Size:
        """The most register tiles along an axis."""
        return ceil_div(self.covered[self.nest.analysis.axes[n]].capacity, int(self.nest.tiles[0, REGISTER, n]))

    def step(self, depth: int) -> Size | None:
        """Of an outer loop, in register tiles. None if it would always make one pass."""
        nest, n, size = self.nest, self.nest.order[0, depth], int(self.nest.steps_by[depth])
        if (axis := nest.analysis.axes[n]) not in self.steps:
            return int(nest.tiles[0, size, n] // nest.tiles[0, REGISTER, n]) if nest.trips[0, depth] > 1 else None
        if size == REGISTER:
            return None if self.steps[axis].limits[-1] == 1 else 1
        return self.steps[axis].steps[size]

    def parallel_trips(self, first: int = 0) -> list[Size]:
        """Of the parallel loops, from that depth on."""
        steps = {depth: self.step(depth) for depth in range(first, self.nest.parallel[0])}
        return [ceil_div(self.count(self.nest.order[0, depth]), step) if step else 1 for depth, step in steps.items()]


def build_loop_nests(nests: Sequence[Nest], cores: int) -> LoopProgram:
    """`nests` has producers first. Each that is not attached becomes a phase."""
    attached = {nest.analysis.name for nest in nests if nest.parent is not None}
    phases = []
    for nest in (nest for nest in nests if nest.parent is None):
        context = _start(nests, nest, {}, cores)
        chunk = ir.Axis("chunk", product(context.parallel_trips()))
        if is_fixed(chunk.extent) and chunk.extent > MOST_CHUNKS:
            raise ScheduleError(f"The stage {nest.analysis.name!r} has too many parallel tiles.")
        phases.append(Phase(chunk, _loops(nests, context, 0, chunk), frozenset({nest.analysis.name, *attached})))
    return LoopProgram(tuple(phases))


def _start(nests: Sequence[Nest], nest: Nest, region: Mapping[ir.Axis, _Coverage], cores: int = 1) -> _Context:
    axes, multiples = nest.analysis.axes, _multiples(nest, cores)
    covered = {axis: region.get(axis) or _Coverage.whole(axis.extent) for axis in axes}
    ranges, most, steps = {}, {}, {}
    for n, (axis, own) in enumerate(covered.items()):
        register = int(nest.tiles[0, REGISTER, n])
        count = most[axis] = ceil_div(own.capacity, register)
        if ir.size_of(own.length) is None:
            stop = linear(ir.op("floordiv", ir.op("add", own.length, ir.index(register - 1)), ir.index(register)))
            ranges[axis] = ir.Axis("first", 1), stop.expr()
        else:
            ranges[axis] = ir.Axis("first", 1), ir.index(count)
        if axis.is_open:
            steps[axis] = plan_steps(nest, n, own.capacity, multiples.get(n, 1), nests)
    return _Context(nest, covered, steps, ranges, most)


def _multiples(nest: Nest, cores: int) -> dict[int, int]:
    """The open axis with the most parallel tiles makes the number of chunks a multiple of the cores."""
    trips = {int(nest.order[0, depth]): int(nest.trips[0, depth]) for depth in range(nest.parallel[0])}
    opened = [n for n in trips if nest.analysis.axes[n].is_open]
    multiple = cores // math.gcd(cores, math.prod(count for n, count in trips.items() if n not in opened))
    return {max(opened, key=lambda n: (trips[n], nest.extent[0, n])): multiple} if opened else {}


def _loops(nests: Sequence[Nest], context: _Context, depth: int, chunk: ir.Axis | None) -> tuple[Statement, ...]:
    """Everything inside the first `depth` loops. A parallel loop's variable is computed from the chunk's number."""
    nest, attached = context.nest, _attached(nests, context, depth)
    if depth == nest.outer_loops:
        return (*attached, _register_tile(context))
    if (step := context.step(depth)) is None:
        return (*attached, *_loops(nests, context, depth + 1, chunk))
    n, size = int(nest.order[0, depth]), int(nest.steps_by[depth])
    axis, register, count = nest.analysis.axes[n], int(nest.tiles[0, REGISTER, n]), context.count(n)
    start, stop = context.ranges[axis]
    var = ir.Axis(f"{nest.analysis.name}.{axis.name}.{size}", count + (axis.is_open and n >= nest.analysis.spatial))
    loop = Loop(var, linear(start).expr(), stop, step, int(nest.trips[0, depth]), axis.is_open)
    end: ir.Expr = ir.op("add", loop.var, ir.index(step))
    if axis.is_open or any(int(total) // register % step for total in (count * register, *nest.tiles[0, :size, n])):
        end = ir.op("min", end, stop)
    if axis.is_open and n >= nest.analysis.spatial:  # A reduction of no terms still has a result.
        loop = replace(loop, stop=ir.op("max", stop, ir.index(1)), may_be_empty=False)
    most = context.steps[axis].limits[size] if axis.is_open and size < REGISTER else step
    inside = replace(
        context,
        ranges={**context.ranges, axis: (loop.var, end)},
        most={**context.most, axis: most},
        loops=(*context.loops, loop),
    )
    body = _loops(nests, inside, depth + 1, chunk)
    if chunk is None or depth >= nest.parallel[0]:
        return (*attached, For(loop, body))
    trips, *later = context.parallel_trips(depth)
    position = ir.op("mod", ir.op("floordiv", chunk, ir.index(product(later))), ir.index(trips))
    return (*attached, Let(loop.var, linear(ir.op("mul", position, ir.index(step))).expr()), *body)


def _attached(nests: Sequence[Nest], context: _Context, depth: int) -> list[Statement]:
    """The stages attached here: their regions, consumers first, and then their loops, producers first."""
    parent = context.nest
    attached = [nest for nest in nests if nest.parent is parent and nest.depth[0] == depth]
    if not attached:
        return []
    symbols: dict[ir.Axis, ir.Expr] = {}
    ranges: dict[Nest, dict[ir.Axis, Range]] = {parent: {}}
    for n, (axis, bounds) in enumerate(parent.region(attached[0].depth).items()):
        own, register = context.covered[axis], int(parent.tiles[0, REGISTER, n])
        start = (linear(context.ranges[axis][0]) * register).expr()
        if axis.is_open:
            end = ir.op("min", (linear(context.ranges[axis][1]) * register).expr(), own.length)
            most = context.most[axis] * register
            ends = (linear(own.origin) + linear(start), linear(own.origin) + linear(end) - Linear((), 1))
            ranges[parent][axis] = Range(*ends, most if is_fixed(most) else minimum(most, own.capacity))
            continue
        if bounds.inside:
            start = ir.op("min", start, ir.index(parent.extent[0, n] - bounds.size[0]))
        origin = symbols[origin_of(parent.analysis.name, axis)] = ir.op("add", own.origin, start)
        ranges[parent][axis] = _range(_Coverage(origin, ir.index(bounds.size[0]), int(bounds.size[0])))
    lets: list[Statement] = []
    loops: list[Statement] = []
    for nest in reversed(attached):
        region, own_ranges = {}, {}
        for dim, axis in enumerate(nest.analysis.stage.axes):
            if axis.is_open:
                own_ranges[axis] = _read_by(ranges, nest.analysis.buffer, dim)
                region[axis] = _cut(origin_of(nest.analysis.name, axis), own_ranges[axis], lets)
            else:
                region[axis] = _moved(nest, dim, symbols, lets)
                own_ranges[axis] = _range(region[axis])
        ranges[nest] = own_ranges
        loops[:0] = _loops(nests, _start(nests, nest, region), 0, None)
    return lets + loops


def _range(covered: _Coverage) -> Range:
    return Range(
        linear(covered.origin), linear(covered.origin) + linear(covered.length) - Linear((), 1), covered.capacity
    )


def _moved(nest: Nest, dim: int, symbols: dict[ir.Axis, ir.Expr], lets: list[Statement]) -> _Coverage:
    """A region along a fixed axis has one size, and is moved inwards at an edge."""
    axis, bounds = nest.analysis.axes[dim], nest.bounds[dim]
    symbol, align, size = origin_of(nest.analysis.name, axis), int(bounds.align[0]), int(bounds.size[0])
    symbols[symbol], last = ir.index(0), axis.hint - size
    if align and last >= align:  # counted in multiples of its alignment, which then shows in every index
        wanted = ir.substitute(bounds.origin.expr(), symbols)
        origin = ir.op("max", ir.op("min", wanted, ir.index(last)), ir.index(0))
        var = ir.Axis(f"{symbol.name}.origin", last // align + 1)
        lets.append(Let(var, origin if align == 1 else ir.op("floordiv", origin, ir.index(align))))
        symbols[symbol] = (linear(var) * align).expr()
    return _Coverage(symbols[symbol], ir.index(size), size)


def _read_by(ranges: Mapping[Nest, Mapping[ir.Axis, Range]], buffer: Buffer, dim: int) -> Range:
    loads = [(load, own) for each, own in ranges.items() for load in ir.loads(each.analysis.stage.body)]
    reads = [(indices_read(buffer, load, dim), own) for load, own in loads if load.buffer == buffer.name]
    return hull(buffer.shape[dim], [(linear(index), own) for indices, own in reads for index in indices])


def _cut(axis: ir.Axis, wanted: Range, lets: list[Statement]) -> _Coverage:
    """A region along an open axis is what its consumers read in this pass, and no more."""
    if wanted == whole_range(axis.extent):
        return _Coverage.whole(axis.extent)
    first = wanted.first if never_negative(wanted.first) else linear(ir.op("max", wanted.first.expr(), ir.index(0)))
    end = ir.op("min", (wanted.last + Linear((), 1)).expr(), ir.index(axis.extent))
    origin = Linear()
    if align := alignment(first):
        var = ir.Axis(f"{axis.name}.origin", axis.extent + 1)  # It would lie further only where the region is empty.
        lets.append(
            Let(
                var,
                ir.op("min", linear(ir.op("floordiv", first.expr(), ir.index(align))).expr(), ir.index(axis.extent)),
            )
        )
        origin = linear(var) * align
    length = ir.Axis(f"{axis.name}.length", wanted.capacity + 1)
    lets.append(Let(length, ir.op("max", (linear(end) - first).expr(), ir.index(0))))
    return _Coverage(origin.expr(), length, wanted.capacity)


def _register_tile(context: _Context) -> RegisterTile:
    nest, analysis, ranges = context.nest, context.nest.analysis, context.ranges
    loops = {}
    for n, trips in zip(nest.order[0, nest.outer_loops :], nest.trips[0, nest.outer_loops :], strict=True):
        if trips > 1 or analysis.axes[n].is_open:
            axis = analysis.axes[n]
            var = ir.Axis(f"{analysis.name}.{axis.name}.2", context.count(n))
            loops[axis] = Loop(var, linear(ranges[axis][0]).expr(), ranges[axis][1], 1, int(trips), axis.is_open)
    spans = []
    for n, (axis, own) in enumerate(context.covered.items()):
        counter = loops[axis].var if axis in loops else ranges[axis][0]
        element = ir.Axis(f"{analysis.name}.{axis.name}.3", int(nest.tiles[0, REGISTER, n]))
        spans.append(Span(axis, own.origin, counter, element, own.length, own.capacity))
    accumulate = None
    if (reduce := analysis.reduction) is not None:
        accumulate = Accumulate(reduce, tuple(spans[analysis.spatial :]), tuple(loops.values()))
        if blocks := [loop for loop in context.loops if any(loop.var is ranges[axis][0] for axis in reduce.axes)]:
            first = [ir.op("le", loop.var, loop.start) for loop in blocks]
            last = [ir.op("le", loop.stop, ir.op("add", loop.var, ir.index(loop.step))) for loop in blocks]
            accumulate = replace(accumulate, first=conjunction(first), last=conjunction(last))
    target, spatial = analysis.write.loads[0], tuple(spans[: analysis.spatial])
    vector = None if nest.vector is None else spans[nest.vector].element
    return RegisterTile(nest, (*context.loops, *loops.values()), target, analysis.epilogue, spatial, vector, accumulate)
