"""Derive a task's sketches: each rule in turn visits the stages from the outputs back, and adds its steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from autosched.backends.backend import Rule, backend_of
from autosched.schedule.analysis import running_stages
from autosched.schedule.merge import MergeAxes
from autosched.schedule.nest import resolve
from autosched.schedule.schedule import apply_steps
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.search.space.constraints import Constraints, constrain_rule
from autosched.target import Hardware
from autosched.task import Task

_MOST_SKETCHES = 24  # of one variant. A long chain of stages would otherwise have exponentially many
_MOST_CONSTRAINED = 4  # for each set of constraints


@dataclass(frozen=True)
class _Draft:
    state: State
    steps: tuple[Step, ...] = ()
    detours: int = 0
    """The sum of the ranks of the alternatives taken: 0 for the likeliest of each rule."""

    def then(self, steps: Sequence[Step], detours: int = 0) -> _Draft:
        return _Draft(apply_steps(self.state, steps), (*self.steps, *steps), self.detours + detours)


def derive(task: Task, hardware: Hardware) -> list[Sketch]:
    return [sketch.for_task(task) for sketch in _derived(task, task.variants_for(hardware), hardware)]


@lru_cache(maxsize=64)
def _derived(task: Task, variants: tuple[str, ...], hardware: Hardware) -> list[Sketch]:
    """Equal tasks may differ in their variants."""
    return [sketch for variant in variants for sketch in derive_variant(task, variant, hardware)]


def derive_variant(task: Task, variant: str, hardware: Hardware, most: int = _MOST_SKETCHES) -> list[Sketch]:
    """The likeliest first."""
    drafts = _apply(backend_of(hardware).loop_rules, _rewritten(task, variant, hardware, most), hardware, most)
    return [Sketch(task, variant, draft.steps, draft.state.levels) for draft in drafts]


def derive_with(
    task: Task, hardware: Hardware, constraints_of: Callable[[State], Sequence[Constraints]]
) -> dict[Sketch, list[Constraints]]:
    """With a user's rules. A sketch may come about under several sets of constraints."""
    found: dict[Sketch, list[Constraints]] = {}
    for variant in task.variants_for(hardware):
        for start in _rewritten(task, variant, hardware):
            for constraints in constraints_of(start.state):
                rules = [partial(constrain_rule, rule, constraints) for rule in backend_of(hardware).loop_rules]
                for draft in _apply(rules, [start], hardware)[: _MOST_CONSTRAINED if constraints else None]:
                    resolve(draft.state)  # which refuses a parent that cannot be one
                    found.setdefault(Sketch(task, variant, draft.steps, draft.state.levels), []).append(constraints)
    return found


def _rewritten(task: Task, variant: str, hardware: Hardware, most: int = _MOST_SKETCHES) -> list[_Draft]:
    backend = backend_of(hardware)
    start = _Draft(State(task.variant(variant), levels=backend.levels))
    return [draft.then([MergeAxes()]) for draft in _apply(backend.rewrite_rules, [start], hardware, most)]


def _apply(rules: Sequence[Rule], drafts: list[_Draft], hardware: Hardware, most: int = _MOST_SKETCHES) -> list[_Draft]:
    """A beam search: each rule in turn visits every stage, and the drafts with the fewest detours are kept."""
    for rule in rules:
        pending = [(draft, running_stages(draft.state.definition)) for draft in drafts]
        while any(stages for _, stages in pending):
            options = [
                (draft.detours + n, draft, steps, n, stages[:-1])
                for draft, stages in pending
                for n, steps in enumerate(rule(draft.state, stages[-1].name, hardware) if stages else [()])
            ]
            assert options, "a rule that does not apply must give one alternative, without steps"
            options.sort(key=lambda option: option[0])
            pending = [(draft.then(steps, n), stages) for _, draft, steps, n, stages in options[:most]]
        drafts = [draft for draft, _ in pending]
    return drafts
