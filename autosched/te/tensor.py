"""What a user holds while writing a definition: values with Python's operators, and tensors."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec

import numpy as np

from autosched.errors import DefinitionError
from autosched.te import dim, ir
from autosched.te.dtype import BOOL, DTYPES, FLOAT32, FLOAT64, INT32, UINT64, DType, named

_serial = itertools.count()
P = ParamSpec("P")


def fresh(name: str) -> str:
    return f"{name}#{next(_serial)}"


def as_dtype(dtype: Any) -> DType:
    """From anything that NumPy takes for a type."""
    try:
        name = "None" if dtype is None else np.dtype(named(dtype) if isinstance(dtype, str) else dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = str(dtype)
    if name not in DTYPES:
        raise DefinitionError(f"The type {name} is not supported. Use one of {', '.join(DTYPES)}.")
    return DType(name)


def elementwise(function: Callable[P, PrimExpr]) -> Callable[P, PrimExpr]:
    """Given whole tensors, it gives a tensor. They are broadcast as in NumPy."""

    @functools.wraps(function)
    def applied(*args: Any, **named: Any) -> Any:
        operands = (*args, *named.values())
        whole = [each for each in operands if isinstance(each, Tensor) and each.extents]
        if not whole or any(isinstance(x, Row) or (isinstance(x, PrimExpr) and x.expr.free) for x in operands):
            return function(*args, **named)
        axes = tuple(ir.Axis(fresh("i"), extent) for extent in _broadcast(whole))

        def element(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            return x[[0 if n == 1 else PrimExpr(axis, weak=True) for n, axis in zip(x.extents, axes[-x.ndim :])]]

        body = function(*map(element, args), **{name: element(each) for name, each in named.items()})
        return computed(f"result of {str(whole[0].name).removeprefix('result of ')}", axes, body)

    return applied


def _broadcast(tensors: Sequence[Tensor]) -> list[dim.Size]:
    columns = [set(each) - {1} for each in itertools.zip_longest(*(x.extents[::-1] for x in tensors), fillvalue=1)]
    if any(len(each) > 1 for each in columns):
        shapes = " and ".join(f"{each.name} of shape {each.shape}" for each in tensors)
        raise DefinitionError(f"{shapes} cannot be broadcast together. Say what is meant with te.compute.")
    return [next(iter(each), 1) for each in reversed(columns)]


def computed(name: str, axes: tuple[ir.Axis, ...], thing: Any, constants: tuple[Tensor, ...] = ()) -> Tensor:
    """The tensor with this value at each point of the axes."""
    if isinstance(thing, WithInit):
        at = [PrimExpr(axis, weak=True) for axis in axes]
        thing = thing.finish([computed(f"{name}.terms", axes, each, constants)[at] for each in thing.reductions])
    body = value if (value := value_of(thing)).dtype.is_half else resolve_dtype(value)
    own = body.expr.reduction if isinstance(body.expr, ir.Sweep) else body.expr
    if any(isinstance(node, ir.Reduce) and node is not own for node in ir.walk(body.expr)):
        raise DefinitionError(f"A reduction must be the whole body of {name}. Give it a te.compute of its own.")
    if stray := body.expr.free - set(axes):
        names = ", ".join(sorted(axis.name.partition("#")[0] for axis in stray))
        raise DefinitionError(f"{name} uses the axis {names} without reducing over it. Add it to `axis=`.")
    if len(axes) + len(getattr(body.expr, "axes", ())) > ir.MAX_AXES:
        raise DefinitionError(f"{name} has more than {ir.MAX_AXES} axes, with those that it reduces over.")
    return Tensor(name, tuple(axis.extent for axis in axes), body.dtype, axes, body, layout_free=constants)


def _operator(kind: str, swap: bool = False) -> Callable[[Any, Any], PrimExpr]:
    def method(self: Any, other: Any, modulus: Any = None) -> PrimExpr:
        if modulus is not None:
            raise DefinitionError("pow() with a modulus is not supported. Use * and %.")
        return binary(kind, other, self) if swap else binary(kind, self, other)

    return method


def _refused(message: str) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        raise DefinitionError(message)

    return method


_UFUNCS = {
    "add": "radd", "subtract": "rsub", "multiply": "rmul", "divide": "rtruediv", "floor_divide": "rfloordiv",
    "remainder": "rmod", "divmod": "rdivmod", "power": "rpow", "bitwise_and": "rand", "bitwise_or": "ror",
    "bitwise_xor": "rxor", "left_shift": "rlshift", "right_shift": "rrshift", "less": "gt", "less_equal": "ge",
    "greater": "lt", "greater_equal": "le", "equal": "eq", "not_equal": "ne",
}  # fmt: skip
"""NumPy's name for each operator, and the method of its right operand."""


