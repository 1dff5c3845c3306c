"""Sketch rules of the user's own, and the view of a sketch that they get."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from autosched.errors import ArgumentError
from autosched.schedule.analysis import StageAnalysis, analyses
from autosched.schedule.rewrites import CacheRead
from autosched.schedule.state import WHOLE, State
from autosched.search.space.constraints import ROOT, Choices, Constraint, Constraints

_MOST_STATES = 24


class StageView(NamedTuple):
    name: str
    extents: tuple[int, ...]
    """Of the spatial axes, which are numbered from 0."""
    reduce_extents: tuple[int, ...]
    """Of the reduction's, whose numbers follow."""
    reads: tuple[str, ...]
    is_output: bool


class SketchState:
    """The stages that are left after inlining. Each method gives a new state; what none fixes is searched."""

    def __init__(self, state: State, constraints: Constraints) -> None:
        self._state, self._constraints = state, constraints
        self._analyses = list(analyses(state.definition).values())
        self.stages = tuple(map(self._view, self._analyses))

    def vectorize(self, stage_id: int, axis: int) -> SketchState:
        """Run this axis in vectors."""
        return self._with(stage_id, vector=self._axis(stage_id, axis))

    def tile(self, stage_id: int, axis: int, sizes: Sequence[int | Iterable[int] | None]) -> SketchState:
        """Three sizes for a spatial axis, two for a reduction's. Each is a number, several to choose from, or None."""
        name, analysis = self._axis(stage_id, axis), self._analysis(stage_id)
        count = 3 if axis < analysis.spatial else 2
        if not isinstance(sizes, Sequence) or len(sizes) != count:
            raise ArgumentError(f"Axis {axis} takes {count} sizes, not {sizes!r}.")
        return self._with(stage_id, sizes={**self._constraint(stage_id).sizes, name: tuple(map(_choices, sizes))})

    def reorder(self, stage_id: int, axes: Sequence[int]) -> SketchState:
        """The order of the axes' loops within each level, the outermost first."""
        order = tuple(self._axis(stage_id, axis) for axis in axes) if isinstance(axes, Sequence) else ()
        if sorted(order) != sorted(axis.name for axis in self._analysis(stage_id).axes):
            raise ArgumentError(f"reorder takes each of the stage's axes once, not {axes!r}.")
        return self._with(stage_id, order=order)

    def cache_read(self, stage_id: int, tensor: str, innermost: int = -1) -> SketchState:
        """Read a copy of a tensor, in which the dimension `innermost` is contiguous."""
        analysis = self._analysis(stage_id)
        found = [each.buffer for each in analysis.reads if each.buffer.label == tensor and not each.packed]
        if not found or innermost not in range(-len(found[0].shape), len(found[0].shape)):
            raise ArgumentError(
                f"The stage {analysis.buffer.label!r} reads no dimension {innermost!r} of a tensor {tensor!r}, or "
                "that is a constant, which is always packed."
            )
        others = (each for each in self._constraint(stage_id).copies if each.buffer != found[0].name)
        copy = CacheRead(analysis.name, found[0].name, innermost % len(found[0].shape))
        return self._with(stage_id, copies=(*others, copy))

    def cache_write(self, stage_id: int) -> SketchState:
        """Accumulate in a small buffer, and copy the result out."""
        return self._with(stage_id, cache_write=True)

    def compute_at(self, stage_id: int, host_id: int) -> SketchState:
        """Compute a stage piece by piece in the loops of a later one. The search picks the loop."""
        return self._with(stage_id, parent=self._analysis(host_id).name)

    def compute_root(self, stage_id: int) -> SketchState:
        """Compute a stage whole, before its consumers."""
        return self._with(stage_id, parent=ROOT)

    def _view(self, analysis: StageAnalysis) -> StageView:
        extents = tuple(axis.hint for axis in analysis.axes)
        reads = tuple(dict.fromkeys(access.buffer.label for access in analysis.reads))
        buffer, spatial = analysis.buffer, analysis.spatial
        return StageView(buffer.label, extents[:spatial], extents[spatial:], reads, buffer.role == "output")

    def _analysis(self, stage_id: int) -> StageAnalysis:
        if not isinstance(stage_id, numbers.Integral) or stage_id not in range(len(self._analyses)):
            raise ArgumentError(f"There is no stage {stage_id!r}, only {[each.name for each in self.stages]}.")
        return self._analyses[stage_id]

    def _axis(self, stage_id: int, axis: int) -> str:
        analysis = self._analysis(stage_id)
        if not isinstance(axis, numbers.Integral) or axis not in range(len(analysis.axes)):
            raise ArgumentError(f"There is no axis {axis!r} in {self.stages[stage_id]}.")
        return analysis.axes[axis].name

    def _constraint(self, stage_id: int) -> Constraint:
        return self._constraints.get(self._analysis(stage_id).name, Constraint())

    def _with(self, stage_id: int, **changes: Any) -> SketchState:
        constraint = replace(self._constraint(stage_id), **changes)
        return SketchState(self._state, {**self._constraints, self._analysis(stage_id).name: constraint})


