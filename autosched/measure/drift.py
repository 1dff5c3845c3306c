"""Drift: the change in a task's recorded times that is due to the machine's speed, and not to its schedules.

A new best that is timed on a faster machine lowers every later time, and its result's `drift` says by how much.
"""

from collections.abc import Iterable

import numpy as np

from autosched.records.record import MeasureResult


class Drift:
    """Follows one task's results, in their order."""

    def __init__(self) -> None:
        self.factor = 1.0
        """Converts a time from before the first result into one that compares with the latest."""

    def add(self, result: MeasureResult) -> float:
        """Gives the result's seconds without the drift so far."""
        self.factor *= result.drift
        return result.seconds / self.factor


def at_latest_speed(results: Iterable[MeasureResult]) -> np.ndarray:
    """The seconds that each of a task's trials would have taken beside its last."""
    drift = Drift()
    seconds = np.array([drift.add(result) for result in results])
    return seconds * drift.factor
