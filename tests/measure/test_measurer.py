"""With real children and real native faults."""

import dataclasses
import os
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.errors import ArgumentError
from autosched.measure import bench, builder as builder_module, serial
from autosched.measure.builder import LocalBuilder
from autosched.measure.check.fixture import Fixture
from autosched.measure.loaded import Job, LoadedHere
from autosched.measure.measurer import Measurer
from autosched.measure.ring import Ring
from autosched.measure.runner import LocalRunner
from autosched.measure.timing import SamplingPlan
from autosched.process.failures import StartFailed
from autosched.process.worker import Worker
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Tile
from autosched.search.policy.default import default_schedule
from autosched.target import Setting, Target, TargetError
from autosched.task import Task
from autosched.te.definition import define
from support import children
from support.children import eventually, is_gone
from support.definitions import conv, matmul, winograd
from support.faults import NEVER_RETURNS, SEGFAULT, after_the_first_run, building, delay, store, tiled

TASK = Task(matmul(32, 16, 8))
X, Y, WORKSPACE = 0, 1, 3  # Its address table; the packed weights are 2.
SLOW = delay(3_000_000)


def inputs(*rows, task=TASK, weight_bytes=0):
    return [MeasureInput(task, Target("llvm -num-cores=1").hardware, tiled(task, each), weight_bytes) for each in rows]


def measurer(faults=None, *, on_result=None, build_timeout=15, **runner):
    builder = LocalBuilder(build_timeout, 1, building(faults) if faults else "default")
    callbacks = [SimpleNamespace(callback=lambda policy, inputs, results: on_result(*inputs, *results))]
    return Measurer(builder, LocalRunner(**runner), callbacks if on_result else None)


def errors(results):
    return [result.error_no for result in results]


def descendants():
    return {process.pid for process in psutil.Process().children(recursive=True)}


def test_a_segfault_a_hang_and_a_wrong_answer_each_cost_one_trial_and_keep_their_cause():
    with measurer({2: SEGFAULT, 4: NEVER_RETURNS, 6: store(Y, 4 * 17)}, timeout=1) as measuring:
        results = measuring.measure(None, inputs(1, 2, 3, 4, 5, 6, 7))
    assert errors(results) == [0, ErrorNo.RUNTIME, 0, ErrorNo.RUN_TIMEOUT, 0, ErrorNo.WRONG_ANSWER, 0]
    assert any(words in results[1].error_msg for words in ("SIGSEGV", "SIGBUS", "access violation"))
    assert "within 1 s" in results[3].error_msg
    assert "in y: 1 of 512 elements are wrong: at [1, 1] is 42.0" in results[5].error_msg
    assert all(0 < result.seconds < result.all_cost for result in results[::2])


def test_a_write_outside_the_output_is_a_wrong_answer():
    faults = {2: store(Y, -4), 3: store(Y, 4 * 512), 4: store(X, 0), 5: store(WORKSPACE, -4)}
    with measurer(faults) as measuring:
        *results, last = measuring.measure(None, inputs(2, 3, 4, 5, 6))
    assert errors(results) == [ErrorNo.WRONG_ANSWER] * 4
    causes = ["outside y", "outside y", "changed its input x", "outside its workspace"]
    assert all(cause in result.error_msg for cause, result in zip(causes, results))
    assert not last.error_no


def test_the_gaps_in_a_strided_output_are_guarded():
    x = te.placeholder((8, 6))
    y = te.compute(x.shape, lambda i, j: x[i, j] + 1, "y")
    task = Task(define([x, y], strides={x: (1, 8), y: (10, 1)}))
    with measurer({2: store(1, 4 * 7)}) as measuring:
        assert errors(measuring.measure(None, inputs(1, 2, task=task))) == [0, ErrorNo.WRONG_ANSWER]


def test_an_output_left_by_the_last_candidate_does_not_pass_for_this_ones():
    def build(schedule, hardware):
        module = building({})(schedule, hardware)
        phases = module.executable.phases[-1 if schedule.steps[0].sizes[0] == 2 else 0 :]
        return dataclasses.replace(module, executable=dataclasses.replace(module.executable, phases=phases))

    with Measurer(LocalBuilder(n_parallel=1, build_func=build), LocalRunner()) as measuring:
        _, idle = measuring.measure(None, inputs(1, 2))
    assert "512 of 512 elements are wrong: at [0, 0] is nan" in idle.error_msg


def test_a_would_be_best_is_checked_again_after_its_timing():
    with measurer({1: SLOW, 2: after_the_first_run(store(Y, 0))}) as measuring:
        assert errors(measuring.measure(None, inputs(1, 2))) == [0, ErrorNo.WRONG_ANSWER]


