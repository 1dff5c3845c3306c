import json
import math
import os
import signal
import sys

import pytest

from autosched import AutoschedError, RecordToFile, TaskScheduler, TuningOptions, load_records
from support.scripted import CountingPolicy, improving, search_task, tune

SMALL, MEDIUM, LARGE = TASKS = [search_task(size, size, size) for size in (32, 48, 96)]


def trials_of(summary):
    return [task.trials for task in summary.tasks]


@pytest.mark.parametrize("strategy", ["gradient", "round-robin"])
@pytest.mark.parametrize("trials", [0, 1, 2, 3, 4, 13, 50, 333])
def test_any_trial_budget_is_spent_exactly(strategy, trials):
    summary, runner = tune(TaskScheduler(TASKS, strategy=strategy), trials)
    assert summary.trials == sum(trials_of(summary)) == len(set(runner.trials)) == len(runner.trials) == trials
    assert math.isfinite(summary.latency_s) == (trials >= 3)
    assert summary.stopped_by == "the trial limit"
    json.dumps(summary.to_json(), allow_nan=False)


def test_every_default_schedule_is_measured_first_the_heaviest_task_first():
    _, runner = tune(TaskScheduler(TASKS, [100, 1, 1]), 30)
    assert runner.trials[:3] == [(SMALL.task, 0), (LARGE.task, 0), (MEDIUM.task, 0)]


def test_the_summary_adds_up():
    summary, _ = tune(TaskScheduler(TASKS, [3, 2, 1]), 60, lambda task, n: None if n == 2 else improving(task, n))
    assert summary.latency_s == pytest.approx(sum(task.weight * task.latency_s for task in summary.tasks))
    assert summary.initial_latency_s == pytest.approx(sum(w * improving(t.task, 0) for w, t in zip([3, 2, 1], TASKS)))
    assert summary.tasks[2].latency_s == improving(LARGE.task, summary.tasks[2].trials - 1)
    assert summary.failures == {"runtime": sum(task.trials > 2 for task in summary.tasks)}
    assert sum(summary.seconds.values()) == pytest.approx(summary.elapsed_s)


def test_a_time_limit_ends_the_run_in_mid_round():
    summary, runner = tune([LARGE], 10**6, pause=0.02, time_limit_s=0.3, num_measures_per_round=500)
    assert summary.stopped_by == "the time limit"
    assert summary.trials == len(runner.trials) <= 15


@pytest.mark.parametrize(("trials", "size"), [(40, 8), (96, 16), (2000, 32)])
def test_rounds_grow_with_the_budget(trials, size):
    assert tune([LARGE], trials)[1].rounds[1][1] == size


@pytest.mark.parametrize(("last_gain", "least", "most"), [(0, 101, 133), (50, 151, 215), (600, 850, 950)])
def test_with_no_limit_a_run_ends_when_it_no_longer_gains(last_gain, least, most):
    summary, _ = tune([LARGE], None, lambda _, n: 0.998 ** min(n, last_gain) - 1e-7 * n)
    assert least <= summary.trials <= most
    assert summary.stopped_by == "the end of its gains"


def test_a_task_that_always_fails_neither_ends_a_run_with_no_limit_nor_prolongs_it():
    summary, _ = tune(TASKS[1:], None, lambda task, n: None if task == LARGE.task else 0.998 ** min(n, 300))
    assert 400 < summary.tasks[0].trials < 550


def test_the_gradient_favours_the_tasks_that_take_the_time_and_forgets_none():
    small, medium, large = trials_of(tune(TASKS, 900)[0])
    assert 1 < small < medium < large
    small, medium, large = trials_of(tune(TaskScheduler(TASKS, [500, 1, 1]), 900)[0])
    assert small > large > medium


def test_an_objective_of_ones_own_decides():
    summary, _ = tune(TaskScheduler(TASKS, objective_func=lambda latencies: 2 * latencies[0]), 300)
    assert trials_of(summary)[1:] == [9, 9]
    assert summary.latency_s == 2 * summary.tasks[0].latency_s


def test_round_robin_takes_turns_and_tells_the_callbacks():
    class Watcher:
        events = []  # noqa: RUF012

        def pre_tune(self, scheduler, task_id):
            self.events.append(task_id)

        def post_tune(self, scheduler, task_id):
            assert scheduler.best_costs[task_id] == scheduler.summary.tasks[task_id].latency_s < math.inf

    summary, _ = tune(TaskScheduler(TASKS, strategy="round-robin", callbacks=[Watcher()]), 60)
    assert Watcher.events[3:] == [0, 1, 2] * 3
    assert trials_of(summary) == [20, 20, 20]


