"""The sizes to tune for: what the user says or a ladder, and the few tasks into which they divide an open one."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from autosched.arguments import is_whole
from autosched.errors import ArgumentError
from autosched.task import Task
from autosched.te import ir
from autosched.te.definition import Definition
from autosched.te.dim import (
    Dim,
    Size,
    Sizes,
    Symbol,
    hint,
    is_fixed,
    is_positive,
    product,
    substituted,
    symbols_of,
    value,
)
from autosched.te.sizes import listed

Typical = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

_MOST_SCHEDULES, _MOST_MEASURED = 3, 3
_SIMILAR = 3  # One schedule serves sizes whose work differs by less than this factor.
_LADDERS = {1: (16, 64, 256), 2: (128, 256), 3: (32, 64)}
"""By the number of a tensor's open dimensions besides the batch: text and sound, images, volumes."""
_SMALL_SAMPLE, _BATCHES, _FEW_BATCHES = 4096, (1, 16, 128), (1, 4)
_MOST_TRIED, _MOST_DOUBLINGS = 1024, 12


def is_given(typical: Typical) -> bool:
    rows = typical if isinstance(typical, list | tuple) else [] if typical is None else [typical]
    if not all(isinstance(each, Mapping) for each in rows):
        raise ArgumentError('typical must be a mapping such as {"length": [16, 64, 256]}, or a list of them.')
    return bool(typical)