class Arithmetic:
    """Python's operators, for everything that stands for one value."""

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", swap=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swap=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swap=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", swap=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    __matmul__ = __rmatmul__ = _refused(
        "`@` is not supported: a definition is written element by element, as in te.sum(a[i, r] * b[r, j], axis=r)."
    )
    __len__ = _refused("A tensor expression has no len(). Use a tensor's .shape.")
    __setitem__ = _refused("A tensor cannot be assigned to. Define a new one with te.compute.")
    __iter__ = __reversed__ = _refused(
        "A tensor expression is not a list. Use te.sum, te.max or te.min over a te.reduce_axis."
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """`numpy_scalar * value` comes here, and so does `np.exp(value)`."""
        if method == "__call__" and ufunc.__name__ in _UFUNCS and operands[1] is self and not options:
            left = operands[0][()] if isinstance(operands[0], np.ndarray) else operands[0]
            return getattr(self, f"__{_UFUNCS[ufunc.__name__]}__")(left)
        raise DefinitionError(f"NumPy's {ufunc.__name__} takes no tensor expression. Use te's functions and operators.")

    def __divmod__(self, other: Any) -> tuple[PrimExpr, PrimExpr]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[PrimExpr, PrimExpr]:
        return binary("floordiv", other, self), binary("mod", other, self)

    def __round__(self, digits: int | None = None) -> PrimExpr:
        if digits not in (None, 0):
            raise DefinitionError("round() of a tensor expression takes no digits. Write te.round(x * 100) / 100.")
        return unary("round", self)

    def __floor__(self) -> PrimExpr:
        return unary("floor", self)

    def __ceil__(self) -> PrimExpr:
        return unary("ceil", self)

    def __trunc__(self) -> PrimExpr:
        return unary("trunc", self)

    def __bool__(self) -> bool:
        raise DefinitionError(
            "A tensor expression has no truth value while it is being defined. Use te.if_then_else for `if`, te.all "
            "and te.any for `and`, `or` and `a <= x < b`, and te.max and te.min for max() and min()."
        )

    def __index__(self) -> int:
        raise DefinitionError(
            "A tensor expression is not a Python number while it is being defined. Use te's functions in place of "
            "math's, te.table in place of a list or an array that it indexes, and te.reduce_axis in place of range()."
        )

    def __neg__(self) -> PrimExpr:
        return unary("neg", self)

    @elementwise
    def __pos__(self) -> PrimExpr:
        return value_of(self)

    def __abs__(self) -> PrimExpr:
        return unary("abs", self)

    def __invert__(self) -> PrimExpr:
        return unary("not", self)

    @elementwise
    def astype(self, dtype: Any) -> PrimExpr:
        value = value_of(self)
        return PrimExpr(ir.cast(value.expr, as_dtype(dtype)), value.tensors)


@dataclass(frozen=True, eq=False)
class PrimExpr(Arithmetic):
    expr: ir.Expr
    tensors: frozenset[Tensor] = frozenset()
    weak: bool = False
    """Made of axes and Python numbers only, so that it takes the type of the other operand."""

    def __post_init__(self) -> None:
        if self.expr.depth > ir.MAX_DEPTH:
            raise DefinitionError(
                f"An expression is nested more than {ir.MAX_DEPTH} deep. Use te.sum for a long sum, or split it over "
                "several te.compute stages."
            )

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    __getitem__ = __call__ = _refused("This is one element already, so it takes no more indices.")


@dataclass(frozen=True, eq=False)
class _Comparison(PrimExpr):
    """Of two tensors of rank 0, or of two sizes. A definition compares their values, and Python what they are."""

    truth: bool = field(kw_only=True)

    def __bool__(self) -> bool:
        return self.truth


class OpenExtent(PrimExpr):
    """A `te.var`, or whole-number arithmetic on some. It serves in shapes and ranges, and as a value."""

    def __eq__(self, other: object) -> Any:
        return self._compared("eq", other)

    def __ne__(self, other: object) -> Any:
        return self._compared("ne", other)

    def __hash__(self) -> int:
        return hash(self.expr)

    def __repr__(self) -> str:
        return str(ir.size_of(self.expr))

    def _compared(self, kind: str, other: object) -> Any:
        if not isinstance(other, Arithmetic | int | float | np.number | dim.Dim):
            return kind == "ne"
        value = binary(kind, self, other)
        if not isinstance(other, OpenExtent | int):
            return value
        return _Comparison(value.expr, truth=(self.expr is value_of(other).expr) == (kind == "eq"))


@dataclass(frozen=True, eq=False)
class WithInit(PrimExpr):
    """A reduction that starts from a value. The terms become a stage of their own, and `finish` brings it in."""

    reductions: Sequence[PrimExpr] = field(kw_only=True)
    finish: Callable[[Sequence[PrimExpr]], PrimExpr] = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class ReduceAxis(PrimExpr):
    axis: ir.Axis = field(kw_only=True)
    bounds: tuple[ir.Expr, ...] = field(default=(), kw_only=True)
    """Where `axis` starts and stops, if that varies."""


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Arithmetic):
    """A placeholder, a table (with `values`) or a computed tensor (with `body`). One of rank 0 is also a value."""

    name: str
    extents: tuple[dim.Size, ...]
    dtype: DType
    axes: tuple[ir.Axis, ...] = ()
    body: PrimExpr | None = None
    values: np.ndarray | None = None
    layout_free: tuple[Tensor, ...] = ()
    uid: str = field(default_factory=lambda: fresh("tensor"))

    @property
    def shape(self) -> tuple[Any, ...]:
        """Whole numbers, and where it is open, expressions of `te.var`."""
        return tuple(each if isinstance(each, int) else value_of(each) for each in self.extents)

    @property
    def ndim(self) -> int:
        return len(self.extents)

    def __bool__(self) -> bool:
        """So that `if bias:` tells a tensor from None."""
        return True

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def __eq__(self, other: object) -> Any:
        return self._compared("eq", other)

    def __ne__(self, other: object) -> Any:
        return self._compared("ne", other)

    __hash__ = object.__hash__

    def _compared(self, kind: str, other: object) -> Any:
        truth = (self is other) == (kind == "eq")
        if isinstance(other, Tensor) and not self.ndim and not other.ndim:
            value = binary(kind, self, other)
            return _Comparison(value.expr, value.tensors, truth=truth)
        return binary(kind, self, other) if isinstance(other, PrimExpr | Row | int | float | np.number) else truth

    def __call__(self, *indices: Any) -> PrimExpr:
        return self[indices]

    def __getitem__(self, key: Any) -> PrimExpr:
        indices = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(indices) < self.ndim:
            return Row(self, indices)  # type: ignore[return-value]
        if len(indices) > self.ndim:
            raise DefinitionError(f"{self.name} has {self.ndim} dimensions but was given {len(indices)} indices.")
        values = [value_of(each) for each in indices]
        for value in values:
            if not value.dtype.is_integer:
                raise DefinitionError(f"An index of {self.name} is {value.dtype}. Use // to divide, or .astype().")
        load = ir.Load(self.uid, tuple(ir.cast(value.expr, ir.INDEX) for value in values), self.dtype)
        return PrimExpr(load, _tensors(values) | {self})

    def __iter__(self) -> Any:
        raise DefinitionError(f"{self.name} is one tensor, not a list. Put it in brackets, or index it.")


