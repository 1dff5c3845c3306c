import os
import subprocess
import sys

import pytest

import autosched
from autosched.process.worker import Worker
from support.children import CHECKOUT, script


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my földer 模型"
    folder.mkdir()
    return folder


def run(folder, *arguments, **environment):
    options = {"cwd": folder, "env": os.environ | environment, "capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run([sys.executable, *arguments], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_script_without_a_main_guard_runs_once_and_its_folder_is_not_imported(folder):
    (folder / "numpy.py").write_text("raise SystemExit('the stray file was imported')")
    source = """
print("began")
from autosched.process.worker import Worker
print(Worker("test worker", preload=["numpy"]).call(eval, "hasattr(__import__('numpy'), 'ndarray')"))
"""
    (folder / "script.py").write_text(script(source), encoding="utf-8")
    assert run(folder, "script.py", PYTHONPATH=".") == ["began", "True"]
    assert run(folder.parent, str(folder / "script.py")) == ["began", "True"]


def test_a_child_uses_the_parents_autosched_and_nothing_else_of_the_checkout(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    with Worker("test worker") as worker:
        assert worker.call(eval, "__import__('autosched').__file__") == autosched.__file__
        assert str(CHECKOUT) not in worker.call(eval, "__import__('sys').path")


def test_a_child_starts_without_heavy_imports_or_spinning_thread_pools(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    with Worker("test worker") as worker:
        assert not {"numpy", "pytest", "torch"} & worker.call(eval, "set(__import__('sys').modules)")
        assert worker.call(os.getenv, "OPENBLAS_NUM_THREADS") == "1"


def test_a_site_hook_that_prints_does_no_harm(folder, monkeypatch):
    wrapper = folder / "python"
    wrapper.write_text(f'#!/bin/sh\necho "Welcome!"\nexec "{sys.executable}" "$@"\n', encoding="utf-8")
    wrapper.chmod(0o755)
    if sys.platform == "win32" or not os.access(wrapper, os.X_OK):
        pytest.skip("needs a shell, and a temporary folder that allows programs")
    monkeypatch.setattr(sys, "executable", str(wrapper))
    with Worker("test worker") as worker:
        assert worker.call(abs, -2) == 2


def test_a_users_function_travels_with_the_modules_beside_the_script(folder):
    (folder / "helpers.py").write_text("def double(x): return 2 * x")
    (folder / "rules.py").write_text("import helpers\ndef answer(): return helpers.double(21)")
    source = """
import rules
from autosched.process.imports import pickle_user_code
from autosched.process.worker import Worker
data = pickle_user_code(lambda: rules.answer())
print(Worker("test worker").call(eval, "__import__('pickle').loads(data)()", {"data": data}))
"""
    assert run(folder, "-c", script(source)) == ["42"]