@dataclass(frozen=True)
class OpenShapes:
    """The arguments of a network or of a task, as far as choosing sizes needs them."""

    shapes: Mapping[str, Sequence[Size]]
    dims: Mapping[str, Size]
    """What each name of a dimension stands for."""
    obstacle: Callable[[Sizes], str | None]
    """Why it cannot run at some sizes, if it cannot."""

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return symbols_of(size for shape in self.shapes.values() for size in shape)

    def sizes(self, typical: Typical) -> tuple[Sizes, ...]:
        """A value for every symbol, for each of the sizes. What `typical` leaves out comes from the ladder."""
        given = [typical] if isinstance(typical, Mapping) else typical if is_given(typical) else None
        rows = [self._completed(row) for each in given or [{}] for row in self._rows(each)]
        return tuple(sizes for row in rows for sizes in (row if len(rows) == 1 else row[len(row) // 2 :][:1]))

    def _rows(self, given: Mapping[str, Any]) -> list[dict[str, int]]:
        """The n-th takes the n-th of each name's sizes, or its only one."""
        choices = {name: self._choices(name, np.asarray(each, object).tolist()) for name, each in given.items()}
        counts = {name: len(each) for name, each in choices.items() if len(each) != 1}
        if len(set(counts.values())) > 1 or 0 in counts.values():
            listing = " and ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise ArgumentError(f"In typical, each name needs one size, or as many as the others, but {listing}.")
        return [
            {name: size for each in choices.values() for name, size in each[n % len(each)].items()}
            for n in range(max(counts.values(), default=1))
        ]

    def _choices(self, name: str, given: Any) -> list[dict[str, int]]:
        several = list(given) if isinstance(given, list | tuple) else [given]
        if name in self.dims and not any(isinstance(each, list | tuple) for each in several):
            wanted, shapes = [self.dims[name]], [[each] for each in several]
        elif name in self.shapes:
            wanted = list(self.shapes[name])
            is_one = len(several) == len(wanted) and not any(isinstance(each, list | tuple) for each in several)
            shapes = [several] if is_one else [np.ravel(np.asarray(each, object)).tolist() for each in several]
        else:
            known = ", ".join(repr(each.name) for each in self.symbols) or "none"
            raise ArgumentError(
                f"typical gives {name!r} {given}, but no dimension has that name. The open ones are: {known}."
            )
        for shape in shapes:
            if len(shape) != len(wanted) or not all(is_whole(n) and n >= 0 for n in shape):
                raise ArgumentError(f"typical[{name!r}] needs whole numbers for {wanted}, not {list(shape)}.")
        return [
            {size.symbol.name: int(n) for size, n in zip(wanted, shape) if isinstance(size, Dim) and size.symbol}
            for shape in shapes
        ]

    def _completed(self, row: dict[str, int]) -> list[dict[str, int]]:
        """With each rung of the ladder for the other symbols, moved up to sizes that can run."""
        ladders, found, refusal = self._ladders([each for each in self.symbols if each.name not in row]), [], ""
        for rung in range(max(map(len, ladders.values()), default=1)):
            start = {symbol: ladder[min(rung, len(ladder) - 1)] for symbol, ladder in ladders.items()}
            for shortest, more in itertools.product((2, 1), range(_MOST_TRIED if ladders else 1)):  # a batch last
                moved = {each: n + more * (len(ladders[each]) >= shortest) for each, n in start.items()}
                sizes = row | {each.name: int(min(n, each.most)) for each, n in moved.items()}
                if not (reason := self.obstacle(sizes)):
                    found.append({each.name: sizes[each.name] for each in self.symbols} | row)
                    break
                refusal = refusal or f"It cannot be tuned for {listed(sizes)}: {reason}."
        if not found:
            advice = " Name sizes that it takes, for every open dimension, in typical= or --typical." * bool(ladders)
            raise ArgumentError(refusal + advice)
        return list({tuple(each.values()): each for each in found}.values())

    def _ladders(self, symbols: Sequence[Symbol]) -> dict[Symbol, Sequence[int]]:
        """The first dimension of a tensor that has several is taken for a batch."""
        shapes = list(self.shapes.values())
        batches = set(symbols_of(shape[0] for shape in shapes if shape[1:])) - set(
            symbols_of(size for shape in shapes for size in shape[1:])
        )
        rank = max((len(set(symbols_of(shape)) - batches) for shape in shapes), default=0)
        if rank:
            ladders = {each: (1,) if each in batches else _LADDERS[min(rank, 3)] for each in symbols}
        else:
            small = max((math.prod(filter(is_fixed, shape)) for shape in shapes), default=0) < _SMALL_SAMPLE
            ladders = dict.fromkeys(symbols, _BATCHES if small else _FEW_BATCHES)
        return {each: [n * max(1, -(-each.least // own[0])) for n in own] for each, own in ladders.items()}


def assumed(rows: Iterable[Sizes]) -> str:
    """What to tell a user who has named no sizes."""
    return f"Assuming the typical sizes {'; '.join(map(listed, rows))}. Name others with typical= or --typical."


def _points(definition: Definition) -> list[Size]:
    """Of the loops of each stage that runs."""
    stages = (stage for stage in definition.stages if stage.name not in definition.constant_names)
    return [product(axis.extent for axis in (*each.separate_axes, *getattr(each.body, "axes", ()))) for each in stages]


def work(definition: Definition) -> Size:
    """What its time is taken to be in proportion to."""
    return sum(_points(definition))


def scale(definition: Definition) -> Size:
    """The size that decides which schedule is fast: that of the heaviest stage, without axes that only repeat it."""
    heaviest = max(
        definition.stages, key=lambda stage: stage.operations * (stage.name not in definition.constant_names)
    )
    axes = [axis for axis in (*heaviest.separate_axes, *getattr(heaviest.body, "axes", ())) if axis.is_open]
    shared = [axis for axis in axes if any(axis not in load.free for load in ir.loads(heaviest.body))]
    return product(axis.extent for axis in shared) if shared else work(definition)


def _filled(definition: Definition, row: Sizes) -> Sizes:
    """These sizes, or larger ones if a tensor would be empty, which leaves nothing to tune."""
    for _ in range(_MOST_DOUBLINGS):
        if not definition.empty_at(row):
            break
        times = 1 if 0 in row.values() else 2
        row = {each.name: int(min(max(times * row[each.name], 1), each.most)) for each in definition.symbols}
    return row


def tuned_for(task: Task, rows: Sequence[Sizes], typical: Sequence[Sizes]) -> Task:
    """The task that is measured at these sizes together. The middle one gives the hints."""
    symbols, size = task.definition.symbols, work(task.definition)
    distinct = list({tuple(row[each.name] for each in symbols): row for row in rows}.values())
    distinct.sort(key=lambda row: (value(size, row), [row[each.name] for each in symbols]))
    middle = distinct[len(distinct) // 2]
    measured = distinct if len(distinct) <= _MOST_MEASURED else [distinct[0], middle, distinct[-1]]
    hinted = task.at({each.name: replace(each, hint=middle[each.name]).dim for each in symbols})
    sizes = tuple(tuple(row[each.name] for each in symbols) for row in measured)
    desc = f"{task.desc} at {'×'.join(str(middle[name]) for name in middle)}".strip()
    return replace(hinted, desc=desc, sizes=sizes, typical=tuple(typical))


class Share(NamedTuple):
    task: Task
    used: Size
    """1 at the sizes that it serves, and else 0."""
    calls: float
    """The mean time of the typical sizes holds so many of its own."""


def divided(
    task: Task,
    rows: Sequence[Sizes],
    typical: Sequence[Sizes],
    held: Collection[str],
    weights: Sequence[float],
) -> list[Share]:
    """A task for the small sizes, one for the large, and one between, as far as the sizes differ that much.

    The `held` symbols count what a stream has seen. However large they grow, a single token stays a small size.
    """
    size, total = substituted(scale(task.definition), dict.fromkeys(held, 0)), work(task.definition)
    rows = [_filled(task.definition, row) for row in rows]
    rising = sorted(range(len(rows)), key=lambda n: value(size, rows[n]))
    logs = [math.log(max(value(size, rows[n]), 1)) for n in rising]
    count = min(_MOST_SCHEDULES, 1 + int((logs[-1] - logs[0]) / math.log(_SIMILAR)))
    bins = [min(count - 1, int(count * (each - logs[0]) / (logs[-1] - logs[0] or 1))) for each in logs]
    groups = [[n for n, own in zip(rising, bins) if own == each] for each in sorted(set(bins))]
    edges = [math.isqrt(value(size, rows[a[-1]]) * value(size, rows[b[0]])) for a, b in itertools.pairwise(groups)]
    above: list[Size] = [1, *(is_positive(size - edge) for edge in edges), 0]
    shares = []
    for group, (inside, beyond) in zip(groups, itertools.pairwise(above), strict=True):
        own = tuned_for(task, [rows[n] for n in group], typical)
        calls = sum(value(total, rows[n]) * weights[n] for n in group)
        calls /= max(hint(work(own.definition)), 1) * len(rows)
        shares.append(Share(own, inside - beyond, calls))
    return shares
