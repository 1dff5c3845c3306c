"""Ending a run or a write on SIGTERM, a closed terminal or Ctrl-Break as tidily as on Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Terminated(SystemExit):
    """Ends the program with the status that the signal would have given it."""


def _terminate(number: int, frame: object) -> None:
    raise Terminated(128 + number)


@contextmanager
def sigterm_as_exception() -> Iterator[None]:
    """A handler of the program's own stays in place, and only the main thread may set one."""
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in _SIGNALS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in ours:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
