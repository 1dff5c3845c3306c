"""One task's part in one tuning run."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from autosched.progress.summary import TaskSummary
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.search.donors import Donors
from autosched.search.floor import least_flops
from autosched.search.gradient import Contender
from autosched.search.resume import history_of
from autosched.search.similarity import similarity_class

if TYPE_CHECKING:
    from autosched.search.policy import SketchPolicy

FAILURES_IN_A_ROW = 16
_TRIALS_OF_A_VARIANT = 8
_NEAR_PEAK = 0.985
_DISPROVED = 0.95
"""A floor that a trial has beaten by more than this is none."""
_TRIALS_BEFORE_PEAK = 48
"""By then the peak has been measured often enough to have met a good moment."""
_TRIALS_BEFORE_STREAMING = 16
_FEWEST_STREAMINGS, _MOST_STREAMINGS = 3, 8
_BOUND_BY_MEMORY = 1.5
"""A task that takes less than this many times as long as moving its arguments may come to that bound."""


class Lane:
    """`patience` is the number of trials without an improvement after which the task stops."""

    def __init__(self, policy: SketchPolicy, weight: float, patience: int | None) -> None:
        self.policy = policy
        self.task = policy.task
        self.weight = weight
        self.history = history_of(policy)
        self.contender = Contender(self.history, self.task.compute_dag.flop_ct, similarity_class(self.task.task))
        self.donors = Donors(self.task.task)
        self.trials = 0
        self.rounds = 0
        self.elapsed_s = 0.0
        self.failures: Counter[str] = Counter()
        self.exhausted = False
        self.roofline_s: float | None = None
        self._patience = patience
        self._least_flops: dict[str, float] = {}
        self._streaming_s: list[float] = []
        self._failures_in_a_row = 0

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        self.history.add(inp, res)
        self.trials += 1
        self._failures_in_a_row = self._failures_in_a_row + 1 if res.error_no else 0
        if res.error_no:
            self.failures[ErrorNo(res.error_no).cause] += 1

    @property
    def wants_streaming(self) -> bool:
        """Whether to time a loop that only moves the task's arguments. A single moment may be a slow one."""
        times = self._streaming_s
        is_near = not times or self.history.latency < _BOUND_BY_MEMORY * min(times)
        return len(self.history) > _TRIALS_BEFORE_STREAMING and len(times) < _MOST_STREAMINGS and is_near

    def add_streaming(self, seconds: float) -> None:
        self._streaming_s.append(seconds)

    def set_peak(self, peak_flops: float) -> None:
        """Variants that are far behind say nothing of what can be reached, once they have had their trials."""
        best, names = self.history.best, self.task.task.variant_names
        if best and len(self.history) > _TRIALS_OF_A_VARIANT * len(names):
            names = (best[0].state.variant,)
        for name in set(names) - self._least_flops.keys():
            self._least_flops[name] = least_flops(self.task.task.variant(name), self.task.target.hardware)
        floors = [min(self._least_flops[name] for name in names) / peak_flops]
        if len(self._streaming_s) >= _FEWEST_STREAMINGS:
            floors.append(min(self._streaming_s))
        self.contender.floor_s = max((each for each in floors if self.history.latency > _DISPROVED * each), default=0)

    @property
    def status(self) -> str:
        """Why the task gets no more rounds, if it does not."""
        if self.exhausted:
            return "exhausted"
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            return "failing"
        if len(self.history) > _TRIALS_BEFORE_PEAK and self.history.latency * _NEAR_PEAK <= self.contender.floor_s:
            return "at peak"
        if self._patience is not None and self.history.best and self.history.trials_since_best >= self._patience:
            return "converged"
        return ""

    def summary(self) -> TaskSummary:
        return TaskSummary(
            desc=self.task.desc or self.task.workload_key,
            workload_key=self.task.workload_key,
            weight=self.weight,
            flop_ct=self.task.compute_dag.flop_ct,
            latency_s=self.history.latency,
            initial_latency_s=self.history.first_latency,
            trials=self.trials,
            resumed_trials=len(self.history) - self.trials,
            elapsed_s=self.elapsed_s,
            failures=dict(self.failures),
            status=self.status,
            roofline_s=self.roofline_s,
        )
