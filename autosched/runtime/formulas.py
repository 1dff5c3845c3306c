"""Many open sizes as one straight-line program, which a request evaluates in microseconds, in Python or in C."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce

from autosched.te import dim
from autosched.te.dim import Size

Step = tuple[str, int, int]
"""An operation of `dim.ON_NUMBERS` on two earlier results; or a "symbol" with its number, or a "constant"."""
_REMEMBERED = 8  # sets of symbols that change together


class Formulas:
    def __init__(self, symbols: Sequence[str], sizes: Iterable[Size]) -> None:
        self._symbols = list(symbols)
        self._positions: dict[Step, int] = {("symbol", n, 0): n for n in range(len(symbols))}
        self._known: dict[Size, int] = {}
        self.results = [self.position(size) for size in sizes]
        self._latest: list[int] | None = None
        self._operations = lru_cache(_REMEMBERED)(self._depending_on)

    def __call__(self, symbols: Sequence[int]) -> list[int]:
        """The value of each size. What follows from symbols that are as in the latest call is not worked out again."""
        changed = tuple(map(operator.ne, symbols, latest)) if (latest := self._latest) else None
        latest = latest or [a if kind == "constant" else 0 for kind, a, _ in self.steps]
        values = [*symbols, *latest[len(symbols) :]]
        for n, operation, a, b in self._operations(changed):
            values[n] = operation(values[a], values[b])
        self._latest = values
        return [values[n] for n in self.results]

    def _depending_on(self, changed: tuple[bool, ...] | None) -> list[tuple[int, Callable[[int, int], int], int, int]]:
        """The operations that these symbols reach, or else all."""
        reached, found = {n for n, differs in enumerate(changed or ()) if differs}, []
        for n, (kind, a, b) in enumerate(self.steps):
            if kind in dim.ON_NUMBERS and (changed is None or a in reached or b in reached):
                reached.add(n)
                found.append((n, dim.ON_NUMBERS[kind], a, b))
        return found

    def _step(self, kind: str, a: int, b: int = 0) -> int:
        return self._positions.setdefault((kind, a, b), len(self._positions))

    @property
    def steps(self) -> list[Step]:
        return list(self._positions)

    def larger(self, a: int, b: int) -> int:
        """The position of the larger of two results."""
        return self._step("max", a, b)

    def position(self, size: Size) -> int:
        """Of its result among the steps, to which it is added."""
        if size not in self._known:
            terms = []
            for monomial, coefficient in dim.terms_of(size):
                factors = [*map(self._atom, monomial)]
                factors += [self._step("constant", coefficient)] if coefficient != 1 or not monomial else []
                terms.append(reduce(lambda a, b: self._step("mul", a, b), factors))
            self._known[size] = reduce(lambda a, b: self._step("add", a, b), terms)
        return self._known[size]

    def _atom(self, atom: dim.Atom) -> int:
        if isinstance(atom, dim.Symbol):
            return self._symbols.index(atom.name)
        return self._step(atom.kind, self.position(atom.a), self.position(atom.b))
