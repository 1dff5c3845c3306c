"""The tuning loop: search, measure, learn, until a limit is reached."""

from __future__ import annotations

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autosched.measure.measurer import Measurer
from autosched.measure.runner import LocalRunner
from autosched.process.deadline import until
from autosched.process.interrupt import Terminated, sigterm_as_exception
from autosched.process.worker import counting_losses
from autosched.progress import text
from autosched.progress.display import open_display
from autosched.progress.summary import Summary
from autosched.records.record import MeasureInput, MeasureResult, Record
from autosched.schedule.schedule import Schedule
from autosched.search.policy.default import precompute_defaults
from autosched.search.policy.sketch_policy import SketchPolicy
from autosched.tuning.budget import Budget
from autosched.tuning.failures import FailureLog
from autosched.tuning.gradient import Objective
from autosched.tuning.options import TuningOptions
from autosched.tuning.resume import EarlierRuns, how_to_resume
from autosched.tuning.summarize import summarize
from autosched.tuning.task_state import TaskState

_LEAST_PRECOMPUTING_S = 5.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunConfig:
    """What a run needs from its task scheduler."""

    states: Sequence[TaskState]
    objective: Objective
    choose: Callable[[Sequence[TaskState], Budget], tuple[int, int] | None]
    notify: Callable[[str, int], None]
    """Calls the named method of the user's callbacks, with a task's number."""
    ends_with_estimate: bool


