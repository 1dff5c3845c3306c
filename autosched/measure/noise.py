"""Bad moments of a machine, in which a timing says little about good ones."""

import statistics
from collections import deque

from autosched.records.record import MeasureResult

_BAD_PACE = 1.25
"""Times slower than the machine has lately been at its better moments."""
_CONTENDER = 1.3
_OF_A_CONTENDER, _OF_A_WINNER = 2, 4
_REMEMBERED = 96
"""Timings. A slow spell that outlasts most of them is how the machine now is."""


class NoiseMonitor:
    """Judged by a task's best schedule. Its recorded time may itself be of a bad moment, so tasks do not compare."""

    def __init__(self) -> None:
        self._task: object = None
        self._best_s: float | None = None
        self._paces: deque[float] = deque(maxlen=_REMEMBERED)

    def turn_to(self, task: object, best_s: float | None) -> None:
        """Start afresh for another task, or for a best record that was made elsewhere."""
        if (task, best_s) != (self._task, self._best_s):
            self._task, self._best_s = task, best_s
            self._paces.clear()

    def follow(self, winner: MeasureResult) -> None:
        """Paces are relative to the best record, which a winner moves by its drift."""
        self._best_s = winner.seconds
        self._paces = deque((pace / winner.drift for pace in self._paces), _REMEMBERED)

    def timings_wanted(self, result: MeasureResult, best_s: float, pace: float) -> int:
        """How often at most to time a candidate that got `result` while the best one took `pace` times its `best_s`."""
        self._paces.append(pace)
        if len(self._paces) < 4:
            return 1
        slowdown = pace / statistics.quantiles(self._paces, method="inclusive")[0]
        ratio = result.seconds / result.drift / best_s
        # A disturbance only ever slows a run down, so a candidate that beats the best one's good time has surely won.
        if slowdown <= _BAD_PACE or ratio * slowdown < 1 or ratio > _CONTENDER:
            return 1
        return _OF_A_WINNER if result.seconds < best_s else _OF_A_CONTENDER
