"""A tuning run in a process of its own, which says on standard output what it has recorded."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import psutil

import autosched
from autosched.records.record import MeasureInput, MeasureResult

_CHILDREN_GONE_S = 5


def model_of(name: str) -> Any:
    """A built-in network's name, or an ONNX file's."""
    return getattr(autosched.networks, name)() if name in autosched.networks.__all__ else name


def trials_in(records: Path) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # a kill may cut a line
        return [_identity(inp) for inp, _ in autosched.load_records(records)] if records.exists() else []


class Tuner:
    """`limits` are those of `TuningOptions`. It has a temporary folder of its own, to show what it leaves there."""

    def __init__(self, model: str, records: Path, **limits: float) -> None:
        self.recorded: list[str] = []
        self.summary: dict[str, Any] = {}
        self._seen: set[psutil.Process] = set()
        self._temporary = records.with_suffix(".tmp")
        self._temporary.mkdir(exist_ok=True)
        self._log = records.with_suffix(".log")
        with open(self._log, "ab") as log:
            self.process = psutil.Popen(
                [sys.executable, __file__, model, records, json.dumps(limits)],
                env=os.environ | dict.fromkeys(("TMPDIR", "TEMP"), str(self._temporary)),
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._listener = threading.Thread(target=self._listen)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        self._listener.join()

    def runs_for(self, seconds: float) -> bool:
        """Wait, and say whether it still runs."""
        self._listener.join(seconds)
        return self._listener.is_alive()

    def children(self) -> list[psutil.Process]:
        try:
            children = list(filter(_is_alive, self.process.children(recursive=True)))
        except psutil.NoSuchProcess:
            return []
        self._seen.update(children)
        return children

    def finished(self) -> dict[str, Any]:
        self._listener.join()
        if self.process.wait():
            raise RuntimeError(f"the tuner failed:\n{self._log.read_text(errors='replace')[-2000:]}")
        return self.summary

    def leftovers(self) -> list[str]:
        """After its end: the processes that outlive it by 5 s, and its temporary files."""
        deadline = time.monotonic() + _CHILDREN_GONE_S
        while (alive := list(filter(_is_alive, self._seen))) and time.monotonic() < deadline:
            time.sleep(0.05)
        return [*(f"process {each.pid}" for each in alive), *map(str, self._temporary.iterdir())]

    def _listen(self) -> None:
        with self.process.stdout as lines:
            for line in lines:
                if line.startswith(b"{"):
                    self.summary = json.loads(line)
                elif line.endswith(b"\n"):
                    self.recorded.append(line.decode().strip())


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _identity(inp: MeasureInput) -> str:
    return hashlib.sha256(f"{inp.task.key} {inp.state_json}".encode()).hexdigest()[:20]


class _Report:
    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        print(*map(_identity, inputs), sep="\n", flush=True)


def _tune(model: str, records: str, limits: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
    options = autosched.TuningOptions(
        measure_callbacks=[autosched.RecordToFile(records), _Report()], **json.loads(limits)
    )
    summary = autosched.TaskScheduler(*autosched.extract_tasks(model_of(model)), load_log_file=records).tune(options)
    print(json.dumps(summary.to_json()))


if __name__ == "__main__":
    _tune(*sys.argv[1:])
