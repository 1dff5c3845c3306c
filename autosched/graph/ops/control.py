"""Branches and loops. Their bodies are recorded once, and tensors enter and leave them through variables."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from autosched.graph.conditions import distance, require
from autosched.graph.ir import Edge, filled
from autosched.graph.ops.base import Concat
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.movement import concat
from autosched.graph.trace import Block, Store, current, is_read
from autosched.runtime.memory import ALIGNMENT, aligned
from autosched.runtime.network.control import Address
from autosched.te.dim import Size, Symbol, is_positive, maximum, minimum, product, symbols_of
from autosched.te.dtype import INT64

_USUAL_STEPS = 16  # of a loop that ends when the data say so
_Result = TypeVar("_Result")


def recorded(taken: Size, arm: Callable[[], _Result]) -> tuple[Block, _Result]:
    """One arm of a branch, for the runs in which `taken` is 1."""
    with current().inside(block := Block(current().symbol(1), taken)):
        return block, arm()


def joined(arms: Sequence[Block], results: Sequence[Sequence[Edge]]) -> list[Edge]:
    """The results of whichever arm is taken. They must agree in rank and type."""
    trace, homes, lets = current(), [], dict[Symbol, Sequence[Size]]()
    heads = [_common_head(edges) for edges in zip(*results, strict=True)]
    tails = []
    for arm, own in zip(arms, results, strict=True):
        with trace.inside(arm):
            tails.append([_tail(edge, head) if head else edge for edge, head in zip(own, heads)])

    def size(choices: Sequence[Size]) -> Size:
        if len(set(choices)) == 1:
            return choices[0]
        lets[symbol := trace.symbol(choices[0])] = choices
        return symbol.dim

    for edges in zip(*tails):
        shape = [size(choices) for choices in zip(*(each.shape for each in edges), strict=True)]
        homes.append((Address(trace.variable()), shape, edges[0].dtype))
    for n, (arm, own) in enumerate(zip(arms, tails)):
        with trace.inside(arm):
            trace.emit(Store(tuple((edge, home[0]) for edge, home in zip(own, homes))))
            trace.let({symbol: choices[n] for symbol, choices in lets.items()})
        trace.emit(arm)
    return [concat([head, trace.load(*home)], 0) if head else trace.load(*home) for head, home in zip(heads, homes)]


def _heads(x: Edge) -> list[Edge]:
    """`x`, and all that it was made from by appending rows."""
    heads = [x]
    while x.source.op == Concat(0) and x == x.source.edge and x.source.operands[0].shape[1:] == x.shape[1:]:
        heads.append(x := x.source.operands[0])
    return heads


def _tail(x: Edge, head: Edge) -> Edge:
    """The rows that were appended to one of its `_heads`."""
    heads = _heads(x)
    pieces = [piece for each in heads[: heads.index(head)][::-1] for piece in each.source.operands[1:]]
    return concat(pieces, 0) if pieces else filled(0, [0, *x.shape[1:]], x.dtype)


def _common_head(edges: Sequence[Edge]) -> Edge | None:
    """What the arms of a branch only append to. It is joined outside them, where a loop can leave it in place."""
    first, *others = map(_heads, edges)
    return next((x for x in first if all(x in each for each in others)), None) if len(set(edges)) > 1 else None


def rows_of(x: Edge) -> Callable[[Size], Edge]:
    """For a loop that reads one row a step. Only its address differs from step to step."""
    (variable, start), shape = current().store(x), x.shape[1:]
    return lambda n: current().load(Address(variable, start + n * product(shape) * x.dtype.itemsize), shape, x.dtype)


class Step(NamedTuple):
    """What a loop's body gives."""

    states: Sequence[Edge]
    rows: Sequence[Edge] = ()
    """Those of all steps are stacked."""
    goes_on: Edge | Size = 1


def _nbytes(x: Edge) -> Size:
    return x.size * x.dtype.itemsize


