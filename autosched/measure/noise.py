"""Detecting that a machine is disturbed, so that a timing says little about its usual speed."""

import statistics
from collections import deque

from autosched.measure.drift import Drift
from autosched.records.record import MeasureResult

_DISTURBED = 1.25
"""Times slower than the lower quartile of the recent timings."""
_CLOSE = 1.3
"""A candidate that is more times slower than the best is never timed again."""
_TIMINGS_IF_CLOSE, _TIMINGS_IF_FASTER = 2, 4
_REMEMBERED = 256
"""Timings of a task. A slowdown that outlasts most of them is the machine's new normal."""


class NoiseMonitor:
    """Watches the slowdown of one task's best schedule: its time now over its recorded time.

    The recorded time may itself have been disturbed, so the slowdowns of different tasks do not compare. A spell may
    outlast a round, so a task keeps its monitor from one round to the next.
    """

    def __init__(self) -> None:
        self._best_s: float | None = None
        self._drift = Drift()
        self._slowdowns: deque[float] = deque(maxlen=_REMEMBERED)
        """Times the drift, so that those of different best schedules compare."""

    def watch(self, best_s: float | None) -> None:
        """Starts afresh for a best record that was made elsewhere."""
        if best_s != self._best_s:
            self._best_s = best_s
            self._slowdowns.clear()

    def new_best(self, result: MeasureResult) -> None:
        self._best_s = result.seconds
        self._drift.add(result)

    def timings_wanted(self, result: MeasureResult, best_s: float, slowdown: float) -> int:
        """How often at most to time a candidate that got `result` while the best took `slowdown` times `best_s`."""
        self._slowdowns.append(slowdown * self._drift.factor)
        if len(self._slowdowns) < 4:
            return 1
        disturbance = self._slowdowns[-1] / statistics.quantiles(self._slowdowns, method="inclusive")[0]
        ratio = result.seconds / result.drift / best_s
        # A disturbance only ever slows a run down, so a candidate that beats the best's usual time is surely faster.
        if disturbance <= _DISTURBED or ratio * disturbance < 1 or ratio > _CLOSE:
            return 1
        return _TIMINGS_IF_FASTER if result.seconds < best_s else _TIMINGS_IF_CLOSE
