"""Ending a run on SIGTERM as tidily as on Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(SystemExit):
    """Ends the program with the status that the signal would have given it."""


def _terminate(number: int, frame: object) -> None:
    raise Terminated(128 + number)


@contextmanager
def sigterm_as_exception() -> Iterator[None]:
    """A handler of the program's own stays in place, and only the main thread may set one."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
