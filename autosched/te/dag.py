"""A definition in canonical form: buffers, and the stages that compute them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from autosched.errors import printable
from autosched.te import sweeps
from autosched.te.dim import Size, hint, is_fixed, product
from autosched.te.dtype import DType
from autosched.te.ir import Axis, Expr, Op, Reduce, Scalar, Sweep, loads, walk
from autosched.te.running import running


def dense_strides(shape: tuple[Size, ...]) -> tuple[Size, ...]:
    return tuple(product(shape[dim + 1 :]) for dim in range(len(shape)))


@dataclass(frozen=True, slots=True)
class Buffer:
    """Its `size`, `span` and `nbytes` are numbers: those at the hints, where it is open."""

    name: str
    """Canonical: it follows from the buffer's place in the definition."""
    shape: tuple[Size, ...]
    dtype: DType
    role: str
    """An argument is "input", "constant" or "output"; the others are "temp" or "table"."""
    strides: tuple[Size, ...]
    """In elements."""
    label: str = field(default="", compare=False)
    """The user's name for it, for display alone."""
    values: tuple[Scalar, ...] = ()
    """A table's elements, in row-major order."""
    deferred: bool = False
    """A schedule computes it in every call, although it depends on constants alone."""

    @property
    def printed(self) -> str:
        return printable(self.label, lines=False)

    @property
    def is_open(self) -> bool:
        return not is_fixed(*self.shape, *self.strides)

    @property
    def hinted_shape(self) -> tuple[int, ...]:
        return tuple(map(hint, self.shape))

    @property
    def hinted_strides(self) -> tuple[int, ...]:
        return tuple(map(hint, self.strides))

    @property
    def size(self) -> int:
        return math.prod(self.hinted_shape)

    @property
    def span(self) -> int:
        """Elements from the first to one past the last."""
        dims = zip(self.hinted_shape, self.hinted_strides, strict=True)
        return 1 + sum((extent - 1) * stride for extent, stride in dims) if self.size else 0

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.span * self.itemsize

    def resized(self, change: Callable[[Size], Size]) -> Buffer:
        return replace(self, shape=tuple(map(change, self.shape)), strides=tuple(map(change, self.strides)))


@dataclass(frozen=True, slots=True)
class Stage:
    """`name[axes] = body`, at every point of the axes."""

    name: str
    axes: tuple[Axis, ...]
    body: Expr

    @property
    def size(self) -> int:
        """At the hints."""
        return math.prod(axis.hint for axis in self.axes)

    @property
    def separate_axes(self) -> tuple[Axis, ...]:
        """Those along which results are computed apart from each other: all but a sweep's place."""
        return tuple(axis for axis in self.axes if not (isinstance(self.body, Sweep) and axis is self.body.place))

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(load.buffer for load in loads(self.body)))

    @property
    def operations(self) -> int:
        """Arithmetic on data, counting a multiply-add as two."""

        def count(expr: Expr) -> int:
            indexing = {node for load in loads(expr) for each in load.indices for node in walk(each)}
            ops = [node for node in walk(expr) if isinstance(node, Op) and node not in indexing]
            return sum(
                node.kind not in ("select", "cast") and (node.dtype.is_float or bool(loads(node))) for node in ops
            )

        if found := running(self.body):
            return self.size * (count(found.term) + 1)
        if isinstance(self.body, Sweep):
            terms = math.prod(axis.hint for axis in self.separate_axes) * sweeps.terms(self.body)
            return terms * sum(count(each) + 1 for each in self.body.reduction.sources)
        if isinstance(self.body, Reduce):
            return self.size * self.body.size * sum(map(count, self.body.sources), len(self.body.sources))
        return self.size * count(self.body)
