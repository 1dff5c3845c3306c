"""How trouble with record files reaches the user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from autosched.errors import AutoschedError


class RecordError(AutoschedError):
    """A record file cannot be read or written."""


class RecordWarning(UserWarning):
    """Records were skipped, or were made for something other than what they are applied to."""


_said: ContextVar[dict[str, None] | None] = ContextVar("said", default=None)


def notify(message: str) -> None:
    if (said := _said.get()) is not None:
        said[message] = None
    warnings.warn(message, RecordWarning, stacklevel=2)


@contextmanager
def notices() -> Iterator[dict[str, None]]:
    """Collects what this thread is told meanwhile."""
    token = _said.set(said := dict[str, None]())
    try:
        yield said
    finally:
        _said.reset(token)
