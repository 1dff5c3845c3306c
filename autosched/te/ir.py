"""The expression IR.

Nodes are immutable and interned: two equal expressions are one object. Comparing and hashing are therefore by
identity, and a pass that remembers its results visits a shared subexpression once.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from autosched.errors import DefinitionError
from autosched.te.dim import Dim, Size, hint, is_fixed
from autosched.te.dtype import BOOL, INT64, DType
from autosched.te.traversal import post_order

INDEX = INT64
MAX_DEPTH = 200  # passes recurse over expressions, and must stay within Python's stack
MAX_AXES = 32  # of a stage, with those that it reduces over: NumPy broadcasts no more
MAX_ELEMENTS = 1 << 40
MAX_TABLE_ELEMENTS = 4096
MAX_NODES = 50_000  # of a definition

ARITHMETIC = ("add", "sub", "mul", "div", "floordiv", "mod", "min", "max", "power")
COMPARISONS = ("lt", "le", "eq", "ne")
BITWISE = ("and", "or", "xor")
FUNCTIONS = ("exp", "log", "sqrt", "tanh", "erf", "sigmoid", "sin", "cos", "floor", "ceil", "round", "trunc")
NEEDED = "needed"
"""No operation of a definition, but a mark that `schedule.masks` puts on a value."""
_JUMPS = ("floor", "ceil", "round", "trunc", "floordiv", "mod", *COMPARISONS)
ARITY = {
    **dict.fromkeys((*ARITHMETIC, *COMPARISONS, *BITWISE), 2),
    **dict.fromkeys((*FUNCTIONS, "neg", "abs", "not", "cast"), 1),
    "select": 3,
}

Scalar = bool | int | float


class _Interned(type):
    _nodes: ClassVar[weakref.WeakValueDictionary[tuple[Any, ...], Any]] = weakref.WeakValueDictionary()
    _lock = threading.RLock()

    def __call__(cls, *args: Any) -> Any:
        # By repr, so that 0.0 and -0.0 are two constants and NaN is one.
        key = (cls, repr(args[0]), args[1]) if cls is Const else (cls, *args)
        with cls._lock:
            node = cls._nodes.get(key)
            if node is None:
                node = cls._nodes[key] = super().__call__(*args)
        return node


@dataclass(frozen=True, eq=False)
class Expr(metaclass=_Interned):
    free: frozenset[Axis] = field(init=False, repr=False)
    """The axes on which the value depends."""
    depth: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        free = frozenset[Axis]().union(*(child.free for child in self.children))
        if isinstance(self, Axis):
            free = frozenset((self,))
        elif isinstance(self, Reduce):
            free -= set(self.axes)
        object.__setattr__(self, "free", free)
        object.__setattr__(self, "depth", 1 + max((child.depth for child in self.children), default=0))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self) if f.init)

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @property
    def dtype(self) -> DType:
        return self.type  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Const(Expr):
    value: Scalar
    type: DType


@dataclass(frozen=True, eq=False)
class Axis(Expr):
    """A coordinate that runs over `range(extent)`."""

    name: str
    extent: Size
    type = INDEX

    @property
    def hint(self) -> int:
        """The extent that the search goes by."""
        return max(1, hint(self.extent))

    @property
    def is_open(self) -> bool:
        return not is_fixed(self.extent)


@dataclass(frozen=True, eq=False)
class Extent(Expr):
    """The value of an open size."""

    size: Dim
    type = INDEX


@dataclass(frozen=True, eq=False)
class Load(Expr):
    buffer: str
    indices: tuple[Expr, ...]
    type: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.indices


@dataclass(frozen=True, eq=False)
class Op(Expr):
    kind: str
    args: tuple[Expr, ...]
    type: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args


@dataclass(frozen=True, eq=False)
class Operand(Expr):
    """An argument of a reducer. With n sources, 0..n-1 are the left operands and n..2n-1 the right ones."""

    position: int
    type: DType


@dataclass(frozen=True, eq=False)
class Reduce(Expr):
    """Component `pick` of folding `sources` over `axes` with `combine`, which is associative and commutative."""

    sources: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    combine: tuple[Expr, ...]
    identity: tuple[Const, ...]
    pick: int

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.sources

    @property
    def dtype(self) -> DType:
        return self.sources[self.pick].dtype

    @cached_property
    def kind(self) -> str | None:
        """The operation, such as "add", when the reducer is a single one applied to its two operands."""
        combine = self.combine[0]
        plain = (Operand(0, self.dtype), Operand(1, self.dtype))
        return combine.kind if len(self.combine) == 1 and isinstance(combine, Op) and combine.args == plain else None

    @cached_property
    def size(self) -> int:
        """The number of its terms, at the hints."""
        return math.prod(axis.hint for axis in self.axes)

    @property
    def is_open(self) -> bool:
        return any(axis.is_open for axis in self.axes)


@dataclass(frozen=True, eq=False)
class Sweep(Expr):
    """A stage's whole body, which visits the terms of a reduction in an order of its own. `sweeps.py` has the kinds."""

    kind: str
    reduction: Reduce
    args: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.reduction, *self.args)

    @property
    def dtype(self) -> DType:
        return INDEX if self.kind == "sort" else self.reduction.dtype

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.reduction.axes

    @property
    def place(self) -> Axis | None:
        """The stage's axis along which one sweep gives all results. None if it gives only one."""
        return self.args[0] if self.kind != "segment" and isinstance(self.args[0], Axis) else None

    @property
    def count(self) -> Size:
        """The results of one sweep."""
        return self.place.extent if self.place else 1


