"""Telling the user about the minutes in which the linker builds a C library."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_S, THEN_S = 3.0, 10.0

_log = logging.getLogger(__name__)


@contextmanager
def logging_progress(activity: str) -> Iterator[None]:
    """While the block lasts, log a warning now and then, which goes to standard error unless logging is set up."""
    began, done = time.monotonic(), threading.Event()

    def tell() -> None:
        pause, cause = FIRST_S, " The first time, the linker builds a C library, which can take minutes."
        while not done.wait(pause):
            _log.warning("%s, %.0f s so far.%s", activity, time.monotonic() - began, cause)
            pause, cause = THEN_S, ""

    (thread := threading.Thread(target=tell, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
