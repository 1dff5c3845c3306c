"""Standard output and standard error, which may be closed, or on a full disk."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from autosched.errors import AutoschedError
from autosched.progress.text import printable


def prepare() -> None:
    """What is printed to a closed stream is dropped. Its number must not go to the next file that is opened."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console's code page may lack a model's letters.


@contextmanager
def printing() -> Iterator[None]:
    """For a block that writes to standard output, and to nothing else."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        _drop(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise AutoschedError(f"Cannot write to standard output: {error.strerror}.") from error


def complain(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        _drop(sys.stderr)


def _drop(stream: TextIO) -> None:
    """Python flushes once more as it exits, and would fail again."""
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())
