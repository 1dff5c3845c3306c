"""What an export does to its folder, and what it says when it cannot go on."""

import os
import shutil
import signal
import stat
import subprocess
import sys

import onnx
import psutil
import pytest

import autosched
from autosched import AutoschedError
from autosched.cli.main import main
from support import devices
from support.models import Net
from support.plans import quickly_compiled
from support.released import SAMPLES

pytestmark = [devices.needs_linker, devices.needs_linux]

FILES = sorted(os.listdir(SAMPLES / "export"))


def tiny_model():
    net = Net()
    return net.model(net.Add(net.input((8,)), net.normal(8)))


@pytest.fixture(scope="module")
def net():
    return quickly_compiled(tiny_model())


def exporting(saved):
    """A command that exports into the folder given after it."""
    return [sys.executable, "-c", f"import autosched, sys; autosched.load({str(saved)!r}).export(sys.argv[1])"]


@pytest.fixture
def script(net, tmp_path_factory):
    net.save(saved := tmp_path_factory.mktemp("saved") / "net")
    return exporting(saved)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("beside_an_export", [False, True])
@pytest.mark.parametrize("file", FILES)
def test_a_users_own_file_stops_the_whole_export(net, file, beside_an_export, tmp_path):
    if beside_an_export:
        shutil.copytree(SAMPLES / "export", tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_bytes(b"my own work\n" * (1 if beside_an_export else 64))
    before = contents(tmp_path)
    with pytest.raises(AutoschedError, match=f"{file} exists already.*--force"):
        net.export(tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_in_the_place_of_a_file_stops_even_a_forced_export(net, tmp_path):
    (tmp_path / "libnetwork.so").mkdir()
    with pytest.raises(AutoschedError, match=r"libnetwork\.so: it is not a file"):
        net.export(tmp_path, force=True)
    assert os.listdir(tmp_path) == ["libnetwork.so"]


@pytest.mark.long
def test_the_command_replaces_the_users_network_py_only_by_force(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(tiny_model(), "m.onnx")
    (own := tmp_path / "network.py").write_text("import torch\n")
    assert main(["export", "m.onnx", "-o", "."]) == 2 and "network.py" in capsys.readouterr().err
    assert (sorted(os.listdir()), own.read_text()) == (["m.onnx", "network.py"], "import torch\n")
    assert main(["export", "m.onnx", "-o", ".", "--force"]) == 0 and "ctypes" in own.read_text()


@pytest.mark.long
def test_an_export_replaces_the_first_releases_its_own_and_empty_files_and_keeps_their_modes(net, tmp_path):
    shutil.copytree(SAMPLES / "export", tmp_path, dirs_exist_ok=True)
    (tmp_path / "network.py").chmod(0o600)
    old = contents(tmp_path)
    net.export(tmp_path)
    assert contents(tmp_path)["network.weights"] != old["network.weights"]
    (tmp_path / "network.h").write_bytes(b"")
    net.export(tmp_path)
    assert sorted(contents(tmp_path)) == FILES and all(contents(tmp_path).values())
    assert stat.S_IMODE((tmp_path / "network.py").stat().st_mode) == 0o600
    assert os.access(net.export(tmp_path, name="other")[-1], os.X_OK)


@pytest.mark.long
def test_ctrl_c_between_two_renames_does_not_leave_half_an_export(net, tmp_path, monkeypatch):
    def interrupted(source, destination, replace=os.replace):
        replace(source, destination)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        net.export(tmp_path)
    assert sorted(contents(tmp_path)) == FILES


@pytest.mark.long
def test_a_first_export_shows_progress_and_sigterm_leaves_nothing_of_it(tmp_path):
    """Building the C library for Windows takes minutes."""
    onnx.save(tiny_model(), tmp_path / "m.onnx")
    (temp := tmp_path / "temp").mkdir()
    line = [sys.executable, "-m", "autosched", "export", "m.onnx", "-o", "new/out", "--target"]
    line.append("llvm -mtriple=x86_64-windows -mcpu=x86-64")
    env = os.environ | {"TMPDIR": str(temp), "ZIG_GLOBAL_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(line, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as process:
        told = next((each for each in process.stderr if "C library" in each), None)
        children = psutil.Process(process.pid).children(recursive=True) if told else []
        process.terminate()
    assert told and process.returncode == 128 + signal.SIGTERM
    assert (sorted(os.listdir(tmp_path)), os.listdir(temp)) == (["cache", "m.onnx", "temp"], [])
    assert not psutil.wait_procs(children, timeout=30)[1]


def test_sigterm_while_linking_leaves_nothing(script, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    signalling = "import os, subprocess; subprocess.Popen.communicate = lambda *_, **__: os.kill(os.getpid(), 15)"
    script[2] = f"{signalling}; {script[2]}"
    done = subprocess.run([*script, tmp_path / "out"], env=os.environ | {"TMPDIR": str(temp)}, timeout=120)
    assert (list(tmp_path.rglob("*")), done.returncode) == ([temp], 128 + signal.SIGTERM)


@pytest.mark.long
def test_the_first_contact_with_a_device_shows_progress(tmp_path):
    line = [sys.executable, "-m", "autosched", "doctor", "--device", "local"]
    env = os.environ | {"TMPDIR": str(tmp_path), "ZIG_GLOBAL_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(line, env=env, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        told = process.stderr.readline()
        process.send_signal(signal.SIGTERM)
    assert "Connecting to local" in told and "C library" in told


@pytest.mark.long
@pytest.mark.parametrize("spare", [2, 12])  # blocks of 512 bytes more than the C source, which is written first
def test_a_linker_that_meets_a_limit_on_file_sizes_says_so(spare, tmp_path, tmp_path_factory):
    blocks = os.path.getsize(os.path.join(autosched.__path__[0], "runtime", "export", "network.c")) // 512 + spare
    net, saved = Net(), tmp_path_factory.mktemp("larger") / "net"
    quickly_compiled(net.model(*(net.Sin(net.input((n,))) for n in range(1, 17)))).save(saved)
    line = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", *exporting(saved), tmp_path / "out"]
    error = subprocess.run(line, capture_output=True, text=True, timeout=120).stderr.rpartition("LinkError: ")[2]
    assert error.startswith("The linker failed") and ("File too large" in error or "FileTooBig" in error)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["dev", "size", "int8", "pthread", "stdio", "features", "sem"])
def test_a_name_that_clashes_in_c_is_named_as_the_cause(net, name, tmp_path):
    with pytest.raises(AutoschedError, match=f"'{name}' cannot name.*C "):
        net.export(tmp_path / "out", name=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_a_name_does_not_change_the_librarys_own_limit_on_threads(net, tmp_path):
    net.export(tmp_path, name="most")
    source = "import most, os; before = len(os.listdir('/proc/self/task')); net = most.Network()\n"
    source += "print(len(os.listdir('/proc/self/task')) - before + 1)"
    done = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert int(done.stdout) == net._image.hardware.num_cores


@pytest.mark.filterwarnings("ignore:There is no record")
@pytest.mark.parametrize(
    ("triple", "name", "cause"),
    [
        ("arm64-windows", "net", "Windows on ARM"),
        ("x86_64-windows", "aux", "device"),
        ("arm64-android", "dev", "dev_t"),
    ],
)
def test_what_another_system_cannot_take_is_explained(triple, name, cause, tmp_path):
    with pytest.raises(AutoschedError, match=cause):
        autosched.compile(tiny_model(), target=f"llvm -mtriple={triple}").export(tmp_path, name=name)
