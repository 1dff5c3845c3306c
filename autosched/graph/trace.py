"""What an import records besides nodes: which tensors are stored, which numbers are read, and the loops around them.

Nodes stay pure. One is computed as late as it can be, by the first `Store` that needs it.
"""

from __future__ import annotations

import itertools
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from autosched.errors import printable
from autosched.graph import conditions
from autosched.graph.ir import SERIALS, Edge, Node, filled, placeholder
from autosched.runtime.network.control import FARTHEST, RUNS, Address, Let, Read
from autosched.te.dim import GENERIC, Size, Symbol, clamped, interval, maximum, symbols_of
from autosched.te.dtype import INT64, DType
from autosched.te.ir import MAX_ELEMENTS
from autosched.te.sizes import Condition

_Result = TypeVar("_Result")
_current: ContextVar[Trace] = ContextVar("trace")


class Store(NamedTuple):
    """Each tensor is written densely, in row-major order."""

    targets: tuple[tuple[Edge, Address], ...]


@dataclass(eq=False)
class Block:
    """A `Repeat`, or the whole network."""

    counter: Symbol
    limit: Size = 1
    start: int = field(default_factory=lambda: next(SERIALS))
    """Nodes with lower serial numbers are computed before it."""
    statements: list[Store | Read | Let | Block | Condition] = field(default_factory=list)


def current() -> Trace:
    return _current.get()


def is_read(*sizes: Size) -> bool:
    """Whether one is computed from numbers that a run reads, which unlike extents may be anything."""
    return any(each.least < 0 for each in symbols_of(sizes))


def extent(size: Size, guess: Size | None = None, reason: str = "a dimension is negative") -> Size:
    """`bound`, of a size that may turn out to be negative."""
    conditions.require(size, reason)
    return bound(size, guess)


def bound(size: Size, guess: Size | None = None) -> Size:
    """One that `is_read` becomes a single symbol, which tasks can have, and are tuned for at the guess."""
    if not is_read(size):
        return clamped(size)
    trace, (low, high) = current(), interval(size)

    def make() -> Size:
        conditions.require(size, "a dimension is negative")
        symbol = trace.symbol(guess, int(max(low, 0)), high if high < MAX_ELEMENTS else math.inf)
        trace.let({symbol: size})
        return symbol.dim

    return trace.once(size, make)


class Trace:
    def __init__(self, inputs: Sequence[Node], taken: Collection[str] = ()) -> None:
        """`taken` are names that no new symbol may have."""
        self.open = [Block(RUNS, start=-1)]
        """The whole network, and the loops and branches that are being recorded."""
        self.addresses = {node: Address(n) for n, node in enumerate(inputs)}
        self.guesses: dict[str, Size] = {}
        """What each new symbol typically is, by those before it."""
        self.inputs = symbols_of(size for node in inputs for size in node.shape)
        self.names = {RUNS.name, *taken, *(each.name for each in self.inputs)}
        self.node = ""
        self._variables, self._uses = itertools.count(-1, -1), Counter[str]()
        self._known: ChainMap[Hashable, Any] = ChainMap()
        self._found: list[Condition] = []

    @contextmanager
    def at(self, node: str) -> Iterator[None]:
        """While a node is converted. Only conditions that hold in every run may narrow the inputs' sizes."""
        self._flush()
        token, before = _current.set(self), (self.node, self._found)
        try:
            with conditions.collecting(() if self.open[1:] else self.inputs) as found:
                self.node, self._found = node, found
                yield
                self._flush()
        finally:
            self.node, self._found = before
            _current.reset(token)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """It need not have been emitted yet."""
        self._flush()
        self.open.append(block)
        self._known = self._known.new_child()
        try:
            with self.at(self.node):
                yield
        finally:
            self.open.pop()
            self._known = self._known.parents

    def emit(self, statement: Store | Read | Let | Block) -> None:
        self._flush()
        self.open[-1].statements.append(statement)

    def _flush(self) -> None:
        self.open[-1].statements += [
            Condition(a, f"at the node {self.node}, {printable(why, lines=False)}") for a, why in self._found
        ]
        self._found.clear()

    def once(self, key: Hashable, make: Callable[[], _Result]) -> _Result:
        """So that equal sizes are one symbol."""
        if key not in self._known:
            self._known[key] = make()
        result: _Result = self._known[key]
        return result

    def symbol(self, guess: Size | None, least: int = 0, most: float = math.inf) -> Symbol:
        """A new one, named after the node. Without a guess it is taken for a few times the longest input."""
        name = self.node
        while name in self.names:
            self._uses[self.node] += 1
            name = f"{self.node}[{self._uses[self.node]}]"
        self.names.add(name)
        lengths: list[Size] = [16, *(each.dim for each in self.inputs)]
        self.guesses[name] = 4 * reduce(maximum, lengths) if guess is None else guess
        return Symbol(name, int(min(GENERIC + least, most)), least, most)

    def variable(self) -> int:
        """A new one. It is negative until those of the inputs and outputs have their numbers."""
        return next(self._variables)

    def load(self, address: Address, shape: Sequence[Size], dtype: DType) -> Edge:
        if 0 in shape:
            return filled(0, shape, dtype)
        self.addresses[(edge := placeholder("", shape, dtype)).source] = address
        return edge

    def store(self, edge: Edge) -> Address:
        """Where it lies from now on."""
        if edge.source in self.addresses and edge.view == edge.view.dense(edge.shape):
            return self.addresses[edge.source]
        self.emit(Store(((edge, address := Address(self.variable())),)))
        return address

    def read(self, edge: Edge) -> list[Size]:
        """The elements of a small tensor of int64."""
        assert edge.dtype == INT64
        if edge.is_known:
            return list(edge.array.clip(-FARTHEST, FARTHEST).reshape(-1).tolist())
        address, symbols = self.store(edge), [self._number() for _ in range(int(edge.size))]
        self.emit(Read(tuple(each.name for each in symbols), address))
        return [each.dim for each in symbols]

    def _number(self) -> Symbol:
        name = f"#{len(self.names)}"
        while name in self.names:
            name += "#"
        self.names.add(name)
        return Symbol(name, 1, -FARTHEST, FARTHEST)

    def let(self, values: Mapping[Symbol, Size]) -> None:
        if values:
            self.emit(Let(tuple(each.name for each in values), tuple(values.values())))
