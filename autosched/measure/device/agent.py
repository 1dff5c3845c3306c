"""Talking to `agent.c`, which keeps files on the device and supervises one child."""

import contextlib
import hashlib
import itertools
import math
import os
import struct
import threading
from enum import IntEnum

import numpy as np

from autosched.measure.device.address import Device, DeviceError
from autosched.measure.device.install import find_folder, start_agent
from autosched.measure.device.shell import Disconnected, Shell
from autosched.process.failures import Crashed, Killed, TimedOut
from autosched.target.triple import arch_of

SILENCE_S = 30
"""An agent that hears nothing for so long takes the link for lost, and ends."""
_HEADER = struct.Struct("<3q")
_Request = IntEnum("_Request", "PUT REMOVE READ AFFINITY IDENTIFY START CALL HEARTBEAT", start=0)
_Answer = IntEnum("_Answer", "DONE REFUSED DIED TIMED_OUT", start=0)
_KEPT_BYTES = 64 << 20
"""Files are kept up to this size, in case they are needed again. A board's temporary folder is often in its memory."""
# Linux's numbers, whatever this system's are.
_FAULTS = {4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}


class Agent:
    """Any method may raise `Disconnected`, after which the agent is gone."""

    def __init__(self, device: Device) -> None:
        self.device, self._shell = device, Shell(device)
        try:
            self.folder, self.triple = installation = find_folder(self._shell, device)
            start_agent(self._shell, device, installation, SILENCE_S)
        except BaseException:
            self._shell.close()
            raise
        self.arch = arch_of(self.triple)
        self._files: dict[bytes, tuple[int, int]] = {}
        self._numbers = itertools.count()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def close(self) -> None:
        self._shell.close()

    def _send_heartbeats(self) -> None:
        with contextlib.suppress(Disconnected):
            while not self._shell.closed.wait(SILENCE_S / 6):
                self._shell.send(_HEADER.pack(_Request.HEARTBEAT, 0, 0))

    def file_of(self, data: bytes | np.ndarray) -> int:
        """The name of a file with these bytes, which lasts at least until the next call of this."""
        view = memoryview(data) if isinstance(data, bytes) else data.reshape(-1).view(np.uint8).data
        if (known := self._files.pop(key := hashlib.sha256(view).digest(), None)) is None:
            while self._files and sum(size for _, size in self._files.values()) + len(view) > _KEPT_BYTES:
                self._ask(_Request.REMOVE, 0, self._path(self._files.pop(next(iter(self._files)))[0]))
            known = next(self._numbers), len(view)
            self._ask(_Request.PUT, len(path := self._path(known[0])), path, view)
        self._files[key] = known
        return known[0]

    def read(self, path: str) -> str:
        """A file's text, which is empty if there is no such file."""
        return self._ask(_Request.READ, 0, os.fsencode(path)).decode(errors="replace").strip()

    def allowed_cpus(self) -> list[int]:
        mask = int.from_bytes(self._ask(_Request.AFFINITY, 0), "little")
        return [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1] or [0]

    def identify(self, leaf: int, subleaf: int) -> tuple[int, ...]:
        """See `cpu.h`."""
        return struct.unpack("<5I", self._ask(_Request.IDENTIFY, leaf | subleaf << 32))

    def start(self, program: bytes, *arguments: str) -> None:
        """Starts a program in place of the current child."""
        launcher, rest = ([*map(os.fsencode, words)] for words in (self.device.launcher, arguments))
        words = [self._path("errors"), *launcher, self._path(self.file_of(program)), *rest]
        self._ask(_Request.START, 0, b"".join(word + b"\0" for word in words))

    def call(self, request: bytes, timeout: float) -> bytes:
        """The child's answer. If there is none, the child is gone too."""
        return self._ask(_Request.CALL, math.ceil(min(1000 * timeout, 2**31 - 1)), request)

    def _ask(self, request: _Request, number: int, *parts: bytes | memoryview) -> bytes:
        self._shell.send(_HEADER.pack(request, number, sum(map(len, parts))), *parts)
        answer, status, size = _HEADER.unpack(self._shell.receive(_HEADER.size))
        data = self._shell.receive(size)
        match answer:
            case _Answer.REFUSED:
                raise DeviceError(
                    f"{self.device.address} refuses a file or a process in {self.folder}: {data.decode()}. "
                    "Free some space there, or set remote_dir (--remote-dir) to another folder."
                )
            case _Answer.TIMED_OUT:
                raise TimedOut(f"the run on {self.device.address} did not finish within {number / 1000:g} s")
            case _Answer.DIED:
                raise self._exit_error(status)
        return data

    def _exit_error(self, status: int) -> Crashed | Killed:
        who, words = f"the program on {self.device.address}", self.read(f"{self.folder}/errors")[-2000:]
        said = f"; its last output was:\n{words}" * bool(words)
        if status >= 0:
            return Crashed(f"{who} exited with status {status}{said}")
        if -status in _FAULTS:
            return Crashed(f"{who} died of {_FAULTS[-status]}{said}")
        return Killed(f"{who} was killed by signal {-status}{said}")

    def _path(self, name: int | str) -> bytes:
        return os.fsencode(f"{self.folder}/{name}")
