"""Real trackers and workers, as the commands start them."""

import contextlib
import importlib.util
import json
import subprocess
import sys

import pytest

from support.children import script

needs_dask = pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs Dask's distributed")


@contextlib.contextmanager
def running(*command):
    """A server's process, and the first line that it prints."""
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


@contextlib.contextmanager
def tracker(*flags, port=0):
    """Its port."""
    with running("-m", "autosched", "tracker", "--port", port, "--json", *flags) as (_, line):
        assert "://127.0.0.1:" in line["address"]
        yield int(line["address"].rpartition(":")[2])


def worker(port, key, *flags):
    return running("-m", "autosched", "worker", "--tracker", f"127.0.0.1:{port}", "--key", key, "--json", *flags)


def waiting_worker(port, key, seconds, model="made-up"):
    source = f"from benchmarks.machines.waiting import serve; serve({port}, {key!r}, {seconds}, {model!r})"
    return running("-c", script(source))
