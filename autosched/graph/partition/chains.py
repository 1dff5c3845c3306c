"""Groups that share a task, although each has loops of its own.

The task then has several stages, and the search decides whether one is computed inside the tiles of the next, so that
what lies between them never leaves the cache. Longer tasks are harder to search, so only these few kinds are made.
"""

from collections.abc import Sequence

from autosched.graph.ir import Graph, Kind, Node
from autosched.graph.ops.base import Contract, Product
from autosched.graph.ops.quantized import DEQUANTIZE
from autosched.graph.partition.fusion import MOST_NODES, Group, is_aligned
from autosched.te.dim import hint

_MOST_LAYERS = 3
_FEW_TERMS = 32  # for each result. Such a layer takes as long to write its result to memory as to compute it
_BEYOND_CACHE = 1 << 17  # elements
_FEW_WEIGHTS = 1 << 16


def chain(graph: Graph, groups: Sequence[Group]) -> list[Group]:
    """`groups` are in an order in which they can run, and so are the results."""
    chained = {group[-1]: group for group in groups}
    group_of = {node: group[-1] for group in groups for node in group}
    position = {last: n for n, last in enumerate(chained)}

    def attention(scores: Node) -> list[Node]:
        """A product of two activations, and the light groups through which all of it leads to another such product."""
        lasts, waiting = [scores], set[Node]()
        while _may_be_internal(graph, lasts[-1]):
            waiting |= {group_of[user] for user, _ in graph.users[lasts[-1]]}
            lasts.append(min(waiting, key=position.__getitem__))
            waiting.remove(lasts[-1])
            if lasts[-1] not in chained or _layers(chained[lasts[-1]]):
                return lasts if not waiting and _multiplies_activations(chained.get(lasts[-1], ())) else []
        return []

    def into_next_layer(last: Node) -> list[Node]:
        match graph.users[last]:
            case [(layer, 0)] if layer.op.kind is Kind.HEAVY and _is_widening(chained[last], layer):
                return [last, group_of[layer]] * _may_be_internal(graph, last)
            case [(layer, 0)] if _has_weights(layer) and _may_be_internal(graph, last):
                group = chained[last]
                if _is_prologue(group) or _is_gate(group, layer) or _is_memory_bound(group, layer):
                    return [last, group_of[layer]]
        return []

    for last in position:
        if last in chained:
            lasts = attention(last) if _multiplies_activations(chained[last]) else into_next_layer(last)
            joined = tuple(node for each in lasts for node in chained[each])
            if joined and _is_allowed(joined):
                for each in lasts[:-1]:
                    del chained[each]
                chained[lasts[-1]] = joined
                group_of |= dict.fromkeys(joined, lasts[-1])
    return list(chained.values())


def _may_be_internal(graph: Graph, node: Node) -> bool:
    return node not in graph.results and all(is_aligned(user.operands[at]) for user, at in graph.users[node])


def _is_allowed(group: Group) -> bool:
    plain = not any(node.op.kind in (Kind.JOIN, Kind.LOOKUP) for node in group)
    return plain and len(group) <= MOST_NODES and len(_layers(group)) <= _MOST_LAYERS


def _layers(group: Group) -> list[Node]:
    return [node for node in group if node.op.kind is Kind.HEAVY]


def _has_weights(node: Node) -> bool:
    return isinstance(node.op, Product) and len(node.operands) >= 3


def _terms(layer: Node) -> int:
    return hint(layer.operands[1].size) // layer.operands[2].compact.size


def _multiplies_activations(group: Group) -> bool:
    layers = _layers(group)
    if len(layers) != 1 or not isinstance(layers[0].op, Contract):
        return False
    return not (_has_weights(layers[0]) or layers[0].operands[1].is_deferred)


def _is_widening(group: Group, layer: Node) -> bool:
    """Codes that a pooling reads."""
    return [node.op for node in group] == [DEQUANTIZE] and not isinstance(layer.op, Product)


def _is_prologue(group: Group) -> bool:
    """Maps before a layer, such as the scaling of each channel in a squeeze-and-excitation block."""
    return all(node.op.kind is Kind.MAP for node in group)


def _is_gate(group: Group, layer: Node) -> bool:
    """Pooled features and the small layers after them, each of which would cost more to tune than to compute."""

    def is_small(node: Node) -> bool:
        return _has_weights(node) and node.operands[0].size == _terms(node) and node.operands[1].size <= _FEW_WEIGHTS

    pools = group[0].op.kind is Kind.LIGHT and any(
        hint(x.size) > hint(group[-1].edge.size) for x in group[0].operands[:1]
    )
    return pools and all(map(is_small, [*_layers(group), layer]))


def _is_memory_bound(group: Group, layer: Node) -> bool:
    """Little arithmetic with a large result that the next layer does not enlarge: around a depthwise convolution."""
    layers, size = _layers(group), hint(group[-1].edge.size)
    cheap = bool(layers) and all(_has_weights(each) and _terms(each) <= _FEW_TERMS for each in layers)
    return cheap and size >= max(_BEYOND_CACHE, hint(layer.edge.size)) and not layer.op.variants(layer)