def _choices(given: Any) -> Choices:
    if given is None:
        return None
    sizes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not sizes or not all(isinstance(size, numbers.Integral) and 0 < int(size) <= WHOLE for size in sizes):
        raise ArgumentError(f"A tile's size is a positive whole number, a list of them, or None; not {given!r}.")
    return tuple(map(int, sizes))


class PreloadCustomSketchRule:
    """One of a `SketchPolicy`'s `init_search_callbacks`: adds a rule of one's own.

    Both functions take `(policy, state, stage_id)`. The first gives `PASS`, `APPLY` or `APPLY_AND_SKIP_REST`, which
    drops the built-in alternatives for that stage. The second gives a state, or a list of them.
    """

    PASS, APPLY, APPLY_AND_SKIP_REST = 0, 1, 2

    def __init__(
        self,
        meet_condition_func: Callable[[Any, SketchState, int], int],
        apply_func: Callable[[Any, SketchState, int], SketchState | Sequence[SketchState]],
        rule_name: str = "CustomSketchRule",
    ) -> None:
        if not (callable(meet_condition_func) and callable(apply_func)):
            raise ArgumentError("A custom rule needs two functions of (policy, state, stage_id).")
        self._condition, self._apply, self._name = meet_condition_func, apply_func, rule_name

    def callback(self, policy: Any) -> None:
        policy.add_rule(self)

    def _alternatives(self, policy: Any, state: SketchState, stage_id: int) -> tuple[list[SketchState], bool]:
        """Its states, and whether the rules after it get their turn."""
        verdict = self._condition(policy, state, stage_id)
        if not isinstance(verdict, numbers.Integral) or verdict not in range(3):
            raise ArgumentError(f"{self._name} must answer PASS, APPLY or APPLY_AND_SKIP_REST, not {verdict!r}.")
        if verdict == self.PASS:
            return [], True
        given = self._apply(policy, state, stage_id)
        states = list(given) if isinstance(given, Sequence) else [given]
        if not states or not all(isinstance(each, SketchState) for each in states):
            raise ArgumentError(f"{self._name} must give a state or a list of states, not {given!r:.80}.")
        return states, verdict == self.APPLY


def constraints_of(rules: Sequence[PreloadCustomSketchRule], policy: Any, start: State) -> list[Constraints]:
    """Apply a user's rules to the stages, from the outputs back. `policy` is only passed on to them."""
    states = [SketchState(start, {})]
    for stage_id in reversed(range(len(states[0].stages))):
        following = []
        for state in states:
            for rule in rules:
                found, goes_on = rule._alternatives(policy, state, stage_id)
                following += found
                if not goes_on:
                    break
            else:
                following.append(state)
        states = sorted(following, key=lambda state: bool(state._constraints))[:_MOST_STATES]  # the built-in ones stay
    return [state._constraints for state in states]
