"""The suite's own guards, each tried on a small suite in another process."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def run(folder, source, *arguments, **options):
    shutil.copy(TESTS.parent / "pyproject.toml", folder)
    shutil.copytree(TESTS / "support", folder / "tests/support")
    shutil.copy(TESTS / "conftest.py", folder / "tests")
    (folder / "tests/test_it.py").write_text(f"import os, signal, subprocess, sys, time, pytest\n{source}")
    command, environment = [sys.executable, "-m", "pytest", *arguments], os.environ | {"PYTEST_ADDOPTS": ""}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60, **options)


def test_a_run_that_dies_has_logged_the_test_and_the_free_memory(tmp_path):
    done = run(tmp_path, "def test_last(): os._exit(9)", "--announce")
    for log in (done.stdout, (tmp_path / "build/tests.log").read_text()):
        assert re.search(r" \d+ MiB free tests/test_it.py::test_last\s*\Z", log)


@pytest.mark.long
def test_a_test_that_hangs_in_native_code_fails_and_the_others_go_on(tmp_path):
    source = """
import ctypes
@pytest.mark.timeout(1)
def test_hangs():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.CDLL(None).sleep(50)
def test_next(request): assert float(request.config.getini("timeout"))
"""
    assert "1 failed, 1 passed" in run(tmp_path, source, "-n1").stdout


@pytest.mark.long
def test_a_child_that_exceeds_the_runs_budget_is_killed_and_fails_the_run(tmp_path):
    hoard = "import time; hoard = b'x' * (600 << 20); time.sleep(30)"
    source = f"def test_hoard(): assert subprocess.run([sys.executable, '-c', {hoard!r}]).returncode"
    done = run(tmp_path, source, "-n1", "--memory-budget=600")
    assert done.returncode == 1 and "1 passed" in done.stdout and "Over the budget of 600 MiB" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_neither_the_tests_nor_their_children_inherit_ignored_signals(tmp_path):
    def as_a_background_job():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)

    source = """
def test_signals():
    with pytest.raises(KeyboardInterrupt): signal.raise_signal(signal.SIGINT)
    assert all(subprocess.run(f"kill -{n} $$", shell=True).returncode == -n for n in (1, 2, 3))
"""
    assert run(tmp_path, source, preexec_fn=as_a_background_job).returncode == 0


def test_a_skip_can_be_made_a_failure_unless_the_hardware_is_lacking(tmp_path):
    source = """
from autosched.target import Target, why_not_runnable
def test_package(): pytest.importorskip("not_installed")
def test_hardware(): pytest.skip(why_not_runnable(Target("llvm -mtriple=aarch64-linux-android").hardware))
"""
    output = run(tmp_path, source, "--no-skips").stdout
    assert "1 failed, 1 skipped" in output and "FAILED tests/test_it.py::test_package" in output
