"""Sizes that only a run knows: polynomials over symbols, and over quotients, minima and maxima of other sizes.

They are kept in a normal form, so `==` compares formulas, and a size that is the same in every run is an `int`.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

from autosched.errors import DefinitionError, printable

GENERIC = 997
"""The hint of a symbol that has no other: large, and no multiple of anything."""

_MOST_ELIMINATED = 8  # atoms, in one proof

Interval = tuple[float, float]  # inclusive; whole numbers, or infinite


class OpenSize(DefinitionError):
    """A size that only a run knows was used where a number is needed."""

    def __init__(self, size: object) -> None:
        super().__init__(f"The size {size} is open, so it is no Python number while a tensor is being defined.")
        self.size = size


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    hint: int = GENERIC
    """The value that the search and the estimates go by. No result depends on it."""
    least: int = 0
    most: float = math.inf

    def __str__(self) -> str:
        return printable(self.name, lines=False)

    @property
    def dim(self) -> Dim:
        return Dim((((self,), 1),))


@dataclass(frozen=True, slots=True)
class Function:
    kind: str
    """One of "floordiv", "min" and "max"."""
    a: Size
    b: Size

    def __str__(self) -> str:
        if self.kind != "floordiv":
            return f"{self.kind}({self.a}, {self.b})"
        return "//".join(str(each) if str(each).isidentifier() or is_fixed(each) else f"({each})" for each in self.args)

    @property
    def args(self) -> tuple[Size, Size]:
        return self.a, self.b


Atom = Symbol | Function
Monomial = tuple[Atom, ...]


def _operator(function: Callable[[Any, Any], Any], swap: bool = False) -> Callable[[Dim, Size], Any]:
    def method(self: Dim, other: Size) -> Any:
        if not isinstance(other, int | np.integer | Dim):
            return NotImplemented
        other = other if isinstance(other, Dim) else int(other)
        return function(other, self) if swap else function(self, other)

    return method


@lru_cache(maxsize=1 << 12, typed=True)
def _add(a: Size, b: Size) -> Size:
    return polynomial([*terms_of(a), *terms_of(b)])


def _subtract(a: Size, b: Size) -> Size:
    return _add(a, -b)


@lru_cache(maxsize=1 << 12, typed=True)
def _multiply(a: Size, b: Size) -> Size:
    return polynomial((m + n, c * d) for m, c in terms_of(a) for n, d in terms_of(b))


@lru_cache(maxsize=1 << 12, typed=True)
def floordiv(a: Size, b: Size) -> Size:
    """Common factors cancel. Any other division by zero gives zero, as in generated code."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else 0
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    if isinstance(b, Dim):
        return _atom(Function("floordiv", a, b))
    if b <= 0:
        return floordiv(-a, -b) if b else 0
    whole = polynomial((m, c // b) for m, c in terms_of(a) if not m or c % b == 0)
    rest = a - whole * b
    low, high = interval(rest)
    if math.isfinite(high - low) and low // b == high // b:
        return whole + int(low // b)
    varying = [(m, c) for m, c in terms_of(rest) if m]
    if (common := math.gcd(b, *(c for _, c in varying))) > 1:
        return whole + floordiv(polynomial((m, c // common) for m, c in terms_of(rest)), b // common)
    for term in varying:
        match term:
            case ((Function("floordiv", inner, int(divisor)) as atom,), 1):
                return whole + floordiv(inner + (rest - _atom(atom)) * divisor, divisor * b)
    if varying[0][1] < 0:
        return whole - floordiv(b - 1 - rest, b)
    return whole + _atom(Function("floordiv", rest, b))


def _remainder(a: Size, b: Size) -> Size:
    return a - floordiv(a, b) * b


def _is_at_most(a: Size, b: Size) -> bool:
    if never_negative(b - a) or never_negative(a - b - 1):
        return never_negative(b - a)
    raise OpenSize(a if isinstance(a, Dim) else b)


@dataclass(frozen=True, eq=False, repr=False)
class Dim:
    """`<` and its kin answer only where every run would agree, and else raise `OpenSize`."""

    terms: tuple[tuple[Monomial, int], ...]
    """The highest degree first."""

    __add__, __radd__ = _operator(_add), _operator(_add)
    __sub__, __rsub__ = _operator(_subtract), _operator(_subtract, swap=True)
    __mul__, __rmul__ = _operator(_multiply), _operator(_multiply)
    __floordiv__, __rfloordiv__ = _operator(floordiv), _operator(floordiv, swap=True)
    __mod__, __rmod__ = _operator(_remainder), _operator(_remainder, swap=True)
    __le__, __ge__ = _operator(_is_at_most), _operator(_is_at_most, swap=True)
    __lt__ = _operator(lambda a, b: _is_at_most(a + 1, b))
    __gt__ = _operator(lambda a, b: _is_at_most(b + 1, a))

    def __neg__(self) -> Dim:
        return Dim(tuple((m, -c) for m, c in self.terms))

    def __index__(self) -> int:
        raise OpenSize(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._hash == other._hash and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Dim, (self.terms,)  # without the hash, which differs between processes

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @cached_property
    def _text(self) -> str:
        def product(monomial: Monomial, coefficient: int) -> str:
            alone = len(monomial) == 1 and abs(coefficient) == 1
            factors = [f"({a})" if getattr(a, "kind", "") == "floordiv" and not alone else str(a) for a in monomial]
            return "*".join([str(abs(coefficient))] * (abs(coefficient) != 1 or not monomial) + factors)

        text = "".join(f" {'+' if c > 0 else '-'} {product(m, c)}" for m, c in self.terms)
        return text[3:] if self.terms[0][1] > 0 else f"0{text}"

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """With those inside its functions, each after those that it is made of."""
        own = [atom for monomial, _ in self.terms for atom in monomial]
        inner = [each for atom in own if isinstance(atom, Function) for arg in atom.args for each in atoms_of(arg)]
        return tuple(dict.fromkeys([*inner, *own]))

    @cached_property
    def hint(self) -> int:
        return value(self, {each.name: each.hint for each in symbols_of([self])})

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if it is no more than one."""
        match self.terms:
            case (((Symbol() as symbol,), 1),):
                return symbol
        return None


Size: TypeAlias = int | Dim
Sizes = Mapping[str, int]
"""A value for each symbol, by its name."""


def is_fixed(*sizes: object) -> bool:
    return not any(isinstance(each, Dim) for each in sizes)


def hint(size: Size) -> int:
    return size.hint if isinstance(size, Dim) else size


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Dim) else (((), size),)


def atoms_of(size: Size) -> tuple[Atom, ...]:
    return size.atoms if isinstance(size, Dim) else ()


def symbols_of(sizes: Iterable[Size]) -> tuple[Symbol, ...]:
    """In the order of their first use."""
    return tuple(dict.fromkeys(atom for size in sizes for atom in atoms_of(size) if isinstance(atom, Symbol)))


def _rank(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), list(map(str, monomial))


def polynomial(terms: Iterable[tuple[Monomial, int]]) -> Size:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        key = tuple(sorted(monomial, key=str)) if monomial[1:] else monomial
        sums[key] = sums.get(key, 0) + coefficient
    if not any(coefficient for monomial, coefficient in sums.items() if monomial):
        return sums.get((), 0)
    return Dim(tuple((monomial, sums[monomial]) for monomial in sorted(sums, key=_rank) if sums[monomial]))


def _atom(atom: Atom) -> Dim:
    return Dim((((atom,), 1),))


def product(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def common_factor(size: Size) -> int:
    """Its values are all multiples of this."""
    return math.gcd(*(coefficient for _, coefficient in terms_of(size)))


def ceil_div(a: Size, b: Size) -> Size:
    return floordiv(a + b - 1, b)


@lru_cache(maxsize=1 << 12, typed=True)
def exact_quotient(a: Size, b: Size) -> Size | None:
    """`a / b`, if the formula of `a` is a multiple of that of `b`."""
    if not isinstance(a, Dim) and not isinstance(b, Dim):
        return a // b if b and a % b == 0 else None
    quotient, rest = long_division(a, b)
    return quotient if rest == 0 and b != 0 else None


def long_division(a: Size, b: Size) -> tuple[Size, Size]:
    """Of the formulas: `a` is the first result times `b`, plus the second."""
    quotient: Size = 0
    rest: Size = 0
    divisor, factor = terms_of(b)[0]
    while a != 0:
        leading, coefficient = terms_of(a)[0]
        if factor and coefficient // factor and not Counter(divisor) - Counter(leading):
            term = polynomial([(tuple((Counter(leading) - Counter(divisor)).elements()), coefficient // factor)])
            a, quotient = a - term * b, quotient + term
        else:
            term = polynomial([(leading, coefficient)])
            a, rest = a - term, rest + term
    return quotient, rest


@lru_cache(maxsize=1 << 12, typed=True)
def _extremum(kind: str, a: Size, b: Size) -> Size:
    for low, high in ((a, b), (b, a)):
        if never_negative(high - low):
            return low if kind == "min" else high
    return _atom(Function(kind, *sorted((a, b), key=lambda each: (is_fixed(each), str(each)))))


def minimum(a: Size, b: Size) -> Size:
    return _extremum("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    return _extremum("max", a, b)


def is_negative(size: Size) -> bool:
    """Of a size whose sign is the same in all runs, such as a stride. Its extents must be `clamped`."""
    return hint(size) < 0 or (hint(size) == 0 and size != 0 and never_negative(-size))


def magnitude(size: Size) -> Size:
    return -size if is_negative(size) else size


def clamped(extent: Size) -> Size:
    """The same in every run. The hints need not meet a model's conditions, and must not make `n - 2*m` negative."""
    return extent if is_fixed(extent) or hint(extent) > 0 else maximum(extent, 0)


def is_positive(size: Size) -> Size:
    """1 in the runs where it is, and else 0."""
    return minimum(maximum(size, 0), 1)


FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {"floordiv": floordiv, "min": minimum, "max": maximum}
ON_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "mul": operator.mul, "floordiv": lambda a, b: a // b if b else 0, "min": min, "max": max,
}  # fmt: skip


def value(size: Size, sizes: Sizes) -> int:
    def of(atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return sizes[atom.name]
        return ON_NUMBERS[atom.kind](value(atom.a, sizes), value(atom.b, sizes))

    return sum(c * math.prod(map(of, m)) for m, c in size.terms) if isinstance(size, Dim) else size


def substituted(size: Size, sizes: Mapping[str, Size]) -> Size:
    """With the symbols of these names replaced, all at once."""

    def of(atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return sizes.get(atom.name, atom.dim)
        return FUNCTIONS[atom.kind](substituted(atom.a, sizes), substituted(atom.b, sizes))

    return sum(c * product(map(of, m)) for m, c in size.terms) if isinstance(size, Dim) else size


def times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


@lru_cache(maxsize=1 << 12, typed=True)
def interval(size: Size) -> Interval:
    """It holds every value that the size can have."""

    def of(atom: Atom) -> Interval:
        if isinstance(atom, Symbol):
            return atom.least, atom.most
        (low, high), (least, most) = interval(atom.a), interval(atom.b)
        if atom.kind != "floordiv":
            pick = min if atom.kind == "min" else max
            return pick(low, least), pick(high, most)
        if least == most:
            return low // least if low > -math.inf else low, high // least if high < math.inf else high
        return (min(low, 0), max(high, 0)) if least >= 0 else (-math.inf, math.inf)

    parts = [reduce(times, [(c, c), *map(of, monomial)]) for monomial, c in terms_of(size)]
    return sum(low for low, _ in parts), sum(high for _, high in parts)


@lru_cache(maxsize=1 << 14, typed=True)
def never_negative(size: Size) -> bool:
    """Whether that can be shown, by replacing one atom after another with a bound of it, the outermost first."""
    if interval(size)[0] >= 0:
        return True
    if not isinstance(size, Dim) or size.hint < 0 or len(size.atoms) > _MOST_ELIMINATED:
        return False
    inner = {each for atom in size.atoms if isinstance(atom, Function) for arg in atom.args for each in atoms_of(arg)}
    return any(_holds_without(atom, size) for atom in reversed(size.atoms) if atom not in inner)


def _holds_without(atom: Atom, size: Dim) -> bool:
    rest = polynomial(term for term in size.terms if atom not in term[0])
    factor = exact_quotient(size - rest, _atom(atom))
    if (
        factor is None
        or atom in atoms_of(factor)
        or not ((rising := never_negative(factor)) or never_negative(-factor))
    ):
        return False
    match atom:
        case Symbol(least=least, most=most):
            return (rising or most < math.inf) and never_negative(rest + factor * int(least if rising else most))
        case Function("floordiv", a, int(k)):
            return never_negative(rest * k + factor * (a - (k - 1) * rising) + k - 1)
        case Function("min" | "max" as kind, a, b):
            enough = any if rising == (kind == "max") else all
            return enough(never_negative(rest + factor * side) for side in (a, b))
    return False