@dataclass(frozen=True, eq=False)
class Row(Arithmetic):
    """A tensor with only its first indices given: the `A[i]` of `A[i][j]`."""

    tensor: Tensor
    indices: tuple[Any, ...]

    def __getitem__(self, key: Any) -> PrimExpr:
        return self.tensor[self.indices + (key if isinstance(key, tuple) else (key,))]


def value_of(thing: Any) -> PrimExpr:
    match thing:
        case PrimExpr():
            return thing
        case dim.Dim():
            return OpenExtent(ir.Extent(thing), weak=True)
        case Tensor(extents=()):
            return thing[()]
        case Tensor() | Row():
            tensor, given = (thing.tensor, len(thing.indices)) if isinstance(thing, Row) else (thing, 0)
            raise DefinitionError(f"{tensor.name} has {tensor.ndim} dimensions but was given {given} indices.")
        case bool() | np.bool_():
            return PrimExpr(ir.Const(bool(thing), BOOL))
        case int() if thing.bit_length() > 64:  # such as 10**20, which only a float can meet
            return PrimExpr(ir.const(thing, FLOAT64), weak=True)
        case int() | np.integer():
            return PrimExpr(ir.const(int(thing), UINT64 if int(thing) >> 63 > 0 else ir.INDEX), weak=True)
        case float() | np.floating():
            return PrimExpr(ir.Const(float(thing), FLOAT64), weak=True)
    raise DefinitionError(f"{thing!r:.80} cannot be part of a tensor expression. For a constant array, use te.table.")


