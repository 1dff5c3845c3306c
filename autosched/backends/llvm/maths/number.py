"""A value in generated code with Python's operators, so that formulas read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value, const
from autosched.te.dtype import FLOAT32, FLOAT64, INT32, INT64, DType

_SAME_WIDTH = {FLOAT32: INT32, INT32: FLOAT32, FLOAT64: INT64, INT64: FLOAT64}


def _operator(floating: str, integer: str = "", swap: bool = False) -> Callable[[Number, Number | float], Number]:
    def method(self: Number, other: Number | float) -> Number:
        a, b = self.value, self.like(other).value
        opcode = floating if a.dtype.is_float else integer
        return Number(self.fn, self.fn.binary(opcode, *((b, a) if swap else (a, b))))

    return method


@dataclass(frozen=True, eq=False, slots=True)
class Number:
    """Each operator rounds once, as written: LLVM may fuse `fma` and nothing else. A comparison with NaN is false."""

    fn: Function
    value: Value

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __gt__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ogt", "icmp sgt")
    __le__, __ge__ = _operator("fcmp ole", "icmp sle"), _operator("fcmp oge", "icmp sge")
    equals = _operator("fcmp oeq", "icmp eq")

    def __neg__(self) -> Number:
        return Number(self.fn, self.fn.pure(f"fneg {self.value}", self.dtype, self.value.lanes, self.value))

    def __abs__(self) -> Number:
        return self.intrinsic("fabs")

    def __invert__(self) -> Number:
        return self ^ -1

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def width(self) -> int:
        return self.dtype.bits

    @property
    def fraction_bits(self) -> int:
        return 23 if self.width == 32 else 52

    @property
    def bias(self) -> int:
        return 127 if self.width == 32 else 1023

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to a whole one, which then stands in the low bits of the sum."""
        return 1.5 * 2.0**self.fraction_bits

    def like(self, other: Number | float) -> Number:
        return other if isinstance(other, Number) else Number(self.fn, const(other, self.dtype, self.value.lanes))

    def intrinsic(self, name: str, *others: Number | float) -> Number:
        return Number(self.fn, self.fn.intrinsic(name, self.value, *(self.like(each).value for each in others)))

    def fma(self, factor: Number | float, addend: Number | float) -> Number:
        """Fused only where the processor can, so no formula may depend on it."""
        return self.intrinsic("fmuladd", factor, addend)

    def polynomial(self, coefficients: Sequence[float]) -> Number:
        """The constant term comes first."""
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.fma(self, coefficient)
        return total

    @property
    def fills_avx512_register(self) -> bool:
        return self.value.lanes * self.width == 512 == 8 * self.fn.source.register_bytes

    def scaled(self, exponent: Number, vanishes: Number) -> Number:
        """Times 2**exponent in one instruction, which skips the lanes that vanish. It must fill an AVX-512 register."""
        fn, value, kept = self.fn, self.value, (~vanishes).value
        mask = fn.pure(f"bitcast {kept} to i{value.lanes}", DType(f"int{value.lanes}"), 1, kept)
        name, usual_rounding = f"llvm.x86.avx512.mask.scalef.p{'s' if self.width == 32 else 'd'}.512", const(4, INT32)
        arguments = [value, exponent.value, self.like(0).value, mask, usual_rounding]
        return Number(fn, fn.call(name, arguments, value.dtype, value.lanes, pure=True))

    def reinterpreted(self) -> Number:
        """A float's bits as an integer, or the other way round."""
        return Number(self.fn, self.fn.convert("bitcast", self.value, _SAME_WIDTH[self.dtype]))

    def to(self, dtype: DType) -> Number:
        if dtype == self.dtype:
            return self
        return Number(self.fn, self.fn.convert("fpext" if dtype == FLOAT64 else "fptrunc", self.value, dtype))

    def with_sign_of(self, other: Number) -> Number:
        return self.intrinsic("copysign", other)

    def at_most(self, limit: float) -> Number:
        """Keeps a NaN, in one instruction."""
        return self.intrinsic("minimum", limit) if self.fn.source.isa == "neon" else where(self > limit, limit, self)

    def at_least(self, limit: float) -> Number:
        return self.intrinsic("maximum", limit) if self.fn.source.isa == "neon" else where(self < limit, limit, self)

    def clamped(self, low: float, high: float) -> Number:
        return self.at_least(low).at_most(high)

    def halves(self) -> tuple[Number, Number]:
        """Two float64 values of 26 and 27 bits that add up to this one. Short factors give exact products."""
        high = (self.reinterpreted() & -(1 << 27)).reinterpreted()
        return high, self - high


def where(test: Number, then: Number | float, otherwise: Number) -> Number:
    return Number(test.fn, test.fn.select(test.value, otherwise.like(then).value, otherwise.value))


def repeat(body: Callable[..., tuple[Number, Sequence[Number]]], *carried: Number) -> list[Number]:
    """A do-while loop that goes on while the first result of `body` holds in any lane."""
    fn = carried[0].fn

    def once(values: list[Value]) -> tuple[Value, list[Value]]:
        again, following = body(*(Number(fn, each) for each in values))
        return fn.any_lane(again.value), [each.value for each in following]

    return [Number(fn, each) for each in fn.repeat(once, [each.value for each in carried])]


def exact_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def exact_product(a: Number, b: Number) -> tuple[Number, Number]:
    """The rounded float64 product, and what the rounding lost, to about 100 bits."""
    (a_high, a_low), (b_high, b_low) = a.halves(), b.halves()
    product = a * b
    return product, a_low.fma(b_low, a_low.fma(b_high, a_high.fma(b_low, a_high.fma(b_high, -product))))
