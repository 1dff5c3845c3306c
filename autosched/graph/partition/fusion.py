"""Which nodes share a task. A group has one result, its last node; nothing else of it is seen from outside."""

import heapq

from autosched.graph.ir import Edge, Graph, Kind, Node
from autosched.graph.ops.quantized import DEQUANTIZE

Group = tuple[Node, ...]

MOST_NODES = 48  # bounds the time to compile one task, and the depth of its expressions once they are inlined


def fuse(graph: Graph) -> list[Group]:
    """The groups, in an order in which they can run."""
    position = {node: n for n, node in enumerate(graph.nodes)}
    groups: dict[Node, list[Node]] = {}
    # Of two layers that meet in a residual sum, the deeper takes it: its task is then the same as in other blocks.
    for node in sorted(graph.nodes, key=lambda node: -node.depth):
        if node.op.kind is Kind.HEAVY:
            members = _with_epilogue(graph, node, position, groups)
            groups |= dict.fromkeys(members, members)
    for node in reversed(graph.nodes):
        if node not in groups and node.op.kind is not Kind.LEAF:
            groups[node] = _group_of_users(graph, node, groups) or []
            groups[node].append(node)
    distinct = {id(members): tuple(sorted(members, key=position.__getitem__)) for members in groups.values()}
    return sorted(distinct.values(), key=lambda group: position[group[-1]])


def is_aligned(edge: Edge) -> bool:
    return edge.view.axes(edge.source.shape) is not None


def _is_pointwise(edge: Edge) -> bool:
    return is_aligned(edge) and edge.size == edge.source.edge.size


def _with_epilogue(graph: Graph, anchor: Node, position: dict[Node, int], taken: dict[Node, list[Node]]) -> list[Node]:
    """The anchor, and the longest run of maps after it that all its uses lead through. Codes stay codes at its end."""
    members, complete = [anchor], 1
    waiting: list[int] = []
    while members[-1] not in graph.results and len(members) < MOST_NODES:
        for user in {position[user] for user, _ in graph.users[members[-1]]} - set(waiting):
            heapq.heappush(waiting, user)
        node = graph.nodes[heapq.heappop(waiting)]
        if node.op.kind is not Kind.MAP or node in taken:
            break
        if not all(_is_pointwise(each) for each in node.operands if each.source in members):
            break
        members.append(node)
        if not waiting and (node.op != DEQUANTIZE or node in graph.results):
            complete = len(members)
    return members[:complete]


def _group_of_users(graph: Graph, node: Node, groups: dict[Node, list[Node]]) -> list[Node] | None:
    """The one group that uses a light node, if it can take it in."""
    users = graph.users[node]
    if node in graph.results or node.op.kind is Kind.JOIN:
        return None
    group = groups[users[0][0]]
    if len(group) >= MOST_NODES or any(groups[user] is not group for user, _ in users):
        return None
    edges = [user.operands[position] for user, position in users]
    if node.from_weights:
        return group if all(map(is_aligned, edges)) else None
    if any(user.op.kind not in (Kind.MAP, Kind.LIGHT) for user, _ in users):
        return None
    if group[0].op.kind is Kind.HEAVY:
        return group if node.op.kind is Kind.MAP and all(map(_is_pointwise, edges)) else None
    return group if all(map(is_aligned, edges)) else None
