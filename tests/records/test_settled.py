"""Settled records, which release 0.1 wrote after timing a whole network."""

import pytest

import autosched
from autosched.records.best import fastest
from autosched.records.record import MeasureInput, MeasureResult
from support.records import ZEN, product, tiled, write
from support.scripted import search_task, tune


@pytest.mark.parametrize(
    ("later", "best"),
    [([], 2), ([(1.5, False)], 2), ([(0.5, False)], 3), ([(4.0, True)], 3), ([(0.2, True), (0.5, False)], 3)],
)
def test_a_settled_record_stands_until_a_later_one_or_a_trial_that_beats_all(tmp_path, later, best):
    task = product()
    records = [
        (MeasureInput(task, ZEN, tiled(task, n)), MeasureResult((seconds,), timestamp=n, settled=settled))
        for n, (seconds, settled) in enumerate([(1.0, False), (2.0, True), *later], 1)
    ]
    loaded = autosched.load_records(write(tmp_path / "records.json", records))
    assert fastest(loaded)[1].timestamp == fastest(loaded[::-1])[1].timestamp == best


def resumed(path, trials, *results):
    """The summary and the numbers of the schedules measured, after records of the schedules 4, 5 and so on."""
    task = search_task()
    inputs = (MeasureInput(task.task, task.target.hardware, tiled(task.task, n)) for n in range(5, 99))
    tuner = autosched.TaskScheduler([task], load_log_file=write(path, list(zip(inputs, results))))
    summary, runner = tune(tuner, trials)
    return summary, [number for _, number in runner.trials]


def test_resuming_reports_a_settled_records_time_and_does_not_count_it_as_a_trial(tmp_path):
    results = MeasureResult((2.0,)), MeasureResult((1.0,)), MeasureResult((1.5,), settled=True)
    summary, _ = resumed(tmp_path / "records.json", 0, *results)
    assert (summary.resumed_trials, summary.latency_s, summary.initial_latency_s) == (2, 1.5, 3.0)


def test_a_task_with_only_a_settled_record_measures_it_after_the_default(tmp_path):
    assert resumed(tmp_path / "best.json", 2, MeasureResult((1.5,), settled=True))[1] == [0, 4]
