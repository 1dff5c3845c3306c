"""The meaning of an expression: its values on a grid of points, by NumPy."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.dag import Buffer
from autosched.te.dtype import FLOAT32, DType
from autosched.te.words import in_words


def _erf(x: np.ndarray) -> Any:
    if x.size < 1 << 16:  # not worth importing SciPy for
        return np.vectorize(math.erf, otypes=[x.dtype])(x)
    from scipy.special import erf

    return erf(x)


def _cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    if dtype.is_half or DType(x.dtype.name).is_half:
        x = x.astype(FLOAT32)
    if x.dtype.kind == "f" and dtype.is_integer:  # NumPy leaves these undefined: we saturate, and NaN gives 0
        limits = np.iinfo(dtype)
        x = np.nan_to_num(x.astype("float64"))
        return np.where(x >= limits.max, limits.max, np.clip(x, limits.min, np.nextafter(limits.max, 0)).astype(dtype))
    return x.astype(dtype)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "floordiv": np.floor_divide,
    "mod": np.mod, "min": np.minimum, "max": np.maximum, "power": np.power,
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "neg": np.negative, "abs": np.abs, "select": np.where,
    "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "erf": _erf, "sin": np.sin, "cos": np.cos,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "floor": np.floor, "ceil": np.ceil, "round": np.rint, "trunc": np.trunc,
}  # fmt: skip


def apply(kind: str, args: list[np.ndarray], dtype: DType) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(_cast(args[0], dtype) if kind == "cast" else OPERATIONS[kind](*args), dtype)


class Grid:
    """Each axis is one dimension of every value; a value that does not depend on it has extent 1 there."""

    def __init__(
        self, ranges: Mapping[ir.Axis, range], arrays: Mapping[str, np.ndarray], buffers: Mapping[str, Buffer]
    ) -> None:
        self.ranges, self.arrays, self.buffers = ranges, arrays, buffers
        self.values: dict[ir.Expr, np.ndarray] = {}
        self._zeros: dict[ir.Expr, np.ndarray | None] = {}

    def value(self, node: ir.Expr) -> np.ndarray:
        if node not in self.values:
            self.values[node] = self._compute(node)
        return self.values[node]

    def literal_zero(self, node: ir.Expr) -> np.ndarray | None:
        """Where a factor is a table's zero or a padding branch's, and so removes its term. Code may keep the latter."""
        if node not in self._zeros:
            self._zeros[node] = self._find_zero(node)
        return self._zeros[node]

    def _find_zero(self, node: ir.Expr) -> np.ndarray | None:
        match node:
            case ir.Load(buffer=name) if self.buffers[name].role == "table":
                return np.asarray(self.value(node) == 0)
            case ir.Op(kind="select", args=(test, _, ir.Const(value=0))) if not ir.loads(test):
                return np.asarray(~self.value(test))
            case ir.Op(kind="select", args=(test, ir.Const(value=0), _)) if not ir.loads(test):
                return self.value(test)
            case ir.Op(kind="mul", args=(a, b)):
                left, right = self.literal_zero(a), self.literal_zero(b)
                return right if left is None else left if right is None else np.asarray(left | right)
        return None

    def _compute(self, node: ir.Expr) -> np.ndarray:
        match node:
            case ir.Const():
                return np.full((1,) * len(self.ranges), node.value, node.dtype)
            case ir.Axis():
                span = self.ranges[node]
                return np.arange(span.start, span.stop).reshape([-1 if axis is node else 1 for axis in self.ranges])
            case ir.Load():
                return self._load(node)
            case ir.Op():
                result = apply(node.kind, [self.value(arg) for arg in node.args], node.dtype)
                zero = self.literal_zero(node) if node.kind == "mul" else None
                return result if zero is None else np.where(zero, result.dtype.type(0), result)
        raise AssertionError(node)

    def _load(self, load: ir.Load) -> np.ndarray:
        array = self.arrays[load.buffer]
        if load.dtype.itemsize > array.itemsize:
            array, load = np.ascontiguousarray(array).view(load.dtype), in_words(self.buffers[load.buffer], load)[1]
        if not array.size:  # so the load is in a branch that is not taken
            return np.zeros((1,) * len(self.ranges), array.dtype)
        view = self._view(load, array)
        if view is not None:
            return view
        # A position outside belongs to a branch that is not taken.
        positions = [np.clip(self.value(each), 0, n - 1) for each, n in zip(load.indices, array.shape, strict=True)]
        return np.asarray(array[tuple(positions)])

    def _view(self, load: ir.Load, array: np.ndarray) -> np.ndarray | None:
        """An affine access that stays inside needs no copy."""
        first = []
        strides = dict.fromkeys(self.ranges, 0)
        for each, extent, stride in zip(load.indices, array.shape, array.strides, strict=True):
            form = linear(each)
            if not form.is_affine:
                return None
            terms = [(axis, c) for axis in self.ranges if (c := form.coefficient(axis))]
            ends = [(c * self.ranges[axis][0], c * self.ranges[axis][-1]) for axis, c in terms]
            if form.offset + sum(map(min, ends)) < 0 or form.offset + sum(map(max, ends)) >= extent:
                return None
            first.append(form.offset + sum(start for start, _ in ends))
            for axis, c in terms:
                strides[axis] += c * stride
        shape = [len(self.ranges[axis]) if stride else 1 for axis, stride in strides.items()]
        onwards: tuple[Any, ...] = (*(slice(start, None) for start in first), ...)
        corner = array[onwards]
        return as_strided(corner, shape, list(strides.values()), writeable=False)
