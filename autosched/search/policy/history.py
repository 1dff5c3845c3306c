"""What is known of one task: every trial so far, in order, whether made in this run or resumed."""

import math
from array import array

from autosched.measure.drift import Drift
from autosched.records.best import ranked
from autosched.records.record import MeasureInput, MeasureResult, Record
from autosched.search.policy.archive import Archive


class History:
    def __init__(self) -> None:
        self.records = Archive()
        self.best: Record | None = None
        self.settled: Record | None = None
        """The latest settled record in a file. Its time does not compare with trials', so the search never sees it."""
        self.trials_since_best = self.failures_in_a_row = 0
        self.drift = Drift()
        self._first_latency = math.inf
        self._latencies = array("d")
        """The best latency after each trial. Like the first latency, they are kept without the drift."""
        self._seen: set[int] = set()
        self._spent_s = self._first_s = 0.0

    def __len__(self) -> int:
        return len(self.records)

    def __contains__(self, record: Record) -> bool:
        return _identity(*record) in self._seen

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        inp = inp.for_task(inp.task)  # As text, a schedule takes a fraction of the memory.
        self.records.append(inp, res)
        self._seen.add(_identity(inp, res))
        self._spent_s += res.all_cost
        if len(self) == 1:
            self._first_s = res.all_cost
        self.trials_since_best += 1
        self.failures_in_a_row = self.failures_in_a_row + 1 if res.error_no else 0
        seconds = self.drift.add(res)
        if self.best is None:
            self._first_latency = seconds
        if res.seconds < self.latency:
            self.best, self.trials_since_best = (inp.for_task(inp.task), res), 0
        self._latencies.append(self.latency / self.drift.factor)

    @property
    def first_latency(self) -> float:
        """What the first successful trial would take beside the latest."""
        return max(self._first_latency * self.drift.factor, self.latency)

    @property
    def latency(self) -> float:
        return self.best[1].seconds if self.best else math.inf

    @property
    def chosen(self) -> Record | None:
        """The record that compiling would use."""
        return next(iter(ranked([each for each in (self.best, self.settled) if each])), None)

    def latency_before(self, trials: int) -> float:
        """The best latency as it was `trials` trials ago, or the first that there was."""
        earlier = min(self._latencies[max(0, len(self) - 1 - trials)], self._first_latency)
        return max(earlier * self.drift.factor, self.latency)

    @property
    def trial_s(self) -> float:
        """What a trial has cost, on average. The first also paid for the reference, so it counts only while alone."""
        return (self._spent_s - self._first_s) / (len(self) - 1) if len(self) > 1 else self._first_s


def _identity(inp: MeasureInput, res: MeasureResult) -> int:
    return hash((inp.state_json, round(res.timestamp, 3)))