def test_a_build_that_crashes_hangs_or_raises_costs_one_trial():
    faults = {2: children.segfault, 4: children.hang_in_native_code, 6: "not LLVM"}
    invalid = MeasureInput(TASK, inputs(1)[0].hardware, Schedule(TASK, "direct", (Tile("nothing", "i0", (1, 1, 1)),)))
    reported = []
    with measurer(faults, build_timeout=1.5, on_result=lambda inp, res: reported.append(res)) as measuring:
        results = measuring.measure(None, [*inputs(2, 3, 4, 5, 6), invalid])
    assert errors(results) == [ErrorNo.COMPILE_HOST, 0, ErrorNo.BUILD_TIMEOUT, 0, 2, ErrorNo.INVALID_SCHEDULE]
    assert "Traceback" in results[4].error_msg
    assert reported == results


@pytest.mark.parametrize("how", ["kill", "suspend"])
def test_a_trial_whose_child_is_killed_or_stopped_from_outside_is_tried_again(how, tmp_path):
    def once():
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            getattr(psutil.Process(), how)()

    def attack(inp, res):
        for pid in descendants() - others:
            getattr(psutil.Process(pid), how)()

    tried = inputs(1, 2)
    others = descendants()
    with measurer({2: once}, on_result=attack) as measuring:
        assert errors(measuring.measure(None, tried) + measuring.measure(None, inputs(3))) == [0, 0, 0]
    assert (tmp_path / "done").exists()


def test_a_crash_that_is_not_the_candidates_costs_no_trial(tmp_path, monkeypatch):
    def once():
        if not (tmp_path / "built").exists():
            (tmp_path / "built").touch()
            children.segfault()

    def submit(worker, function, *args, **options):
        if function is bench.select and not crashed:
            crashed.append(function := children.segfault)
            args = ()
        real_submit(worker, function, *args, **options)

    crashed, real_submit = [], Worker.submit
    monkeypatch.setattr(Worker, "submit", submit)
    with measurer({1: once}) as measuring:
        assert errors(measuring.measure(None, inputs(1, 2))) == [0, 0]
    assert crashed and (tmp_path / "built").exists()


def test_a_trial_that_is_always_killed_is_given_up(monkeypatch):
    monkeypatch.setattr(builder_module, "ATTEMPTS", 2)
    with measurer({1: lambda: psutil.Process().kill()}) as measuring:
        assert errors(measuring.measure(None, inputs(1, 2))) == [ErrorNo.UNKNOWN, 0]


