"""What is known of one task: every trial so far, in order, whether made in this run or resumed."""

import math

from autosched.records.best import ranked
from autosched.records.record import MeasureInput, MeasureResult, Record


class History:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.best: Record | None = None
        self.settled: Record | None = None
        """The latest. Its time is of another kind than the trials', so the search never sees it."""
        self.first_latency = math.inf
        self.trials_since_best = 0
        self._latencies: list[float] = []
        self._seen: set[tuple[str, float]] = set()
        self._spent_s = 0.0

    def __len__(self) -> int:
        return len(self.records)

    def __contains__(self, record: Record) -> bool:
        return _identity(*record) in self._seen

    def add(self, inp: MeasureInput, res: MeasureResult) -> None:
        inp = inp.for_task(inp.task)  # As text, a schedule takes a fraction of the memory.
        self.records.append((inp, res))
        self._seen.add(_identity(inp, res))
        self._spent_s += res.all_cost
        self.trials_since_best += 1
        if res.drift != 1:
            self.first_latency = max(self.first_latency * res.drift, res.seconds)
            self._latencies = [max(each * res.drift, res.seconds) for each in self._latencies]
        if res.seconds < self.latency:
            if self.best is None:
                self.first_latency = res.seconds
            self.best, self.trials_since_best = (inp.for_task(inp.task), res), 0
        self._latencies.append(self.latency)

    @property
    def latency(self) -> float:
        return self.best[1].seconds if self.best else math.inf

    @property
    def choice(self) -> Record | None:
        """What compiling would take."""
        return next(iter(ranked([each for each in (self.best, self.settled) if each])), None)

    def latency_before(self, trials: int) -> float:
        """The best latency as it was `trials` trials ago, or the first that there was."""
        return min(self._latencies[max(0, len(self) - 1 - trials)], self.first_latency)

    @property
    def trial_s(self) -> float:
        """What a trial has cost, on average."""
        return self._spent_s / max(1, len(self))


def _identity(inp: MeasureInput, res: MeasureResult) -> tuple[str, float]:
    return inp.state_json, round(res.timestamp, 3)
