"""One task's part in one tuning run."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from autosched.progress.summary import TaskSummary
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.search.donors import Donors
from autosched.search.gradient import Contender
from autosched.search.resume import history_of
from autosched.search.similarity import similarity_class

if TYPE_CHECKING:
    from autosched.search.policy import SketchPolicy

FAILURES_IN_A_ROW = 16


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
        self._patience = patience
        self._failures_in_a_row = 0

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        self.history.add(inp, res)
        self.trials += 1
        self._failures_in_a_row = self._failures_in_a_row + 1 if res.error_no else 0
        if res.error_no:
            self.failures[ErrorNo(res.error_no).cause] += 1

    @property
    def status(self) -> str:
        """Why the task gets no more rounds, if it does not."""
        if self.exhausted:
            return "exhausted"
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            return "failing"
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
        )
