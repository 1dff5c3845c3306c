import json

import pytest

import autosched
from autosched import AutoschedError, SearchTask, SketchPolicy, TaskScheduler, TuningOptions, XGBModel, te
from autosched.records.record import MeasureInput, MeasureResult
from autosched.records.writer import save_records
from autosched.search.policy.default import default_schedule
from autosched.target import Target
from autosched.task import Task
from autosched.te.definition import define
from autosched.tuning.lower_bound import least_flops
from support.definitions import matmul, softmax
from support.scripted import search_task


def observed(policy, schedules):
    inputs = [MeasureInput(policy.task.task, policy.task.target.hardware, each) for each in schedules]
    policy.observe(inputs, [MeasureResult([1e-4])] * len(inputs))
    return inputs


def test_the_default_comes_first_until_it_has_been_measured_and_nothing_measured_comes_again():
    task = search_task(64, 96, 32)
    policy, default = (
        SketchPolicy(task, autosched.RandomModel(), seed=0),
        default_schedule(task.task, task.target.hardware),
    )
    assert policy.propose(1) == policy.propose(4)[:1] == [default]
    tried = []
    for _ in range(3):
        tried += (schedules := policy.propose(8))
        observed(policy, schedules)
    assert len(set(tried)) == 24


def test_a_record_that_attaches_a_stage_where_it_cannot_be_is_skipped(tmp_path):
    task = SearchTask.of(Task(softmax(64, 64)), Target("llvm -num-cores=1"))
    good = default_schedule(task.task, task.target.hardware).to_json()
    bad = {**good, "steps": [*good["steps"], ["attach", "t2", "t0", [0, 0]]]}
    inputs = [MeasureInput(task.task, task.target.hardware, json.dumps(each)) for each in (good, bad)]
    save_records(tmp_path / "log.json", inputs, [MeasureResult([2e-5]), MeasureResult([1e-5])])
    policy = SketchPolicy(task, init_search_callbacks=[autosched.PreloadMeasuredStates(tmp_path / "log.json")])
    with pytest.warns(UserWarning, match="cannot be"):
        assert task.tune(autosched.TuningOptions(0, verbose=0), policy).resumed_trials == 1
    with pytest.warns(UserWarning):
        assert task.apply_best(tmp_path / "log.json")[0].to_json() == good


def test_a_product_with_inserted_zeros_has_no_lower_bound():
    x, w, r = te.placeholder((32, 8)), te.placeholder((8, 8)), te.reduce_axis((0, 8))
    spread = te.compute((64, 8), lambda i, c: te.if_then_else(i % 2 == 0, x[i // 2, c], 0))
    y = te.compute((64, 8), lambda i, j: te.sum(spread[i, r] * w[r, j], axis=r))
    assert least_flops(define([x, w, y]), search_task(4, 4, 4).target.hardware) <= 2 * 32 * 8 * 8


@pytest.mark.parametrize(
    "call",
    [
        lambda task: SketchPolicy(task, seed="a"),
        lambda task: SketchPolicy(task, XGBModel),
        lambda task: SketchPolicy(task, init_search_callbacks=["file"]),
        lambda task: XGBModel().load(None),
        lambda task: TaskScheduler([task, task], [1, [2, 3]]),
        lambda task: TaskScheduler([task], load_model_file="missing").tune(TuningOptions(1), [SketchPolicy(task)]),
        lambda task: autosched.build(default_schedule(Task(matmul(4, 4, 4)), task.target.hardware), None),
    ],
)
def test_bad_arguments_get_a_clear_error(call):
    with pytest.raises(AutoschedError):
        call(search_task(8, 8, 8))