def _tensors(values: Iterable[PrimExpr]) -> frozenset[Tensor]:
    return frozenset[Tensor]().union(*(value.tensors for value in values))


def converted(value: PrimExpr, dtype: DType) -> ir.Expr:
    if value.weak and isinstance(value.expr, ir.Const):
        return ir.const(value.expr.value, dtype)
    return ir.cast(value.expr, dtype)


def common_type(values: Sequence[PrimExpr]) -> DType:
    """Floats win over integers and the wider type over the narrower, but a weak value never widens a tensor's.

    Half floats become float32.
    """
    strong = [value.dtype for value in values if not value.weak]
    if any(value.dtype.is_float for value in values):
        return FLOAT64 if FLOAT64 in strong else FLOAT32
    if any(value.weak and not isinstance(value.expr, ir.Const) for value in values):
        strong.append(INT32 if strong else ir.INDEX)  # an axis may not fit a byte
    dtype = DType(np.result_type(*strong).name) if strong else ir.INDEX
    return INT32 if dtype == BOOL and any(value.weak for value in values) else dtype


def resolve_dtype(thing: Any) -> PrimExpr:
    """The value with a fixed type, where it was weak and would have taken that of another operand."""
    value = value_of(thing)
    return PrimExpr(converted(value, common_type([value])), value.tensors)


_ON_SIZES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, **dim.FUNCTIONS}
_ON_SIZES["mod"] = lambda a, b: a % b if dim.interval(b)[0] > 0 else a % b * dim.is_positive(b * b)


