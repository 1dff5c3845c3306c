from dataclasses import replace

import pytest

from autosched import ApplyHistoryBest, load_best_record, save_records, te
from autosched.records.best import best_schedules, completed
from autosched.records.errors import RecordWarning
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.target import Target
from autosched.task import Task
from autosched.te.definition import define
from support.narrow_programs import tensorized
from support.records import ZEN, product, record, tiled, write
from support.targets import pinned

pytestmark = pytest.mark.filterwarnings("error")

A, B = product(), product(8, 8, 8)
INTEL = replace(ZEN, cpu="skylake", model="Some Core")
AVX512 = replace(ZEN, isa="avx512", vector_bytes=64)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.json"


def best_time(path, task=A, hardware=ZEN):
    found = best_schedules(path, [task], hardware).get(task.key)
    return found and found[1].seconds


def test_each_task_gets_its_fastest_success_from_all_files(path, tmp_path):
    write(path, [record(A, 0.003), record(A, None), record(B, 0.004)])
    other = write(tmp_path / "other.json", [record(A, 0.002), record(B, 0.005)])
    best = best_schedules([path, other], [A, B], ZEN)
    assert {key: res.seconds for key, (_, res) in best.items()} == {A.key: 0.002, B.key: 0.004}
    assert best[A.key][0].state == tiled(A, 3)
    assert best[A.key][0].state.task is A


def test_a_task_finds_its_record_whatever_its_tensors_are_called(path):
    left, right = te.placeholder((32, 16), name="left"), te.placeholder((16, 48), name="right")
    k = te.reduce_axis((0, 16), name="depth")
    out = te.compute((32, 48), lambda p, q: te.sum(left[p, k] * right[k, q], axis=k), name="out")
    assert best_time(write(path, [record(A, 0.003)]), Task(define([left, right, out], constants=[right]))) == 0.003


def test_a_faster_machines_time_never_beats_the_targets_own(path):
    write(path, [record(A, 0.001, INTEL), record(A, 0.001, replace(ZEN, num_cores=64)), record(A, 0.009)])
    assert best_time(path) == 0.009


def test_another_cpu_is_used_with_a_notice(path):
    with pytest.warns(RecordWarning, match="using records made for the CPU 'Some Core'.*the target is 'Some Zen'"):
        assert best_time(write(path, [record(A, 0.001, INTEL)])) == 0.001


def test_the_nearest_core_count_is_used_with_a_notice(path):
    write(path, [record(A, 0.001 * cores, replace(ZEN, num_cores=cores)) for cores in (1, 2, 8, 64)])
    with pytest.warns(RecordWarning, match=r"using records made for 8 cores \(the target has 4\)"):
        assert best_time(path) == 0.008


def test_another_instruction_set_is_refused_with_a_notice(path):
    with pytest.warns(RecordWarning, match="no usable record.*avx512 with 64-byte vectors .the target has avx2"):
        assert best_time(write(path, [record(A, 0.001, AVX512)])) is None


@pytest.mark.parametrize(
    ("recorded", "difference"),
    [(product(64), r"\(float32\[64, 16\].*this task has \(float32\[32, 16\]"), (product(dtype="float64"), "float64")],
)
def test_another_shape_or_type_is_named(path, recorded, difference):
    with pytest.warns(RecordWarning, match=difference):
        assert best_time(write(path, [record(B, 0.001), record(recorded, 0.001)])) is None


def test_a_task_with_only_failures_is_named(path):
    with pytest.warns(RecordWarning, match="product 32x48x16.*none of its trials succeeded"):
        assert best_time(write(path, [record(A, None)])) is None


@pytest.mark.parametrize("damage", ['"twist","t2","i0",[2,', '"tile","t9","i0",[2,', '"tile" "t2","i0",[2,'])
def test_a_best_record_that_does_not_apply_gives_way_to_the_next(path, damage):
    write(path, [record(A, 0.001), record(A, 0.002)])
    path.write_text(path.read_text().replace('"tile","t2","i0",[2,', damage))
    with pytest.warns(RecordWarning, match="the fastest record.*is skipped"):
        assert best_time(path) == 0.002


def test_apply_history_best_holds_inside_its_block_and_yields_to_named_records(path, tmp_path):
    inner = write(tmp_path / "inner.json", [record(A, 0.001)])
    with ApplyHistoryBest(write(path, [record(A, 0.002)])):
        with ApplyHistoryBest(inner):
            assert (best_time(None), best_time(path), best_time([])) == (0.001, 0.002, None)
        assert best_time(None) == 0.002
    assert best_time(None) is None


def test_load_best_record_filters_by_task(path):
    write(path, [record(A, 0.003), record(B, 0.001), record(A, 0.002), record(A, None)])
    assert load_best_record(path)[0].task == B
    assert load_best_record(path, A.key)[1].seconds == 0.002
    assert load_best_record(path, "another key") == (None, None)


def test_load_best_record_keeps_to_one_machine(path):
    one, two = (Target(f"llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 -num-cores={n}") for n in (1, 2))
    write(path, [record(A, 0.004, one.hardware), record(A, 0.002, two.hardware)])
    assert load_best_record(path, target=one)[1].seconds == 0.004
    with pytest.warns(RecordWarning, match="instruction set"):
        assert load_best_record(path, target="llvm -mtriple=aarch64-linux-gnu") == (None, None)


def test_an_open_target_takes_the_rest_from_the_records_but_never_another_system(tmp_path):
    task, log = product(), tmp_path / "log.json"
    machines = [
        Target(f"llvm -num-cores=64 {each}").hardware
        for each in ("-mtriple=aarch64-linux-android -mcpu=cortex-a76", "-mtriple=x86_64-freebsd -mcpu=x86-64-v2")
    ]
    save_records(log, [MeasureInput(task, each, tiled(task, 1)) for each in machines], [MeasureResult([1.0])] * 2)
    assert completed(Target("llvm -mtriple=aarch64-linux-android"), log, [task]).hardware == machines[0]
    assert completed(Target(), log, [task]) == Target()
    if Target().hardware.arch == "x86_64":
        here = completed(Target("llvm -mcpu=x86-64-v2"), log, [task])
        assert (here.is_cross, here.hardware.num_cores, here.threads_here) == (False, 64, Target().hardware.num_cores)


def test_a_record_applies_only_where_its_dot_instruction_is_the_processors(path):
    plain, vnni = (pinned(f"llvm -mcpu={cpu}").hardware for cpu in ("skylake", "alderlake"))
    definition, step = tensorized("vpdpbusd", 0)
    task = Task(definition)
    save_records(path, [MeasureInput(task, vnni, Schedule(task, "direct", (step,)))], [MeasureResult((0.002,))])
    assert best_time(path, task, vnni) == 0.002
    with pytest.warns(RecordWarning, match="use other dot instructions"):
        assert best_time(path, task, plain) is None
    assert path.read_text().splitlines()[-1].startswith('{"autosched":2')
