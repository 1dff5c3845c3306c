"""The meaning of sorts, scatters and segments, by NumPy. Each term is evaluated once."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from autosched.errors import ArgumentError
from autosched.te import ir, sweeps
from autosched.te.dag import Buffer, Stage
from autosched.te.grid import Grid
from autosched.te.indices import checked_indices

_BLOCK = 1 << 20  # terms at a time, unless one sweep has more


class _Points(Grid):
    """A list of points instead of a grid: every value has one dimension."""

    def __init__(self, size: int, arrays: Mapping[str, np.ndarray], buffers: Mapping[str, Buffer]) -> None:
        super().__init__({}, arrays, buffers)
        self.size = size

    def count(self, axes: Sequence[ir.Axis], numbers: np.ndarray) -> np.ndarray:
        """Give the axes the digits of the numbers, the last fastest. What is left of those is the result."""
        for axis in reversed(axes):
            numbers, self.values[axis] = np.divmod(numbers, axis.hint)
        return numbers

    def checked(self, expr: ir.Expr) -> np.ndarray:
        for outside, load in checked_indices(expr, self.buffers):
            if self.size and self.value(outside).any():
                raise out_of_range(self.buffers[load.buffer])
        return np.broadcast_to(self.value(expr), self.size)

    def _view(self, load: ir.Load, array: np.ndarray) -> None:
        return None


def out_of_range(buffer: Buffer) -> ArgumentError:
    return ArgumentError(f"An index into {buffer.label}, of shape {buffer.shape}, is out of range.")


def swept(stage: Stage, sweep: ir.Sweep, arrays: Mapping[str, np.ndarray], buffers: Mapping[str, Buffer]) -> np.ndarray:
    shape, reduce = [int(axis.extent) for axis in stage.separate_axes], sweep.reduction
    lines, count = math.prod(shape), int(sweep.count)
    starts, lengths = np.zeros(lines, np.int64), np.full(lines, int(sweep.axes[0].extent))
    if sweep.kind == "segment":
        starts, lengths = _segments(stage, sweep, _Points(lines, arrays, buffers))
    lengths *= math.prod(int(axis.extent) for axis in sweep.axes[1:])
    result = np.full((lines, count), 0 if sweep.kind == "sort" else reduce.identity[reduce.pick].value, sweep.dtype)
    cuts = np.flatnonzero(np.diff(lengths.cumsum() // _BLOCK)) + 1
    for first, end in itertools.pairwise([0, *cuts, lines]):
        own = lengths[first:end]
        if not (owners := np.repeat(np.arange(end - first), own)).size:
            continue
        points, numbers = _Points(owners.size, arrays, buffers), np.arange(owners.size) - (own.cumsum() - own)[owners]
        points.count(stage.separate_axes, first + owners)
        points.values[sweep.axes[0]] = starts[first + owners] + points.count(sweep.axes[1:], numbers)
        if sweep.kind == "sort":
            keys = points.checked(reduce.sources[0]).reshape(end - first, -1)
            result[first:end] = _order(keys, sweeps.is_descending(sweep))[:, :count]
        elif sweep.kind == "scatter":
            targets, terms = map(points.checked, sweeps.target_and_term(sweep))
            if targets.min() < 0 or targets.max() >= count:
                raise out_of_range(buffers[stage.name])
            order = np.argsort(owners := owners * count + targets, kind="stable")
            _fold(reduce, [terms[order]], owners[order], result[first:end].reshape(-1))
        else:
            _fold(reduce, list(map(points.checked, reduce.sources)), owners, result[first:end].reshape(-1))
    if not sweep.place:
        return result.reshape(shape)
    return np.ascontiguousarray(np.moveaxis(result.reshape([*shape, count]), -1, stage.axes.index(sweep.place)))


def _segments(stage: Stage, sweep: ir.Sweep, points: _Points) -> tuple[np.ndarray, np.ndarray]:
    """Where each starts, and its length."""
    points.count(stage.axes, np.arange(points.size))
    starts, stops = map(points.checked, sweep.args)
    if ((starts < stops) & ((starts < 0) | (stops > (extent := sweep.axes[0].extent)))).any():
        label = points.buffers[stage.name].label
        raise ArgumentError(f"A bound of the reduction of {label}, over {extent} elements, is out of range.")
    return starts, np.where(starts < stops, stops - starts, 0)


def _order(keys: np.ndarray, descending: bool) -> np.ndarray:
    if descending:
        return keys.shape[1] - 1 - _order(keys[:, ::-1], False)[:, ::-1]
    return np.argsort(keys, kind="stable")


def _fold(reduce: ir.Reduce, terms: list[np.ndarray], owners: np.ndarray, results: np.ndarray) -> None:
    """Combine neighbours of one owner in pairs, until one is left of each. The owners are in order."""
    ranks = np.arange(owners.size) - np.searchsorted(owners, owners)
    while (right := np.flatnonzero(ranks & 1)).size:
        pairs, operands = Grid({}, {}, {}), [each[at] for at in (right - 1, right) for each in terms]
        pairs.values = {ir.Operand(n, each.dtype): operands[n] for n, each in enumerate(reduce.sources * 2)}
        terms, kept = [each.copy() for each in terms], ranks & 1 == 0
        for own, formula in zip(terms, reduce.combine, strict=True):
            own[right - 1] = pairs.value(formula)
        terms, owners, ranks = [each[kept] for each in terms], owners[kept], ranks[kept] // 2
    results[owners] = terms[reduce.pick]
