"""With a real tracker, and real workers whose measuring is mostly a wait."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from autosched import AutoschedError, RPCRunner, SearchTask, TaskScheduler, TuningOptions
from autosched.cli.main import main
from autosched.target import Target
from benchmarks.machines import servers
from support.devices import free_port, needs_dask
from support.records import product
from support.scripted import CountingPolicy, NoBuilder
from support.small_network import small_network

pytestmark = [pytest.mark.long, needs_dask]


@pytest.fixture(scope="module")
def port():
    with servers.tracker() as port, servers.waiting_worker(port, "one", 0.2):
        yield port


def tune(runner, trials, on_result=lambda: None):
    task, callback = SearchTask.of(product(), Target()), SimpleNamespace(callback=lambda *_: on_result())
    options = TuningOptions(trials, None, trials, 0, builder=NoBuilder(), runner=runner, measure_callbacks=[callback])
    summary = TaskScheduler([task]).tune(options, [CountingPolicy(task)])
    assert (summary.trials, summary.failures, task.target.hardware.model) == (trials, {}, "made-up")


def test_an_unknown_key_fails_at_once_and_lists_the_keys(port):
    with pytest.raises(AutoschedError, match=r"No worker is registered as 'on'.*The keys there are 'one' \(1\)"):
        tune(RPCRunner("on", "127.0.0.1", port), 1)


def test_workers_come_and_go_and_no_trial_is_lost(port):
    runner, widths = RPCRunner("many", "127.0.0.1", port), []
    with ExitStack() as stack:
        first, _ = stack.enter_context(servers.waiting_worker(port, "many", 0.2))

        def meddle():
            widths.append(runner.width)
            if len(widths) == 2:
                stack.enter_context(servers.waiting_worker(port, "many", 0.2))
            if len(widths) == 14:
                time.sleep(0.1)
                first.kill()

        tune(runner, 28, meddle)
    assert (widths[0], max(widths), widths[-1]) == (1, 2, 1)


def test_a_tuner_waits_when_the_last_worker_is_gone(port):
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="No worker is left"):
        first, _ = stack.enter_context(servers.waiting_worker(port, "last", 0.1))

        def replace():
            time.sleep(2)
            stack.enter_context(servers.waiting_worker(port, "last", 0.1))

        def meddle():
            if first.poll() is None:
                first.kill(), first.wait(), pool.submit(replace)

        tune(RPCRunner("last", "127.0.0.1", port), 4, meddle)


@pytest.mark.parametrize(("priority", "least", "most"), [(1, 3, 9), (2, 0, 4)])
def test_equal_priorities_take_turns_and_a_higher_one_goes_first(port, priority, least, most):
    order, together = [], threading.Barrier(2, timeout=60)

    def note(name):
        order.append(name)
        if order.count(name) == 1:
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        runners = {"ours": RPCRunner("one", "127.0.0.1", port, priority), "theirs": RPCRunner("one", "127.0.0.1", port)}
        for each in [pool.submit(tune, each, 13, partial(note, name)) for name, each in runners.items()]:
            each.result()
    assert least <= order[2:14].count("theirs") <= most, order


def test_another_processor_cannot_join_a_key(port, capsys):
    assert main(["worker", "--tracker", f"127.0.0.1:{port}", "--key", "one"]) == 2
    assert "cannot stand for different machines" in capsys.readouterr().err


def test_an_existing_cluster_measures_on_its_own_machines(tmp_path, capsys):
    from distributed import LocalCluster

    small_network(tmp_path / "net.onnx")
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", resources={"server": 1}, **options) as cluster:
        flags = f"{tmp_path}/net.onnx --records {tmp_path}/log --tracker {cluster.scheduler_address[6:]} --key server"
        assert main(f"tune {flags} --trials 5 --json".split()) == 0
        tuned = json.loads(capsys.readouterr().out)
    assert (tuned["tuning"]["failures"], tuned["untuned"], tuned["machine"]) == ({}, 0, str(Target().hardware))
    assert tuned["after_s"] > 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_with_tls_only_a_holder_of_a_certificate_gets_in(tmp_path, monkeypatch):
    from distributed import Security

    certificate, key = str(tmp_path / "certificate"), str(tmp_path / "key")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=fleet"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flags = "--tls", certificate, certificate, key
    monkeypatch.setattr("autosched.measure.fleet.tracker._CONNECT_S", 2)
    with servers.tracker(*flags) as port, servers.worker(port, "safe", *flags):
        with pytest.raises(AutoschedError, match="if it uses TLS"):
            RPCRunner("safe", "127.0.0.1", port).machine()
        monkeypatch.undo()
        security = Security(True, tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key)
        runner = RPCRunner("safe", "127.0.0.1", port, security=security)
        assert runner.machine() == Target().hardware
        runner.close()


def test_a_missing_tracker_a_taken_port_and_a_missing_extra_are_explained(port, monkeypatch):
    monkeypatch.setattr("autosched.measure.fleet.tracker._CONNECT_S", 0.5)
    with pytest.raises(AutoschedError, match="No tracker answers"):
        tune(RPCRunner("one", "127.0.0.1", free_port()), 1)
    done = subprocess.run([sys.executable, "-m", "autosched", "tracker", "--port", str(port)], capture_output=True)
    assert done.returncode == 2 and b"Cannot listen" in done.stderr and b"Traceback" not in done.stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(AutoschedError, match="pip install 'distributed"):
        RPCRunner("one", "127.0.0.1", port)
