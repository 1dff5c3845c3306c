"""With the real programs, on this machine as the device."""

import os
import shlex
import socket
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import autosched
from autosched import AutoschedError, DeviceRunner
from autosched.measure.builder import LocalBuilder
from autosched.measure.measurer import Measurer
from autosched.records.record import ErrorNo, MeasureInput
from autosched.runtime.network.remote import run_remote
from autosched.target import Target
from autosched.task import Task
from support import devices
from support.children import eventually
from support.definitions import matmul
from support.faults import NEVER_RETURNS, SEGFAULT, after_the_first_run, building, delay, store, tiled
from support.models import Net, assert_close, by_reference
from support.plans import quickly_compiled

pytestmark = [devices.needs_linker, devices.needs_linux]

TASK = Task(matmul(32, 16, 8))
X, Y, WORKSPACE = 0, 1, 3


def measure(runner, rows, faults=None, on_result=lambda: None):
    hardware = Target("llvm -num-cores=1").on(runner.machine()).hardware
    inputs = [MeasureInput(TASK, hardware, tiled(TASK, each), 1 << 16) for each in rows]
    builder = LocalBuilder(n_parallel=1, build_func=building(faults) if faults else "default")
    with Measurer(builder, runner, [SimpleNamespace(callback=lambda *_: on_result())]) as measurer:
        return measurer.measure(None, inputs)


@pytest.mark.long
def test_every_kind_of_fault_costs_one_trial_and_nothing_is_left_in_an_awkward_folder(tmp_path):
    folder = tmp_path / 'it\'s $(a) "folder" *'
    faults = {1: delay(10**6), 2: SEGFAULT, 3: NEVER_RETURNS, 4: store(Y, 4 * 17), 5: store(Y, -4), 6: store(X, 0)}
    faults |= {7: store(WORKSPACE, -4), 8: after_the_first_run(store(Y, 0))}
    first, *failures, last = measure(DeviceRunner("local", remote_dir=str(folder), timeout=1), range(1, 10), faults)
    assert not first.error_no, first.error_msg
    assert [each.error_no for each in failures] == [ErrorNo.RUNTIME, ErrorNo.RUN_TIMEOUT] + [ErrorNo.WRONG_ANSWER] * 5
    causes = ["SIGSEGV", "within 1 s", "at [1, 1] is 42.0", "outside y", "changed its input", "its workspace", "[0, 0]"]
    assert all(cause in each.error_msg for cause, each in zip(causes, failures, strict=True))
    assert last.seconds < first.seconds < 1
    assert eventually(lambda: not list(folder.iterdir()))


@pytest.mark.long
def test_the_device_describes_the_cores_that_its_launcher_allows():
    runner, here = (
        DeviceRunner("local", launcher=["taskset", "-c", str(min(os.sched_getaffinity(0)))]),
        Target().hardware,
    )
    there = runner.machine()
    runner.close()
    same = ("arch", "isa", "model", "has_fma", "l1_bytes", "l2_bytes", "l3_bytes")
    assert [getattr(there, name) for name in same] == [getattr(here, name) for name in same]
    assert there.num_cores == 1 and not here.lacks(there)
    for other in ("llvm -mtriple=aarch64-apple-darwin", "llvm -mcpu=x86-64 -mattr=+sse4a,+avx512fp16"):
        with pytest.raises(AutoschedError, match="The code is for"):
            runner.accept(Target(other).hardware)


@pytest.mark.long
def test_a_whole_network_runs_there_and_refuses_a_bad_index():
    net = Net()
    model = net.model(
        net.Tanh(net.MatMul(net.Gather(net.normal(9, 40), net.input(np.int64([3, 8]))), net.normal(40, 7)))
    )
    compiled, runner = quickly_compiled(model), DeviceRunner("local")
    _, (outputs, timings, layers) = run_remote(compiled, runner, net.feed)
    assert_close(outputs, by_reference(model, net.feed))
    assert 0 < timings.median < 0.1 and [each.desc for each in layers] == [each.desc for each in compiled.profile()]
    with pytest.raises(AutoschedError, match="out of range"):
        compiled.benchmark({"x0": np.int64([0, 9])}, runner=runner)


