"""A user's constraints on some stages, which override the built-in rules and restrict the numbers in the holes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from autosched.backends.backend import Rule, backend_of
from autosched.schedule.nest import level_axes
from autosched.schedule.rewrites import CacheRead, CacheWrite
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, Reorder, Tile
from autosched.target import Hardware

ROOT = ""
Choices = tuple[int, ...] | None


@dataclass(frozen=True)
class Constraint:
    """None leaves the choice to the built-in rules, or to the search."""

    vector: str | None = None
    parent: str | None = None
    copies: tuple[CacheRead, ...] = ()
    cache_write: bool = False
    order: tuple[str, ...] | None = None
    sizes: Mapping[str, tuple[Choices, ...]] = field(default_factory=dict)


Constraints = Mapping[str, Constraint]


def _looping(constraints: Constraints, name: str) -> str:
    """The stage that has the loops of `name`. After `cache_write`, that is the one which is added."""
    return CacheWrite(name).added if name in constraints and constraints[name].cache_write else name


def _of(constraints: Constraints, name: str) -> Constraint | None:
    """The constraint on the loops of a stage."""
    return next((each for stage, each in constraints.items() if _looping(constraints, stage) == name), None)


def constrain_rule(
    rule: Rule, constraints: Constraints, state: State, name: str, hardware: Hardware
) -> Sequence[Sequence[Step]]:
    """The rule's alternatives under the constraints. A constrained stage gets no copy that it does not ask for."""
    own, loops = constraints.get(name), _of(constraints, name)
    match rule.__name__:
        case "cache_write" if own and own.cache_write:
            return [[CacheWrite(name)]]
        case "cache_read" if loops:
            return [[CacheRead(name, each.buffer, each.innermost) for each in loops.copies]]
        case "rfactor" | "cache_write" | "cache_read" if own or loops:
            return [[]]
        case "vectorize" | "bind" if loops and loops.vector:
            return [backend_of(hardware).vectorized(state.analysis(name), hardware, loops.vector)]
        case "locate" if own and own.parent is not None:
            return [[] if own.parent == ROOT else [Attach(name, _looping(constraints, own.parent), (0, 0))]]
    return rule(state, name, hardware)


def project_rows(alternatives: Sequence[Constraints], sketch: Sketch, rows: np.ndarray) -> np.ndarray:
    """The rows take turns at the alternatives, and each number moves to the nearest that is allowed."""
    rows = rows.copy()
    for n, constraints in enumerate(alternatives):
        _project(constraints, sketch, rows[n :: len(alternatives)])
    return rows


def _project(constraints: Constraints, sketch: Sketch, rows: np.ndarray) -> None:
    for step, columns in sketch.holes:
        constraint, analysis = _of(constraints, step.stage), sketch.analyses[step.stage]
        if constraint and isinstance(step, Tile):
            extent = analysis.axes[analysis.position(step.axis)].hint
            for column, choices in enumerate(constraint.sizes.get(step.axis, ()), columns.start):
                if choices:
                    ratios = np.clip(rows[:, column, None], 1, extent) / np.minimum(choices, extent)
                    rows[:, column] = np.array(choices)[np.abs(np.log(ratios)).argmin(axis=1)]
        elif constraint and constraint.order and isinstance(step, Reorder):
            axes = level_axes(analysis, sketch.levels[step.level])
            rows[:, columns] = [constraint.order.index(analysis.axes[n].name) for n in axes]
