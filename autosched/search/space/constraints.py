"""What a user's rule has said of some stages, and how that narrows the built-in rules and the holes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from autosched.backends.cpu import rules
from autosched.backends.cpu.vector_axis import lanes_for
from autosched.schedule.analysis import analyses
from autosched.schedule.nest import level_axes
from autosched.schedule.rewrites import CacheRead, CacheWrite
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, Reorder, Tile, Vectorize
from autosched.target import Hardware

if TYPE_CHECKING:
    from autosched.search.space.derivation import Rule

ROOT = ""
Choices = tuple[int, ...] | None


@dataclass(frozen=True)
class Constraint:
    """None leaves the choice to the built-in rules, or to the search."""

    vector: str | None = None
    parent: str | None = None
    copies: tuple[CacheRead, ...] = ()
    accumulates_apart: bool = False
    order: tuple[str, ...] | None = None
    sizes: Mapping[str, tuple[Choices, ...]] = field(default_factory=dict)


Constraints = Mapping[str, Constraint]


def _of(constraints: Constraints, name: str) -> Constraint | None:
    """With a buffer of its own, a stage's loops are those of the stage that is added."""
    for stage, constraint in constraints.items():
        if name == (CacheWrite(stage).added if constraint.accumulates_apart else stage):
            return constraint
    return None


def constrain_rule(
    rule: Rule, constraints: Constraints, state: State, name: str, hardware: Hardware
) -> Sequence[Sequence[Step]]:
    """A stage with a constraint gets no other stage added than it asks for."""
    constraint = _of(constraints, name)
    if rule in (rules.rfactor, rules.cache_write, rules.cache_read) and (constraint or name in constraints):
        if rule is rules.cache_write and name in constraints and constraints[name].accumulates_apart:
            return [[CacheWrite(name)]]
        copies = constraint.copies if constraint and rule is rules.cache_read else ()
        return [[CacheRead(name, each.buffer, each.innermost) for each in copies]]
    if rule is rules.vectorize and constraint and constraint.vector:
        analysis = analyses(state.definition)[name]
        return [
            [
                Vectorize(
                    name,
                    constraint.vector,
                    lanes_for(analysis, hardware, analysis.axes[analysis.position(constraint.vector)]),
                )
            ]
        ]
    if rule is rules.locate and name in constraints and (parent := constraints[name].parent) is not None:
        if parent in constraints and constraints[parent].accumulates_apart:
            parent = CacheWrite(parent).added
        return [[] if parent == ROOT else [Attach(name, parent, (0, 0))]]
    return rule(state, name, hardware)


def project_rows(alternatives: Sequence[Constraints], sketch: Sketch, rows: np.ndarray) -> np.ndarray:
    """The rows take turns at the alternatives, and each number moves to the nearest that is allowed."""
    rows = rows.copy()
    for n, constraints in enumerate(alternatives):
        _confine(constraints, sketch, rows[n :: len(alternatives)])
    return rows


def _confine(constraints: Constraints, sketch: Sketch, rows: np.ndarray) -> None:
    for step, columns in sketch.holes:
        constraint, analysis = _of(constraints, step.stage), sketch.analyses[step.stage]
        if constraint and isinstance(step, Tile):
            extent = analysis.axes[analysis.position(step.axis)].extent
            for column, choices in enumerate(constraint.sizes.get(step.axis, ()), columns.start):
                if choices:
                    ratios = np.clip(rows[:, column, None], 1, extent) / np.minimum(choices, extent)
                    rows[:, column] = np.array(choices)[np.abs(np.log(ratios)).argmin(axis=1)]
        elif constraint and constraint.order and isinstance(step, Reorder):
            rows[:, columns] = [constraint.order.index(analysis.axes[n].name) for n in level_axes(analysis, step.level)]
