"""A stage's padding conditions, and how many of its terms they remove."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autosched.lowering import guards
from autosched.schedule.analysis import StageAnalysis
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
    points = {axis: rng.integers(axis.hint, size=_POINTS) for axis in analysis.axes} if removing else {}

    def at(atom: ir.Expr) -> np.ndarray | int:
        return atom.size.hint if isinstance(atom, ir.Extent) else points.get(atom, 0)  # type: ignore[call-overload]

    found = []
    for n, axis in enumerate(analysis.stage.axes):
        if own := [test for test in tests if axis in test.free]:
            kept = np.ones(_POINTS, bool)
            for form in (
                guards.slack(test) for test in own if test in removing and len(test.free & {*analysis.stage.axes}) == 1
            ):
                kept &= form.offset + sum(rate * at(each) for each, rate in form.terms) >= 0
            window = tuple(
                m for m in range(analysis.spatial, len(analysis.axes)) if any(analysis.axes[m] in t.free for t in own)
            )
            found.append(Border(n, window, float(kept.mean())))
    return tuple(found)
