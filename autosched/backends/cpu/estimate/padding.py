"""What a stage's padding conditions cost and save, in each row of a population."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autosched.lowering import guards
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import REGISTER, Nest, ceil_div
from autosched.te import ir

_POINTS = 4096


@dataclass(frozen=True)
class Border:
    """The conditions along one spatial axis."""

    axis: int
    window: tuple[int, ...]
    """The reduction's axes that they also depend on."""
    kept: float
    """The share of the terms that they do not remove."""


@lru_cache(maxsize=1024)
def borders(analysis: StageAnalysis) -> tuple[Border, ...]:
    buffers, rng = analysis.definition.by_name, np.random.default_rng(0)
    reduce = analysis.reduction and guards.guard(analysis.reduction, buffers)
    removing = guards.term_tests(reduce) if isinstance(reduce, ir.Reduce) else []
    tests = guards.padding_tests(guards.guard(analysis.stage.body, buffers))
    points = {axis: rng.integers(axis.extent, size=_POINTS) for axis in analysis.axes} if removing else {}
    found = []
    for n, axis in enumerate(analysis.stage.axes):
        if own := [test for test in tests if axis in test.free]:
            kept = np.ones(_POINTS, bool)
            for form in (
                guards.slack(test) for test in own if test in removing and len(test.free & {*analysis.stage.axes}) == 1
            ):
                kept &= form.offset + sum(rate * points.get(each, 0) for each, rate in form.terms) >= 0  # type: ignore[call-overload]
            window = tuple(
                m for m in range(analysis.spatial, len(analysis.axes)) if any(analysis.axes[m] in t.free for t in own)
            )
            found.append(Border(n, window, float(kept.mean())))
    return tuple(found)


def effects(nest: Nest) -> tuple[np.ndarray, np.ndarray]:
    """The share of tiles that test conditions at run time, and the share of terms that are computed.

    A condition folds away where one tile covers its axes, and bounds a loop where a tile has one point along them.
    """
    register, clear, kept = nest.tiles[:, REGISTER], np.ones(nest.rows), np.ones(nest.rows)
    tested = np.zeros(nest.rows, bool)
    for border in borders(nest.analysis):
        axes = [border.axis, *border.window]
        folds = (register[:, axes] >= nest.analysis.extents[axes]).all(axis=1)
        bounds = (register[:, axes] == 1).all(axis=1) & (border.kept < 1) & bool(border.window)
        kept *= np.where(folds | bounds, max(border.kept, 0.01), 1)
        tiles = ceil_div(nest.analysis.extents[axes[0]], np.minimum(register, nest.extent)[:, axes[0]])
        clear *= np.where(folds | bounds, 1, np.maximum(1 - 2 / tiles, 0))
        tested |= ~(folds | bounds)
    return np.where(nest.borders, 1 - clear, tested), kept
