"""One task's part in one tuning run."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from autosched.measure.roofline import traffic
from autosched.measure.runner import LocalRunner
from autosched.progress.summary import TaskSummary
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.tuning.gradient import Contender
from autosched.tuning.lower_bound import LowerBound
from autosched.tuning.resume import history_of
from autosched.tuning.similarity import similarity_class
from autosched.tuning.transfer_sources import TransferSources

if TYPE_CHECKING:
    from autosched.search.policy.sketch_policy import SketchPolicy

FAILURES_IN_A_ROW = 16
_NEAR_PEAK = 0.985
_TRIALS_BEFORE_PEAK = 48
"""By then the peak has been measured often enough to have met a good moment."""


class TaskState:
    """`patience` is the number of trials without an improvement after which the task stops."""

    def __init__(self, policy: SketchPolicy, weight: float, patience: int | None) -> None:
        self.policy = policy
        self.task = policy.task
        self.weight = weight
        self.history = history_of(policy)
        self.contender = Contender(self.history, self.task.compute_dag.flop_ct, similarity_class(self.task.task))
        self.donors = TransferSources(self.task.task)
        self.trials = 0
        self.rounds = 0
        self.elapsed_s = 0.0
        self.failures: Counter[str] = Counter()
        self.exhausted = False
        self.roofline_s: float | None = None
        self._patience = patience
        self._floor = LowerBound(self.task.task, self.task.target.hardware, self.history)

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        self.history.add(inp, res)
        self.trials += 1
        if res.error_no:
            self.failures[ErrorNo(res.error_no).cause] += 1

    def measure_bounds(self, runner: LocalRunner, *, shown: bool) -> None:
        """The floor; and if it is `shown`, the roofline, which counts direct arithmetic and is quicker to find."""
        hardware, dag = self.task.target.hardware, self.task.compute_dag
        if flops := runner.peak_flops(hardware):
            self.contender.floor_s = self._floor.seconds(flops, lambda: runner.streaming_s(hardware, *traffic(dag)))
            if shown and (roofline_s := runner.roofline_s(hardware, dag)):
                self.roofline_s = max(roofline_s, self.contender.floor_s)

    @property
    def failures_left(self) -> int:
        """Before it is given up. If it never succeeded, each run tries once more: the cause may be gone."""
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
