"""The ways in which a call to a child fails."""

import contextlib
import signal
import sys
from collections.abc import Callable
from typing import TypeVar

from autosched.errors import AutoschedError

T = TypeVar("T")


class WorkerError(AutoschedError):
    """A child did not give the answer that it was asked for."""

    cause = "failed"
    """The words under which summaries count it."""


class StartFailed(WorkerError):
    """It never became ready, in several tries. Another will most likely end in the same way."""

    cause = "did not start"


class Crashed(WorkerError):
    """It died of what it was doing, or its answers stopped making sense."""

    cause = "crashed"


class Killed(WorkerError):
    """It was killed or stopped from outside, so what it was doing is not to blame."""

    cause = "killed"


class TimedOut(WorkerError):
    cause = "timed out"


class OutOfMemory(WorkerError):
    cause = "out of memory"


class Raised(WorkerError):
    """The function raised an exception; its traceback is attached as a note. The child lives on."""


_TRIES = 5
_FAULTS = {"SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV"}
"""Any other signal comes from outside."""
WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
}


def cause_of_death(status: int) -> tuple[type[WorkerError], str]:
    """The kind of failure that an exit status stands for, and words to follow the child's name."""
    if sys.platform == "win32":
        if status in WINDOWS_FAULTS:
            return Crashed, f"died of {WINDOWS_FAULTS[status]}"
        if status in (1, 15, 0xFFFFFFFF):  # What taskkill, psutil and Stop-Process leave.
            return Killed, "was killed"
    if status >= 0:
        return Crashed, f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return (Crashed, f"died of {name}") if name in _FAULTS else (Killed, f"was killed by {name}")


def repeated(call: Callable[[], T], *despite: type[WorkerError]) -> T:
    """Retry a call after the failures in `despite`, and raise only the last of several in a row."""
    for _ in range(_TRIES - 1):
        with contextlib.suppress(*despite):
            return call()
    return call()