def test_a_child_that_cannot_start_ends_the_run_and_spoils_no_record(tmp_path, monkeypatch):
    tried = inputs(1)
    (tmp_path / "llvmlite.py").write_text("raise OSError('libllvmlite.so: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(StartFailed, match="libllvmlite"), measurer(on_result=pytest.fail) as measuring:
        measuring.measure(None, tried)


@pytest.mark.parametrize("fault", [NEVER_RETURNS, children.hang_in_native_code], ids=["running", "building"])
def test_a_deadline_ends_a_round_without_blaming_the_candidate_in_flight(fault):
    with measurer({3: fault}, timeout=600, build_timeout=600) as measuring:
        measuring.measure(None, inputs(1))
        results = measuring.measure(None, inputs(2, 3, 4), time.monotonic() + 1)
        assert errors(results) in ([], [0])
        assert measuring.measure(None, inputs(5), time.monotonic()) == []
        assert errors(measuring.measure(None, inputs(5))) == [0]


def test_an_exception_from_a_callback_passes_and_leaves_no_child():
    def interrupt(inp, res):
        started.update(descendants() - others)
        raise KeyboardInterrupt

    tried = inputs(1, 2)
    started, others = set(), descendants()
    with pytest.raises(KeyboardInterrupt), measurer(on_result=interrupt) as measuring:
        measuring.measure(None, tried)
    assert len(started) >= 2
    assert eventually(lambda: all(map(is_gone, started)))


def test_workers_are_kept_between_rounds_and_replaced_before_they_grow(monkeypatch):
    inputs(1)
    others, seen = descendants(), []
    with measurer() as measuring:
        for limit in (1000, 1000, 1):
            monkeypatch.setattr(builder_module, "BUILDS_PER_WORKER", limit)
            monkeypatch.setattr(serial, "CALLS_PER_WORKER", limit)
            assert errors(measuring.measure(None, inputs(1))) == [0]
            seen.append(descendants() - others)
    assert seen[0] == seen[1] and not seen[1] & seen[2]


@pytest.mark.parametrize("recorded", [1e-9, 50.0])
def test_a_resumed_best_is_beaten_by_speed_whatever_its_record_says(recorded):
    with measurer({1: delay(100_000), 2: delay(600_000)}) as measuring:
        measuring.remember(inputs(1), [MeasureResult([recorded])])
        slower, faster = measuring.measure(None, inputs(2, 3))
    assert faster.seconds < recorded < slower.seconds


@pytest.mark.parametrize("fault", [SEGFAULT, "not LLVM"], ids=["crashes", "does not build"])
def test_a_resumed_best_that_no_longer_works_harms_no_candidate(fault):
    with measurer({1: fault}) as measuring:
        measuring.remember(inputs(1), [MeasureResult([1e-9])])
        assert errors(measuring.measure(None, inputs(2, 3)) + measuring.measure(None, inputs(4))) == [0, 0, 0]


def test_tasks_variants_and_cold_weights_can_alternate():
    layer = Task(conv(8, 8, 16), {"winograd": winograd(8, 8, 16)})
    hardware = Target().hardware
    variants = [MeasureInput(layer, hardware, Schedule(layer, name, ()), 1 << 20) for name in layer.variant_names]
    with measurer() as measuring:
        for tried in (variants, inputs(1, 2), variants, inputs(3, weight_bytes=1 << 20), inputs(4, weight_bytes=8)):
            assert [result.error_msg for result in measuring.measure(None, tried)] == [""] * len(tried)
        assert measuring.stopwatch.seconds["build"] > 0 < measuring.stopwatch.seconds["run"]


def test_a_task_without_valid_data_fails_with_the_way_out():
    table, index = te.placeholder((4,)), te.placeholder((9,), "int64")
    task = Task(define([table, index, te.compute((9,), lambda i: table[index[i] + 7])]))
    with measurer() as measuring:
        [result] = measuring.measure(None, inputs(1, task=task))
    assert result.error_no == ErrorNo.RUNTIME and "task_inputs" in result.error_msg


def test_the_users_repeats_are_kept():
    with measurer(
        number=2, repeat=3, min_repeat_ms=5, cooldown_interval=0.01, enable_cpu_cache_flush=True
    ) as measuring:
        results = measuring.measure(None, inputs(1, 2))
    assert [len(result.costs) for result in results] == [3, 3]
    assert all(result.all_cost > 3 * 0.003 for result in results)


def test_code_that_this_machine_cannot_run_is_refused_before_any_trial():
    foreign = Target("llvm -mtriple=arm64-linux-android").hardware
    with pytest.raises(TargetError, match=r"cannot measure here.*android"):
        measurer().measure(None, [MeasureInput(TASK, foreign, tiled(TASK, 1))])


def test_more_threads_than_processors_get_a_warning():
    with pytest.warns(UserWarning, match="-num-cores="):
        LocalRunner().accept(Target(f"llvm -num-cores={os.cpu_count() + 1}").hardware)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (LocalBuilder, {"timeout": 0}),
        (LocalBuilder, {"n_parallel": 1.5}),
        (LocalBuilder, {"build_func": "gcc"}),
        (LocalBuilder, {"build_func": threading.Lock().acquire}),
        (LocalRunner, {"timeout": float("nan")}),
        (LocalRunner, {"number": 0}),
        (LocalRunner, {"repeat": True}),
        (LocalRunner, {"min_repeat_ms": 20_000}),
        (LocalRunner, {"cooldown_interval": -1}),
        (LocalRunner, {"enable_cpu_cache_flush": "yes"}),
    ],
)
def test_a_bad_setting_is_refused_by_name(kind, arguments):
    with pytest.raises(ArgumentError, match=next(iter(arguments))):
        kind(**arguments)


def test_integer_weights_are_timed_cold_like_any_others():
    x, w, r = te.placeholder((8, 64), "uint8"), te.placeholder((64, 32), "int8"), te.reduce_axis((0, 64))
    y = te.compute((8, 32), lambda i, j: te.sum(x[i, r].astype("int32") * w[r, j], axis=r))
    task, hardware = Task(define([x, w, y], constants=[w])), Target().hardware
    job = Job(compile_schedule(default_schedule(task, hardware), hardware), "direct", Setting(hardware))
    loaded = LoadedHere(job, Fixture.of(task), ring := Ring(1 << 22))
    loaded.check()
    loaded.sample(SamplingPlan())
    weights = [int(table[len(job.module.args) - 1]) for table in loaded._turns.tables]
    assert len(set(weights)) > 1 and all(0 <= each - ring.memory.ctypes.data < ring.nbytes for each in weights)
