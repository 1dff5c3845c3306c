"""Lower the inside of a nest: a stage's body, in the variables of its loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autosched.lowering import guards
from autosched.lowering.constants import packed_load, plain_load
from autosched.lowering.layout import Layout
from autosched.lowering.loops import Accumulate, Fetch, Loop, RegisterTile, Span
from autosched.lowering.prefetch import fetches
from autosched.schedule.analysis import SHORT_CHAIN
from autosched.schedule.nest import EPILOGUE, NEAR, REGISTER, Nest
from autosched.te import ir
from autosched.te.affine import Linear, linear


@dataclass(frozen=True)
class LoopContext:
    """A point inside some of a nest's loops."""

    nest: Nest
    origins: Mapping[ir.Axis, ir.Expr]
    ranges: Mapping[ir.Axis, tuple[ir.Axis, ir.Expr]]
    """The register tiles that are left to cover along each axis."""
    loops: tuple[tuple[Loop, int], ...]
    """With their numbers of passes."""


def register_tile(place: LoopContext, origins_of: Mapping[str, tuple[ir.Expr, ...]], layout: Layout) -> RegisterTile:
    body = _Body(place, origins_of, layout)
    tile = body.tile([*body.bounding])
    tests = [
        test for test in guards.padding_tests(body.guarded(place.nest.analysis.stage.body)) if test not in body.bounding
    ]
    if not (place.nest.borders[0] and tests):
        return tile
    interior = guards.conjunction(body.throughout(guards.slack(test)) for test in tests)
    return replace(tile, interior=(interior, body.tile([*body.bounding, *tests])))


