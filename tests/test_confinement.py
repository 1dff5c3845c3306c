"""Tuning where little is allowed, in real mount and user namespaces."""

import json
import subprocess
import sys

import pytest

import autosched
from support.small_network import small_network

pytestmark = pytest.mark.long

AUTOSCHED = [sys.executable, "-P", "-m", "autosched"]  # with the path that the installed command has


@pytest.fixture(autouse=True)
def namespaces():
    if sys.platform != "linux" or subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("needs Linux's user namespaces")


def confined(folder, script, *command):
    """Runs a shell script that may mount, in which "$@" is `command`."""
    arguments = ["unshare", "-rm", "sh", "-ec", script, "sh", *command]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=300)


def test_an_ordinary_user_tunes_with_no_compiler_no_home_and_nowhere_to_put_a_program(tmp_path):
    folder = tmp_path / "mes modèles 模型"
    for name in ("home", "temp"):
        (folder / name).mkdir(parents=True)
    (folder / "numpy.py").write_text("raise SystemExit('the stray numpy.py was imported')")
    small_network(folder / "a net.onnx")
    script = """
        mount --bind -o noexec "$PWD" "$PWD"; cd "$PWD"
        mount -t tmpfs -o noexec none temp
        mount -t tmpfs -o ro none home
        cp /bin/true temp/true
        if temp/true 2>/dev/null || touch home/file 2>/dev/null; then exit 99; fi
        rm temp/true
        unshare --map-user=1000 --map-group=1000 env -i HOME="$PWD/home" TMPDIR="$PWD/temp" PATH=/nowhere "$@"
        test -z "$(ls -A temp)"
    """
    done = confined(folder, script, *AUTOSCHED, "tune", "a net.onnx", "--trials", "24", "--json")
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    result = json.loads(done.stdout)
    assert (result["tuning"]["trials"], result["tuning"]["failures"], result["untuned"]) == (24, {}, 0)
    assert result["after_s"] > 0


def test_a_disk_that_fills_up_ends_the_run_with_its_cause_and_whole_records(tmp_path, recwarn):
    small_network(tmp_path / "net.onnx")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=12k none disk; "$@" || status=$?; cp disk/records.json .; exit $status'
    done = confined(
        tmp_path, script, *AUTOSCHED, "tune", "net.onnx", "--trials", "500", "--records", "disk/records.json"
    )
    assert done.returncode == 2
    assert "No space left on device" in done.stderr and "Traceback" not in done.stderr
    assert len(autosched.load_records(tmp_path / "records.json")) >= 3
    assert not recwarn.list


def test_a_read_only_folder_is_refused_before_any_tuning(tmp_path):
    small_network(tmp_path / "net.onnx")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o ro none disk; exec "$@"'
    done = confined(tmp_path, script, *AUTOSCHED, "tune", "net.onnx", "--records", "disk/records.json")
    assert done.returncode == 2
    assert "cannot write records to disk/records.json: Read-only" in done.stderr and "trial" not in done.stderr


def test_a_network_that_does_not_fit_the_disk_leaves_the_old_file_and_no_other(tmp_path):
    small_network(tmp_path / "net.onnx")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=16k none disk; echo old > disk/net; "$@" || true; ls -A disk; cat disk/net'
    done = confined(
        tmp_path, script, sys.executable, "-c", "import autosched as a; a.compile('net.onnx').save('disk/net')"
    )
    assert "No space left on device" in done.stderr
    assert done.stdout == "net\nold\n"