class _State:
    """A step writes it beside the old value. One that keeps its shape takes turns between two places."""

    def __init__(self, first: Edge, growing: set[int]) -> None:
        trace = current()
        self.first, self._variable = first, trace.variable()
        self.dims = {dim: trace.symbol(first.shape[dim] + _USUAL_STEPS // 2) for dim in sorted(growing)}
        self.shape = [self.dims[dim].dim if dim in growing else size for dim, size in enumerate(first.shape)]
        self._line = trace.symbol(0) if growing else None

    def after(self, steps: Size) -> Address:
        return Address(
            self._variable, ALIGNMENT * self._line.dim if self._line else steps % 2 * aligned(_nbytes(self.first))
        )

    def loaded(self, steps: Size) -> Edge:
        return current().load(self.after(steps), self.shape, self.first.dtype)

    def begun(self) -> tuple[tuple[Edge, Address], dict[Symbol, Size]]:
        return (self.first, Address(self._variable)), self._sizes(self.first, 0)

    def updated(self, old: Edge, new: Edge, step: Size) -> tuple[tuple[Edge, Address], dict[Symbol, Size]]:
        """What to store and where, and what its symbols become."""
        if self._line is None:
            return (new, self.after(step + 1)), {}
        start = self.after(step).offset
        if old in _heads(new)[1:]:  # Appending takes linear time.
            return (_tail(new, old), Address(self._variable, start + _nbytes(old))), self._sizes(new, self._line.dim)
        line = (start + aligned(_nbytes(old))) // ALIGNMENT * is_positive(_nbytes(new) - start)
        return (new, Address(self._variable, ALIGNMENT * line)), self._sizes(new, line)

    def _sizes(self, value: Edge, line: Size) -> dict[Symbol, Size]:
        return {x: value.shape[dim] for dim, x in self.dims.items()} | {self._line: line} if self._line else {}


def repeat(
    most: Size | None, firsts: Sequence[Edge], body: Callable[[Size, list[Edge]], Step], begins: Size = 1
) -> tuple[list[Edge], list[Edge]]:
    """The last states, and the stacked rows. `body` gets the step's number and the states.

    It is recorded again whenever it turns out to change another dimension of a state.
    """
    trace, growing = current(), [set[int]() for _ in firsts]
    outer = set(trace.names)
    while True:
        states = list(map(_State, firsts, growing))
        block = Block(trace.symbol(_USUAL_STEPS))
        with trace.inside(block):
            olds = [each.loaded(block.counter.dim) for each in states]
            step = body(block.counter.dim, olds)
        if [(x.rank, x.dtype) for x in olds] != [(x.rank, x.dtype) for x in step.states]:
            raise ValueError("a step changes the rank or the type of a state")
        found = [{d for d in range(a.rank) if a.shape[d] != b.shape[d]} for a, b in zip(olds, step.states)]
        if all(map(set.issubset, found, growing)):
            return _completed(block, states, olds, step, most, begins, outer)
        growing = list(map(set.union, found, growing))


def _completed(
    block: Block, states: list[_State], olds: list[Edge], step: Step, most: Size | None, begins: Size, outer: set[str]
) -> tuple[list[Edge], list[Edge]]:
    trace, counter, is_counted = current(), block.counter.dim, step.goes_on == 1
    going, flag = trace.symbol(1, most=1), Address(trace.variable())
    inner = {x for row in step.rows for x in row.shape if any(each.name not in outer for each in symbols_of([x]))}
    kept = {size: trace.symbol(size) for size in sorted(inner, key=str)}
    stacks = [trace.variable() for _ in step.rows]
    with trace.inside(block):
        for size, symbol in kept.items():
            require(-is_positive(counter) * distance(size, symbol.dim), "its steps give outputs of different shapes")
        updates = [each.updated(old, new, counter) for each, old, new in zip(states, olds, step.states)]
        targets = [target for target, _ in updates]
        targets += [(row, Address(variable, counter * _nbytes(row))) for row, variable in zip(step.rows, stacks)]
        goes_on = step.goes_on
        trace.emit(Store((*targets, (cast(goes_on, INT64), flag)) if isinstance(goes_on, Edge) else tuple(targets)))
        if isinstance(goes_on, Edge):
            [goes_on] = trace.read(trace.load(flag, (), INT64))
        sizes = {x: size for _, own in updates for x, size in own.items()} | {x: size for size, x in kept.items()}
        trace.let(sizes if is_counted else sizes | {going: goes_on})

    starts = [each.begun() for each in states]
    trace.emit(Store(tuple(target for target, _ in starts)))
    sizes = {x: size for _, own in starts for x, size in own.items()} | dict.fromkeys(kept.values(), 0)
    trace.let(sizes if is_counted else sizes | {going: begins})
    block.limit = (counter + 1 if most is None else most) * (begins if is_counted else going.dim)
    trace.emit(block)
    steps: Size = counter
    if most is not None and not is_read(most):
        trace.guesses[block.counter.name] = most if is_counted else minimum(most, _USUAL_STEPS)
        steps = maximum(most, 0) if is_counted and begins == 1 else counter
    shapes = [[steps, *(kept[x].dim if x in kept else x for x in row.shape)] for row in step.rows]
    rows = [trace.load(Address(variable), shape, x.dtype) for variable, shape, x in zip(stacks, shapes, step.rows)]
    return [each.loaded(steps) for each in states], rows
