"""The whole path, with real searches, builds, timings, processes and signals."""

import json
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest

import autosched
from autosched import te
from support.children import run_script

DENSE = """
import autosched
from autosched import te

def dense():
    x, w, r = te.placeholder((48, 40), name="x"), te.placeholder((40, 72), name="w"), te.reduce_axis((0, 40))
    y = te.compute((48, 72), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), attrs={"layout_free_placeholders": [w]})
    return [x, w, y]

task = autosched.SearchTask(dense, target="llvm -num-cores=1")
"""

RESUMING = f"""{DENSE}
import sys

class Report:
    def callback(self, policy, inputs, results):
        print("recorded", flush=True)

callbacks = [autosched.RecordToFile("records.json"), Report()]
options = autosched.TuningOptions(int(sys.argv[1]), measure_callbacks=callbacks, seed=0)
summary = autosched.TaskScheduler([task], load_log_file="records.json").tune(options)
print(summary.resumed_trials, summary.trials)
"""


def dense_task():
    exec(DENSE, names := {})
    return names["task"]


def start(folder, script, *args):
    (folder / "script.py").write_text(textwrap.dedent(script))
    command = [sys.executable, "script.py", *map(str, args)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out


def states(path):
    with warnings.catch_warnings(action="ignore"):
        return [inp.state_json for inp, _ in autosched.load_records(path)]


def interrupt(folder, number, after):
    """Signals a long run after some trials. Gives the process, its standard error and the trials that it reported."""
    with start(folder, RESUMING, 100_000) as process:
        try:
            for _ in range(after):
                assert process.stdout.readline() == "recorded\n", process.stderr.read()
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            reported, err = after + process.stdout.read().count("recorded"), process.stderr.read()
            process.wait(20)
        finally:
            process.kill()
    assert len(children) >= 2
    deadline = time.monotonic() + 5
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline, "a child outlived the tuner"
        time.sleep(0.05)
    return process, err, reported


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_tuned_operator_is_recorded_replayed_and_right(tmp_path, capfd):
    task, log, others = dense_task(), tmp_path / "dense.json", psutil.Process().children()
    summary = task.tune(autosched.TuningOptions(26, verbose=0, measure_callbacks=[autosched.RecordToFile(log)]))
    assert capfd.readouterr() == ("", "")
    assert (summary.trials, summary.failures, len(set(states(log)))) == (26, {}, 26)
    assert summary.latency_s == autosched.load_best_record(log)[1].seconds <= summary.initial_latency_s
    assert not [child for child in psutil.Process().children() if is_alive(child) and child not in others]

    rng = np.random.default_rng(0)
    x, w = rng.random((48, 40), np.float32), rng.random((40, 72), np.float32)
    with warnings.catch_warnings(action="error"):
        kernels = [task.compile(log), task.compile(), autosched.build(*task.apply_best(log), task.target)]
    for kernel in kernels:
        kernel(x, w, out := np.empty((48, 72), np.float32))
        np.testing.assert_allclose(out, x @ w, rtol=1e-5)
    assert "for " in task.print_best(log)


@pytest.mark.long
def test_a_script_that_imports_torch_first_tunes_mobilenet_without_xgboost_in_its_process(tmp_path):
    pytest.importorskip("torch")
    script = """
        import torch
        torch.ones(256, 256) @ torch.ones(256, 256)
        import json, sys
        import numpy as np
        import autosched

        print("the script runs")
        model = autosched.networks.mobilenet(layout="NHWC")
        tasks, weights = autosched.extract_tasks(model)
        options = autosched.TuningOptions(50, measure_callbacks=[autosched.RecordToFile("records.json")])
        summary = autosched.TaskScheduler(tasks, weights).tune(options)
        net = autosched.compile(model, records="records.json", strict=True)
        [logits] = net.run({model.graph.input[0].name: np.ones((1, 224, 224, 3), np.float32)})
        facts = summary.trials, summary.failures, bool(np.isfinite(logits).all()), "xgboost" in sys.modules
        print(json.dumps(facts))
    """
    greeting, facts = finish(start(tmp_path, script)).splitlines()
    assert greeting == "the script runs"
    assert json.loads(facts) == [50, {}, True, False]
    assert len(states(tmp_path / "records.json")) == 50


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.long
def test_after_kill_9_a_run_continues_with_no_record_lost_and_none_searched_again(tmp_path):
    _, _, reported = interrupt(tmp_path, signal.SIGKILL, after=12)
    before = states(tmp_path / "records.json")
    assert len(before) >= reported
    assert finish(start(tmp_path, RESUMING, 20)).splitlines()[-1] == f"{len(before)} 20"
    after = states(tmp_path / "records.json")
    assert after[: len(before)] == before
    assert len(set(after)) == len(after) == len(before) + 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_ends_a_run_with_its_records_and_a_line_on_resuming(tmp_path):
    process, err, reported = interrupt(tmp_path, signal.SIGTERM, after=2)
    assert process.returncode == 128 + signal.SIGTERM
    assert "Run the same again to resume" in err
    assert "Traceback" not in err
    assert len(states(tmp_path / "records.json")) >= reported


def test_python_dash_c_can_tune(tmp_path):
    script = f"{DENSE}\nprint('once', task.tune(autosched.TuningOptions(3, verbose=0)).trials)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("once 3\n", "")


def test_a_thread_can_tune():
    summaries, options = [], autosched.TuningOptions(3, verbose=0)
    thread = threading.Thread(target=lambda: summaries.append(dense_task().tune(options)))
    thread.start()
    thread.join()
    assert [(summary.trials, summary.failures) for summary in summaries] == [(3, {})]


def test_tasks_with_a_handful_of_schedules_end_when_they_are_exhausted():
    def copy(*shape):
        x = te.placeholder(shape)
        return [x, te.compute(shape, lambda *i: x[i])]

    tasks = [autosched.SearchTask(copy, shape) for shape in [(), (1,), (4,)]]
    summary = autosched.TaskScheduler(tasks).tune(autosched.TuningOptions(1000, verbose=0))
    assert [task.status for task in summary.tasks] == ["exhausted"] * 3
    assert 3 <= summary.trials < 100
    assert not summary.failures


def test_a_seed_decides_what_is_tried_before_anything_is_learned(tmp_path):
    def tried(name, seed):
        log = autosched.RecordToFile(tmp_path / name)
        options = autosched.TuningOptions(6, verbose=0, measure_callbacks=[log], seed=seed)
        autosched.TaskScheduler([dense_task()]).tune(options, "sketch.random")
        return set(states(log.filename))

    assert tried("a", 1) == tried("b", 1) != tried("c", 2)


def test_the_manuals_operator_example_runs(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "tuning.md").read_text(encoding="utf-8")
    [example] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "SearchTask" in block]
    assert "for " in finish(start(tmp_path, example.replace("trials=200", "trials=2")))


@pytest.mark.long
def test_extracting_and_tuning_load_neither_llvm_nor_xgboost_into_the_users_process(tmp_path):
    source = """
import autosched
from support.small_network import small_network
options = autosched.TuningOptions(6, measure_callbacks=[autosched.RecordToFile("r.json")], time_limit_s=1000)
summary = autosched.TaskScheduler(*autosched.extract_tasks(small_network()[0])).tune(options)
print(summary.trials, {"llvmlite", "xgboost"} & set(sys.modules))
"""
    assert run_script(source, cwd=tmp_path) == "6 set()\n"
