"""The graph. A `Node` computes a tensor, and an `Edge` reads one through a view."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autosched import te
from autosched.graph.conditions import distance, require, require_equal
from autosched.graph.plan import Control
from autosched.graph.stages import Reader, compute
from autosched.graph.view import Order, Shape, View
from autosched.runtime.network.image import Feedback
from autosched.te.dim import Size, is_fixed, minimum, product
from autosched.te.dtype import DType
from autosched.te.sizes import Condition
from autosched.te.traversal import post_order

SERIALS = itertools.count()


class Kind(enum.Enum):
    """All that fusion knows of an operator."""

    LEAF = enum.auto()
    MAP = enum.auto()  # each result from the operands' elements at the same place
    LIGHT = enum.auto()  # reads each element about once: reductions, padding
    LOOKUP = enum.auto()  # indexes its first operand with the values of the others
    HEAVY = enum.auto()  # reuses what it reads, and so gets a task of its own
    JOIN = enum.auto()  # computes nothing: its operands are written side by side


class NodeOp:
    kind: ClassVar[Kind]
    name: str

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        """The stages that compute the result, which is stored in `order`."""
        raise NotImplementedError

    def variants(self, node: Node) -> Mapping[str, NodeOp]:
        """Other ways to the same result from the same operands."""
        return {}

    def describe(self, node: Node) -> str:
        return f"{self.name} {times(node.shape)}"

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        """For each dimension of an operand, the result's dimension that runs along with it."""
        rank = len(node.operands[position].shape)
        return range(rank) if rank == len(node.shape) else [None] * rank

    def indexed_dims(self, position: int) -> Sequence[int]:
        """The dimensions of an operand that are indexed by data."""
        return ()

    def own_order(self, node: Node) -> Order | None:
        """The order in which the result is best stored, unless that is simply the operands'."""
        return None

    def reading_order(self, node: Node, position: int) -> Order:
        """The order in which an operand is best stored."""
        return tuple(range(len(node.operands[position].shape)))


@dataclass(frozen=True)
class Input(NodeOp):
    kind = Kind.LEAF
    name: str = field()
    is_state: bool = False


@dataclass(frozen=True, eq=False)
class Constant(NodeOp):
    kind = Kind.LEAF
    name = "constant"
    array: np.ndarray


@dataclass(frozen=True)
class Copy(NodeOp):
    kind = Kind.MAP
    name = "copy"

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        return compute(shape, order, lambda *at: operands[0][at], "copy")


