"""The time below which no schedule of a task can go: that of its multiply-adds, or of moving its arguments."""

import math
import time
from collections.abc import Callable

from autosched.backends.backend import backend_of
from autosched.backends.padding import borders
from autosched.lowering import guards
from autosched.schedule.analysis import StageAnalysis, analyses
from autosched.schedule.state import State
from autosched.search.policy.history import History
from autosched.target import Hardware
from autosched.task import Task
from autosched.te import ir
from autosched.te.affine import inequalities, linear
from autosched.te.definition import Definition

_TRIALS_OF_A_VARIANT = 8
_DISPROVED = 0.95
"""A bound that a trial has beaten by more than this is dropped."""
_TRIALS_BEFORE_STREAMING = 16
_FEWEST_STREAMINGS, _MOST_STREAMINGS = 3, 8
_FIRST_PAUSE_S = 0.25
_BOUND_BY_MEMORY = 1.5
"""A task that takes less than this many times as long as moving its arguments may come to that bound."""


class LowerBound:
    def __init__(self, task: Task, hardware: Hardware, history: History) -> None:
        self._task, self._hardware, self._history = task, hardware, history
        self._least_flops: dict[str, float] = {}
        self._streaming_s: list[float] = []
        self._probes, self._next_probe = 0, 0.0

    def seconds(self, peak_flops: float, streaming_s: Callable[[], float | None]) -> float:
        """`streaming_s` times a loop that only moves the arguments. It is called at growing intervals, as the machine
        may have been disturbed, and only for a task that is near that bound."""
        latency, times = self._history.latency, self._streaming_s
        is_due = self._probes < _MOST_STREAMINGS and time.monotonic() >= self._next_probe
        is_near = not times or latency < _BOUND_BY_MEMORY * min(times)
        if is_due and is_near and len(self._history) > _TRIALS_BEFORE_STREAMING:
            times += filter(None, [streaming_s()])
            self._next_probe, self._probes = time.monotonic() + _FIRST_PAUSE_S * 2**self._probes, self._probes + 1
        bounds = [self._flops() / peak_flops, min(times) if len(times) >= _FEWEST_STREAMINGS else 0]
        return max((each for each in bounds if latency > _DISPROVED * each), default=0)

    def _flops(self) -> float:
        """The fewest operations of any variant; or, once all variants have had their trials, of the best one."""
        best, names = self._history.best, self._task.variants_for(self._hardware)
        if best and len(self._history) > _TRIALS_OF_A_VARIANT * len(names):
            names = (best[0].state.variant,)
        for name in set(names) - self._least_flops.keys():
            self._least_flops[name] = least_flops(self._task.variant(name), self._hardware)
        return min(self._least_flops[name] for name in names)


def least_flops(definition: Definition, hardware: Hardware) -> float:
    """In float32 operations. Other arithmetic may run beside the multiply-adds, and so counts for nothing."""
    state = State(definition)
    for rule in backend_of(hardware).rewrite_rules:
        for name in reversed(analyses(state.definition)):
            for step in max(rule(state, name, hardware), key=len):
                state = step.apply(state)
    return sum(_products(analysis) for analysis in analyses(state.definition).values())


def _products(analysis: StageAnalysis) -> float:
    if analysis.pairs:
        return 2 * analysis.extents.prod(dtype=float) * len(analysis.pairs)
    match analysis.reduction:
        case ir.Reduce(kind="add", sources=(ir.Op(kind="mul") as product,)) if product.dtype.is_float:
            if analysis.sweep or _may_skip_terms(product, analysis):
                return 0
            terms = analysis.extents[[axis in product.free for axis in analysis.axes]].prod(dtype=float)
            return 2 * terms * math.prod(border.kept for border in borders(analysis)) * product.dtype.itemsize / 4
    return 0


def _may_skip_terms(product: ir.Expr, analysis: StageAnalysis) -> bool:
    """In ways that are not counted here: by a table's zeros, a shared quotient, or a condition that is no border."""
    for node in ir.walk(guards.guard(product, analysis.definition.by_name)):
        match node:
            case ir.Load() if analysis.definition.by_name[node.buffer].role == "table":
                return True
            case ir.Load() if not analysis.packs(node) and not all(linear(index).is_affine for index in node.indices):
                return True
            case ir.Op(kind="masked" | "select", args=(test, *_)):
                forms, exact = inequalities(test)
                spatial = (sum(axis in analysis.stage.axes for axis, _ in form.terms) for form in forms)
                if not (exact and all(form.is_affine for form in forms) and set(spatial) == {1}):
                    return True
    return False
