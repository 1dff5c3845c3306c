"""From a graph to a plan: simplify, fuse, lay out, and give every task its memory."""

from collections.abc import Iterable
from dataclasses import replace

from autosched.errors import ArgumentError
from autosched.graph.ir import Constant, Copy, Edge, Graph, Node, placeholder
from autosched.graph.ops.base import Join
from autosched.graph.partition.chains import chain
from autosched.graph.partition.fusion import fuse
from autosched.graph.partition.layout import choose_layouts, grown_order, placed
from autosched.graph.partition.tasks import make_call
from autosched.graph.partition.variants import with_common_variants, with_fast_algorithms
from autosched.graph.passes.align import align
from autosched.graph.passes.common_subexpressions import eliminate_common_subexpressions
from autosched.graph.passes.fold_into_weights import fold_into_weights
from autosched.graph.passes.grow_in_place import grow_in_place
from autosched.graph.passes.join_in_place import join_in_place
from autosched.graph.passes.keep_narrow import keep_narrow, widen_where_read
from autosched.graph.passes.lower_precision import lower_precision
from autosched.graph.passes.merge_siblings import merge_siblings
from autosched.graph.passes.multiply_by_reciprocals import multiply_by_reciprocals
from autosched.graph.passes.normalize_after_products import normalize_after_products
from autosched.graph.passes.pin_roundings import pin_roundings
from autosched.graph.passes.scale_after_products import scale_after_products
from autosched.graph.passes.slice_before_products import slice_before_products
from autosched.graph.passes.tie_weights import tie_weights
from autosched.graph.plan import Allocation, Call, ExecutionPlan, Placement
from autosched.graph.view import Order, View
from autosched.runtime.network.control import Run, flattened
from autosched.task import Task
from autosched.te.dim import Size


def simplify(graph: Graph, precision: str | None = None, has_state: bool = False) -> Graph:
    graph = eliminate_common_subexpressions(graph)
    graph = keep_narrow(graph)
    graph = tie_weights(graph)
    graph = pin_roundings(graph)
    graph = scale_after_products(graph)
    graph = grow_in_place(graph)
    graph = slice_before_products(graph) if has_state else graph  # Other models keep the tasks that their records have.
    graph = align(graph)
    graph = fold_into_weights(graph)
    graph = multiply_by_reciprocals(graph)
    graph = normalize_after_products(graph)
    graph = merge_siblings(graph)
    graph = lower_precision(graph, precision, has_state)
    graph = widen_where_read(graph)
    return join_in_place(graph)


def lower_buckets(graphs: Iterable[Graph], *, exact: bool = False, precision: str | None = None) -> list[ExecutionPlan]:
    """With `exact`, no task has a fast algorithm."""
    tasks: dict[tuple[str, ...], Task] = {}

    def planned(graph: Graph, has_state: bool, offsets: Iterable[Size] = ()) -> ExecutionPlan:
        if graph.control is None:
            return _Planner(simplify(graph, precision, has_state), exact, tasks).plan(offsets)
        runs = [each for each in flattened(graph.control.instructions) if isinstance(each, Run)]
        parts = [planned(graph.segments[n], has_state, (at.offset for at in addresses)) for n, addresses in runs]
        calls = tuple(replace(call, segment=n) for n, part in enumerate(parts) for call in part.calls)
        segments = tuple(replace(part, calls=()) for part in parts)
        whole = ExecutionPlan(*_tensors(graph), calls, graph.conditions, graph.dims, (), segments, graph.control)
        return replace(whole, state=graph.state)

    plans = [replace(planned(graph, bool(graph.state)), roles=graph.roles) for graph in graphs]
    if len({plan.state for plan in plans}) > 1:
        raise ArgumentError("State must be open along the same dimensions in all the buckets of shapes=.")
    return with_common_variants(plans)


def _tensors(graph: Graph, offsets: Iterable[Size] = ()) -> tuple[tuple[Allocation, ...], tuple[Allocation, ...]]:
    """The inputs and the outputs."""
    starts, inputs = iter(offsets), [(node.op.name, node.edge) for node in graph.inputs]

    def allocations(named: Iterable[tuple[str, Edge]]) -> tuple[Allocation, ...]:
        return tuple(Allocation(edge.shape, edge.dtype, name, offset=next(starts, 0)) for name, edge in named)

    return allocations(inputs), allocations(graph.outputs)


def _whole(allocation: Allocation, order: Order | None = None) -> Placement:
    return Placement(allocation, View.dense(allocation.shape, order))


