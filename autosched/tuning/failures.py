"""Reporting failed trials, and ending a run in which nothing succeeds."""

import logging
from collections.abc import Callable, Sequence

from autosched.errors import AutoschedError
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.tuning.task_state import FAILURES_IN_A_ROW, TaskState

_log = logging.getLogger(__name__)


class TuningFailed(AutoschedError):
    """No trial succeeded. The message has the first one's cause."""


class FailureLog:
    """Tells the user of the first failure of each kind."""

    def __init__(self, states: Sequence[TaskState], say: Callable[[str], None]) -> None:
        self._states, self._say = states, say
        self._first: dict[int, str] = {}
        self._any_success = False
        self._expected_to_work = states

    def note_earlier_runs(self) -> None:
        """If a task has only ever failed while others worked, its failures say nothing about this run."""
        if any(state.history.best for state in self._states):
            self._expected_to_work = [state for state in self._states if state.history.best or not state.history]

    def add(self, state: TaskState, inp: MeasureInput, res: MeasureResult) -> None:
        """Takes every trial. Raises `TuningFailed` if the first ones have all failed."""
        if not res.error_no:
            self._any_success = True
            return
        _log.info("A trial of %s failed: %s\n%s", state.task.desc, res.error_msg, inp.state_json)
        if res.error_no not in self._first:
            cause = ErrorNo(res.error_no).cause.replace("_", " ")
            self._first[res.error_no] = f"{state.name} ({cause}): {res.error_msg}"
            self._say(f"A trial failed, of {self._first[res.error_no]}")
        if not self._any_success and sum(each.trials for each in self._expected_to_work) >= FAILURES_IN_A_ROW:
            raise self._error()

    def check_any_task_worked(self) -> None:
        if self._first and not any(state.history.best for state in self._states):
            raise self._error()

    def _error(self) -> TuningFailed:
        first, count = next(iter(self._first.values())), sum(state.trials for state in self._states)
        trials = f"All {count} trials" if count > 1 else "All trials"
        return TuningFailed(f"{trials} failed, so tuning stopped. The first was of {first}")
