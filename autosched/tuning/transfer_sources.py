"""Whose best schedules a task starts from: those of the most similar tasks, in this run or in its records."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache

from autosched.errors import AutoschedError
from autosched.records.record import MeasureInput
from autosched.schedule.schedule import Schedule
from autosched.task import Task
from autosched.tuning.similarity import form_of

_AT_A_TIME = 2
_IN_VIEW = 4


class TransferSources:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._given: set[tuple[str, str]] = set()

    def new_seeds(self, bests: Iterable[MeasureInput]) -> list[Schedule]:
        """Of the nearest among `bests`, those that have not been passed on yet."""
        similar = [each for each in bests if _distance(self._task, each.task) < math.inf]
        similar.sort(key=lambda each: _distance(self._task, each.task))
        schedules: list[Schedule] = []
        for each in similar[:_IN_VIEW]:
            if len(schedules) < _AT_A_TIME and (key := (each.task.key, each.state_json)) not in self._given:
                self._given.add(key)
                try:
                    each.check()
                except AutoschedError:  # an edited record
                    continue
                schedules.append(each.state)
        return schedules


@lru_cache(maxsize=1 << 14)
def _distance(task: Task, other: Task) -> float:
    (kind, extents), (their_kind, their_extents) = form_of(task), form_of(other)
    if kind != their_kind:
        return math.inf
    stages = abs(len(task.definition.stages) - len(other.definition.stages))
    return sum(abs(math.log(a / b)) for a, b in zip(extents, their_extents, strict=True)) + 0.1 * stages
