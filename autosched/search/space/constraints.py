"""What a user's rule has said of some stages, and how that narrows the built-in rules and the holes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from autosched.backends.cpu import rules
from autosched.backends.cpu.vector_axis import lanes_for
from autosched.schedule.analysis import units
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
    host: str | None = None
    copies: tuple[CacheRead, ...] = ()
    accumulates_apart: bool = False
    order: tuple[str, ...] | None = None
    sizes: Mapping[str, tuple[Choices, ...]] = field(default_factory=dict)


Constraints = Mapping[str, Constraint]


def _of(wishes: Constraints, name: str) -> Constraint | None:
    """With a buffer of its own, a stage's loops are those of the stage that is added."""
    for stage, wish in wishes.items():
        if name == (CacheWrite(stage).added if wish.accumulates_apart else stage):
            return wish
    return None


def constrain_rule(
    rule: Rule, wishes: Constraints, state: State, name: str, hardware: Hardware
) -> Sequence[Sequence[Step]]:
    """A stage with a wish gets no other stage added than it asks for."""
    wish = _of(wishes, name)
    if rule in (rules.rfactor, rules.cache_write, rules.cache_read) and (wish or name in wishes):
        if rule is rules.cache_write and name in wishes and wishes[name].accumulates_apart:
            return [[CacheWrite(name)]]
        copies = wish.copies if wish and rule is rules.cache_read else ()
        return [[CacheRead(name, each.buffer, each.innermost) for each in copies]]
    if rule is rules.vectorize and wish and wish.vector:
        unit = units(state.definition)[name]
        return [[Vectorize(name, wish.vector, lanes_for(unit, hardware, unit.axes[unit.position(wish.vector)]))]]
    if rule is rules.locate and name in wishes and (host := wishes[name].host) is not None:
        if host in wishes and wishes[host].accumulates_apart:
            host = CacheWrite(host).added
        return [[] if host == ROOT else [Attach(name, host, (0, 0))]]
    return rule(state, name, hardware)


def project_rows(alternatives: Sequence[Constraints], sketch: Sketch, rows: np.ndarray) -> np.ndarray:
    """The rows take turns at the alternatives, and each number moves to the nearest that is allowed."""
    rows = rows.copy()
    for n, wishes in enumerate(alternatives):
        _confine(wishes, sketch, rows[n :: len(alternatives)])
    return rows


def _confine(wishes: Constraints, sketch: Sketch, rows: np.ndarray) -> None:
    for step, columns in sketch.holes:
        wish, unit = _of(wishes, step.stage), sketch.units[step.stage]
        if wish and isinstance(step, Tile):
            extent = unit.axes[unit.position(step.axis)].extent
            for column, choices in enumerate(wish.sizes.get(step.axis, ()), columns.start):
                if choices:
                    ratios = np.clip(rows[:, column, None], 1, extent) / np.minimum(choices, extent)
                    rows[:, column] = np.array(choices)[np.abs(np.log(ratios)).argmin(axis=1)]
        elif wish and wish.order and isinstance(step, Reorder):
            rows[:, columns] = [wish.order.index(unit.axes[n].name) for n in level_axes(unit, step.level)]
