"""Records of a task whose formula has been corrected serve its successor, and no other task."""

import numpy as np
import pytest

import autosched
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.nest import resolve
from autosched.search.policy.default import default_schedule
from autosched.search.policy.transfer import adapted
from support.models import Net, assert_close, by_reference
from support.programs import random_schedules
from support.scripted import NoBuilder, search_task
from support.simulated import SimulatedRunner
from support.targets import pinned

TARGET = autosched.Target("llvm -num-cores=1")


def layer(finish):
    net = Net()
    y = net.Conv(net.input((1, 4, 12, 12)), np.ones((8, 4, 3, 3), np.float32), net.normal(8))
    return net.model(finish(net, y)), net.feed


@pytest.fixture
def recorded(tmp_path):
    """A file with one schedule of a layer whose division was folded into its weights; and that schedule."""
    [task], _ = autosched.extract_tasks(layer(lambda net, y: net.Floor(y))[0], target=TARGET)
    [schedule] = random_schedules(task.task, TARGET.hardware, np.random.default_rng(1), 1)
    measured = MeasureInput(task.task, TARGET.hardware, schedule)
    autosched.save_records(tmp_path / "old.json", [measured], [MeasureResult((1e-4,))])
    return tmp_path / "old.json", schedule


def test_a_layer_that_now_keeps_its_division_gets_the_recorded_tiles_and_the_user_is_told(recorded):
    model, feed = layer(lambda net, y: net.Floor(net.Div(y, 36.0)))
    with pytest.warns(match="records made for another formula"):
        net = autosched.compile(model, target=TARGET, records=recorded[0], strict=True)
    assert not net.untuned
    assert_close(net.run(feed), by_reference(model, feed))
    [task], _ = autosched.extract_tasks(model, target=TARGET)
    schedules = recorded[1], adapted(recorded[1], task.task, TARGET.hardware)
    old, new = ([nest.tiles.tolist() for nest in resolve(each.state()).values()] for each in schedules)
    assert old == new


def test_a_layer_with_another_activation_stays_untuned(recorded):
    model, _ = layer(lambda net, y: net.Sigmoid(y))
    with pytest.warns(match="another formula or strides"), pytest.raises(autosched.AutoschedError, match="no record"):
        autosched.compile(model, target=TARGET, records=recorded[0], strict=True)


def first_trials(task, records):
    """What a run that resumes from the records measures first."""
    runner = SimulatedRunner()
    options = autosched.TuningOptions(2, verbose=0, builder=NoBuilder(), runner=runner, seed=0)
    autosched.TaskScheduler([task], load_log_file=records).tune(options, "sketch.random")
    return [MeasureInput(task.task, task.target.hardware, state).state for _, state in runner.trials]


@pytest.mark.filterwarnings("ignore:.*another formula")
def test_resuming_measures_the_predecessors_best_after_the_default(recorded):
    [task], _ = autosched.extract_tasks(layer(lambda net, y: net.Floor(net.Div(y, 36.0)))[0], target=TARGET)
    assert first_trials(task, recorded[0])[1] == adapted(recorded[1], task.task, TARGET.hardware)


def test_resuming_measures_the_best_of_another_instruction_set_after_the_default(tmp_path):
    task, sse = search_task(64, 64, 64), pinned("llvm -mcpu=x86-64 -mtriple=x86_64-linux-gnu -num-cores=1").hardware
    best = default_schedule(task.task, sse)
    autosched.save_records(tmp_path / "sse.json", [MeasureInput(task.task, sse, best)], [MeasureResult((1e-4,))])
    with pytest.warns(match="made for the instruction set"):
        assert first_trials(task, tmp_path / "sse.json")[1] == adapted(best, task.task, task.target.hardware)
