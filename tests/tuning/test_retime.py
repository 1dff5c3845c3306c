import numpy as np
import psutil
import pytest

import autosched
from autosched.process.failures import Crashed
from autosched.records.best import fastest
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Parallel, Tile
from autosched.search.policy.history import History
from autosched.tuning import retime
from autosched.tuning.finalists import finalists
from support.children import run_script
from support.models import Net, assert_close, by_reference
from support.records import ZEN, product, tiled, write

BUCKETS = [{"rows": 4}, {"rows": 16}]


@pytest.fixture(scope="module")
def model():
    net = Net()
    x = net.Gather(net.normal(9, 32), net.input(np.int64([3, 8, 0, 1]), ["rows"]))
    return net.model(net.MatMul(net.Relu(net.MatMul(x, net.normal(32, 48))), net.normal(48, 32))), net.feed


def tune(model, path, trials, shapes=BUCKETS[0], part=slice(None), time_limit_s=1000):
    tasks, weights = autosched.extract_tasks(model[0], shapes=shapes)
    callbacks = [autosched.RecordToFile(path)]
    options = autosched.TuningOptions(trials, measure_callbacks=callbacks, time_limit_s=time_limit_s, seed=0)
    summary = autosched.TaskScheduler(tasks[part], weights[part], load_log_file=path).tune(options)
    return summary, [record for record in autosched.load_records(path) if record[1].settled]


def test_each_task_of_a_network_is_settled_and_compiling_and_resuming_go_by_that(model, tmp_path):
    path = tmp_path / "records.json"
    summary, settled = tune(model, path, 30, BUCKETS)
    assert (summary.trials, len(autosched.load_records(path))) == (30, 36)
    assert {inp.task.key: res.seconds for inp, res in settled} == {t.workload_key: t.latency_s for t in summary.tasks}
    for inp, res in settled:
        assert autosched.load_best_record(path, inp.task.key)[1] == res
    net = autosched.compile(model[0], records=path, shapes=BUCKETS, strict=True)
    assert_close(net.run(model[1]), by_reference(*model))

    resumed, _ = tune(model, path, 0, BUCKETS, time_limit_s=None)
    assert (resumed.resumed_trials, resumed.latency_s) == (30, summary.latency_s)


@pytest.mark.parametrize(("together", "place"), [(0.9, 1), (1.1, 0)])
@pytest.mark.long
def test_rivals_that_win_alone_are_taken_only_if_they_also_win_together(model, tmp_path, monkeypatch, together, place):
    races = []

    def race(self, worker, lineups, deadline, share):
        races.append(lineups)
        rival = 0.5 if len(races) == 1 else together
        return {task: np.outer([1, *[rival] * (len(lineups) - 1)], np.ones(5)) for task in lineups[0]}

    monkeypatch.setattr(retime.Settlement, "_race", race)
    monkeypatch.setattr(retime, "finalists", lambda history, count: [inp for inp, _ in [*history.records][:2]])
    _, settled = tune(model, tmp_path / "records.json", 30)
    assert races[1][0] != races[1][1]
    assert {inp.state for inp, _ in settled} == {each.input.state for each in races[1][place].values()}
    assert {res.seconds for _, res in settled} == {together if place else 1}


def test_part_of_a_network_or_a_bare_number_of_trials_is_not_settled(model, tmp_path):
    assert tune(model, tmp_path / "part.json", 4, part=slice(2))[1] == []
    assert tune(model, tmp_path / "counted.json", 5, time_limit_s=None)[1] == []


@pytest.mark.long
def test_extracting_tuning_and_settling_load_neither_llvm_nor_xgboost_into_the_users_process(tmp_path):
    source = """
import autosched
from support.small_network import small_network
options = autosched.TuningOptions(6, measure_callbacks=[autosched.RecordToFile("r.json")], time_limit_s=1000)
autosched.TaskScheduler(*autosched.extract_tasks(small_network()[0])).tune(options)
print(autosched.load_records("r.json")[-1][1].settled, {"llvmlite", "xgboost"} & set(sys.modules))
"""
    assert run_script(source, cwd=tmp_path) == "True set()\n"


def test_a_race_that_is_killed_from_outside_is_run_again(model, tmp_path, monkeypatch):
    wait, victims = retime.wait, []

    def kill_the_first(workers, deadline):
        if not victims:
            victims.append(psutil.Process(workers[0].pid))
            victims[0].kill()
        return wait(workers, deadline)

    monkeypatch.setattr(retime, "wait", kill_the_first)
    summary, settled = tune(model, tmp_path / "records.json", 5)
    assert summary.lost_workers == {"network timer killed": 1}
    assert len(settled) == len(summary.tasks)


def test_when_the_network_cannot_be_timed_the_trials_stand(model, tmp_path, monkeypatch, capfd):
    def crash(*_):
        raise Crashed("the network timer died of SIGSEGV")

    monkeypatch.setattr(retime.Settlement, "_race", crash)
    summary, settled = tune(model, tmp_path / "records.json", 5)
    assert (summary.trials, summary.stopped_by, settled) == (5, "the trial limit", [])
    assert "SIGSEGV" in capfd.readouterr().err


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


def test_finalists_are_close_to_the_best_and_differ_from_each_other():
    task, history = product(), History()
    for seconds, size, loops in [(1.0, 1, 1), (1.01, 2, 1), (1.02, 3, 1), (1.1, 4, 2), (2.0, 5, 0)]:
        schedule = Schedule(task, "direct", (Tile("t2", "i0", (size, 1, 1)), Parallel("t2", (loops,))))
        history.add(MeasureInput(task, ZEN, schedule), MeasureResult((seconds,)))
    assert [inp.state.steps[0].sizes[0] for inp in finalists(history, 5)] == [1, 4, 2, 3]


def test_a_winner_that_met_a_faster_machine_does_not_shut_the_earlier_trials_out_of_the_final():
    task, history = product(), History()
    for seconds, drift, size in [(2.0, 1, 1), (4.0, 1, 2), (0.99, 0.5, 3)]:
        history.add(MeasureInput(task, ZEN, tiled(task, size)), MeasureResult((seconds,), drift=drift))
    assert [inp.state.steps[0].sizes[0] for inp in finalists(history, 5)] == [3, 1]


def test_a_rival_must_be_faster_in_most_laps():
    first = np.array([10, 20, 10, 30, 10.0])
    assert retime._winner(np.stack([first, first * 0.999, first * [0.5, 0.5, 0.5, 1.1, 1.1]])) == 0
    assert retime._winner(np.stack([first, first * 0.97, first * [0.9, 0.9, 0.9, 0.9, 3]])) == 2
