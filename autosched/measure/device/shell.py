"""One connection to a device's `sh`, which lasts until the agent takes its place."""

import contextlib
import os
import subprocess
import threading
import uuid

from autosched.measure.device.address import Device, DeviceError
from autosched.process.failures import Killed, WorkerError

_KEPT_BYTES = 2000


class Disconnected(Killed):
    """The connection ended, which is no fault of what was being measured."""


class Unreached(WorkerError):
    """The command that gives a shell ended by itself, before the device said anything."""


class Shell:
    def __init__(self, device: Device) -> None:
        self._address, self._errors = device.address, b""
        self._answered, self._sending, self.closed = False, threading.Lock(), threading.Event()
        self.marker = uuid.uuid4().hex
        pipe = subprocess.PIPE
        try:
            # It outlives this process by a moment, in which it sees its input end and cleans up.
            self._process = subprocess.Popen(device.shell, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise DeviceError(
                f"{device.address} needs the program `{device.shell[0]}` on the path: {error.strerror}."
            ) from error
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._listener = threading.Thread(target=self._keep_errors, daemon=True)
        self._listener.start()

    def ask(self, script: str) -> tuple[bool, str]:
        """Whether a script succeeded, and all that it printed."""
        self.send(os.fsencode(f"echo {self.marker}; {{ {script}\n}} 2>&1 </dev/null; echo {self.marker}$?\n"))
        self.until_marker()  # A login may print anything.
        text, status = self.until_marker()
        return status == "0", text.strip()

    def until_marker(self) -> tuple[str, str]:
        """What comes before the marker, and the rest of its line."""
        text = ""
        while self.marker not in text:
            if not (line := self._output.readline()):
                raise self._disconnected()
            text += line.decode(errors="surrogateescape")
        self._answered = True
        before, _, after = text.partition(self.marker)
        return before, after.strip()

    def send(self, *parts: bytes | memoryview) -> None:
        try:
            with self._sending:
                self._input.writelines(parts)
                self._input.flush()
        except (OSError, ValueError):  # Another thread may have closed it.
            raise self._disconnected() from None

    def receive(self, size: int) -> bytes:
        with contextlib.suppress(ValueError):
            if len(data := self._output.read(size)) == size:
                return data
        raise self._disconnected()

    def close(self) -> None:
        self.closed.set()
        with contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._output.close()

    def _disconnected(self) -> WorkerError:
        self.close()
        self._listener.join(0.5)
        words = self._errors.decode(errors="replace").strip() or f"exit status {self._process.returncode}"
        kind = Disconnected if self._answered or self._process.returncode < 0 else Unreached
        return kind(f"the connection to {self._address} ended: {words}")

    def _keep_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self._errors = (self._errors + data)[-_KEPT_BYTES:]
