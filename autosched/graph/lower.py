"""From a graph to a plan: simplify, fuse, lay out, and give every task its memory."""

from collections.abc import Iterable

from autosched.graph.ir import Copy, Edge, Graph, Node, placeholder
from autosched.graph.ops.base import Join
from autosched.graph.partition.chains import chain
from autosched.graph.partition.fusion import fuse
from autosched.graph.partition.layout import choose_layouts, placed
from autosched.graph.partition.tasks import make_call
from autosched.graph.partition.variants import with_common_variants, with_fast_algorithms
from autosched.graph.passes.align import align
from autosched.graph.passes.common_subexpressions import eliminate_common_subexpressions
from autosched.graph.passes.fold_into_weights import fold_into_weights
from autosched.graph.passes.join_in_place import join_in_place
from autosched.graph.passes.merge_siblings import merge_siblings
from autosched.graph.passes.multiply_by_reciprocals import multiply_by_reciprocals
from autosched.graph.passes.normalize_after_products import normalize_after_products
from autosched.graph.passes.pin_roundings import pin_roundings
from autosched.graph.passes.scale_after_products import scale_after_products
from autosched.graph.plan import Allocation, Call, ExecutionPlan, Region
from autosched.graph.view import Order, View
from autosched.task import Task


def simplify(graph: Graph) -> Graph:
    graph = eliminate_common_subexpressions(graph)
    graph = pin_roundings(graph)
    graph = scale_after_products(graph)
    graph = align(graph)
    graph = fold_into_weights(graph)
    graph = multiply_by_reciprocals(graph)
    graph = normalize_after_products(graph)
    graph = merge_siblings(graph)
    return join_in_place(graph)


def lower_buckets(graphs: Iterable[Graph], *, exact: bool = False) -> list[ExecutionPlan]:
    """With `exact`, no task has a fast algorithm."""
    return with_common_variants([_Lowering(simplify(graph), exact).plan() for graph in graphs])


def _whole(storage: Allocation, order: Order | None = None) -> Region:
    return Region(storage, View.dense(storage.shape, order))


class _Lowering:
    def __init__(self, graph: Graph, exact: bool) -> None:
        self.graph = graph
        self.fast = set() if exact else with_fast_algorithms(graph)
        self.layouts = choose_layouts(graph)
        self.homes: dict[Node, Region] = {}
        self.copies: dict[Edge, Region] = {}
        self.calls: list[Call] = []
        self.tasks: dict[tuple[str, ...], Task] = {}

    def plan(self) -> ExecutionPlan:
        inputs = [Allocation(node.shape, node.dtype, node.op.name) for node in self.graph.inputs]
        outputs = [Allocation(value.shape, value.dtype, name) for name, value in self.graph.outputs]
        self.homes |= zip(self.graph.inputs, map(_whole, inputs), strict=True)
        results = [(value, _whole(out)) for (_, value), out in zip(self.graph.outputs, outputs, strict=True)]
        groups = chain(self.graph, fuse(self.graph))

        # Last first: a result or a concatenation tells the tasks before it where to write.
        late = [pair for pair in results if pair[0].size and not self._claim(*pair)]
        copied: dict[Node, list[tuple[Edge, Region]]] = {}
        for *_, node in reversed(groups):
            home = self.homes.setdefault(node, Region(Allocation(node.shape, node.dtype), self.layouts[node]))
            if isinstance(node.op, Join):
                copied[node] = [pair for pair in _pieces(node, node.op.axis, home) if not self._claim(*pair)]

        for group in groups:
            if group[-1] in copied:
                for value, destination in copied[group[-1]]:
                    self._copy(self._locate(value), destination)
            else:
                home = self.homes[group[-1]]
                self.calls.append(make_call(group, self._read, home, self.layouts, self.fast, self.tasks))
        for value, destination in late:
            self._copy(self._locate(value), destination)
        return ExecutionPlan(tuple(inputs), tuple(outputs), tuple(self.calls))

    def _claim(self, value: Edge, destination: Region) -> bool:
        """Have `value` computed straight into `destination`, if that can be."""
        view = None if value.source in self.homes else placed(value, destination.view)
        if view:
            self.homes[value.source] = Region(destination.storage, view)
        return view is not None

    def _locate(self, value: Edge) -> Region:
        if value.is_constant:
            data = value.compact
            return Region(
                Allocation(data.shape, value.dtype, data=data),
                View.strided(value.shape, View.dense(data.shape).strides),
            )
        home = self.homes[value.source]
        if view := home.view.compose(value.view):
            return Region(home.storage, view)
        return Region(self._rearranged(home, None).storage, value.view)

    def _read(self, node: Node, position: int) -> Region:
        value = node.operands[position]
        if value not in self.copies:
            region = self._locate(value)
            order = node.op.reading_order(node, position)
            self.copies[value] = region if region.view.is_plain else self._rearranged(region, order)
        return self.copies[value]

    def _rearranged(self, source: Region, order: Order | None) -> Region:
        destination = _whole(Allocation(source.view.shape, source.storage.dtype), order)
        self._copy(source, destination)
        return destination

    def _copy(self, source: Region, destination: Region) -> None:
        """With a loop for each digit of the source, so that no index is divided."""
        spread, dtype = source.view.spread(), source.storage.dtype
        target = destination.view.compose(View.dense(spread.shape))
        assert target is not None
        node = Node(Copy(), (placeholder("source", spread.shape, dtype),), spread.shape, dtype)
        origin, result = Region(source.storage, spread), Region(destination.storage, target)
        self.calls.append(make_call((node,), lambda *_: origin, result, {}, (), self.tasks))


def _pieces(node: Node, axis: int, home: Region) -> list[tuple[Edge, Region]]:
    pieces, offset = [], home.view.offset
    for operand in node.operands:
        pieces.append((operand, Region(home.storage, View.strided(operand.shape, home.view.strides, offset))))
        offset += operand.shape[axis] * home.view.strides[axis]
    return pieces
