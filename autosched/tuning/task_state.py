"""One task's part in one tuning run."""

from __future__ import annotations

from collections import Counter

from autosched.measure.roofline import traffic
from autosched.measure.runner import LocalRunner
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.search.policy.sketch_policy import SketchPolicy
from autosched.tuning.gradient import TaskProgress
from autosched.tuning.lower_bound import LowerBound
from autosched.tuning.similarity import similarity_class

FAILURES_IN_A_ROW = 16
_NEAR_PEAK = 0.985
_TRIALS_BEFORE_PEAK = 48
"""By then the peak has been measured often enough to have been undisturbed once."""


class TaskState:
    """`patience` is the number of trials without an improvement after which the task stops."""

    def __init__(self, policy: SketchPolicy, weight: float, patience: int | None) -> None:
        self.policy = policy
        self.task = policy.task
        self.name = self.task.desc or self.task.workload_key
        self.weight = weight
        self.history = policy.history
        self.progress = TaskProgress(self.history, self.task.compute_dag.flop_ct, similarity_class(self.task.task))
        self.trials = 0
        self.rounds = 0
        self.elapsed_s = 0.0
        self.failures: Counter[str] = Counter()
        self.exhausted = False
        self.roofline_s: float | None = None
        self._patience = patience
        self._lower_bound = LowerBound(self.task.task, self.task.target.hardware, self.history)

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        self.history.add(inp, res)
        self.trials += 1
        if res.error_no:
            self.failures[ErrorNo(res.error_no).cause] += 1

    def measure_bounds(self, runner: LocalRunner, *, shown: bool) -> None:
        """Updates the lower bound; and if it is `shown`, the roofline, which counts direct arithmetic."""
        hardware, dag = self.task.target.hardware, self.task.compute_dag
        if flops := runner.peak_flops(hardware):
            bound = self._lower_bound.seconds(flops, lambda: runner.streaming_s(hardware, *traffic(dag)))
            self.progress.lower_bound_s = bound
            if shown and (roofline_s := runner.roofline_s(hardware, dag)):
                self.roofline_s = max(roofline_s, bound)

    @property
    def failures_left(self) -> int:
        """Failures until the task is given up. If it never worked, each run tries once more: the cause may be gone."""
        failures = self.history.failures_in_a_row
        if self.history.best:
            return FAILURES_IN_A_ROW - min(failures, self.trials)
        return max(FAILURES_IN_A_ROW - failures, 0 if self.trials else 1)

    @property
    def status(self) -> str:
        """Why the task gets no more rounds, if it does not."""
        if self.exhausted:
            return "exhausted"
        if self.failures_left <= 0:
            return "failing"
        if len(self.history) > _TRIALS_BEFORE_PEAK and self.history.latency * _NEAR_PEAK <= self.progress.lower_bound_s:
            return "at peak"
        if self._patience is not None and self.history.best and self.history.trials_since_best >= self._patience:
            return "converged"
        return ""
