import math
import warnings

import numpy as np
import psutil
import pytest

from autosched.records.reader import load_records
from autosched.records.record import MeasureInput, MeasureResult
from autosched.records.writer import save_records
from autosched.search.model import cost_models
from autosched.search.model.cost_models import CostModelError, ModelWarning, RandomModel, XGBModel
from autosched.search.model.prior import batch_of_schedules
from autosched.search.model.samples import comparable
from autosched.search.policy.history import History
from autosched.target import Setting, Target
from autosched.task import Task
from cost_model.forest import Forest
from cost_model.metrics import pairwise_accuracy
from support.children import eventually, is_gone, run_script
from support.cost_samples import programs
from support.definitions import matmul
from support.faults import tiled
from support.targets import pinned

UNSEEN, UNSEEN_SECONDS = programs(200, seed=99)
BASELINE = UNSEEN.total(UNSEEN.baseline)


@pytest.fixture
def xgb():
    xgb = XGBModel()
    xgb._start_from(Forest())
    yield xgb
    xgb.close()


@pytest.fixture
def fake_xgboost(tmp_path, monkeypatch):
    """Puts a module in the place of XGBoost, for children only."""
    monkeypatch.syspath_prepend(tmp_path)
    return (tmp_path / "xgboost.py").write_text


def trainer_of(xgb):
    return xgb._trainer.pid


def test_with_few_samples_it_predicts_the_baseline_and_starts_no_child(xgb):
    xgb.update(*programs(15), "task")
    assert xgb.predict(UNSEEN) == pytest.approx(BASELINE)
    assert trainer_of(xgb) is None


def test_it_trains_only_when_asked_to_predict_and_the_data_have_grown(xgb):
    xgb.update(*programs(100), "a")
    xgb.update(*programs(100, seed=1), "b")
    assert trainer_of(xgb) is None
    first = xgb.predict(UNSEEN)
    assert pairwise_accuracy(first, UNSEEN_SECONDS) > 0.85
    of_a, of_b = xgb.predict(UNSEEN, "a"), xgb.predict(UNSEEN, "b")
    xgb.update(*programs(3, seed=2), "a")
    assert np.array_equal(xgb.predict(UNSEEN, "a"), of_a)
    xgb.update(*programs(30, seed=3), "a")
    assert np.array_equal(xgb.predict(UNSEEN), first)
    assert np.array_equal(xgb.predict(UNSEEN, "b"), of_b)
    assert not np.array_equal(xgb.predict(UNSEEN, "a"), of_a)
    xgb.update(*programs(60, seed=4), "a")
    assert not np.array_equal(xgb.predict(UNSEEN, "b"), of_b)


def test_tasks_that_look_alike_and_behave_differently_are_each_learnt(xgb):
    (batch, seconds), (unseen, truth) = programs(300, statements=1), programs(200, seed=1, statements=1)
    xgb.update(batch, seconds, "a")
    xgb.update(batch, 1e-5 / seconds, "opposite")
    assert pairwise_accuracy(xgb.predict(unseen, "a"), truth) > 0.85
    assert pairwise_accuracy(xgb.predict(unseen, "opposite"), 1 / truth) > 0.75


def test_a_trainer_that_is_killed_stopped_or_closed_is_replaced_and_nothing_is_lost(xgb):
    xgb.update(*programs(50), "task")
    expected = xgb.predict(UNSEEN)
    for end in (psutil.Process.kill, psutil.Process.suspend, lambda _: xgb.close()):
        pid = trainer_of(xgb)
        end(psutil.Process(pid))
        xgb._start_from(Forest())
        assert np.array_equal(xgb.predict(UNSEEN), expected)
        assert eventually(lambda pid=pid: is_gone(pid))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('libomp.dylib not found')", "libomp.dylib not found"),
        ("import ctypes\nBooster = object\ndef QuantileDMatrix(*a, **k): ctypes.memmove(8, b'x', 1)", "SIG|access"),
    ],
    ids=["cannot start", "keeps crashing"],
)
def test_a_hopeless_trainer_is_given_up_with_one_notice(xgb, fake_xgboost, source, cause):
    fake_xgboost(source)
    xgb.update(*programs(50), "task")
    with pytest.warns(ModelWarning, match=cause) as notices:
        assert xgb.predict(UNSEEN) == pytest.approx(BASELINE)
    assert len(notices) == 1
    with warnings.catch_warnings(action="error"):
        xgb.update(*programs(50), "task")
        assert xgb.predict(UNSEEN) == pytest.approx(BASELINE)
    assert trainer_of(xgb) is None


