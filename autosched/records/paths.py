"""The names of record files, and the blocks that apply some. Looking into the cache needs no more of this package."""

import os
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from autosched.files import checked_path

FileName = str | os.PathLike[str]
FileNames = FileName | Iterable[FileName]

applied: ContextVar[tuple[Any, ...]] = ContextVar("applied", default=())
"""The enclosing `ApplyHistoryBest`s."""


class Name(str):
    """A record file's name. A pipe can be read only once, so its contents stay with the name that read them."""

    piped: bytes | None = None


def path_of(filename: FileName) -> Name:
    """Whoever reads a file twice does so through one result of this."""
    return filename if isinstance(filename, Name) else Name(checked_path(filename, "a record file"))


def paths_of(filenames: FileNames) -> list[str]:
    if isinstance(filenames, str | bytes) or not isinstance(filenames, Iterable):
        return [path_of(filenames)]
    return [path_of(filename) for filename in filenames]