def const(value: Scalar, dtype: DType) -> Const:
    """The constant of that type nearest to `value`."""
    if not isinstance(value, int | float | np.bool_ | np.integer | np.floating):
        raise DefinitionError(f"A constant must be a number, not {type(value).__name__}.")
    if isinstance(value, int) and value.bit_length() > 1023:
        raise DefinitionError(f"A constant of {value.bit_length()} bits fits no type.")
    if dtype.is_integer and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise DefinitionError(f"The constant {value} does not fit {dtype}. Widen the other operand with .astype().")
    with np.errstate(over="ignore"):
        return Const(np.dtype(dtype).type(value).item(), dtype)


def index(value: Size) -> Const | Extent:
    return Extent(value) if isinstance(value, Dim) else Const(int(value), INDEX)


def size_of(expr: Expr) -> Size | None:
    """The inverse of `index`."""
    if isinstance(expr, Const) and expr.dtype == INDEX:
        return int(expr.value)
    return expr.size if isinstance(expr, Extent) else None


@lru_cache(maxsize=1 << 12)
def open_sizes(root: Expr) -> tuple[Dim, ...]:
    """Those that its value depends on: as values, or as the extents of its axes."""
    axes = [axis for node in walk(root) for axis in getattr(node, "axes", ())]
    sizes = (node.extent if isinstance(node, Axis) else size_of(node) for node in (*axes, *walk(root)))
    return tuple(dict.fromkeys(size for size in sizes if isinstance(size, Dim)))


def op(kind: str, *args: Expr) -> Op:
    """An operation whose type follows from its operands."""
    return Op(kind, args, BOOL if kind in COMPARISONS else args[-1].dtype)


def combined(reduce: Reduce, left: Sequence[Expr], right: Sequence[Expr]) -> tuple[Expr, ...]:
    """The reducer, applied to these operands."""
    operands = {Operand(n, each.dtype): each for n, each in enumerate((*left, *right))}
    return tuple(substitute(each, operands) for each in reduce.combine)


def jumps(node: Expr) -> bool:
    """Whether the smallest change of a floating-point operand can change the result by a whole step."""
    if not isinstance(node, Op) or not node.args[0].dtype.is_float:
        return False
    return node.kind in _JUMPS or (node.kind == "cast" and not node.dtype.is_float)


def cast(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.dtype == dtype else Op("cast", (expr,), dtype)


@lru_cache(maxsize=1 << 12)
def walk(root: Expr) -> tuple[Expr, ...]:
    """Every distinct node under `root`, children before parents."""
    return post_order([root], lambda node: node.children)


@lru_cache(maxsize=1 << 12)
def loads(root: Expr) -> tuple[Load, ...]:
    return tuple(node for node in walk(root) if isinstance(node, Load))


def with_children(node: Expr, children: tuple[Expr, ...]) -> Expr:
    match node:
        case _ if children == node.children:
            return node
        case Load():
            return Load(node.buffer, children, node.type)
        case Op():
            return Op(node.kind, children, node.type)
        case Reduce():
            return Reduce(children, node.axes, node.combine, node.identity, node.pick)
        case Sweep() if isinstance(children[0], Reduce):
            return Sweep(node.kind, children[0], children[1:])
    raise AssertionError(node)


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every node, bottom up."""
    done: dict[Expr, Expr] = {}
    for node in walk(root):
        done[node] = rule(with_children(node, tuple(done[child] for child in node.children)))
    return done[root]


def substitute(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """Replace nodes, all at once."""
    done: dict[Expr, Expr] = {}
    for node in walk(root):
        done[node] = values.get(node) or with_children(node, tuple(done[child] for child in node.children))
    return done[root]
