"""A sketch: a list of steps whose numbers are holes. A row of an integer matrix fills them, and gives a schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from autosched.schedule.analysis import StageAnalysis, analyses
from autosched.schedule.nest import Nest, resolve
from autosched.schedule.printer import loop_nest
from autosched.schedule.schedule import Schedule, apply_steps
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, LoopStep
from autosched.task import Task


@dataclass(frozen=True)
class Sketch:
    task: Task
    variant: str
    steps: tuple[Step, ...]
    """With a zero in every hole."""
    levels: str

    @staticmethod
    def of(schedule: Schedule) -> tuple[Sketch, list[int]]:
        """The sketch that a schedule fills, and its row. It need not be one that today's rules derive."""
        blank = tuple(step.with_numbers((0,) * len(step.numbers)) for step in schedule.steps)
        row = [int(number) for step in schedule.steps for number in step.numbers]
        return Sketch(schedule.task, schedule.variant, blank, schedule.levels), row

    def for_task(self, task: Task) -> Sketch:
        """An equal task may have other labels, which show in print."""
        return self if task is self.task else replace(self, task=task)

    @cached_property
    def _hash(self) -> int:
        return hash((self.task, self.variant, self.steps))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Sketch, (self.task, self.variant, self.steps, self.levels)

    @cached_property
    def skeleton(self) -> State:
        """The state after the steps that have no holes."""
        return Schedule(self.task, self.variant, tuple(s for s in self.steps if not s.searched), self.levels).state()

    @cached_property
    def analyses(self) -> dict[str, StageAnalysis]:
        return analyses(self.skeleton.definition)

    @cached_property
    def holes(self) -> list[tuple[LoopStep, slice]]:
        """Each step that has holes, and the columns that fill them."""
        holes, start = [], 0
        for step in self.steps:
            if isinstance(step, LoopStep) and step.searched:
                holes.append((step, slice(start, start := start + len(step.numbers))))
        return holes

    @cached_property
    def holes_of(self) -> dict[str, list[tuple[LoopStep, slice]]]:
        """`holes`, for each stage."""
        found: dict[str, list[tuple[LoopStep, slice]]] = {name: [] for name in self.analyses}
        for step, columns in self.holes:
            found[step.stage].append((step, columns))
        return found

    @cached_property
    def subtrees(self) -> list[list[int]]:
        """For each stage, consumers first like `nests`: its own number, and those of all stages attached inside it."""
        names = list(reversed(self.analyses))
        numbers = {name: n for n, name in enumerate(names)}
        parents = {step.stage: step.parent for step in self.steps if isinstance(step, Attach)}
        subtrees = [[n] for n in range(len(names))]
        for n in reversed(range(len(names))):
            if names[n] in parents:
                subtrees[numbers[parents[names[n]]]] += subtrees[n]
        return subtrees

    @cached_property
    def width(self) -> int:
        return sum(len(step.numbers) for step in self.steps)

    def granules(self, name: str) -> np.ndarray:
        """[axis]: what the register tile of a stage is a multiple of."""
        return self.skeleton.plan(name).granules(self.analyses[name])

    def nests(self, rows: np.ndarray) -> dict[str, Nest]:
        return resolve(apply_steps(self.skeleton, self._filled(rows.T)), len(rows))

    def canonical(self, nests: dict[str, Nest]) -> np.ndarray:
        """The rows as they took effect, so that equal programs mostly have equal rows."""
        rows = np.empty((next(iter(nests.values())).rows, self.width), np.int64)
        for step, columns in self.holes:
            for column, values in enumerate(step.canonical(nests[step.stage]), columns.start):
                rows[:, column] = values
        return rows

    def schedule(self, row: np.ndarray) -> Schedule:
        filled = self._filled(row.tolist())
        steps = tuple(next(filled) if step.searched else step for step in self.steps)
        return Schedule(self.task, self.variant, steps, self.levels)

    def _filled(self, columns: np.ndarray | list[int]) -> Iterator[Step]:
        return (step.with_numbers(tuple(columns[where])) for step, where in self.holes)

    def __str__(self) -> str:
        state = apply_steps(self.skeleton, (step for step, _ in self.holes))
        return f"variant {self.variant}\n{loop_nest(state, numbers=False)}"


def by_sketch(schedules: Sequence[Schedule]) -> dict[Sketch, tuple[np.ndarray, np.ndarray]]:
    """For each sketch that some of the schedules fill, their positions and their rows."""
    groups: dict[Sketch, dict[int, list[int]]] = {}
    for number, schedule in enumerate(schedules):
        sketch, row = Sketch.of(schedule)
        groups.setdefault(sketch, {})[number] = row
    return {
        sketch: (np.array(list(rows)), np.array(list(rows.values()), np.int64).reshape(len(rows), sketch.width))
        for sketch, rows in groups.items()
    }
