"""The tuning loop: search, measure, learn, until a limit is reached."""

from __future__ import annotations

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from autosched.backends.cpu.estimate.cycles import Setting
from autosched.errors import AutoschedError
from autosched.measure.measurer import Measurer
from autosched.measure.runner import LocalRunner
from autosched.process.deadline import until
from autosched.process.interrupt import Terminated, sigterm_as_exception
from autosched.process.worker import counting_losses
from autosched.progress import text
from autosched.progress.display import open_display
from autosched.progress.summary import Summary, TaskSummary
from autosched.records.best import fastest
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult, Record
from autosched.records.writer import RecordToFile
from autosched.schedule.schedule import Schedule
from autosched.search.policy.default import precompute_defaults
from autosched.search.policy.sketch_policy import SketchPolicy
from autosched.tuning.budget import Budget
from autosched.tuning.gradient import Objective
from autosched.tuning.options import TuningOptions
from autosched.tuning.resume import EarlierRuns, teach
from autosched.tuning.task_state import FAILURES_IN_A_ROW, TaskState

_LEAST_AHEAD_S = 5.0
_log = logging.getLogger(__name__)


class TuningFailed(AutoschedError):
    """No trial succeeded. The message has the first one's cause."""


@dataclass(frozen=True)
class RunConfig:
    """What a run needs from its task scheduler."""

    lanes: Sequence[TaskState]
    objective: Objective
    choose: Callable[[Sequence[TaskState], Budget], tuple[int, int] | None]
    notify: Callable[[str, int], None]
    """Calls the named method of the user's callbacks, with a task's number."""
    ends_with_estimate: bool


