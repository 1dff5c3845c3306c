"""Index expressions as linear forms, and the range of values that they take.

The arithmetic on terms takes any kind of atom. The emitter uses it with values of generated code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from autosched.te import dim
from autosched.te.dim import Interval as Interval, Size
from autosched.te.ir import INDEX, Axis, Const, Expr, Extent, Load, Op, index, op, open_sizes, walk

UNBOUNDED: Interval = (-math.inf, math.inf)

Atom = TypeVar("Atom")
Terms = tuple[tuple[Atom, int], ...]
"""Atoms, each with its coefficient."""


def collect(terms: Iterable[tuple[Atom, int]]) -> Terms[Atom]:
    """Add up the terms of each atom, and drop those that cancel."""
    sums: dict[Atom, int] = {}
    for atom, coefficient in terms:
        sums[atom] = sums.get(atom, 0) + coefficient
    return tuple([term for term in sums.items() if term[1]])


def scale(terms: Terms[Atom], factor: int) -> Terms[Atom]:
    return terms if factor == 1 else tuple([(atom, c * factor) for atom, c in terms if factor])


def divide(terms: Terms[Atom], divisor: int) -> tuple[Terms[Atom], Terms[Atom]]:
    """The quotients of the terms that are multiples of the divisor, and the other terms."""
    whole = tuple((atom, c // divisor) for atom, c in terms if c % divisor == 0)
    return whole, tuple((atom, c) for atom, c in terms if c % divisor)


def interval(terms: Terms[Atom], offset: int, range_of: Callable[[Atom], Interval]) -> Interval:
    low: float = offset
    high: float = offset
    for atom, coefficient in terms:
        least, most = range_of(atom)
        low += coefficient * (least if coefficient > 0 else most)
        high += coefficient * (most if coefficient > 0 else least)
    return low, high


@dataclass(frozen=True, slots=True)
class Linear:
    """`offset + sum(coefficient * atom)`. An atom is an axis, an open size, or any expression that is not linear."""

    terms: Terms[Expr] = ()
    offset: int = 0

    def __add__(self, other: Linear) -> Linear:
        return Linear(collect(self.terms + other.terms), self.offset + other.offset)

    def __mul__(self, factor: int) -> Linear:
        return Linear(scale(self.terms, factor), self.offset * factor)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    @property
    def is_affine(self) -> bool:
        return all(isinstance(atom, Axis | Extent) for atom, _ in self.terms)

    def coefficient(self, atom: Expr) -> int:
        return dict(self.terms).get(atom, 0)

    def expr(self) -> Expr:
        total: Expr | None = None
        parts = [(atom if abs(c) == 1 else op("mul", atom, index(abs(c))), c) for atom, c in self.terms]
        for part, sign in [*parts, *([(index(abs(self.offset)), self.offset)] if self.offset else [])]:
            if total is None:
                total = part if sign > 0 else op("neg", part) if self.terms else index(self.offset)
            else:
                total = op("add" if sign > 0 else "sub", total, part)
        return total or index(0)


@lru_cache(maxsize=1 << 14)
def linear(expr: Expr) -> Linear:
    """The linear form of an index, with every division and remainder that its axes' ranges decide folded away."""
    match expr:
        case Const(value=int(value)):
            return Linear((), value)
        case Axis(extent=1):
            return Linear()
        case Extent(size=size):
            terms = tuple((index(dim.polynomial([(monomial, 1)])), c) for monomial, c in size.terms if monomial)
            return Linear(terms, dict(size.terms).get((), 0))
        case _ if expr.dtype != INDEX:
            pass
        case Op(kind="add", args=(a, b)):
            return linear(a) + linear(b)
        case Op(kind="sub", args=(a, b)):
            return linear(a) - linear(b)
        case Op(kind="neg", args=(a,)):
            return linear(a) * -1
        case Op(kind="mul", args=(a, b)) if not linear(b).terms:
            return linear(a) * linear(b).offset
        case Op(kind="mul", args=(a, b)) if not linear(a).terms:
            return linear(b) * linear(a).offset
        case Op(kind="floordiv" | "mod" as kind, args=(a, b)) if not linear(b).terms and linear(b).offset > 0:
            return _divide(kind, linear(a), linear(b).offset)
    return Linear(((expr, 1),))


def of_size(size: Size) -> Linear:
    return linear(index(size))


def fold_division(node: Expr) -> Expr:
    """A rule for `ir.rewrite` that simplifies the divisions and remainders of indices."""
    divides = isinstance(node, Op) and node.kind in ("floordiv", "mod") and node.dtype == INDEX
    return linear(node).expr() if divides else node


def flat_index(indices: Sequence[Expr], strides: Sequence[int]) -> Linear:
    """An element's offset in its buffer."""
    return sum((linear(each) * stride for each, stride in zip(indices, strides, strict=True)), Linear())