class _Planner:
    def __init__(self, graph: Graph, exact: bool, tasks: dict[tuple[str, ...], Task]) -> None:
        self.graph = graph
        self.fast = set() if exact else with_fast_algorithms(graph)
        self.layouts = choose_layouts(graph)
        self.placements: dict[Node, Placement] = {}
        self.copies: dict[Edge, Placement] = {}
        self.calls: list[Call] = []
        self.tasks = tasks

    def plan(self, offsets: Iterable[Size]) -> ExecutionPlan:
        inputs, outputs = _tensors(self.graph, offsets)
        self.placements |= zip(self.graph.inputs, map(_whole, inputs), strict=True)
        results = [(edge, _whole(out)) for (_, edge), out in zip(self.graph.outputs, outputs, strict=True)]
        for past, present, axis in (each for each in self.graph.state if each.axis is not None):
            node, allocation = self.graph.inputs[past], outputs[present]
            results[present] = results[present][0], _whole(allocation, grown_order(node, axis))
            self.placements[node] = Placement(allocation, self.layouts[node])
        groups = chain(self.graph, fuse(self.graph))

        # Last first: a result or a concatenation tells the tasks before it where to write.
        late = [pair for pair in results if pair[0].size and not self._store_into(*pair)]
        copied: dict[Node, list[tuple[Edge, Placement]]] = {}
        for *_, node in reversed(groups):
            place = self.placements.setdefault(node, Placement(Allocation(node.shape, node.dtype), self.layouts[node]))
            if isinstance(node.op, Join):
                copied[node] = [pair for pair in _pieces(node, node.op.axis, place) if not self._store_into(*pair)]

        for group in groups:
            if group[-1] in copied:
                for edge, destination in copied[group[-1]]:
                    if (source := self._locate(edge)) != destination:
                        self._copy(source, destination)
            else:
                place = self.placements[group[-1]]
                self.calls.append(make_call(group, self._read, place, self.layouts, self.fast, self.tasks))
        for edge, destination in late:
            self._copy(self._locate(edge), destination)
        graph = self.graph
        return ExecutionPlan(inputs, outputs, tuple(self.calls), graph.conditions, graph.dims, state=graph.state)

    def _store_into(self, edge: Edge, destination: Placement) -> bool:
        """Have `edge` computed straight into `destination`, if that can be."""
        view = None if edge.source in self.placements else placed(edge, destination.view)
        if view:
            self.placements[edge.source] = Placement(destination.allocation, view)
        return view is not None

    def _locate(self, edge: Edge) -> Placement:
        if edge.is_constant:
            data = edge.compact
            return Placement(
                Allocation(data.shape, edge.dtype, data=data),
                View.strided(edge.shape, View.dense(data.shape).strides),
            )
        if isinstance(op := edge.source.op, Constant):
            return Placement(Allocation(op.array.shape, edge.dtype, data=op.array), edge.view)
        place = self.placements[edge.source]
        if view := place.view.compose(edge.view):
            return Placement(place.allocation, view)
        return Placement(self._rearranged(place, None).allocation, edge.view)

    def _read(self, node: Node, position: int) -> Placement:
        edge = node.operands[position]
        if edge not in self.copies:
            place = self._locate(edge)
            order = node.op.reading_order(node, position)
            self.copies[edge] = place if place.view.is_plain else self._rearranged(place, order)
        return self.copies[edge]

    def _rearranged(self, source: Placement, order: Order | None) -> Placement:
        destination = _whole(Allocation(source.view.shape, source.allocation.dtype), order)
        self._copy(source, destination)
        return destination

    def _copy(self, source: Placement, destination: Placement) -> None:
        """With a loop for each digit of the source, so that no index is divided."""
        spread, dtype = source.view.spread(), source.allocation.dtype
        target = destination.view.compose(View.dense(spread.shape))
        assert target is not None
        node = Node(Copy(), (placeholder("source", spread.shape, dtype),), spread.shape, dtype)
        origin, result = Placement(source.allocation, spread), Placement(destination.allocation, target)
        self.calls.append(make_call((node,), lambda *_: origin, result, {}, (), self.tasks))


def _pieces(node: Node, axis: int, place: Placement) -> list[tuple[Edge, Placement]]:
    pieces, offset = [], place.view.offset
    for operand in node.operands:
        pieces.append((operand, Placement(place.allocation, View.strided(operand.shape, place.view.strides, offset))))
        offset += operand.shape[axis] * place.view.strides[axis]
    return pieces
