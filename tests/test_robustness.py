"""The long runs of `benchmarks.robustness`, cut short; and what else a night of tuning meets."""

import itertools
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autosched
from autosched.target import machine
from benchmarks.robustness import chaos, fuzz, kills, scale
from benchmarks.robustness.tuner import Tuner, trials_in
from support.children import eventually, run_script
from support.models import assert_close, by_reference
from support.small_network import small_network

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    small_network(path := tmp_path_factory.mktemp("robustness") / "net.onnx")
    return str(path)


@pytest.fixture(scope="module")
def shared_records(model, tmp_path_factory):
    """A file that two tuners wrote at once, and the trials that they reported."""
    path = tmp_path_factory.mktemp("robustness") / "records.json"
    with Tuner(model, path, num_measure_trials=20) as one, Tuner(model, path, num_measure_trials=20) as other:
        assert one.finished()["trials"] == other.finished()["trials"] == 20
    return path, one.recorded + other.recorded


@pytest.mark.long
def test_two_tuners_share_a_file(shared_records, recwarn):
    path, reported = shared_records
    assert sorted(trials_in(path)) == sorted(reported)
    assert len(autosched.load_records(path)) == 40 and not recwarn.list


@posix
@pytest.mark.long
def test_a_run_whose_children_get_every_fatal_signal_at_any_moment_loses_nothing(model, tmp_path):
    unsent, seeds = {each.name for each in chaos.FATAL_SIGNALS} | {"SIGSTOP"}, itertools.count()
    while unsent:
        run = chaos.tune(model, tmp_path / "records.json", 0.2, next(seeds), patient=True, num_measure_trials=100)
        assert run["blows"] and run["lost_workers"]
        assert (run["trials"], run["unexplained"], run["lost_records"], run["leftovers"]) == (100, [], 0, [])
        assert sum(run["failures"].values()) <= sum(run["blows"].get(name, 0) for name in chaos.FAULTS)
        unsent -= run["blows"].keys()


@posix
@pytest.mark.long
@pytest.mark.filterwarnings("error")
def test_a_run_loses_nothing_when_the_first_child_of_every_kind_dies_as_it_starts(model, tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f"""#!/bin/sh
mkdir "{tmp_path}/died $(echo "${{3##*preload}}" | cksum)" 2>/dev/null && kill -SEGV $$
exec "{sys.executable}" "$@"
""")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    machine.llvm_cpu.cache_clear()
    summary = autosched.TaskScheduler(*autosched.extract_tasks(model)).tune(autosched.TuningOptions(120, verbose=0))
    assert (summary.trials, summary.failures) == (120, {})
    assert {"builder crashed", "runner crashed", "cost model's trainer crashed"} <= summary.lost_workers.keys()


@pytest.mark.long
def test_a_tuner_that_is_killed_again_and_again_loses_nothing(model, tmp_path):
    runs = [kills.kill_once(model, tmp_path / "records.json", random.Random(seed)) for seed in range(3)]
    assert sum(run["reported"] for run in runs) > 0
    assert [(run["lost_records"], run["measured_again"], run["leftovers"]) for run in runs] == [(0, 0, [])] * 3


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
@pytest.mark.long
def test_a_signal_ends_the_command_with_a_line_on_resuming(model, tmp_path, name, status, recwarn):
    command = [sys.executable, "-m", "autosched", "tune", model, "--records", tmp_path / "records.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert eventually(lambda: trials_in(tmp_path / "records.json"), 120)
            process.send_signal(getattr(signal, name))
            said = process.stderr.read()
            assert process.wait() == status
        finally:
            process.kill()
    assert "Run the same again to resume" in said and "Traceback" not in said
    assert autosched.load_records(tmp_path / "records.json") and not recwarn.list


@posix
def test_ctrl_c_ends_the_command_while_onnx_is_deaf_to_it(tmp_path):
    deaf = "import contextlib, signal\nwith contextlib.suppress(KeyboardInterrupt): signal.raise_signal(signal.SIGINT)"
    (tmp_path / "onnx.py").write_text(deaf)
    process = subprocess.run(
        [sys.executable, "-m", "autosched", "tasks", "mobilenet"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
    )
    assert (process.returncode, process.stderr) == (-signal.SIGINT, b"")


@pytest.mark.parametrize("parser", fuzz.PARSERS)
@pytest.mark.long
def test_damaged_input_gives_nothing_but_an_autosched_error(parser, shared_records, tmp_path):
    assert fuzz.run(parser, tmp_path, shared_records[0], range(300))["findings"] == {}


@pytest.mark.filterwarnings("ignore:.*default schedule")
@pytest.mark.long
def test_a_graph_far_deeper_than_pythons_stack_compiles_and_runs():
    model, feed = scale.residual_model(5000), {"x0": np.ones((16, 16), "float32")}
    assert_close(autosched.compile(model).run(feed), by_reference(model, feed))


@pytest.mark.long
def test_eight_threads_run_one_network(model, shared_records):
    network, (proto, feed) = autosched.compile(model, records=shared_records[0]), small_network()

    def work(number):
        own = {name: array + number for name, array in feed.items()}
        return own, [network.run(own) for _ in range(100)]

    with ThreadPoolExecutor(8) as pool:
        for own, results in pool.map(work, range(8)):
            assert_close(results[0], by_reference(proto, own))
            assert all(np.array_equal(result, results[0]) for result in results)


@posix
@pytest.mark.long
def test_a_forked_child_runs_its_parents_network_while_the_parent_does(model, shared_records):
    script = f"""
import os, signal, threading
import numpy as np
import autosched
network = autosched.compile({model!r}, target="llvm -num-cores=2", records={os.fspath(shared_records[0])!r})
feed = {{"x0": np.ones((1, 8, 14, 14), "float32")}}
wanted, statuses = network.run(feed), []

def keep_running():
    while len(statuses) < 20:
        network.run(feed)

threading.Thread(target=keep_running).start()
while len(statuses) < 20:
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(0 if all(np.array_equal(network.run(feed), wanted) for _ in range(20)) else 1)
    statuses.append(os.wait()[1])
print(set(statuses))
"""
    assert run_script(script) == "{0}\n"
