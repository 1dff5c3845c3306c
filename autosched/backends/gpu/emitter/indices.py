"""Indices as sums of values. They stay sums until they are used, so that unrolled points differ by a constant."""

from __future__ import annotations

import math
from dataclasses import dataclass

from autosched.backends.gpu.emitter.writer import Value, Writer, constant, integer_literal, is_narrow
from autosched.te import affine, dim, ir
from autosched.te.affine import Interval, Terms
from autosched.te.dtype import BOOL


@dataclass(frozen=True, slots=True)
class Index:
    terms: Terms[Value] = ()
    offset: int = 0

    @staticmethod
    def of(value: Value) -> Index:
        return Index(((value, 1),)) if value.known is None else Index((), int(value.known))

    def __add__(self, other: Index) -> Index:
        terms = affine.collect(self.terms + other.terms) if self.terms and other.terms else self.terms or other.terms
        return Index(terms, self.offset + other.offset)

    def __mul__(self, factor: int) -> Index:
        return Index(affine.scale(self.terms, factor), self.offset * factor)

    @property
    def range(self) -> Interval:
        return affine.interval(self.terms, self.offset, lambda value: value.range)

    @property
    def step(self) -> int:
        """Its values lie multiples of this apart; 0 if it has only one."""
        return math.gcd(*(coefficient for _, coefficient in self.terms))


def _base(writer: Writer, terms: Terms[Value]) -> Value:
    if len(terms) == 1 and terms[0][1] == 1:
        return terms[0][0]
    most = sum(abs(c) * max(map(abs, value.range)) for value, c in terms)
    cast = "" if is_narrow((0, most)) else "(i64)"
    parts = (f"{cast}{value}" + f" * {integer_literal(c)}" * (c != 1) for value, c in terms)
    return writer.let(" + ".join(parts), ir.INDEX, *(value for value, _ in terms), within=Index(terms).range)


def text_of(writer: Writer, index: Index) -> str:
    if not index.terms:
        return integer_literal(index.offset)
    base = _base(writer, index.terms)
    if not index.offset:
        return base.text
    cast = "(i64)" * (is_narrow(base.range) and not is_narrow(index.range))
    return f"{cast}{base} {'+' if index.offset > 0 else '-'} {abs(index.offset)}"


def value_of(writer: Writer, index: Index) -> Value:
    if not index.terms:
        return constant(index.offset, ir.INDEX)
    if not index.offset:
        return _base(writer, index.terms)
    return writer.let(text_of(writer, index), ir.INDEX, *(value for value, _ in index.terms), within=index.range)


def multiply(writer: Writer, a: Index, b: Index) -> Index:
    """Term by term, which keeps the constants apart and common factors in sight."""
    product = Index(a.terms) * b.offset + Index(b.terms) * a.offset + Index((), a.offset * b.offset)
    if a.terms and b.terms:
        x, y = (_base(writer, affine.divide(each.terms, each.step)[0]) for each in (a, b))
        within = dim.times(x.range, y.range)
        both = writer.let(f"{'(i64)' * (not is_narrow(within))}{x} * {y}", ir.INDEX, x, y, within=within)
        product += Index.of(both) * (a.step * b.step)
    return product


def divide(writer: Writer, kind: str, dividend: Index, divisor: int) -> Index:
    """The "floordiv" or the "mod" by a positive constant."""
    quotients, others = affine.divide(dividend.terms, divisor)
    whole, rest = Index(quotients, dividend.offset // divisor), Index(others, dividend.offset % divisor)
    if (low := rest.range[0]) > -math.inf and (shift := int(low // divisor)):
        whole, rest = whole + Index((), shift), rest + Index((), -shift * divisor)
    low, high = rest.range
    if low >= 0 and high < divisor:
        return whole if kind == "floordiv" else rest
    if (common := math.gcd(rest.step, divisor)) > 1:  # so that the lanes of a vector share their quotient
        reduced = Index(affine.divide(rest.terms, common)[0], rest.offset // common)
        part = divide(writer, kind, reduced, divisor // common)
        return whole + part if kind == "floordiv" else part * common + Index((), rest.offset % common)
    x, k = value_of(writer, rest), integer_literal(divisor)
    unsigned = f"({'u32' if is_narrow(x.range) else 'u64'}){x}"
    if kind == "mod":
        text = f"{unsigned} % {k}" if low >= 0 else f"({x} % {k} + {k}) % {k}"
        return Index.of(writer.let(text, ir.INDEX, x, within=(0, divisor - 1)))
    text = f"{unsigned} / {k}" if low >= 0 else f"{x} / {k} - ({x} % {k} < 0)"
    within = 0 if low >= 0 else -math.inf, high // divisor if high < math.inf else high
    return whole + Index.of(writer.let(text, ir.INDEX, x, within=within))


def compare(writer: Writer, kind: str, gap: Index) -> Value:
    """`0 kind gap`. Without its common factor, a test is the same for all lanes of a vector where it can be."""
    gap += Index((), -(kind == "lt"))
    (low, high), step = gap.range, gap.step or 1
    if kind in ("eq", "ne"):
        if low > 0 or high < 0 or gap.offset % step or not gap.terms:
            return constant((low == high == 0) == (kind == "eq"), BOOL)
    elif low >= 0 or high < 0:
        return constant(low >= 0, BOOL)
    base = _base(writer, affine.divide(gap.terms, step)[0])
    relation = {"eq": "==", "ne": "!="}.get(kind, ">=")
    return writer.let(f"{base} {relation} {integer_literal(-(gap.offset // step))}", BOOL, base)
