"""From the shapes of arrays to the values of open sizes, and whether a definition has a meaning at those."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from autosched.errors import ArgumentError, DefinitionError
from autosched.te import ir
from autosched.te.affine import linear, size_bound
from autosched.te.check import check, depends_on_sizes, unproven_loads
from autosched.te.definition import Definition
from autosched.te.dim import Dim, Size, Sizes, Symbol, never_negative, polynomial, symbols_of, terms_of, value

Named = tuple[str, Sequence[Size]]
"""What to call a tensor in a message, and its shape."""


class Condition(NamedTuple):
    """A size that must not be negative."""

    slack: Size
    reason: str


class ShapeReader:
    """Reads each symbol from the first dimension that is a multiple of it, plus sizes that are known by then."""

    def __init__(self, tensors: Sequence[Named]) -> None:
        self._tensors = tensors
        self.sources: dict[str, tuple[int, int, int, Size]] = {}
        """By the symbol's name: the tensor and its dimension, which is the factor times the symbol plus the rest."""
        dims = [(n, dim, size) for n, (_, shape) in enumerate(tensors) for dim, size in enumerate(shape)]
        dims.sort(key=lambda each: not (isinstance(each[2], Dim) and each[2].symbol))
        for n, dim, size in dims * len(symbols_of(size for *_, size in dims)):
            match [each for each in symbols_of([size]) if each.name not in self.sources]:
                case [symbol] if factor := dict(terms_of(size)).get((symbol,)):
                    rest = polynomial(term for term in terms_of(size) if term[0] != (symbol,))
                    if symbol not in symbols_of([rest]):
                        self.sources[symbol.name] = n, dim, factor, rest

    def read(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """Raises an error that names the tensors, unless the shapes fit."""
        for (name, wanted), shape in zip(self._tensors, shapes, strict=True):
            if len(wanted) != len(shape) or any(isinstance(a, int) and a != b for a, b in zip(wanted, shape)):
                raise ArgumentError(f"{_capital(name)} must have the shape {list(wanted)}, not {list(shape)}.")
        sizes: dict[str, int] = {}
        for symbol, (n, dim, factor, rest) in self.sources.items():
            sizes[symbol] = (shapes[n][dim] - value(rest, sizes)) // factor
        for (name, wanted), shape in zip(self._tensors, shapes):
            for size, extent in zip(wanted, shape):
                if value(size, sizes) != extent:
                    symbols = [each.name for each in symbols_of([size])]
                    others = sorted({self.sources[each][0] for each in symbols})
                    raise ArgumentError(
                        f"{_capital(name)} has the shape {list(shape)}, but must have {list(wanted)}, with "
                        f"{listed({each: sizes[each] for each in symbols})} as in "
                        f"{' and '.join(f'{self._tensors[n][0]} {list(shapes[n])}' for n in others)}."
                    )
        return sizes


def _capital(name: str) -> str:
    return name[0].upper() + name[1:]


def listed(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def out_of_range(symbols: Iterable[Symbol], sizes: Sizes) -> str | None:
    for symbol in symbols:
        if sizes[symbol.name] < symbol.least:
            return f"{symbol} must be at least {symbol.least}"
        if sizes[symbol.name] > symbol.most:
            return f"{symbol} must be at most {symbol.most}"
    return None


def conditions_of(definition: Definition) -> list[Condition]:
    """On its open sizes: no extent is negative, and no read leaves its tensor, unless its axes guard it."""
    found = []
    for stage in definition.stages:
        label, axes = definition.by_name[stage.name].label, (*stage.axes, *getattr(stage.body, "axes", ()))
        found += [Condition(axis.extent, f"{label} would have a negative extent") for axis in axes]
        for load in (load for load, path in unproven_loads(stage, definition.by_name) if not path):
            source = definition.by_name[load.buffer]
            for index, extent in zip(load.indices, source.shape):
                for side, end in ((-1, 0), (1, extent - 1)) if not ir.loads(index) else ():
                    if (bound := size_bound(linear(index), side)) is not None:
                        found.append(
                            Condition(side * (end - bound), f"{label} would read past an end of {source.label}")
                        )
    return [each for each in dict.fromkeys(found) if isinstance(each.slack, Dim) and not never_negative(each.slack)]


def check_at(definition: Definition, sizes: Sizes) -> None:
    """Raises a `DefinitionError` if an extent is negative or too large at these sizes, or a read leaves its tensor."""
    if reason := out_of_range(definition.symbols, sizes):
        raise DefinitionError(f"{reason}.")
    for stage in definition.stages:
        label = definition.by_name[stage.name].label
        for axes in (stage.axes, getattr(stage.body, "axes", ())):
            extents = {axis: value(axis.extent, sizes) for axis in axes}
            if negative := [axis for axis in axes if extents[axis] < 0]:
                raise DefinitionError(f"{label} would have an extent of {negative[0].extent} = {extents[negative[0]]}.")
            if math.prod(filter(None, extents.values())) > ir.MAX_ELEMENTS:
                raise DefinitionError(f"{label} would have more than 2**40 elements.")
        if isinstance(sort := stage.body, ir.Sweep) and sort.kind == "sort":
            count, length = value(sort.count, sizes), value(sort.axes[0].extent, sizes)
            if count > length:
                raise DefinitionError(f"{label} would take the first {count} of only {length} elements.")
    for buffer in definition.buffers:
        if shrunk := [size for size in buffer.shape if value(size, sizes) < 0]:
            raise DefinitionError(f"{buffer.label} would have an extent of {shrunk[0]} = {value(shrunk[0], sizes)}.")
    if _depends_on_sizes(definition):
        fixed = definition.at(sizes)
        check(fixed.by_name, fixed.stages)


@lru_cache(maxsize=256)
def _depends_on_sizes(definition: Definition) -> bool:
    return depends_on_sizes(definition.by_name, definition.stages)
