"""Each phase of a run is made slow in turn."""

import time

import autosched
from autosched.process.worker import Worker
from autosched.records.record import MeasureInput
from autosched.search.model import cost_models
from autosched.search.policy.evolution import Evolution
from support import scripted
from support.clock import Clock
from support.scripted import NoBuilder, search_task
from support.simulated import SimulatedRunner

LIMIT = 10_000


def tune(task, policy, **options):
    options = {"runner": SimulatedRunner(), "builder": NoBuilder()} | options
    return task.tune(autosched.TuningOptions(verbose=0, seed=0, time_limit_s=LIMIT, **options), policy)


def test_the_search_for_a_default_schedule_ends_at_the_limit(monkeypatch):
    (clock := Clock(monkeypatch)).charge(Evolution, "rated", LIMIT / 2)
    summary = tune(search_task(23, 29, 31), "sketch.random")
    assert (summary.trials, summary.stopped_by, summary.tasks[0].status) == (0, "the time limit", "")
    assert clock.spent == LIMIT


def test_evolution_ends_at_the_limit_and_its_policy_can_go_on_later(monkeypatch):
    task = search_task(24, 29, 31)
    policy = autosched.SketchPolicy(task, autosched.RandomModel(seed=0), seed=0)
    with monkeypatch.context() as patch:
        (clock := Clock(patch)).charge(autosched.RandomModel, "predict", LIMIT / 2)
        summary = tune(task, policy)
    assert (summary.trials, summary.stopped_by, clock.spent) == (1, "the time limit", LIMIT)
    assert tune(task, policy, num_measure_trials=8).trials == 8


def test_resuming_leaves_most_of_the_time_to_trials_and_learns_from_the_fastest_records(monkeypatch, tmp_path):
    task, log = search_task(24, 29, 31), tmp_path / "records.json"
    earlier, _ = scripted.tune([task], 200, measure_callbacks=[autosched.RecordToFile(log)])
    (clock := Clock(monkeypatch)).charge(MeasureInput, "check", LIMIT / 100)
    tuner, policy = autosched.TaskScheduler([task], load_log_file=log), scripted.CountingPolicy(task)
    summary, _ = scripted.tune(tuner, 0, policies=[policy], time_limit_s=LIMIT)
    assert clock.spent <= LIMIT / 3
    assert (summary.resumed_trials, summary.latency_s) == (200, earlier.latency_s)
    assert set(range(180, 200)) <= policy.observed


def slow_calls(monkeypatch, is_slow):
    """The chosen calls to children last beyond the limit. Gives the workers that were asked, and those waited for."""
    clock, asked, answered = Clock(monkeypatch), [], []
    submit, result = Worker.submit, Worker.result

    def slow_submit(worker, function, *args, timeout):
        if not is_slow(function):
            return submit(worker, function, *args, timeout=timeout)
        asked.append(worker)
        submit(worker, time.sleep, 2)
        clock.spent += LIMIT

    def noted_result(worker):
        value = result(worker)
        answered.extend({worker} & set(asked))
        return value

    monkeypatch.setattr(Worker, "submit", slow_submit)
    monkeypatch.setattr(Worker, "result", noted_result)
    return asked, answered


def test_training_is_not_waited_for_beyond_the_limit(monkeypatch):
    asked, answered = slow_calls(monkeypatch, lambda function: function is cost_models._train)
    summary = tune(search_task(24, 29, 31), "sketch.xgb", num_measures_per_round=24)
    assert (len(asked), answered, summary.stopped_by, summary.lost_workers) == (1, [], "the time limit", {})


def test_the_machines_peak_is_not_waited_for_beyond_the_limit(monkeypatch):
    asked, answered = slow_calls(monkeypatch, lambda function: function.__name__ == "peak_flops")
    task = autosched.SearchTask.of(search_task(24, 29, 31).task, autosched.Target("llvm -num-cores=1"))
    summary = tune(task, "sketch.random", runner="local", builder="local")
    assert (len(asked), answered, summary.trials, summary.stopped_by) == (1, [], 1, "the time limit")