@elementwise
def binary(kind: str, left: Any, right: Any) -> PrimExpr:
    values = [value_of(left), value_of(right)]
    if kind in ("<<", ">>"):
        return _shift(kind, *values)
    if kind in _ON_SIZES and any(isinstance(value, OpenExtent) for value in values):
        sizes = [ir.size_of(value.expr) if value.weak else None for value in values]
        if None not in sizes:
            return value_of(_ON_SIZES[kind](*sizes))
    dtype = common_type(values)
    a, b = (converted(value, dtype) for value in values)
    if kind == "power" and isinstance(b, ir.Const) and b.value in range(1, 9):
        product = base = PrimExpr(a, _tensors(values))
        for _ in range(int(b.value) - 1):
            product = product * base
        return product
    if kind in ("div", "power") and not dtype.is_float:
        hint = "Use // to round down, or .astype('float32')" if kind == "div" else "Use .astype('float32')"
        raise DefinitionError(
            f"{'/' if kind == 'div' else 'power'} needs floating-point operands, not {dtype}. {hint}."
        )
    if kind in ir.BITWISE and dtype.is_float:
        raise DefinitionError(f"`{kind}` needs bool or integer operands, not {dtype}. Put comparisons in brackets.")
    if dtype == BOOL and kind in ir.ARITHMETIC:
        if kind not in ("add", "max", "mul", "min"):
            raise DefinitionError(f"`{kind}` has no meaning for bool. Use .astype('int32').")
        kind = "or" if kind in ("add", "max") else "and"
    weak = dtype == ir.INDEX and kind not in ir.COMPARISONS and all(value.weak for value in values)
    return PrimExpr(ir.op(kind, a, b), _tensors(values), weak)


def _shift(kind: str, value: PrimExpr, count: PrimExpr) -> PrimExpr:
    """As products and quotients, which the analysis of indices understands. A count out of range moves all bits out."""
    dtype = common_type([value, count])
    if not dtype.is_integer:
        raise DefinitionError(f"`{kind}` needs integer operands, not {dtype}. Use .astype('int32').")
    bits, weak = dtype.bits, value.weak and count.weak
    value = PrimExpr(converted(value, dtype), value.tensors, weak)

    def moved(value: PrimExpr, places: int) -> PrimExpr:
        if places > bits - 2:  # that power of two does not fit the type
            return moved(moved(value, bits // 2), places - bits // 2)
        return binary("mul" if kind == "<<" else "floordiv", value, 1 << places)

    emptied = value * 0 if kind == "<<" or dtype.kind == "uint" else moved(value, bits)
    if isinstance(count.expr, ir.Const):
        return moved(value, int(count.expr.value)) if 0 <= count.expr.value < bits else emptied
    for places in (1 << n for n in range(bits.bit_length() - 1)):
        value = select((count & places) != 0, moved(value, places), value)
    return select((count >= 0) & (count < bits), value, emptied)


@elementwise
def unary(kind: str, operand: Any) -> PrimExpr:
    value = value_of(operand)
    if kind == "neg" and isinstance(value, OpenExtent):
        return 0 - value
    dtype = common_type([value])
    if kind in ("floor", "ceil", "round", "trunc") and not dtype.is_float:
        return value
    if kind in ir.FUNCTIONS and not dtype.is_float:
        dtype = FLOAT32
    if dtype.is_float if kind == "not" else dtype == BOOL:
        raise DefinitionError(f"`{'~' if kind == 'not' else kind}` has no meaning for {dtype}.")
    return PrimExpr(ir.op(kind, converted(value, dtype)), value.tensors, value.weak and dtype == ir.INDEX)


@elementwise
def select(condition: Any, then: Any, otherwise: Any) -> PrimExpr:
    test, *values = (value_of(thing) for thing in (condition, then, otherwise))
    dtype = common_type(values)
    weak = dtype == ir.INDEX and all(value.weak for value in values)
    if isinstance(test.expr, ir.Const):
        chosen = values[0 if test.expr.value else 1]
        return PrimExpr(converted(chosen, dtype), chosen.tensors, weak)
    expr = ir.op("select", ir.cast(test.expr, BOOL), *(converted(value, dtype) for value in values))
    return PrimExpr(expr, _tensors([test, *values]), weak)
