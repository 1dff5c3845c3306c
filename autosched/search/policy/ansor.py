"""Schedules that resemble those in a log of TVM's `auto_scheduler`."""

from collections.abc import Iterable, Sequence

import numpy as np

from autosched.backends.backend import backend_of
from autosched.records.ansor import AnsorLine, Split
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Tile
from autosched.search.model.prior import prior
from autosched.search.policy.evolution import Evolution
from autosched.search.space.derivation import derive
from autosched.target import Setting
from autosched.task import Task

_MOST_STARTS = 8
_SAMPLES, _SKETCHES = 64, 3


def starting_points(lines: Iterable[AnsorLine], task: Task, setting: Setting) -> list[Schedule]:
    """Schedules with the outer tile sizes of the fastest lines. The prior chooses all else, register tiles too."""
    tilings = list(dict.fromkeys(line.tilings for line in sorted(lines, key=lambda line: line.seconds)))
    evolution, starts = Evolution(setting, prior(backend_of(setting.hardware)).predict, np.random.default_rng(0)), []
    for tiling in tilings[:_MOST_STARTS]:
        rated = {}
        for sketch in derive(task, setting.hardware)[:_SKETCHES]:
            rows = evolution.backend.sample(sketch, _SAMPLES, setting.hardware, evolution.rng)
            _impose(tiling, sketch, rows)
            rated[sketch] = evolution.rate(sketch, rows)
        best = min(rated, key=lambda sketch: rated[sketch].best)
        starts.append(best.schedule(rated[best].rows[0]))
    return list(dict.fromkeys(starts))


def _impose(tilings: Sequence[Sequence[Split]], sketch: Sketch, rows: np.ndarray) -> None:
    """Write a log's tile sizes into the rows. Every other row gets the innermost sizes too."""
    reducing = [analysis for analysis in sketch.analyses.values() if analysis.reduction and analysis.has_reuse]
    for analysis, splits in zip(reducing, tilings):
        sizes = _by_axis(analysis, splits)
        for step, columns in sketch.holes_of[analysis.name]:
            if isinstance(step, Tile) and (own := sizes.get(analysis.position(step.axis))):
                rows[:, columns.start : columns.stop - 1] = own[:2]
                rows[::2, columns.stop - 1] = own[2] if len(own) > 2 else 1


def _by_axis(analysis: StageAnalysis, splits: Sequence[Split]) -> dict[int, tuple[int, ...]]:
    """A log's sizes for each axis. Neighbouring axes may have been merged here, and those of one element dropped."""
    waiting, found = [split for split in splits if split.extent > 1], {}
    for n, axis in enumerate(analysis.axes):
        if axis.hint == 1:
            continue
        taken: list[Split] = []
        while waiting and np.prod([each.extent for each in taken], dtype=float) < axis.hint:
            taken.append(waiting.pop(0))
        if not taken or any(len(each.sizes) != (3 if n < analysis.spatial else 1) for each in taken):
            break
        found[n] = tuple(int(min(size, axis.hint)) for size in np.prod([each.sizes for each in taken], 0, float))
    return found
