import lzma

import numpy as np
import pytest

from autosched import save_records
from autosched.records.record import MeasureInput, MeasureResult
from autosched.task import Task
from benchmarks.prior import evaluate, store, tasks
from support.definitions import matmul
from support.faults import tiled
from support.targets import pinned

CYCLE = sum(tasks.FAMILIES.values())
TWO_TASKS = [Task(matmul(16, 8, depth)) for depth in (8, 9)]


@pytest.fixture(scope="module")
def generated():
    return [task for index in range(CYCLE) for task in tasks.tasks_at(index)]


def test_a_cycle_has_every_family_and_is_the_same_each_time(generated):
    assert {tasks.family_of(each.task) for each in generated} == {family.__name__ for family in tasks.FAMILIES}
    again = [task for index in range(5) for task in tasks.tasks_at(index)]
    for first, second in zip(generated, again):
        assert (first.task, first.target, first.weight_bytes) == (second.task, second.target, second.weight_bytes)


@pytest.mark.long
def test_no_task_that_is_generated_or_stored_is_in_a_benchmark(generated):
    stored = {inp.task.key for inp, _ in store.load(store.FOLDER)}
    assert not (stored | {each.workload_key for each in generated}) & tasks.benchmark_keys()


def test_a_killed_collection_is_packed_and_the_next_goes_on_after_it(tmp_path):
    hardware = pinned("llvm -mcpu=haswell").hardware
    for index in (3, 4):
        task = Task(matmul(8, 8, index), desc=f"product {index}")
        inputs = [MeasureInput(task, hardware, tiled(task, rows), 12) for rows in (1, 2)]
        save_records(store.journal(tmp_path), inputs, [MeasureResult([1.23456e-3]), MeasureResult([], 7)])
    store.pack(tmp_path)
    [file] = tmp_path.iterdir()
    assert file.name == "00003-00004-haswell.json.xz" and lzma.decompress(file.read_bytes()).startswith(b'{"autosched"')
    assert store.next_index(tmp_path) == 5
    assert [(inp.weight_bytes, res.seconds) for inp, res in store.load(tmp_path)] == [(12, 1.235e-3), (12, np.inf)] * 2


def test_fast_pairs_leave_out_the_slow_trials_that_are_easy_to_rank():
    scores = evaluate.scores(np.array([2.0, 1, 5, 6]), np.array([1.0, 1.1, 3, 4]))
    assert (scores["pairs"], scores["fast pairs"], scores["regret of 5"]) == (5 / 6, 0, 0)
    assert np.expm1(scores["regret"]) == pytest.approx(0.1)
    assert np.isnan(scores["recall"])


def test_record_files_are_judged_without_the_tasks_that_the_prior_has_seen(tmp_path, monkeypatch, capsys):
    hardware, file = pinned("llvm -mcpu=haswell").hardware, tmp_path / "records.json"
    seen, unseen = ([MeasureInput(task, hardware, tiled(task, n + 1)) for n in range(9)] for task in TWO_TASKS)
    save_records(file, seen + unseen, [MeasureResult([1e-3 * (n + 1)]) for n in range(18)])
    monkeypatch.setattr(store, "load", lambda _: [(seen[0], None)])
    evaluate.judge([file])
    assert capsys.readouterr().out.splitlines()[2].split()[:3] == ["9", "trials", "1"]
