"""The values of open sizes. They depend on no loop, so the builder computes them once, on entry."""

from collections.abc import Mapping
from functools import reduce

from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value, const
from autosched.te import dim, ir
from autosched.te.dim import Size, Symbol
from autosched.te.dtype import INT64

_LARGEST = ir.MAX_ELEMENTS << 4  # No size that matters to an address is larger.


class SizeValues:
    def __init__(self, fn: Function, slots: Mapping[Symbol, int]) -> None:
        self._fn = fn
        self._atoms: dict[dim.Atom, Value] = {
            symbol: fn.load(fn.advance(fn.parameters[0], const(slot), INT64), INT64) for symbol, slot in slots.items()
        }
        self._values: dict[Size, Value] = {}

    def index(self, size: Size) -> Index:
        """Its constant and its common factor stay symbolic."""
        offset = dict(dim.terms_of(size)).get((), 0)
        factor = dim.common_factor(size - offset)
        return Index(offset, ((self.value((size - offset) // factor), factor),) if factor else ())

    def value(self, size: Size) -> Value:
        if isinstance(size, int):
            return const(size)
        if size not in self._values:
            fn = self._fn
            products = [(reduce(self._times, map(self._atom, m)) if m else const(1), c) for m, c in size.terms]
            value = self._values[size] = reduce(self._plus, (fn.times(*each) for each in products))
            low, high = dim.interval(size)
            low = max(low, 0) if dim.never_negative(size) else low
            fn.remember(("range", value), (max(low, -_LARGEST), min(high, _LARGEST)), level=0)
        return self._values[size]

    def _plus(self, a: Value, b: Value) -> Value:
        return self._fn.binary("add", a, b)

    def _times(self, a: Value, b: Value) -> Value:
        return self._fn.binary("mul", a, b)

    def _atom(self, atom: dim.Atom) -> Value:
        if atom not in self._atoms:
            assert isinstance(atom, dim.Function)
            a, b = map(self.value, atom.args)
            self._atoms[atom] = (
                self._divide(a, b) if atom.kind == "floordiv" else self._fn.intrinsic(f"s{atom.kind}", a, b)
            )
        return self._atoms[atom]

    def _divide(self, a: Value, b: Value) -> Value:
        """Rounded down, and zero for a divisor of zero."""
        fn, zero = self._fn, const(0)
        if b.known and int(b.known).bit_count() == 1:
            return fn.binary("ashr", a, const(int(b.known).bit_length() - 1))
        undefined = fn.binary("icmp eq", b, zero)
        b = fn.select(undefined, const(1), b)
        rest = fn.binary("srem", a, b)
        too_high = fn.all_of([fn.binary("icmp ne", rest, zero), fn.binary("icmp slt", fn.binary("xor", rest, b), zero)])
        return fn.select(
            undefined, zero, fn.binary("sub", fn.binary("sdiv", a, b), fn.convert("zext", too_high, INT64))
        )