class Run:
    def __init__(self, config: RunConfig, options: TuningOptions, budget: Budget) -> None:
        self._config, self._states, self._options, self._budget = config, config.states, options, budget
        self._display = open_display(options.verbose)
        # Ours comes last: a trial is counted only once it is in the user's file.
        self._measurer = Measurer(options.builder, options.runner, [*(options.measure_callbacks or ()), self])
        self._timed = self._measurer.stopwatch.timing
        self._failures = FailureLog(self._states, self._display.say)
        self._lost_workers: Counter[str] = Counter()
        self._current: int | None = None
        self._round: list[Record] = []
        self._final: Summary | None = None

    def execute(self, log_files: Sequence[str]) -> Summary:
        stopped_by = "an error"
        preloaded = (name for state in self._states for name in state.policy.log_files)
        log_files = list(dict.fromkeys([*log_files, *preloaded]))
        try:
            with sigterm_as_exception(), counting_losses(self._lost_workers), self._measurer:
                self._show()
                stopped_by = self._first_trials(self._resume(log_files)) or self._rounds()
        except (KeyboardInterrupt, Terminated):
            stopped_by = "an interruption"
            raise
        finally:
            summary = self._final = self.summary(stopped_by)
            self._display.finish(summary, estimate=self._config.ends_with_estimate)
            if stopped_by == "an interruption":
                self._display.say(how_to_resume(self._options.measure_callbacks or (), log_files))
        return summary

    def _resume(self, log_files: Sequence[str]) -> list[list[Schedule]]:
        """Gives each task's starting points."""
        with self._timed("resume"):
            earlier = EarlierRuns(log_files, [state.task for state in self._states])
            for done, state in enumerate(self._states):
                earlier.restore(state.policy, self._budget.resuming_s(len(self._states) - done))
                if best := state.history.best:
                    self._measurer.remember([best[0]], [best[1]])
                self._show()
            starting_points = [earlier.starting_points(state.policy) for state in self._states]
        self._failures.note_earlier_runs()
        if resumed := sum(len(state.history) for state in self._states):
            self._display.say(f"Resuming from {text.counted(resumed, 'earlier trial')}.")
        return starting_points

    def _first_trials(self, starting_points: Sequence[Sequence[Schedule]]) -> str:
        """Measures every new task's default schedule, the largest task first, and then its starting points."""
        states = self._states
        new = [index for index, state in enumerate(states) if not state.history]
        new.sort(key=lambda index: -states[index].weight * states[index].progress.flop_ct)
        self._precompute_defaults([states[index] for index in new])
        for index in new:
            if reason := self._reason_to_stop():
                return reason
            self._run_round(index, 1)
        for index in new:
            if reason := self._reason_to_stop():
                return reason
            known = {inp.state for inp, _ in states[index].history.records}
            if schedules := [each for each in starting_points[index] if each not in known]:
                self._run_round(index, schedules[: int(min(len(schedules), self._budget.even_share(1)))])
        return ""

    def _precompute_defaults(self, states: Sequence[TaskState]) -> None:
        """Uses all cores, so it comes before any trial. It takes no more than half of the time."""
        searches = [state.task.default_search for state in states if isinstance(state.policy, SketchPolicy)]
        if (seconds := (self._budget.deadline - time.monotonic()) / 2) < _LEAST_PRECOMPUTING_S:
            return
        with self._timed("search"):
            for _ in precompute_defaults(searches[: self._options.num_measure_trials], time.monotonic() + seconds):
                self._show()

    def _rounds(self) -> str:
        while not (reason := self._reason_to_stop()):
            self._measure_bounds()
            choice = self._config.choose(self._states, self._budget)
            if choice is None:
                self._failures.check_any_task_worked()
                return "the end of every task's search"
            index, size = choice
            state = self._states[index]
            self._run_round(index, size if state.history.best else min(size, state.failures_left))
            state.rounds += 1
        return reason

    def _measure_bounds(self) -> None:
        if isinstance(runner := self._options.runner, LocalRunner):
            with self._timed("search"), until(self._budget.deadline):
                for state in self._states:
                    state.measure_bounds(runner, shown=self._options.verbose > 0)

    def _reason_to_stop(self) -> str:
        """A task that has only ever failed must not hide the gains of the others, and a faster machine is no gain."""
        latencies = [state.history.latency / state.history.drift.factor for state in self._states]
        if all(state.history for state in self._states) and (least := min(latencies, default=math.inf)) < math.inf:
            self._budget.note(self._config.objective([each if each < math.inf else least for each in latencies]))
        return self._budget.limit_reached

    def _run_round(self, index: int, candidates: int | Sequence[Schedule]) -> None:
        """Measures the given schedules of one task, or so many that its policy proposes."""
        state, started = self._states[index], time.monotonic()
        self._current, self._round = index, []
        self._config.notify("pre_tune", index)
        try:
            schedules: Sequence[Schedule] = ()
            with self._timed("search"), until(self._budget.deadline):
                schedules = state.policy.propose(candidates) if isinstance(candidates, int) else candidates
                state.exhausted = not schedules
            task = state.task
            inputs = [
                MeasureInput(task.task, task.target.hardware, each, task.weight_bytes, state.weight)
                for each in schedules
            ]
            self._measurer.measure(state.policy, inputs, deadline=self._budget.deadline)
        finally:
            # Also after an interruption: the policy must know whatever its history says was measured.
            if self._round:
                with self._timed("search"):
                    state.policy.observe([inp for inp, _ in self._round], [res for _, res in self._round])
            state.elapsed_s += time.monotonic() - started
        _log.debug("%d trials of %s; its best is %s", len(self._round), task.desc, text.latency(state.history.latency))
        self._config.notify("post_tune", index)

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Called by the measurer for each trial."""
        assert self._current is not None
        state = self._states[self._current]
        for inp, res in zip(inputs, results):
            state.add(inp, res)
            self._round.append((inp, res))
            self._budget.spent += 1
            self._failures.add(state, inp, res)
        self._show()

    def _show(self) -> None:
        if self._display.due():
            self._display.update(self.summary(), self._current, self._budget.left_s)

    def summary(self, stopped_by: str = "") -> Summary:
        elapsed_s, seconds = self._budget.elapsed_s, self._measurer.stopwatch.seconds
        objective = self._config.objective
        return self._final or summarize(self._states, objective, elapsed_s, seconds, self._lost_workers, stopped_by)
