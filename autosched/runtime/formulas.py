"""Many open sizes as one straight-line program, which a request evaluates in microseconds, in Python or in C."""

from collections.abc import Iterable, Sequence
from functools import reduce

from autosched.te import dim
from autosched.te.dim import Size

Step = tuple[str, int, int]
"""An operation of `dim.ON_NUMBERS` on two earlier results; or a "symbol" with its number, or a "constant"."""


class Formulas:
    def __init__(self, symbols: Sequence[str], sizes: Iterable[Size]) -> None:
        self._symbols = list(symbols)
        self._positions: dict[Step, int] = {("symbol", n, 0): n for n in range(len(symbols))}
        self._known: dict[Size, int] = {}
        self.results = [self.position(size) for size in sizes]
        self._start = [a if kind == "constant" else 0 for kind, a, _ in self.steps]
        operations = [(n, step) for n, step in enumerate(self.steps) if step[0] in dim.ON_NUMBERS]
        self._operations = [(n, dim.ON_NUMBERS[kind], a, b) for n, (kind, a, b) in operations]

    def __call__(self, symbols: Sequence[int]) -> list[int]:
        """The value of each size."""
        values = [*symbols, *self._start[len(symbols) :]]
        for n, operation, a, b in self._operations:
            values[n] = operation(values[a], values[b])
        return [values[n] for n in self.results]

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
