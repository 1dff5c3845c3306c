"""From a trace to segments, which are graphs like any other, and the instructions between them."""

from __future__ import annotations

import bisect
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from autosched.graph.ir import Edge, Graph, Input, Node, placeholder
from autosched.graph.plan import Control
from autosched.graph.trace import Block, Store, Trace
from autosched.runtime.network.control import RUNS, Address, Instruction, Let, Read, Repeat, Run, flattened
from autosched.te.dim import Size, symbols_of
from autosched.te.sizes import Condition
from autosched.te.traversal import post_order


@dataclass(eq=False)
class _Segment:
    conditions: dict[Size, str]
    targets: list[tuple[Edge, Address]] = field(default_factory=list)
    imports: dict[Node, Address] = field(default_factory=dict)
    exports: dict[Node, Address] = field(default_factory=dict)


@dataclass(eq=False)
class _Level:
    """A block that is being cut."""

    block: Block
    items: list[_Segment | Read | Let | _Level] = field(default_factory=list)
    homes: dict[Node, _Segment] = field(default_factory=dict)
    latest: _Segment = field(default_factory=lambda: _Segment({}))
    """While an inner block is cut, this comes just before it, and computes what that takes from outside."""


def segmented(graph: Graph, trace: Trace) -> Graph:
    """The graph with the trace's conditions; and cut, if the trace has more than those."""
    [whole], inputs, early = trace.open, set(trace.inputs), dict[Size, str]()
    rest = []
    for each in whole.statements:
        if isinstance(each, Condition) and inputs.issuperset(symbols_of([each.slack])):
            early.setdefault(*each)
        else:
            rest.append(each)
    graph = replace(graph, conditions=tuple(map(Condition._make, early.items())))
    if not rest and len(trace.addresses) == len(graph.inputs):
        return graph
    first, cutter = len(graph.inputs), _Cutter(trace)
    results = Store(tuple((edge, Address(first + n)) for n, (_, edge) in enumerate(graph.outputs)))
    instructions = cutter.instructions(cutter.cut(replace(whole, statements=[*rest, results]), []), ())
    control = Control(
        _with_shared_variables(instructions, first + len(graph.outputs)),
        {RUNS.name: 1} | trace.guesses,
        tuple(cutter.loops),
    )
    outputs = tuple((name, placeholder(name, edge.shape, edge.dtype)) for name, edge in graph.outputs)
    return replace(graph, outputs=outputs, segments=tuple(cutter.graphs), control=control)


def _is_shared(node: Node) -> bool:
    """Each segment that needs it has it for itself: weights, and what follows from the sizes."""
    return node.from_weights or not node.operands


class _Cutter:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.graphs: list[Graph] = []
        self.loops: list[tuple[str, ...]] = []

    def cut(self, block: Block, outer: list[_Level]) -> _Level:
        level, pending = _Level(block), dict[Size, str]()

        def begin() -> None:
            level.latest = _Segment(dict(pending))
            level.items.append(level.latest)
            pending.clear()

        for each in block.statements:
            if isinstance(each, Condition):
                pending.setdefault(*each)
            elif isinstance(each, Store):
                begin()
                level.latest.targets += each.targets
                self._place([edge.source for edge, _ in each.targets], [*outer, level])
            elif isinstance(each, Block):
                begin()
                level.items.append(self.cut(each, [*outer, level]))
            else:
                level.items.append(each)
        begin()
        return level

    def _place(self, roots: Sequence[Node], levels: Sequence[_Level]) -> None:
        """Gives a segment to each node that has none yet, in the block in which it was made."""
        homes, starts = ChainMap(*(each.homes for each in levels)), [each.block.start for each in levels]

        def sources(node: Node) -> list[Node]:
            return [] if node in homes or _is_shared(node) else [each.source for each in node.operands]

        def connect(segment: _Segment, nodes: Iterable[Node]) -> None:
            for node in nodes:
                if isinstance(node.op, Input):
                    segment.imports[node] = self._trace.addresses[node]
                elif (home := homes.get(node, segment)) is not segment:
                    if node not in home.exports:
                        home.exports[node] = Address(self._trace.variable())
                    segment.imports[node] = home.exports[node]

        for node in post_order(roots, sources):
            if needed := sources(node):
                level = levels[bisect.bisect(starts, node.serial) - 1]
                level.homes[node] = level.latest
                connect(level.latest, needed)
        connect(levels[-1].latest, roots)

    def instructions(self, level: _Level, loops: tuple[str, ...]) -> tuple[Instruction, ...]:
        result: list[Instruction] = []
        for each in level.items:
            if isinstance(each, _Level):
                counter = each.block.counter.name
                result.append(Repeat(counter, each.block.limit, self.instructions(each, (*loops, counter))))
            elif not isinstance(each, _Segment):
                result.append(each)
            elif (targets := [*each.targets, *((x.edge, at) for x, at in each.exports.items())]) or each.conditions:
                result.append(Run(len(self.graphs), (*each.imports.values(), *(at for _, at in targets))))
                self.graphs.append(_graph(each, [edge for edge, _ in targets]))
                self.loops.append(loops)
        return tuple(result)


def _graph(segment: _Segment, results: Sequence[Edge]) -> Graph:
    copies = {node: placeholder("", node.shape, node.dtype).source for node in segment.imports}
    inputs = tuple(copies.values())

    def copied(edge: Edge) -> Edge:
        return Edge(copies.get(edge.source, edge.source), edge.view)

    def sources(node: Node) -> list[Node]:
        return [] if node in segment.imports else [each.source for each in node.operands]

    for node in post_order([edge.source for edge in results], sources):
        if node not in copies and not _is_shared(node):
            copies[node] = Node(node.op, tuple(map(copied, node.operands)), node.shape, node.dtype)
    conditions = tuple(map(Condition._make, segment.conditions.items()))
    return Graph(inputs, tuple(("", copied(edge)) for edge in results), conditions)


def _with_shared_variables(instructions: Sequence[Instruction], kept: int) -> tuple[Instruction, ...]:
    """Numbers the trace's variables, after the first `kept`. Those that are never alive together become one."""

    def addresses(each: Instruction) -> Sequence[Address]:
        return each.addresses if isinstance(each, Run) else [each.address] if isinstance(each, Read) else []

    uses = [{at.variable for each in flattened([outer]) for at in addresses(each)} for outer in instructions]
    last = {variable: n for n, variables in enumerate(uses) for variable in variables}
    numbers, free = {n: n for n in range(kept)}, list[int]()
    for n, variables in enumerate(uses):
        for variable in sorted(variables - numbers.keys()):
            numbers[variable] = free.pop() if free else max(numbers.values()) + 1
        free += [numbers[variable] for variable in sorted(variables) if last[variable] == n and variable < 0]

    def renumbered(each: Instruction) -> Instruction:
        moved = tuple(at._replace(variable=numbers[at.variable]) for at in addresses(each))
        match each:
            case Run():
                return each._replace(addresses=moved)
            case Read():
                return each._replace(address=moved[0])
            case Repeat():
                return each._replace(body=tuple(map(renumbered, each.body)))
        return each

    return tuple(map(renumbered, instructions))
