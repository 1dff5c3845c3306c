"""The state that steps transform: a definition, and the choices made so far for each of its stages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.analysis import StageAnalysis, analysis_of
from autosched.te.dag import Buffer, Stage
from autosched.te.definition import Definition

Column = int | np.ndarray
"""One number of a schedule, or that number in every row of a population."""

WHOLE = 1 << 40
"""A tile size that covers any axis."""
RECORDED_LEVELS = "SSRSR"
"""The loop levels of a stored schedule, which names none. `Backend.levels` explains the letters."""


def as_matrix(columns: Sequence[Column], rows: int) -> np.ndarray:
    matrix = np.empty((rows, len(columns)), np.int64)
    for n, column in enumerate(columns):
        matrix[:, n] = column
    return matrix


def ceil_div(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
    return -(-a // b)


@dataclass(frozen=True, slots=True)
class StageSchedule:
    """The choices for one stage. Tile sizes are upper bounds, which `nest.resolve` fits to the stage's extents."""

    vector: str | None = None
    lanes: int = 1
    tiles: Mapping[str, tuple[Column, ...]] = field(default_factory=dict)
    ranks: Mapping[int, tuple[Column, ...]] = field(default_factory=dict)
    parent: str | None = None
    at: tuple[Column, ...] = (0, 0)
    parallel: Column = 0
    borders: Column = 0
    prefetch: Column = 0
    lead: str | None = None
    """It and what follows are a GPU's: see `gpu_steps`."""
    across: str | None = None
    parts: Column = 1
    shared: Mapping[int, tuple[Column, ...]] = field(default_factory=dict)
    double: Column = 0

    def granules(self, analysis: StageAnalysis) -> np.ndarray:
        """[axis]: what the register tile is a multiple of."""
        return np.where([axis.name == self.vector for axis in analysis.axes], self.lanes, analysis.granules)


@dataclass(frozen=True, slots=True)
class State:
    definition: Definition
    plans: Mapping[str, StageSchedule] = field(default_factory=dict)
    levels: str = RECORDED_LEVELS

    def stage(self, name: str) -> Stage:
        if name not in self.definition.positions or name in self.definition.constant_names:
            raise ScheduleError(f"The definition has no stage {name!r} to schedule.")
        return self.definition.stages[self.definition.positions[name]]

    def analysis(self, name: str) -> StageAnalysis:
        return analysis_of(self.definition, self.stage(name).name)

    def consumers(self, name: str) -> list[Stage]:
        positions = sorted(self.definition.positions[each] for each in self.definition.readers.get(name, ()))
        return [self.definition.stages[n] for n in positions]

    def plan(self, name: str) -> StageSchedule:
        return self.plans.get(name, StageSchedule())

    def with_plan(self, name: str, **changes: Any) -> State:
        plan = replace(self.plan(self.stage(name).name), **changes)
        return State(self.definition, {**self.plans, name: plan}, self.levels)

    def with_stages(self, changes: Mapping[str, tuple[Stage, ...]], *added: Buffer) -> State:
        """Replace each named stage by none or several."""
        if any(buffer.name in self.definition.by_name for buffer in added):
            raise ScheduleError(f"The stage {added[0].name!r} is added twice.")
        return replace(self, definition=self.definition.replacing(changes, added))


@dataclass(frozen=True, slots=True)
class Step:
    """One change of order or storage. It never changes what is computed."""

    searched: ClassVar[str | None] = None
    """The field that holds the step's columns, as a tuple. The other fields are structure."""

    def apply(self, state: State) -> State:
        raise NotImplementedError

    @property
    def numbers(self) -> tuple[Column, ...]:
        return getattr(self, self.searched) if self.searched else ()

    def with_numbers(self, numbers: tuple[Column, ...]) -> Self:
        changes: dict[str, Any] = {self.searched: numbers} if self.searched else {}
        return replace(self, **changes)


@dataclass(frozen=True, slots=True)
class Rewrite(Step):
    """A step that changes the definition alone. Many sketches and all their schedules start with the same ones."""

    def rewritten(self, state: State) -> State:
        raise NotImplementedError

    def apply(self, state: State) -> State:
        return replace(state, definition=_rewritten(self, state.definition, state.definition.labels))


@lru_cache(maxsize=256)
def _rewritten(step: Rewrite, definition: Definition, labels: tuple[str, ...]) -> Definition:
    """Equal definitions may differ in their labels."""
    return step.rewritten(State(definition)).definition
