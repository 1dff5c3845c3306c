"""Which nodes the outputs need, and in what order. Some converters write a node before those that it reads."""

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

import onnx

from autosched.frontend.errors import ModelError, shown
from autosched.te.traversal import post_order


def needed_names(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> set[str]:
    """The names that the outputs depend on. A dead node is no reason to refuse a model."""
    producers = _producers(nodes)

    def depends_on(each: str | int) -> Sequence[str | int]:
        """A name depends on the nodes that compute it, given by their numbers, and a node on the names it reads."""
        return producers[each] if isinstance(each, str) else _reads(nodes[each])

    roots: list[str | int] = [*outputs]
    return {each for each in post_order(roots, depends_on) if each and isinstance(each, str)}


def producers_first(model: str, nodes: Sequence[onnx.NodeProto], needed: set[str]) -> list[onnx.NodeProto]:
    """The nodes that compute the needed names, as near to the file's order as they can be."""
    producers = _producers(nodes)
    if twice := [name for name, numbers in producers.items() if len(numbers) > 1 and name in needed]:
        raise ModelError(f"{model} is ill-formed: more than one node computes the tensor {shown(twice[0])}.")
    live = [n for n, node in enumerate(nodes) if not needed.isdisjoint(node.output)]
    sorter = graphlib.TopologicalSorter({n: [m for name in _reads(nodes[n]) for m in producers[name]] for n in live})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = shown(" → ".join(name_of(nodes[n]) for n in error.args[1]))
        raise ModelError(f"{model} is ill-formed: its nodes form a cycle, {cycle}.") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for n in sorter.get_ready():
            heapq.heappush(ready, n)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return [nodes[n] for n in order]


def name_of(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output))


def _producers(nodes: Sequence[onnx.NodeProto]) -> defaultdict[str, list[int]]:
    producers = defaultdict(list)
    for n, node in enumerate(nodes):
        for name in filter(None, node.output):
            producers[name].append(n)
    return producers


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside themselves."""
    names = list(node.input)
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in (*graph.input, *graph.initializer, *(s.values for s in graph.sparse_initializer))}
        names += sorted(
            needed_names(graph.node, (each.name for each in graph.output)).difference(own, _producers(graph.node))
        )
    return names