@pytest.mark.parametrize(
    "first", ["", "import torch; torch.ones(256, 256) @ torch.ones(256, 256)"], ids=["alone", "torch"]
)
@pytest.mark.long
def test_xgboost_never_enters_the_users_process(first, tmp_path):
    if first:
        pytest.importorskip("torch")
    source = f"""{first}
from autosched.backends.cpu.features import NAMES
from autosched.search.model.cost_models import XGBModel
from support.cost_samples import programs
model, (batch, seconds) = XGBModel(), programs(50, width=len(NAMES))
model.update(batch, seconds, "task")
model.save("model")
model.load("model")
print(model.predict(batch).sum() > 2 * batch.baseline.sum(), "xgboost" in sys.modules)
"""
    assert run_script(source, cwd=tmp_path) == "True False\n"


def test_a_loaded_model_predicts_the_same_and_goes_on_learning(xgb, tmp_path):
    xgb.update(*programs(300), "task")
    xgb.save(tmp_path / "model")
    loaded = XGBModel()
    loaded.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(UNSEEN), xgb.predict(UNSEEN))
    batch, seconds = programs(16, seed=1)
    loaded.update(batch, 10 * seconds, "other")
    fast = np.argsort(UNSEEN_SECONDS)[:100]  # The loss cares little how slow the others are.
    assert loaded.predict(UNSEEN)[fast].sum() == pytest.approx(10 * UNSEEN_SECONDS[fast].sum(), rel=0.2)
    assert pairwise_accuracy(loaded.predict(UNSEEN), UNSEEN_SECONDS) > 0.85
    loaded.close()


@pytest.mark.parametrize("kind", [XGBModel, RandomModel])
def test_trouble_with_a_file_names_it(kind, tmp_path):
    (tmp_path / "other").write_text("{}")
    with pytest.raises(CostModelError, match="other: it is not a saved cost model"):
        kind().load(tmp_path / "other")
    with pytest.raises(CostModelError, match="missing"):
        kind().load(tmp_path / "missing")
    with pytest.raises(CostModelError, match=r"cannot save.*missing"):
        kind().save(tmp_path / "missing" / "model")


def test_it_learns_from_a_record_file(xgb, tmp_path):
    task, hardware = Task(matmul(1000, 64, 64)), pinned("llvm -mcpu=haswell").hardware
    schedules = [tiled(task, rows) for rows in range(1, 25)]
    seconds = [1.0 if rows % 8 > 3 else 9.0 for rows in range(1, 24)] + [math.inf]
    results = [MeasureResult([each]) if each < math.inf else MeasureResult([], 4) for each in seconds]
    save_records(tmp_path / "log.json", [MeasureInput(task, hardware, each) for each in schedules], results)
    xgb.update_from_file(tmp_path / "log.json")
    batch = batch_of_schedules(schedules, Setting(hardware))
    assert pairwise_accuracy(xgb.predict(batch, task.key), seconds) > 0.8


def test_the_samples_that_it_keeps_are_bounded(xgb, monkeypatch):
    monkeypatch.setattr(cost_models, "MOST_STATEMENTS", 600)
    for seed in range(40):
        xgb.update(*programs(32, seed=seed), f"task {seed % 3}")
    assert 400 < sum(len(samples.batch.baseline) for samples in xgb._all_samples()) <= 600


def test_the_random_model_ranks_by_its_seed_alone():
    first, again, other = (RandomModel(seed=seed).predict(UNSEEN) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert 0.4 < pairwise_accuracy(first, UNSEEN_SECONDS) < 0.6


def test_a_machine_that_gets_faster_is_not_taken_for_better_schedules(tmp_path):
    task, hardware, history = Task(matmul(32, 32, 32)), Target().hardware, History()
    inputs = [MeasureInput(task, hardware, tiled(task, rows)) for rows in (1, 2, 3, 4)]
    results = [MeasureResult([8.0]), MeasureResult([10.0]), MeasureResult([3.0], drift=0.5), MeasureResult([5.0])]
    save_records(tmp_path / "log", inputs, results)
    [trials] = comparable(records := load_records(tmp_path / "log"), "log")
    assert trials.samples.seconds.tolist() == [4, 5, 3, 5]
    for record in records:
        history.add(*record)
    assert (history.first_latency, history.latency_before(2), history.latency) == (4, 4, 3)
