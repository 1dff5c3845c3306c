"""Indices and conditions that stay symbolic while a tile is unrolled, so that most of them fold away."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value, const, vector
from autosched.te.affine import UNBOUNDED, Interval, Terms, collect, interval, scale
from autosched.te.dim import times
from autosched.te.dtype import BOOL, INT32, INT64

_NARROW = 1 << 30


class Index(NamedTuple):
    """`offset + (lane + sum of apart) * (number of the lane) + sum(coefficient * value)`"""

    offset: int = 0
    terms: Terms[Value] = ()
    lane: int = 0
    apart: Terms[Value] = ()
    """Only an address has it, where its lanes are an open stride apart."""

    @property
    def stride(self) -> int | None:
        """The distance between its lanes, unless only a run knows it."""
        return None if self.apart else self.lane

    @property
    def is_known(self) -> bool:
        return not self.terms and not self.lane

    def plus(self, other: Index, times: int = 1) -> Index:
        terms = collect(self.terms + scale(other.terms, times)) if other.terms else self.terms
        return Index(self.offset + other.offset * times, terms, self.lane + other.lane * times, self.apart)


class Condition(NamedTuple):
    """Every one of these indices is at least zero."""

    forms: tuple[Index, ...]


class Ranges:
    """What is known of the loop variables, and of the lanes in use."""

    def __init__(self, fn: Function, lanes: int = 1) -> None:
        self.fn = fn
        self.lanes = self.active = lanes
        self.left: Index | None = None
        """In the tail of an open axis, the elements from this vector's first to the last one. They may be none."""

    @property
    def in_use(self) -> tuple[int, Index | None]:
        return self.active, self.left

    def product(self, a: Index, b: Index) -> Index:
        """Of two indices without lanes. Each term is multiplied in its own loop."""
        terms = [(value, c * b.offset) for value, c in a.terms] + [(value, c * a.offset) for value, c in b.terms]
        for (x, c), (y, d) in itertools.product(a.terms, b.terms):
            both = self.fn.binary("mul", x, y)
            self.assume(both, *times(self.bounds(Index(0, ((x, 1),))), self.bounds(Index(0, ((y, 1),)))))
            terms.append((both, c * d))
        return Index(a.offset * b.offset, collect(terms))

    def distance(self, index: Index, lane: int) -> Index:
        """From an address's first lane to this one, or to the last that is in use if that comes before."""
        place = Index(min(lane, self.active - 1))
        if self.left is not None and self.bounds(self.left)[0] <= lane:
            last = self.value(self.left.plus(Index(-1)))
            place = Index(0, ((self.fn.intrinsic("smin", last, const(place.offset)), 1),))
        return self.product(place, Index(index.lane, index.apart))

    def assume(self, value: Value, low: float, high: float) -> Index:
        """From here to the end of the enclosing loop or branch."""
        self.fn.remember(("range", value), (low, high))
        return Index(0, ((value, 1),))

    def bounds(self, index: Index) -> Interval:
        low, high = interval(index.terms, index.offset, lambda value: self.fn.recall(("range", value)) or UNBOUNDED)
        reach = index.lane * (self.active - 1)
        return low + min(0, reach), high + max(0, reach)

    def at_least_zero(self, index: Index) -> Condition | bool:
        low, high = self.bounds(index)
        return True if low >= 0 else False if high < 0 else Condition((index,))

    def value(self, index: Index) -> Value:
        fn = self.fn
        total = None
        for value, coefficient in sorted(index.terms, key=lambda term: term[0].level):
            part = fn.times(value, coefficient)
            total = part if total is None else fn.binary("add", total, part)
        if index.apart:
            apart = fn.binary("mul", self.value(Index(index.lane, index.apart)), vector(range(self.lanes), INT64))
            rest = fn.binary("add", apart, const(index.offset))
        elif index.lane:
            rest = vector([index.offset + index.lane * lane for lane in range(self.lanes)], INT64)
        elif total is not None and not index.offset:
            return total
        else:
            rest = const(index.offset)
        return rest if total is None else fn.binary("add", total, rest)

    def truth(self, condition: Condition) -> Value:
        return self.fn.all_of(sorted(map(self._test, condition.forms), key=lambda test: (test.lanes, test.level)))

    def _test(self, form: Index) -> Value:
        varying = self.value(Index(0, form.terms))
        if not form.lane:
            return self.fn.binary("icmp sge", varying, const(-form.offset))
        limits = [-form.offset - form.lane * lane for lane in range(self.lanes)]
        if not form.terms:
            return vector([limit <= 0 for limit in limits], BOOL)
        if max(map(abs, limits)) < _NARROW:  # then the comparison fits one register
            if max(map(abs, self.bounds(form))) >= _NARROW:
                varying = self.fn.intrinsic("smax", self.fn.intrinsic("smin", varying, const(_NARROW)), const(-_NARROW))
            return self.fn.binary("icmp sge", self.fn.convert("trunc", varying, INT32), vector(limits, INT32))
        return self.fn.binary("icmp sge", varying, vector(limits, INT64))

    def lane_mask(self) -> Value | None:
        """The lanes that hold elements, if not all do."""
        if self.left is not None:
            return self._test(self.left.plus(Index(-1, (), -1)))
        return None if self.active == self.lanes else vector([lane < self.active for lane in range(self.lanes)], BOOL)
