"""One child interpreter and its pipes. Threads serve the pipes, so that no child can ever block the parent."""

import collections
import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import psutil

from autosched.process.failures import WorkerError
from autosched.process.frames import Garbled, read_frame, write_frame
from autosched.process.imports import OWN_FOLDER, OWN_PACKAGES, child_path
from autosched.process.lifetime import ProcessTree

_KEPT_OUTPUT_BYTES = 2000
# An idle thread pool spins, and would steal cores from whatever is being timed.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}

_living: set["Child"] = set()


def living_children() -> list["Child"]:
    return [child for child in _living.copy() if child._owner == os.getpid()]


class Child:
    """A fresh interpreter that runs `serve`. Raises `OSError` if it cannot be launched."""

    def __init__(self, preload: Sequence[str]) -> None:
        self.replies: collections.deque[bytes] = collections.deque()
        self.ready = False
        """It has finished its imports."""
        self.ended: EOFError | Garbled | None = None
        """Why no more replies will come."""
        self.news = threading.Event()
        """Set whenever one of the above changes. A waiter may put an event of its own here."""
        self.busy = False
        """It owes a reply."""
        self.resident = 0
        """Its bytes at the last inspection."""
        self.evicted: type[WorkerError] | None = None
        """The failure that its eviction counts as."""
        self._owner = os.getpid()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._output = b""
        self._tree = ProcessTree()
        try:
            self.process = self._spawn(preload)
        except BaseException:
            self._tree.kill()
            raise
        _living.add(self)
        self._listener = threading.Thread(target=self._keep_output, args=(self.process.stderr,), daemon=True)
        self._listener.start()
        threading.Thread(target=self._write, args=(self.process.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self.process.stdout,), daemon=True).start()

    def send(self, request: bytes) -> None:
        if self.ready:
            self._output = b""
        self.busy = True
        self._requests.put(request)

    def last_output(self) -> str:
        """The end of what a child that has been killed printed since its last request."""
        self._listener.join(0.2)
        return self._output.decode(errors="replace").strip()

    def evict(self, failure: type[WorkerError]) -> None:
        """Take back its memory. Any thread may, and its worker finds it dead."""
        self.evicted = failure
        self.process.kill()

    def kill(self) -> None:
        if os.getpid() != self._owner:  # A fork of the parent has a copy of this object, but not the child.
            return
        _living.discard(self)
        self._tree.kill()
        self.process.kill()
        self._requests.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)

    def inspect(self) -> bool:
        """Update `resident`, and say whether it is stopped."""
        try:
            process = psutil.Process(self.process.pid)
            # In a virtual environment on Windows, the process that we started is only a launcher.
            group = [process, *process.children()] if sys.platform == "win32" else [process]
            self.resident = sum(member.memory_info().rss for member in group)
            return any(member.status() == psutil.STATUS_STOPPED for member in group)
        except psutil.Error:
            return False

    def _spawn(self, preload: Sequence[str]) -> subprocess.Popen[bytes]:
        settings = {
            "path": child_path(),
            "folder": str(OWN_FOLDER),
            "packages": OWN_PACKAGES,
            "parent": self._owner,
            "lifeline": self._tree.lifeline,
            "preload": preload,
        }
        # PYTHONPATH may name the working folder. The rest of it arrives through `settings`.
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONINSPECT")}
        return self._tree.spawn(
            [sys.executable, "-P", str(Path(__file__).with_name("bootstrap.py")), json.dumps(settings)],
            env=inherited | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def _write(self, stream: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stream:  # The reader reports a death.
            while (request := self._requests.get()) is not None:
                write_frame(stream, request)

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            try:
                read_frame(stream, skip_noise=True)  # Site hooks may print before the child takes its streams.
                self.ready = True
                while True:
                    self.news.set()
                    reply = read_frame(stream)
                    self.busy = False
                    self.replies.append(reply)
            except (EOFError, Garbled) as reason:
                self.ended = reason
                self.news.set()

    def _keep_output(self, stream: IO[bytes]) -> None:
        with stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]
