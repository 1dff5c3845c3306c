"""What a model needs of its open sizes. Operators say so as they are made, and every run checks it.

A condition on one of the inputs' symbols narrows or replaces that symbol instead, and the import starts again. Its
formulas then simplify: `min(length, 512)` is `length` once the length is known to be at most 512.
"""

import bisect
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from autosched.te import dim
from autosched.te.dim import Size, Symbol, exact_quotient, never_negative, substituted, symbols_of, value
from autosched.te.ir import MAX_ELEMENTS
from autosched.te.sizes import Condition

_found: ContextVar[list[Condition]] = ContextVar("conditions")
_refinable: ContextVar[Collection[Symbol]] = ContextVar("refinable", default=())


class Refined(Exception):
    """Import again, with this size in place of the symbol."""

    def __init__(self, symbol: Symbol, size: Size) -> None:
        self.sizes = {symbol.name: size}


@contextmanager
def collecting(refinable: Collection[Symbol] = ()) -> Iterator[list[Condition]]:
    found, symbols = _found.set([]), _refinable.set(refinable)
    try:
        yield _found.get()
    finally:
        _found.reset(found)
        _refinable.reset(symbols)


def _can_refine(size: Size) -> bool:
    return all(each in _refinable.get() for each in symbols_of([size]))


def require(slack: Size, reason: str) -> None:
    """`slack` must not be negative. `reason` is a clause that says what is wrong otherwise."""
    if never_negative(slack):
        return
    if never_negative(-slack - 1):
        raise ValueError(reason)
    _narrow(slack, reason)
    _found.get().append(Condition(slack, reason))


def require_equal(a: Size, b: Size, reason: str) -> None:
    if a == b:
        return
    if isinstance(difference := _without_common_symbols(a, b), int):
        raise ValueError(reason)
    for symbol in symbols_of([difference]) if _can_refine(difference) else ():
        factor = dict(dim.terms_of(difference)).get((symbol,), 0)
        solved = exact_quotient(symbol.dim * factor - difference, factor)
        if solved and symbol not in symbols_of([solved]) and never_negative(solved):
            raise Refined(symbol, solved)
    for slack in (difference, -difference):
        _narrow(slack, reason)
    require(a - b, reason)
    require(b - a, reason)


def _without_common_symbols(a: Size, b: Size) -> Size:
    """`a - b` of two counts of elements, as it is where neither is zero."""
    for symbol in symbols_of([a, b]):
        while (x := exact_quotient(a, symbol.dim)) and (y := exact_quotient(b, symbol.dim)):
            a, b = x, y
    return a - b


def _narrow(slack: Size, reason: str) -> None:
    """Raises `Refined` if the slack is negative at all values of its one symbol up to some, or from some on."""
    match symbols_of([slack]):
        case [symbol] if _can_refine(slack):
            values = range(symbol.least, int(min(symbol.most, MAX_ELEMENTS)) + 1)
        case _:
            return

    def holds(size: int) -> bool:
        return value(slack, {symbol.name: size}) >= 0

    if (rising := holds(values[-1])) == holds(values[0]):
        return
    edge = values[bisect.bisect_left(values, True, key=lambda size: holds(size) == rising)]
    below, above = _between(symbol, symbol.least, edge - 1), _between(symbol, edge, symbol.most)
    if never_negative(-substituted(slack, {symbol.name: below if rising else above}) - 1):
        if not rising and below == 0:  # A model that works only on empty tensors is ill-formed.
            raise ValueError(reason)
        raise Refined(symbol, above if rising else below)


def _between(symbol: Symbol, least: int, most: float) -> Size:
    hint = int(min(max(dim.GENERIC, 4 * least), most))
    return least if least == most else replace(symbol, hint=hint, least=least, most=most).dim


def distance(a: Size, b: Size) -> Size:
    return dim.maximum(a - b, b - a)


def simplest(*sizes: Size) -> Size:
    """Of sizes that every run has equal."""
    return min(sizes, key=lambda size: len(dim.atoms_of(size)))