@dataclass(frozen=True)
class Stretch(NodeOp):
    """A broadcast that only a run decides: where the operand's extent is another formula, it is equal, or else 1."""

    kind = Kind.LIGHT
    name = "stretch"

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        [x] = operands

        def element(*at: Any) -> Any:
            return x[
                [index if have == want else te.min(index, have - 1) for index, have, want in zip(at, x.shape, shape)]
            ]

        return compute(shape, order, element, self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: NodeOp
    operands: tuple[Edge, ...]
    shape: Shape
    dtype: DType
    serial: int = field(init=False, default_factory=SERIALS.__next__)
    """Rises with the time at which it was made."""
    depth: int = field(init=False)
    """The length of the longest path to it."""
    follows_layer: bool = field(init=False)
    """Whether it is heavy, or computed from a node that is."""
    from_weights: bool = field(init=False)
    """Whether it is a constant, or could be folded into one."""

    def __post_init__(self) -> None:
        heavy = self.op.kind is Kind.HEAVY or any(each.source.follows_layer for each in self.operands)
        object.__setattr__(self, "follows_layer", heavy)
        known = bool(self.operands) and all(each.is_known or each.is_deferred for each in self.operands)
        object.__setattr__(self, "from_weights", isinstance(self.op, Constant) or (known and is_fixed(*self.shape)))
        object.__setattr__(self, "depth", 1 + max((each.source.depth for each in self.operands), default=-1))

    @property
    def edge(self) -> Edge:
        return Edge(self, View.dense(self.shape))


@dataclass(frozen=True)
class Edge:
    source: Node
    view: View
    """Its positions count the source's elements in row-major order, however those come to be stored."""

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def rank(self) -> int:
        return len(self.view.dims)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def dtype(self) -> DType:
        return self.source.dtype

    @property
    def is_constant(self) -> bool:
        """Whether `compact` is known. A slice of weights that depends on an open size is read as an input is."""
        if not isinstance(self.source.op, Constant):
            return False
        moving = (digit for dim in self.view.dims if any(digit.stride for digit in dim) for digit in dim)
        return is_fixed(self.view.offset, *(size for digit in moving for size in digit))

    @property
    def is_known(self) -> bool:
        """Whether `array` is."""
        return self.is_constant and is_fixed(*self.shape)

    @property
    def is_deferred(self) -> bool:
        """Whether it could be known, but is computed from narrow weights that are not to be folded."""
        if not self.source.from_weights or isinstance(self.source.op, Constant):
            return False
        return is_fixed(self.view.offset, *(size for digit in self.view.digits for size in digit))

    @property
    def literal(self) -> Any:
        """The number, if this is a true scalar. Only those are written into definitions, and so into their keys."""
        op = self.source.op
        return op.array.item() if isinstance(op, Constant) and self.source.shape == () else None

    @property
    def array(self) -> np.ndarray:
        """A constant's elements."""
        assert isinstance(self.source.op, Constant)
        if not self.size:
            return np.empty(self.shape, self.dtype)
        flat, spread = self.source.op.array.reshape(-1), self.view.spread()
        shape, strides = list(map(int, spread.shape)), [int(stride) * flat.itemsize for stride in spread.strides]
        return as_strided(flat[spread.offset :], shape, strides, writeable=False).reshape(self.shape)

    @property
    def compact(self) -> np.ndarray:
        """A constant's elements, with one in each dimension that is broadcast."""
        dims = tuple(dim if any(digit.stride or not digit.extent for digit in dim) else () for dim in self.view.dims)
        return Edge(self.source, View(dims, self.view.offset)).array

    def through(self, outer: View) -> Edge:
        """These elements as `outer` shows them. A pass skips the source of `e` by `operand.through(e.view)`."""
        if 0 in (*outer.shape, *self.shape):
            return filled(0, outer.shape, self.dtype)
        if view := self.view.compose(outer):
            return Edge(self.source, view)
        if self.is_known:
            return Edge(constant(self.array).source, outer)
        spread = Edge(self.source, self.view.spread())
        return Edge(Node(Copy(), (spread,), spread.shape, self.dtype), outer)

    def reshape(self, shape: Sequence[Size]) -> Edge:
        reason = f"cannot reshape {list(self.shape)} to {list(shape)}"
        for extent in set(shape) - set(self.shape):
            require(extent, reason)
        require_equal(product(shape), self.size, reason)
        return self.through(View.dense(shape))

    def transpose(self, permutation: Sequence[int]) -> Edge:
        return Edge(self.source, self.view.transposed(permutation))

    def broadcast(self, shape: Sequence[Size]) -> Edge:
        own, reason = (
            (1,) * (len(shape) - self.rank) + self.shape,
            f"cannot broadcast {list(self.shape)} to {list(shape)}",
        )
        if len(own) != len(shape):
            raise ValueError(reason)
        if unlike := [(have, want) for have, want in zip(own, shape) if have not in (1, want)]:
            for have, want in unlike:
                require(-minimum(distance(have, want), distance(have, 1)), reason)
            stretched = tuple(1 if have == 1 else want for have, want in zip(own, shape))
            if self.size == 0 or 0 in stretched:
                return filled(0, shape, self.dtype)
            return Node(Stretch(), (self.reshape(own),), stretched, self.dtype).edge.broadcast(shape)
        return self if self.shape == tuple(shape) else self.through(View.strided(shape, View.dense(own).strides))

    def slice(self, axis: int, start: Size, count: Size, step: int = 1) -> Edge:
        shape, strides = list(self.shape), list(View.dense(self.shape).strides)
        offset = start * strides[axis]
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.through(View.strided(shape, strides, offset))


def constant(data: Any, dtype: DType | None = None) -> Edge:
    array = np.asarray(data, dtype, order="C")
    return Node(Constant(array), (), array.shape, DType(array.dtype.name)).edge


def filled(number: Any, shape: Sequence[Size], dtype: DType) -> Edge:
    if is_fixed(*shape):
        return constant(np.full(shape, number, dtype))
    return Edge(constant(number, dtype).source, View.strided(shape, [0] * len(shape)))


def placeholder(name: str, shape: Sequence[Size], dtype: DType, is_state: bool = False) -> Edge:
    return Node(Input(name, is_state), (), tuple(shape), dtype).edge


def times(shape: Sequence[Size]) -> str:
    return "×".join(str(extent) if is_fixed(extent) else "?" for extent in shape if extent != 1) or "1"


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Node, ...]
    outputs: tuple[tuple[str, Edge], ...]
    conditions: tuple[Condition, ...] = ()
    dims: Mapping[str, Size] = field(default_factory=dict)
    """What the model's names of dimensions stand for."""
    segments: tuple[Graph, ...] = ()
    """If it has `control`, these compute everything, and its own outputs only have their shapes."""
    control: Control | None = None
    roles: tuple[str, ...] = ()
    """Of the inputs and then the outputs, if some are parts of a sequence or an optional."""
    state: tuple[Feedback, ...] = ()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Those that the outputs need, producers first."""
        roots = [edge.source for _, edge in self.outputs]
        return post_order(roots, lambda node: [each.source for each in node.operands])

    @cached_property
    def users(self) -> dict[Node, list[tuple[Node, int]]]:
        """The nodes that read each node, and as which operand."""
        users: dict[Node, list[tuple[Node, int]]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for position, operand in enumerate(node.operands):
                users[operand.source].append((node, position))
        return users

    @cached_property
    def results(self) -> frozenset[Node]:
        return frozenset(edge.source for _, edge in self.outputs)

    def __str__(self) -> str:
        numbers = {node: n for n, node in enumerate(node for node in self.nodes if node.op.kind is not Kind.LEAF)}

        def show(edge: Edge) -> str:
            if edge.is_constant:
                return f"constant{list(edge.compact.shape)}" if edge.literal is None else f"{edge.literal:g}"
            name = f"%{numbers.get(edge.source, edge.source.op.name)}"
            dims = (" ".join(f"{extent}:{stride}" for extent, stride in dim) or "1" for dim in edge.view.dims)
            return name if edge == edge.source.edge else f"{name}[{', '.join(dims)}]+{edge.view.offset}"

        lines = [
            f"%{n} = {node.op.name}({', '.join(map(show, node.operands))}): {node.dtype}{list(node.shape)}"
            for node, n in numbers.items()
        ]
        return "\n".join([*lines, *(f"{name} = {show(edge)}" for name, edge in self.outputs)])
