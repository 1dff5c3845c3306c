"""A time limit on a block of work, however deep the loops and the waits for children inside it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class _Reached(Exception):
    """Not an `AutoschedError`, which would be taken for the failure of one call."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Leave the block at its first `check_deadline` after that `time.monotonic()`."""
    token = _deadline.set(deadline)
    try:
        yield
    except _Reached:
        pass
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    if time.monotonic() >= _deadline.get():
        raise _Reached