@devices.needs_sshd
@pytest.mark.long
def test_over_ssh_a_noexec_folder_is_named_or_avoided_and_a_dropped_connection_loses_nothing(tmp_path, monkeypatch):
    if subprocess.run("unshare -rm true", shell=True).returncode:
        pytest.skip("needs Linux's user namespaces")
    (noexec := tmp_path / "noexec").mkdir()
    session = f"echo Welcome; mount -t tmpfs -o noexec none {noexec} && TMPDIR={noexec} exec sh"
    with devices.ssh_server(tmp_path, f"unshare -rm sh -c {shlex.quote(session)}") as (address, path, server):
        monkeypatch.setenv("PATH", path)
        task = autosched.SearchTask.of(TASK, Target())
        with pytest.raises(AutoschedError, match=r"(?s)Permission denied.*Set remote_dir"):
            task.tune(autosched.TuningOptions(200, runner=DeviceRunner(address, remote_dir=str(noexec))))
        assert not measure(DeviceRunner(address), [1])[0].error_no

        dropped = []

        def drop():
            if not dropped:
                dropped.extend(each for each in server.children(recursive=True) if each.name().startswith("sshd"))
                for each in dropped:
                    each.kill()

        results = measure(DeviceRunner(address, remote_dir=str(tmp_path / "good")), [1, 2, 3], on_result=drop)
        assert dropped and [each.error_no for each in results] == [0, 0, 0]
        assert eventually(lambda: not list((tmp_path / "good").iterdir()))
    with pytest.raises(AutoschedError, match=r"(?s)Connection refused.*Check that `ssh -l"):
        measure(DeviceRunner(address), [1])


@devices.needs_sshd
@pytest.mark.parametrize(
    "client",
    [
        "RemoteCommand tmux attach\nRequestTTY force",
        "SessionType none\nStdinNull yes\nForkAfterAuthentication yes",
        "PermitLocalCommand yes\nLocalCommand cat",
        "ExitOnForwardFailure yes\nLocalForward 127.0.0.1:{taken} 127.0.0.1:{taken}",
    ],
    ids=lambda client: client.split()[0],
)
@pytest.mark.long
def test_what_an_ssh_host_is_configured_to_do_for_a_person_is_left_out(client, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        client = client.format(taken=taken.getsockname()[1])
        with devices.ssh_server(tmp_path, client=client) as (address, path, _):
            monkeypatch.setenv("PATH", path)
            assert not measure(DeviceRunner(address), [1])[0].error_no


@pytest.mark.parametrize("program", ["probe", "agent", "[0-9]"], ids=["probe", "agent", "bench"])
@pytest.mark.long
def test_a_program_that_dies_as_it_starts_on_the_device_is_started_again(program, tmp_path):
    once = f'case "$1" in */{program}) mkdir "$0" 2>/dev/null && kill -SEGV $$;; esac; exec "$@"'
    runner = DeviceRunner("local", remote_dir=str(tmp_path), launcher=["sh", "-c", once, str(tmp_path / "died")])
    assert [each.error_msg for each in measure(runner, [1])] == [""]
    assert (tmp_path / "died").exists()


@pytest.mark.long
def test_over_adb_a_device_is_picked_by_its_serial(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", devices.put_on_path(tmp_path, "adb", devices.ADB))
    assert not measure(DeviceRunner("adb://emulator-5554"), [1])[0].error_no
    assert eventually(lambda: [each.name for each in tmp_path.iterdir()] == ["adb"])
    with pytest.raises(AutoschedError, match="device 'other' not found"):
        measure(DeviceRunner("adb://other"), [1])
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    with pytest.raises(AutoschedError, match="needs the program `adb`"):
        measure(DeviceRunner("adb://"), [1])


@pytest.mark.parametrize(
    ("address", "options"),
    [
        *((each, {}) for each in ("board", "ssh://", "ssh://-oProxyCommand=x", "ssh://a:99999", "adb://-x", 3)),
        ("local", {"launcher": "taskset f0"}),
        ("local", {"remote_dir": ""}),
        ("local", {"timeout": 0}),
    ],
)
def test_a_bad_argument_is_refused_before_any_connection(address, options):
    with pytest.raises(AutoschedError):
        DeviceRunner(address, **options)
