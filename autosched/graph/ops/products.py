"""Matrix products and einsum."""

from collections.abc import Hashable, Sequence

from autosched.graph.conditions import require_equal, simplest
from autosched.graph.ir import Edge
from autosched.graph.ops.base import Contract
from autosched.graph.ops.reductions import reduce
from autosched.graph.view import View
from autosched.te.dim import Size

Names = Sequence[Hashable]


def matmul(a: Edge, b: Edge) -> Edge:
    """As NumPy's."""
    if not a.rank or not b.rank:
        raise ValueError("the inner dimensions differ")
    require_equal(a.shape[-1], b.shape[-min(b.rank, 2)], "the inner dimensions differ")
    rows, columns = ["row"] * (a.rank > 1), ["column"] * (b.rank > 1)
    left, right = [*range(2 - a.rank, 0), *rows, "inner"], [*range(2 - b.rank, 0), "inner", *columns]
    return einsum([(a, left), (b, right)], [*range(2 - max(a.rank, b.rank), 0), *rows, *columns])


def einsum(operands: Sequence[tuple[Edge, Names]], result: Names) -> Edge:
    """The operands are multiplied from left to right. A dimension of one element is broadcast."""
    extents: dict[Hashable, Size] = {}
    for edge, names in operands:
        for name, extent in zip(names, edge.shape, strict=True):
            if extent != 1 and (other := extents.setdefault(name, extent)) != extent:
                require_equal(other, extent, f"one index runs over both {other} and {extent} elements")
                extents[name] = simplest(other, extent)
    terms = [
        _distinct(edge.broadcast([1 if n == 1 else extents[name] for name, n in zip(names, edge.shape)]), names)
        for edge, names in operands
    ]
    wanted = [name for name in result if name in extents]
    while len(terms) > 1:
        first, second, *rest = terms
        needed = dict.fromkeys([*wanted, *(name for _, names in rest for name in names)])
        kept = [name for name in needed if name in first[1] or name in second[1]]
        if first[0].is_known or first[0].is_deferred:
            first, second = second, first
        loops = list(dict.fromkeys([*kept, *first[1], *second[1]]))
        # In one order, so that the key does not depend on how the weights were stored.
        if second[0].is_constant or second[0].is_deferred:
            names = sorted(second[1], key=lambda name: (name in kept, loops.index(name)))
            second = second[0].transpose([second[1].index(name) for name in names]), names
        op = Contract(tuple(tuple(loops.index(name) for name in names) for _, names in (first, second)))
        terms = [(op.apply(first[0], second[0], [extents[name] for name in kept]), kept), *rest]
    [(edge, names)] = terms
    summed = [dim for dim, name in enumerate(names) if name not in wanted]
    edge = reduce("sum", edge, summed).transpose([*summed, *(names.index(name) for name in wanted)])
    return edge.reshape([extents.get(name, 1) for name in result])


def _distinct(edge: Edge, names: Names) -> tuple[Edge, Names]:
    """Without dimensions of one element, and with the diagonal where an index is repeated."""
    extents: dict[Hashable, Size] = {}
    strides: dict[Hashable, Size] = {}
    for name, extent, stride in zip(names, edge.shape, View.dense(edge.shape).strides, strict=True):
        if extent != 1:
            extents[name], strides[name] = extent, strides.get(name, 0) + stride
    return edge.through(View.strided(list(extents.values()), list(strides.values()))), list(extents)


def parse_einsum(equation: str, operands: Sequence[Edge]) -> tuple[list[tuple[Edge, Names]], Names]:
    """The arguments of `einsum` for an equation in NumPy's notation."""
    left, arrow, right = equation.replace(" ", "").partition("->")

    def names(term: str, broadcast: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *(range(-broadcast, 0) if dots else ()), *after]

    terms = list(zip(operands, left.split(","), strict=True))
    spare = [edge.rank - len(term) + 3 if "..." in term else 0 for edge, term in terms]
    if not arrow:
        right = "..." + "".join(sorted(char for char in left if char.isalpha() and left.count(char) == 1))
    if not set(right) - {"."} <= set(left):
        raise ValueError(f"the result of {equation!r} has an index that no operand has")
    return [(edge, names(term, count)) for (edge, term), count in zip(terms, spare)], names(right, max(spare))
