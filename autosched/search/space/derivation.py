"""Derive a task's sketches: visit the stages from the outputs back, and let every rule that applies add its steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from autosched.backends.cpu import rules
from autosched.schedule.merge import MergeAxes
from autosched.schedule.nest import resolve
from autosched.schedule.schedule import apply_steps
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.search.space.constraints import Constraints, constrain_rule
from autosched.target import Hardware
from autosched.task import Task

_MOST_SKETCHES = 24  # of one variant. A long chain of stages would otherwise have exponentially many
_MOST_OF_A_WISH = 4
_ARRANGING = (rules.rfactor, rules.cache_write, rules.cache_read, rules.vectorize, rules.locate, rules.tile)

Rule = Callable[[State, str, Hardware], Sequence[Sequence[Step]]]
"""The alternatives for one stage, the likeliest first."""


@dataclass(frozen=True)
class _Draft:
    state: State
    steps: tuple[Step, ...] = ()
    detours: int = 0
    """How far it has strayed from the likeliest alternatives."""

    def then(self, steps: Sequence[Step], detours: int = 0) -> _Draft:
        return _Draft(apply_steps(self.state, steps), (*self.steps, *steps), self.detours + detours)


def derive(task: Task, hardware: Hardware) -> list[Sketch]:
    return [sketch.for_task(task) for sketch in _derived(task, task.variant_names, hardware)]


def derive_with(
    task: Task, hardware: Hardware, wishing: Callable[[State], Sequence[Constraints]]
) -> dict[Sketch, list[Constraints]]:
    """With a user's rules. A sketch may come about under several constraints."""
    found: dict[Sketch, list[Constraints]] = {}
    for variant in task.variant_names:
        for start in _inlined(task, variant, hardware):
            for constraints in wishing(start.state):
                drafts = [start]
                for rule in _ARRANGING:
                    drafts = _visit(drafts, partial(constrain_rule, rule, constraints), hardware)
                for draft in drafts[: _MOST_OF_A_WISH if constraints else None]:
                    resolve(draft.state)  # which refuses a parent that cannot be one
                    found.setdefault(Sketch(task, variant, draft.steps), []).append(constraints)
    return found


@lru_cache(maxsize=64)
def _derived(task: Task, variants: tuple[str, ...], hardware: Hardware) -> list[Sketch]:
    sketches = []
    for variant in variants:
        drafts = _inlined(task, variant, hardware)
        for rule in _ARRANGING:
            drafts = _visit(drafts, rule, hardware)
        sketches += [Sketch(task, variant, draft.steps) for draft in drafts]
    return sketches


def _inlined(task: Task, variant: str, hardware: Hardware) -> list[_Draft]:
    drafts = _visit([_Draft(State(task.variant(variant)))], rules.inline, hardware)
    return [draft.then([MergeAxes()]) for draft in _visit(drafts, rules.split_residues, hardware)]


def _visit(drafts: list[_Draft], rule: Rule, hardware: Hardware) -> list[_Draft]:
    def stages(draft: _Draft) -> list[str]:
        definition = draft.state.definition
        return [stage.name for stage in definition.stages if stage.name not in definition.constant_names]

    pending = [(draft, stages(draft)) for draft in drafts]
    while any(names for _, names in pending):
        options = [
            (draft.detours + n, draft, steps, n, names[:-1])
            for draft, names in pending
            for n, steps in enumerate(rule(draft.state, names[-1], hardware) if names else [()])
        ]
        options.sort(key=lambda option: option[0])
        pending = [(draft.then(steps, n), names) for _, draft, steps, n, names in options[:_MOST_SKETCHES]]
    return [draft for draft, _ in pending]