def _divide(kind: str, dividend: Linear, divisor: int) -> Linear:
    quotients, others = divide(dividend.terms, divisor)
    whole, rest = Linear(quotients), Linear(others, dividend.offset)
    low, high = bounds(rest)
    if math.isfinite(low) and math.isfinite(high) and low // divisor == high // divisor:
        quotient = Linear((), int(low // divisor))
        return whole + quotient if kind == "floordiv" else rest - quotient * divisor
    atom = Linear(((op(kind, rest.expr(), index(divisor)), 1),))
    return whole + atom if kind == "floordiv" else atom


@lru_cache(maxsize=1 << 14)
def reads_data(expr: Expr) -> bool:
    return any(isinstance(node, Load) for node in walk(expr))


def inequalities(condition: Expr, holds: bool = True) -> tuple[list[Linear], bool]:
    """Forms that are >= 0 wherever `condition == holds`, and whether together they say all that it says."""
    match condition:
        case Op(kind="not", args=(inner,)):
            return inequalities(inner, not holds)
        case Op(kind="and" | "or" as kind, args=(a, b)) if (kind == "and") == holds:
            (left, left_exact), (right, right_exact) = inequalities(a, holds), inequalities(b, holds)
            return left + right, left_exact and right_exact
        case Op(kind="lt" | "le" | "eq" | "ne" as kind, args=(a, b)) if a.dtype == INDEX and not reads_data(condition):
            gap = linear(b) - linear(a)
            if kind in ("lt", "le"):
                gap += Linear((), -1 if kind == "lt" else 0)
                return [gap if holds else Linear((), -1) - gap], True
            if (kind == "eq") == holds:
                return [gap, gap * -1], True
    return [], False


def bounds(form: Linear, facts: Sequence[Linear] = ()) -> Interval:
    """An interval that holds every value of `form` at the points where all `facts` are >= 0."""
    low, high = _sum_of_atoms(form, facts)
    for fact in facts:
        atom, coefficient = fact.terms[0] if fact.terms else (None, 0)
        if atom is not None and (share := form.coefficient(atom)) and share % coefficient == 0:
            times = share // coefficient  # form = rest + times * fact
            rest = _sum_of_atoms(form - fact * times, ())
            low, high = (max(low, rest[0]), high) if times > 0 else (low, min(high, rest[1]))
    return low, high


def _sum_of_atoms(form: Linear, facts: Sequence[Linear]) -> Interval:
    return interval(form.terms, form.offset, lambda atom: _atom_bounds(atom, tuple(facts)))


@lru_cache(maxsize=1 << 14)
def _atom_bounds(atom: Expr, facts: tuple[Linear, ...]) -> Interval:
    match atom:
        case Axis(extent=extent):
            return 0, dim.interval(extent)[1] - 1
        case Extent(size=size):
            return dim.interval(size)
        case Op(kind="mul", args=(a, Extent(size=size))) | Op(kind="mul", args=(Extent(size=size), a)):
            return dim.times(bounds(linear(a), facts), dim.interval(size))
        case Op(kind="floordiv" | "mod" as kind, args=(a, Const(value=int(divisor)))) if divisor > 0:
            low, high = bounds(linear(a), facts)
            if kind == "mod":
                return 0, divisor - 1
            return low // divisor if low > -math.inf else low, high // divisor if high < math.inf else high
        case Op(kind="min" | "max" | "select" as kind, args=(*_, a, b)):
            (a_low, a_high), (b_low, b_high) = bounds(linear(a), facts), bounds(linear(b), facts)
            low = max(a_low, b_low) if kind == "max" else min(a_low, b_low)
            return low, min(a_high, b_high) if kind == "min" else max(a_high, b_high)
    return UNBOUNDED


def never_negative(form: Linear, facts: Sequence[Linear] = ()) -> bool:
    """Whether that provably holds at the points where all `facts` are >= 0, whatever the open sizes are."""
    if bounds(form, facts)[0] >= 0:
        return True
    if not any(open_sizes(atom) for atom, _ in form.terms):
        return False
    shares = [(fact, form.coefficient(atom) // c) for fact in facts for atom, c in fact.terms]
    rests = [form, *(form - fact * times for fact, times in shares if times > 0)]
    return any((least := size_bound(rest, -1)) is not None and dim.never_negative(least) for rest in rests)


def size_bound(form: Linear, side: int) -> Size | None:
    """A lower bound of the form for the side -1, and an upper one for 1, in terms of the open sizes."""
    total: Size = form.offset
    for atom, coefficient in form.terms:
        if (end := _atom_end(atom, side if coefficient > 0 else -side)) is None:
            return None
        total += coefficient * end
    return total


def _atom_end(atom: Expr, side: int) -> Size | None:
    match atom:
        case Axis(extent=extent):
            return extent - 1 if side > 0 else 0
        case Extent(size=size):
            return size
        case Op(kind="mul", args=(a, Extent(size=size))) | Op(kind="mul", args=(Extent(size=size), a)):
            return None if (end := size_bound(linear(a), side)) is None or not dim.never_negative(size) else end * size
        case Op(kind="floordiv", args=(a, Const(value=int(divisor)))) if divisor > 0:
            return None if (end := size_bound(linear(a), side)) is None else end // divisor
        case Op(kind="min" | "max" as kind, args=args):
            ends = [end for each in args if (end := size_bound(linear(each), side)) is not None]
            if len(ends) == 2:
                return dim.FUNCTIONS[kind](*ends)
            return ends[0] if ends and (kind == "min") == (side > 0) else None
    number = _atom_bounds(atom, ())[side > 0]
    return int(number) if math.isfinite(number) else None


def within(expr: Expr, extent: Size, facts: Sequence[Linear] = ()) -> bool:
    """Whether the index provably stays in `range(extent)`."""
    form = linear(expr)
    if isinstance(extent, int) and not open_sizes(expr):
        low, high = bounds(form, facts)
        return low >= 0 and high < extent
    return never_negative(form, facts) and never_negative(of_size(extent - 1) - form, facts)