class Run:
    def __init__(self, plan: RunConfig, options: TuningOptions, budget: Budget) -> None:
        self._plan, self._lanes, self._options, self._budget = plan, plan.lanes, options, budget
        self._display = open_display(options.verbose)
        # Ours comes last: a trial is counted only once it is in the user's file.
        self._measurer = Measurer(options.builder, options.runner, [*(options.measure_callbacks or ()), self])
        self._timed = self._measurer.stopwatch.timing
        self._lost_workers: Counter[str] = Counter()
        self._foreign: list[MeasureInput] = []
        self._current: int | None = None
        self._round: list[Record] = []
        self._first_failures: dict[int, str] = {}
        self._any_success = False
        self._failing_before: list[TaskState] = []
        """Those that have only failed in earlier runs, unlike others. Their failures say nothing of this one."""
        self._final: Summary | None = None
        self._files = [each for each in options.measure_callbacks or () if isinstance(each, RecordToFile)]

    def execute(self, log_files: Sequence[str]) -> Summary:
        stopped_by = "an error"
        preloaded = (name for lane in self._lanes for name in getattr(lane.policy, "log_files", ()))
        log_files = list(dict.fromkeys([*log_files, *preloaded]))
        try:
            with sigterm_as_exception(), counting_losses(self._lost_workers), self._measurer:
                self._show()
                starting_points = self._resume(log_files)
                stopped_by = self._first_trials(starting_points) or self._rounds()
        except (KeyboardInterrupt, Terminated):
            stopped_by = "an interruption"
            raise
        finally:
            summary = self._final = self.summary(stopped_by)
            self._display.finish(summary, estimate=self._plan.ends_with_estimate)
            if stopped_by == "an interruption":
                self._display.say(self._how_to_resume(log_files))
        return summary

    def _resume(self, log_files: Sequence[str]) -> dict[int, list[Schedule]]:
        with self._timed("resume"):
            earlier = EarlierRuns(log_files, [lane.task for lane in self._lanes])
            for done, lane in enumerate(self._lanes):
                records = earlier.records(lane.task)
                teach(lane.policy, records, self._budget.resuming_s(len(self._lanes) - done))
                settled = fastest((record for record in records if record[1].settled), lane.task.task)
                lane.history.settled = settled or lane.history.settled
                if best := lane.history.best:
                    self._measurer.remember([best[0]], [best[1]])
                self._show()
            if any(lane.history.best for lane in self._lanes):
                self._failing_before = [lane for lane in self._lanes if lane.history and not lane.history.best]
            self._foreign = earlier.foreign_bests()
            points = {
                index: [settled[0].state] if (settled := lane.history.settled) else earlier.starting_points(lane.task)
                for index, lane in enumerate(self._lanes)
            }
        if resumed := sum(len(lane.history) for lane in self._lanes):
            self._display.say(f"Resuming from {text.counted(resumed, 'earlier trial')}.")
        return points

    def _first_trials(self, starting_points: dict[int, list[Schedule]]) -> str:
        """Every task's default schedule, the largest task first; then the best schedules of similar machines."""
        lanes = self._lanes
        new = [index for index, lane in enumerate(lanes) if not lane.history]
        new.sort(key=lambda index: -lanes[index].weight * lanes[index].contender.flop_ct)
        self._precompute_defaults([lanes[index] for index in new])
        for index in new:
            if reason := self._reason_to_stop():
                return reason
            self._play_round(index, 1)
        for index in new:
            if reason := self._reason_to_stop():
                return reason
            known = {inp.state for inp, _ in lanes[index].history.records}
            if schedules := [each for each in starting_points[index] if each not in known]:
                self._play_round(index, schedules[: int(min(len(schedules), self._budget.even_share(1)))])
        return ""

    def _precompute_defaults(self, lanes: Sequence[TaskState]) -> None:
        """Before any trial, which it would disturb, and for no more than half of the time."""
        tasks = [lane.task for lane in lanes if isinstance(lane.policy, SketchPolicy)]
        entries = [(task.task, Setting(task.target.hardware, task.weight_bytes)) for task in tasks]
        if (seconds := (self._budget.deadline - time.monotonic()) / 2) < _LEAST_AHEAD_S:
            return
        with self._timed("search"):
            for _ in precompute_defaults(entries[: self._options.num_measure_trials], time.monotonic() + seconds):
                self._show()

    def _rounds(self) -> str:
        while not (reason := self._reason_to_stop()):
            self._measure_bounds()
            choice = self._plan.choose(self._lanes, self._budget)
            if choice is None:
                if self._first_failures and not any(lane.history.best for lane in self._lanes):
                    raise self._failure()
                return "the end of every task's search"
            index, size = choice
            lane = self._lanes[index]
            self._play_round(index, size if lane.history.best else min(size, lane.failures_left))
            lane.rounds += 1
        return reason

    def _measure_bounds(self) -> None:
        if isinstance(runner := self._options.runner, LocalRunner):
            with self._timed("search"), until(self._budget.deadline):
                for lane in self._lanes:
                    lane.measure_bounds(runner, shown=self._options.verbose > 0)

    def _reason_to_stop(self) -> str:
        """A task that has only ever failed must not hide the gains of the others, and a faster machine is no gain."""
        latencies = [lane.history.latency / lane.history.drift.factor for lane in self._lanes]
        if all(lane.history for lane in self._lanes) and (least := min(latencies, default=math.inf)) < math.inf:
            self._budget.note(self._plan.objective([each if each < math.inf else least for each in latencies]))
        return self._budget.limit_reached

    def _play_round(self, index: int, candidates: int | Sequence[Schedule]) -> None:
        lane, started = self._lanes[index], time.monotonic()
        self._current, self._round = index, []
        self._plan.notify("pre_tune", index)
        try:
            schedules: Sequence[Schedule] = ()
            with self._timed("search"), until(self._budget.deadline):
                schedules = self._propose(lane, candidates) if isinstance(candidates, int) else candidates
                lane.exhausted = not schedules
            task = lane.task
            inputs = [
                MeasureInput(task.task, task.target.hardware, each, task.weight_bytes, lane.weight)
                for each in schedules
            ]
            self._measurer.measure(lane.policy, inputs, deadline=self._budget.deadline)
        finally:
            # Also after an interruption: the policy must know whatever its history says was measured.
            if self._round:
                with self._timed("search"):
                    lane.policy.observe([inp for inp, _ in self._round], [res for _, res in self._round])
            lane.elapsed_s += time.monotonic() - started
        _log.debug("%d trials of %s; its best is %s", len(self._round), task.desc, text.latency(lane.history.latency))
        self._plan.notify("post_tune", index)

    def _propose(self, lane: TaskState, count: int) -> list[Schedule]:
        if lane.history and hasattr(lane.policy, "adopt"):
            others = [each.history.best for each in self._lanes if each is not lane and len(each.history) > 1]
            lane.policy.adopt(lane.donors.news([*(best[0] for best in others if best), *self._foreign]))
        return lane.policy.propose(count)

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        assert self._current is not None
        lane = self._lanes[self._current]
        for inp, res in zip(inputs, results):
            lane.add(inp, res)
            self._round.append((inp, res))
            self._budget.spent += 1
            self._any_success |= not res.error_no
            if res.error_no:
                _log.info("A trial of %s failed: %s\n%s", lane.task.desc, res.error_msg, inp.state_json)
            if res.error_no and res.error_no not in self._first_failures:
                cause = ErrorNo(res.error_no).cause.replace("_", " ")
                self._first_failures[res.error_no] = f"{lane.summary().desc} ({cause}): {res.error_msg}"
                self._display.say(f"A trial failed, of {self._first_failures[res.error_no]}")
        telling = self._budget.spent - sum(each.trials for each in self._failing_before)
        if not self._any_success and telling >= FAILURES_IN_A_ROW:
            raise self._failure()
        self._show()

    def _failure(self) -> TuningFailed:
        first = next(iter(self._first_failures.values()))
        trials = f"All {self._budget.spent} trials" if self._budget.spent > 1 else "All trials"
        return TuningFailed(f"{trials} failed, so tuning stopped. The first was of {first}")

    def _show(self) -> None:
        if self._display.due():
            self._display.update(self.summary(), self._current, self._budget.left_s)

    def _objective(self, latencies: Sequence[float]) -> float:
        return self._plan.objective(latencies) if all(map(math.isfinite, latencies)) else math.inf

    def summary(self, stopped_by: str = "") -> Summary:
        if self._final:
            return self._final
        tasks, elapsed = tuple(map(_summary_of, self._lanes)), self._budget.elapsed_s
        seconds = dict(self._measurer.stopwatch.seconds)
        return Summary(
            latency_s=self._objective([task.latency_s for task in tasks]),
            initial_latency_s=self._objective([task.initial_latency_s for task in tasks]),
            trials=self._budget.spent,
            resumed_trials=sum(task.resumed_trials for task in tasks),
            elapsed_s=elapsed,
            failures=dict(sum((lane.failures for lane in self._lanes), Counter[str]())),
            seconds=seconds | {"other": max(0.0, elapsed - sum(seconds.values()))},
            stopped_by=stopped_by,
            tasks=tasks,
            lost_workers=dict(self._lost_workers),
        )

    def _how_to_resume(self, log_files: Sequence[str]) -> str:
        files = [each.filename for each in self._files]
        if not files:
            return "Nothing was saved. To be able to resume, pass measure_callbacks=[RecordToFile(...)]."
        if files[0] in log_files:
            return f"The trials so far are in {files[0]}. Run the same again to resume."
        return f"The trials so far are in {files[0]}. Resume with load_log_file= or PreloadMeasuredStates."


def _summary_of(lane: TaskState) -> TaskSummary:
    """The first schedule was timed against the best trial, so its time is scaled along with that one's."""
    summary, history = lane.summary(), lane.history
    if (choice := history.choice) is None or not choice[1].settled:
        return summary
    slower = history.first_latency / history.latency if history.best else 1.0
    return replace(summary, latency_s=choice[1].seconds, initial_latency_s=choice[1].seconds * slower)