def test_an_exhausted_task_leaves_its_trials_to_the_others_and_the_last_ends_the_run():
    assert trials_of(tune(TASKS[1:], 100, spaces=[1000, 5])[0]) == [95, 5]
    summary, _ = tune(TASKS, 1000, spaces=[1, 3, 20])
    assert trials_of(summary) == [1, 3, 20]
    assert {task.status for task in summary.tasks} == {"exhausted"}


def test_early_stopping_counts_from_the_last_improvement():
    summary, _ = tune([LARGE], None, lambda _, n: 1 / (1 + min(n, 20)), early_stopping=30, num_measures_per_round=5)
    assert (summary.trials, summary.stopped_by) == (51, "early stopping")


def test_a_task_that_stops_improving_stops_alone():
    summary, _ = tune(TASKS[1:], 300, lambda t, n: 1.0 if t == LARGE.task else improving(t, n), patience=8)
    assert trials_of(summary) == [291, 9]
    assert summary.tasks[1].status == "converged"


@pytest.mark.parametrize("tasks", [1, 3, 40])
def test_a_run_in_which_nothing_succeeds_stops_within_twenty_trials_with_the_cause(tasks, tmp_path, capsys):
    tuner, log = TaskScheduler([search_task(n + 2) for n in range(tasks)]), RecordToFile(tmp_path / "r.json")
    with pytest.raises(AutoschedError, match=r"trials failed.*it is noexec"):
        tune(tuner, 1000, lambda *_: None, measure_callbacks=[log], verbose=1)
    assert tuner.summary.trials == len(load_records(log.filename)) <= 20
    assert capsys.readouterr().err.count("it is noexec") == 1


def test_a_task_that_always_fails_does_not_eat_the_budget():
    summary, _ = tune(TASKS, 200, lambda task, n: None if task == LARGE.task else improving(task, n))
    assert (summary.trials, summary.latency_s, summary.tasks[2].status) == (200, math.inf, "failing")
    assert summary.tasks[2].trials < 40


def test_a_second_call_continues_the_first():
    tuner = TaskScheduler(TASKS)
    (_, first), (summary, second) = tune(tuner, 40), tune(tuner, 30)
    assert (summary.trials, summary.resumed_trials) == (30, 40)
    assert not set(first.trials) & set(second.trials)


@pytest.mark.parametrize(("number", "exception"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
@pytest.mark.skipif(sys.platform == "win32", reason="os.kill ends a process on Windows")
def test_a_signal_ends_the_run_with_whole_records_and_a_line_on_resuming(number, exception, tmp_path, capsys):
    def latency(task, n):
        if n == 5:
            os.kill(os.getpid(), number)
        return 1.0

    log = RecordToFile(tmp_path / "r.json")
    with pytest.raises(exception):
        tune(TaskScheduler([LARGE], load_log_file=log.filename), 99, latency, measure_callbacks=[log], verbose=1)
    assert len(load_records(log.filename)) == 5
    assert "Run the same again to resume" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_no_tasks_take_no_time():
    summary, _ = tune(TaskScheduler([]), 10, policies=[])
    assert (summary.trials, summary.latency_s) == (0, 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: TaskScheduler((TASKS, [1, 1, 1])), "list of SearchTasks"),
        (lambda: TaskScheduler(TASKS, [1, 2]), "each of the 3 tasks"),
        (lambda: TaskScheduler(TASKS, [1, 2, math.nan]), "weight"),
        (lambda: TaskScheduler(TASKS, strategy="greedy"), "round-robin"),
        (lambda: TaskScheduler(TASKS, alpha=2), "alpha"),
        (lambda: TaskScheduler(TASKS, callbacks=[print]), "pre_tune"),
        (lambda: TaskScheduler(TASKS).tune(100), "TuningOptions"),
        (lambda: TaskScheduler(TASKS).tune(TuningOptions(1), "sketch.mlp"), "sketch.xgb"),
        (lambda: TaskScheduler(TASKS).tune(TuningOptions(1), [CountingPolicy(SMALL)]), "1 policies for 3 tasks"),
        (lambda: SMALL.tune(TuningOptions(1), CountingPolicy(LARGE)), "another task"),
        (lambda: TuningOptions(-1), "num_measure_trials"),
        (lambda: TuningOptions(time_limit_s="5m"), "time_limit_s"),
        (lambda: TuningOptions(num_measures_per_round=0), "num_measures_per_round"),
        (lambda: TuningOptions(runner="rpc"), "LocalRunner"),
        (lambda: TuningOptions(measure_callbacks=[RecordToFile]), "is not one"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(AutoschedError, match=cause):
        call()
