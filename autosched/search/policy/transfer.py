"""Carry a schedule's numbers over to another sketch: of the same task, or of a similar one on any processor."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from autosched.backends.backend import backend_of
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import WHOLE, Step
from autosched.schedule.steps import Attach, Reorder, Tile, Vectorize
from autosched.search.model import prior
from autosched.search.policy.evolution import Evolution
from autosched.search.space.derivation import derive
from autosched.target import Hardware, Setting
from autosched.task import Task


def transferred(
    source: Sketch, rows: np.ndarray, target: Sketch, hardware: Hardware, rng: np.random.Generator
) -> np.ndarray:
    """A row of `target` for each of `rows`. Holes that the source does not have are filled at random."""
    result, theirs = backend_of(hardware).sample(target, len(rows), hardware, rng), _roles(source)
    for role, (step, columns) in zip(_roles(target), target.holes, strict=True):
        if role in theirs:
            other, their_columns = source.holes[theirs.index(role)]
            numbers = rows[:, their_columns].copy()
            if isinstance(step, Tile) and isinstance(other, Tile):
                analysis, plan = source.analyses[other.stage], source.skeleton.plan(other.stage)
                numbers[:, :-1][numbers[:, :-1] >= analysis.extents[analysis.position(other.axis)]] = WHOLE
                if other.axis == plan.vector:
                    numbers[:, -1] = numbers[:, -1] // plan.lanes * target.skeleton.plan(step.stage).lanes
            result[:, columns] = numbers
    return result


def adapted(schedule: Schedule, task: Task, hardware: Hardware) -> Schedule | None:
    """Another task's schedule as one of `task`. None if its loops differ, so that numbers would have to be guessed."""
    source, row = Sketch.of(schedule)
    sketches = [each for each in derive(task, hardware) if each.variant == source.variant]
    sketch = max(sketches, key=lambda each: _overlap(source, each), default=None)
    if not sketch or not set(_roles(sketch)) <= set(_roles(source)):
        return None
    rows = transferred(source, np.array([row], np.int64), sketch, hardware, np.random.default_rng(0))
    return sketch.schedule(rows[0])


def as_wide_as(schedule: Schedule, other: Schedule, hardware: Hardware) -> tuple[float, Schedule]:
    """With the other's register tiles along the vector axes, which decide a packing; and the predicted slowdown."""

    def vector_tiles(of: Schedule) -> dict[str, Tile]:
        vectors = {(step.stage, step.axis) for step in of.steps if isinstance(step, Vectorize)}
        return {step.stage: step for step in of.steps if isinstance(step, Tile) and (step.stage, step.axis) in vectors}

    ours, theirs = vector_tiles(schedule), vector_tiles(other)
    changed: dict[Step, Step] = {
        ours[stage]: replace(ours[stage], sizes=(*ours[stage].sizes[:-1], theirs[stage].sizes[-1]))
        for stage in ours.keys() & theirs.keys()
    }
    result = replace(schedule, steps=tuple(changed.get(step, step) for step in schedule.steps))
    (sketch, before), (_, after), backend = Sketch.of(schedule), Sketch.of(result), backend_of(hardware)
    evolution = Evolution(Setting(hardware), partial(prior.predict, backend), np.random.default_rng(0))
    old, new = (evolution.rate(sketch, np.array([row], np.int64)).best for row in (before, after))
    return max(new / old, 1), result


def _overlap(source: Sketch, target: Sketch) -> float:
    """The share of the two sketches' holes that correspond."""
    theirs, ours = set(_roles(source)), set(_roles(target))
    return len(theirs & ours) / max(len(theirs | ours), 1)


def _roles(sketch: Sketch) -> list[Hashable]:
    """What each hole is for, free of names and extents. Stages of one form are told apart by their order."""
    stages: dict[str, Hashable] = {}
    forms: Counter[Hashable] = Counter()
    for name, analysis in reversed(sketch.analyses.items()):
        vector = sketch.skeleton.plan(name).vector
        forced = bool(analysis.granules.max(initial=1) > 1)
        form = analysis.spatial, len(analysis.axes), vector and analysis.position(vector), forced
        forms[form] += 1
        stages[name] = form, forms[form]
    roles: list[Hashable] = []
    for step, _ in sketch.holes:
        match step:
            case Tile():
                detail: Hashable = sketch.analyses[step.stage].position(step.axis)
            case Reorder():
                detail = step.level
            case Attach():
                detail = stages[step.parent]
            case _:
                detail = None
        roles.append((stages[step.stage], type(step).__name__, detail))
    return roles
