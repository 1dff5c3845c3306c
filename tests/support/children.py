"""Functions for tests to run in children, and ways to watch processes."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

import autosched

CHECKOUT = Path(autosched.__file__).parents[1]
_held = []


def segfault():
    ctypes.memmove(8, b"x", 1)


def hang_in_native_code(marker=None):
    """Without ever releasing the interpreter's lock, so that no Python thread can help."""
    if marker:
        Path(marker).touch()
    while True:
        sum(range(10**15))


def start_grandchild():
    return subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"]).pid


def hoard_memory():
    hoard = []
    for _ in range(100):
        hoard.append(b"x" * (8 << 20))
        time.sleep(0.02)


def hold_memory(mebibytes, seconds=0):
    _held.append(b"x" * (mebibytes << 20))
    time.sleep(seconds)
    return os.getpid()


def fatal_import(folder, monkeypatch, death, times):
    """A `preload` whose first imports run the statement `death`."""
    (folder / "fatal.py").write_text(f"""
import os, signal
with open({str(folder / "deaths")!r}, "ab", buffering=0) as deaths:
    if deaths.tell() < {times}:
        deaths.write(b"x")
        {death}
""")
    monkeypatch.syspath_prepend(folder)
    return ["fatal"]


def print_garbage():
    os.write(1, os.urandom(1 << 20))
    print("more garbage")
    return sys.stdin.read()


def write_garbage_to_every_pipe():
    for descriptor in range(3, 12):
        with contextlib.suppress(OSError):
            os.write(descriptor, b"garbage" * 10)


def die_saying(words):
    print(words, file=sys.stderr)
    os._exit(3)


def die_soon():
    threading.Timer(0.1, os._exit, [3]).start()
    return os.getpid()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def script(source):
    """`source`, able to import autosched and these helpers from wherever it is run."""
    return f"import sys; sys.path[:0] = [{str(CHECKOUT)!r}, {str(Path(__file__).parents[1])!r}]\n{source}"


def run_script(source, **options):
    done = subprocess.run(
        [sys.executable, "-c", script(source)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
