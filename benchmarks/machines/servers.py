"""Real trackers and workers on loopback, as the commands start them."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

Server = tuple[subprocess.Popen[str], Any]
"""A server's process, and the first line that it prints."""


@contextmanager
def running(*command: object, folder: Path | None = None) -> Iterator[Server]:
    with subprocess.Popen(
        [sys.executable, *map(str, command)], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


@contextmanager
def tracker(*flags: object, port: int = 0) -> Iterator[int]:
    """Its port."""
    with running("-m", "autosched", "tracker", "--port", port, "--json", *flags) as (_, line):
        assert "://127.0.0.1:" in line["address"]
        yield int(line["address"].rpartition(":")[2])


def worker(port: int, key: str, *flags: object) -> AbstractContextManager[Server]:
    return running("-m", "autosched", "worker", "--tracker", f"127.0.0.1:{port}", "--key", key, "--json", *flags)


def waiting_worker(port: int, key: str, seconds: float, model: str = "made-up") -> AbstractContextManager[Server]:
    source = f"from benchmarks.machines.waiting import serve; serve({port}, {key!r}, {seconds}, {model!r})"
    return running("-c", source, folder=Path(__file__).parents[2])