class _Body:
    def __init__(self, place: LoopContext, origins_of: Mapping[str, tuple[ir.Expr, ...]], layout: Layout) -> None:
        self.place, self.origins_of, self.layout = place, origins_of, layout
        self.nest = nest = place.nest
        self.analysis = analysis = nest.analysis
        self.loops: dict[ir.Axis, tuple[Loop, int]] = {}
        for n, trips in zip(nest.order[0, nest.outer_loops :], nest.trips[0, nest.outer_loops :], strict=True):
            if trips > 1:
                axis = analysis.axes[n]
                start, stop = place.ranges[axis]
                var = ir.Axis(f"{analysis.name}.{axis.name}.2", -(-axis.extent // int(nest.tiles[0, REGISTER, n])))
                self.loops[axis] = Loop(var, linear(start).expr(), stop), int(trips)
        self.spans: dict[ir.Axis, Span] = {}
        self.positions: dict[ir.Axis, Linear] = {}
        for n, axis in enumerate(analysis.axes):
            counter = self.loops[axis][0].var if axis in self.loops else place.ranges[axis][0]
            element = ir.Axis(f"{analysis.name}.{axis.name}.3", int(nest.tiles[0, REGISTER, n]))
            self.spans[axis] = Span(counter, element, int(nest.extent[0, n]))
            self.positions[axis] = linear(place.origins[axis]) + linear(counter) * element.extent + linear(element)
        self.bounding = self._bounding_tests()

    def guarded(self, expr: ir.Expr) -> ir.Expr:
        return guards.guard(expr, self.analysis.definition.by_name)

    def tile(self, holding: Sequence[ir.Expr]) -> RegisterTile:
        """The tile, given that the tests `holding` are true."""
        analysis, nest = self.analysis, self.nest
        true = dict.fromkeys(holding, guards.TRUE)
        accumulate = None
        if analysis.reduction is not None:
            reduce = self._placed(ir.substitute(self.guarded(analysis.reduction), true))
            assert isinstance(reduce, ir.Reduce)
            accumulate = self._accumulate(reduce, analysis.reduction)
        return RegisterTile(
            self._relative(
                ir.Load(
                    analysis.name, tuple(self.positions[a].expr() for a in analysis.stage.axes), analysis.buffer.dtype
                )
            ),
            self._placed(ir.substitute(self.guarded(analysis.epilogue), true)),
            tuple(self.spans[axis] for axis in analysis.stage.axes),
            None if nest.vector is None else self.spans[analysis.axes[nest.vector]].element,
            nest.lanes,
            accumulate,
            self._checks(analysis.epilogue),
            ahead=self._epilogue_accesses() if accumulate else self._next_region(),
            near=bool(nest.prefetch[0] & NEAR) and not accumulate,
        )

    def throughout(self, form: Linear) -> ir.Expr:
        """The test that a form is at least zero at every point of this tile, and all through its reduction."""
        least = Linear((), form.offset)
        for axis, coefficient in form.terms:
            assert isinstance(axis, ir.Axis)
            extent = axis.extent
            if axis in self.analysis.stage.axes:
                element = self.spans[axis].element
                least += (self.positions[axis] - linear(element)) * coefficient
                extent = min(element.extent, self.spans[axis].extent)
            least += Linear((), min(0, coefficient * (extent - 1)))
        return guards.at_least_zero(least)

    def _accumulate(self, reduce: ir.Reduce, original: ir.Reduce) -> Accumulate:
        blocks = [
            loop for loop, _ in self.place.loops if any(loop.var is self.place.ranges[a][0] for a in original.axes)
        ]
        first = guards.conjunction(ir.op("le", loop.var, loop.start) for loop in blocks)
        last = guards.conjunction(
            ir.op("le", loop.stop, ir.op("add", loop.var, ir.index(loop.step))) for loop in blocks
        )
        return Accumulate(
            reduce,
            tuple(self.spans[axis] for axis in original.axes),
            tuple(replace(self._bounded(axis), restarts=sizes) for axis, sizes in self._restarts().items()),
            first if blocks else None,
            last if blocks else None,
            tuple(check for source in original.sources for check in self._checks(source)),
            tuple(self._fetches(reduce)),
        )

    def _restarts(self) -> dict[ir.Axis, tuple[int, ...]]:
        """Blocks of blocks, so that a sum's error grows only with the logarithm of its length."""
        restarts: dict[ir.Axis, tuple[int, ...]] = dict.fromkeys(self.loops, ())
        if longest := self.analysis.longest_chain:
            in_a_row = [n for n in range(self.analysis.spatial, len(self.analysis.axes)) if n != self.nest.vector]
            room = max(longest // int(self.nest.tiles[0, REGISTER, in_a_row].prod()), 1)
            for axis, (_, count) in reversed(self.loops.items()):
                size = 1
                while count > room:
                    blocks = -(-count // room)
                    size *= -(-count // blocks)
                    restarts[axis], count, room = (size, *restarts[axis]), blocks, SHORT_CHAIN
                room //= count
        return restarts

    def _bounding_tests(self) -> dict[ir.Expr, ir.Axis]:
        """A test that is the same for the whole tile, and removes its term, narrows the innermost loop that it uses."""
        reduce = self.analysis.reduction and self.guarded(self.analysis.reduction)
        found = {}
        for test in guards.term_tests(reduce) if isinstance(reduce, ir.Reduce) else ():
            looped = [axis for axis in self.loops if axis in test.free]
            if looped and all(self.spans[axis].element.extent == 1 for axis in test.free):
                found[test] = looped[-1]
        return found

    def _bounded(self, axis: ir.Axis) -> Loop:
        loop = self.loops[axis][0]
        for test in [test for test, narrowed in self.bounding.items() if narrowed is axis]:
            form = linear(self._placed(guards.slack(test).expr()))
            rate = form.coefficient(loop.var)
            room = linear(ir.op("floordiv", (form - linear(loop.var) * rate).expr(), ir.index(abs(rate))))
            if rate > 0:
                loop = replace(loop, start=ir.op("max", loop.start, (room * -1).expr()), may_be_empty=True)
            else:
                loop = replace(loop, stop=ir.op("min", loop.stop, (room + Linear((), 1)).expr()), may_be_empty=True)
        return loop

    def _fetches(self, reduce: ir.Reduce) -> list[Fetch]:
        storage = self.layout.storage()
        packed = [load for load in ir.loads(reduce) if storage[load.buffer].packed]
        if not (self.nest.prefetch[0] and packed):
            return []
        load = max(packed, key=lambda load: storage[load.buffer].buffer.size)
        buffer = storage[load.buffer].buffer
        flat = sum(
            (linear(index) * stride for index, stride in zip(load.indices, buffer.strides, strict=True)), Linear()
        )
        inside = {span.element for span in self.spans.values()} | (load.free - reduce.free - set(self.spans))
        address = Linear(tuple(term for term in flat.terms if term[0] not in inside), flat.offset)
        inner = list(self.loops.values())
        return fetches(int(self.nest.prefetch[0]), buffer.name, address, buffer.itemsize, self.place.loops, inner)

    def _epilogue_accesses(self) -> tuple[ir.Load, ...]:
        """Those that are new to the tile: not a bias, say, which its neighbours have fetched."""
        if not self.nest.prefetch[0] & EPILOGUE:
            return ()
        placed = (self._placed(access.loads[0]) for access in self.analysis.streamed_by_epilogue)
        return tuple(each for each in placed if isinstance(each, ir.Load))

    def _next_region(self) -> tuple[ir.Load, ...]:
        axes, sizes = self.analysis.stage.axes, self.nest.extent[0]
        partial = [n for n, axis in enumerate(axes) if sizes[n] < axis.extent]
        if not (self.nest.prefetch[0] and partial):
            return ()
        shifts = [Linear((), int(sizes[n]) * (n == partial[-1])) for n in range(len(axes))]
        indices = tuple((self.positions[axis] + shift).expr() for axis, shift in zip(axes, shifts, strict=True))
        return tuple(ir.Load(arg.name, indices, arg.dtype) for arg in self.analysis.alike)

    def _checks(self, expr: ir.Expr) -> tuple[ir.Expr, ...]:
        return tuple(map(self._placed, guards.index_checks(expr, self.analysis.definition.by_name, self.analysis.axes)))

    def _placed(self, expr: ir.Expr) -> ir.Expr:
        """In the loops' variables, and reading each buffer as it is stored."""
        definition = self.analysis.definition
        values: dict[ir.Expr, ir.Expr] = {axis: position.expr() for axis, position in self.positions.items()}
        for load in ir.loads(expr):
            if self.analysis.packs(load):
                values[load] = packed_load(load, self.nest, self.spans, self.place.origins, self.layout)

        def rule(node: ir.Expr) -> ir.Expr:
            if not isinstance(node, ir.Load):
                return (
                    linear(node).expr()
                    if isinstance(node, ir.Op) and node.kind in ("floordiv", "mod") and node.dtype == ir.INDEX
                    else node
                )
            if node.buffer in definition.constant_names and definition.by_name[node.buffer].role != "table":
                node = plain_load(node, self.nest, self.layout)
            return self._relative(node)

        return ir.rewrite(ir.substitute(expr, values), rule)

    def _relative(self, load: ir.Load) -> ir.Load:
        origins = self.origins_of.get(load.buffer, (ir.index(0),) * len(load.indices))
        indices = tuple(
            (linear(index) - linear(origin)).expr() for index, origin in zip(load.indices, origins, strict=True)
        )
        return ir.Load(load.buffer, indices, load.dtype)
