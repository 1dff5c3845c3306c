"""One concrete schedule of a task, as it is measured and recorded."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache, reduce
from itertools import groupby
from typing import Any

from autosched.errors import ScheduleError
from autosched.schedule.carry import Carry, Scan
from autosched.schedule.factor import Factor
from autosched.schedule.gpu_steps import Bind, DoubleBuffer, ReduceAcross, Share
from autosched.schedule.masks import SkipMasked
from autosched.schedule.merge import MergeAxes
from autosched.schedule.printer import loop_nest
from autosched.schedule.residues import SplitAxis
from autosched.schedule.rewrites import CacheRead, CacheWrite, Defer, Inline, RFactor
from autosched.schedule.state import RECORDED_LEVELS, WHOLE, Rewrite, State, Step
from autosched.schedule.steps import Attach, Parallel, Prefetch, Reorder, SplitBorders, Tile, Vectorize
from autosched.schedule.tensorize import Tensorize
from autosched.task import Task
from autosched.te.definition import Definition

# These names, and the order of each step's fields, are part of the record format.
_STEPS: dict[str, type[Step]] = {
    "tensorize": Tensorize,
    "skip_masked": SkipMasked,
    "factor": Factor,
    "defer": Defer,
    "inline": Inline,
    "merge_axes": MergeAxes,
    "split_axis": SplitAxis,
    "carry": Carry,
    "scan": Scan,
    "cache_read": CacheRead,
    "cache_write": CacheWrite,
    "rfactor": RFactor,
    "vectorize": Vectorize,
    "tile": Tile,
    "reorder": Reorder,
    "attach": Attach,
    "parallel": Parallel,
    "split_borders": SplitBorders,
    "prefetch": Prefetch,
    "bind": Bind,
    "reduce_across": ReduceAcross,
    "share": Share,
    "double_buffer": DoubleBuffer,
}
_NAMES = {kind: name for name, kind in _STEPS.items()}


def apply_steps(state: State, steps: Iterable[Step]) -> State:
    for kind, run in groupby(steps, type):
        if issubclass(kind, Rewrite):
            state = replace(state, definition=_after(tuple(run), state.definition, state.definition.labels))
        else:
            state = _in_turn(state, run)
    return state


def _in_turn(state: State, steps: Iterable[Step]) -> State:
    return reduce(lambda state, step: step.apply(state), steps, state)


@lru_cache(maxsize=256)
def _after(rewrites: tuple[Step, ...], definition: Definition, labels: tuple[str, ...]) -> Definition:
    """Sketches share whole runs of rewrites, which may be longer than a cache of single ones."""
    return _in_turn(State(definition), rewrites).definition


@dataclass(frozen=True)
class Schedule:
    task: Task
    variant: str
    steps: tuple[Step, ...]
    levels: str = RECORDED_LEVELS

    def state(self) -> State:
        return apply_steps(State(self.task.variant(self.variant), levels=self.levels), self.steps)

    @property
    def instructions(self) -> list[str]:
        """The dot instructions that it uses."""
        return [step.instruction for step in self.steps if isinstance(step, Tensorize)]

    @property
    def is_for_gpu(self) -> bool:
        return any(isinstance(step, Bind) for step in self.steps)

    def __str__(self) -> str:
        return loop_nest(self.state())

    def to_json(self) -> dict[str, Any]:
        def entry(step: Step) -> list[Any]:
            values = [getattr(step, each.name) for each in fields(step)]
            return [_NAMES[type(step)], *(list(value) if isinstance(value, tuple) else value for value in values)]

        return {"variant": self.variant, "steps": [entry(step) for step in self.steps]}

    @staticmethod
    def from_json(task: Task, data: Any) -> Schedule:
        match data:
            case {"variant": str(variant), "steps": list(steps)}:
                task.variant(variant)
                return Schedule(task, variant, tuple(map(_step, steps)))
        raise ScheduleError("A stored schedule is damaged: it needs a variant and a list of steps.")


def _step(entry: Any) -> Step:
    def fits(value: Any, kind: Any) -> bool:
        if kind in (str, int):
            return type(value) is kind and (kind is str or 0 <= value <= WHOLE)
        return isinstance(value, list) and all(fits(each, int) for each in value)

    match entry:
        case [str(name), *values] if name in _STEPS:
            kinds = [each.type for each in fields(_STEPS[name])]
            if len(values) == len(kinds) and all(map(fits, values, kinds)):
                return _STEPS[name](*(tuple(value) if isinstance(value, list) else value for value in values))
    raise ScheduleError(f"A stored schedule holds {str(entry)[:80]}, which is no step that this version knows.")
