"""The folder of compiled networks.

An entry is a line of JSON and a saved network, in a file that is named after its key. It is written under another name
and renamed, so processes need no lock. Whatever is wrong with one only makes it a miss.
"""

import json
import os
import re
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.network import file as saved
from autosched.runtime.network.image import Image

_OURS = re.compile(r"[0-9a-f]{64}\.(network|\w+\.part)")
_DEFAULT_GIB, _MOST_ENTRIES = 4, 1000
_ABANDONED_S = 600


class CacheWarning(UserWarning):
    """A compiled network could not be kept."""


def folder() -> Path:
    return Path(
        os.path.expanduser(os.environ.get("AUTOSCHED_CACHE_DIR") or platformdirs.user_cache_dir("autosched", False))
    )


def limit() -> int:
    """In bytes."""
    text = os.environ.get("AUTOSCHED_CACHE_GIB") or _DEFAULT_GIB
    with suppress(ValueError, OverflowError):
        if (nbytes := int(float(text) * 2**30)) >= 0:
            return nbytes
    raise ArgumentError(f"AUTOSCHED_CACHE_GIB must be a number such as 0.5 or 8, not {text!r}.")


def entries() -> dict[Path, os.stat_result]:
    """This user's, with unfinished ones, the latest used first."""
    found = {}
    for path in folder().glob("*.*"):
        with suppress(OSError):  # Another process has removed it.
            if _OURS.fullmatch(path.name) and _is_own(status := path.lstat()):
                found[path] = status
    return dict(sorted(found.items(), key=lambda entry: -entry[1].st_mtime))


def fetch(key: str) -> tuple[dict[str, Any], saved.Parts] | None:
    """The notes and the network. That is a program, so only one that nobody else could have written is taken."""
    path = folder() / f"{key}.network"
    with suppress(OSError, ValueError, AutoschedError):
        if path.is_file():
            with open(path, "rb") as file:
                if _is_own(status := os.fstat(file.fileno())) and not (os.name == "posix" and status.st_mode & 0o022):
                    line = file.readline()
                    parts = saved.parts_in(file, str(path), key.encode() + line)
                    with suppress(OSError):
                        os.utime(path)
                    return json.loads(line), parts
    return None


def store(key: str, notes: dict[str, Any], image: Image) -> None:
    line = json.dumps(notes).encode() + b"\n"
    pieces = [line, *saved.pieces_of(image, key.encode() + line)]
    if (nbytes := sum(map(len, pieces))) > limit():
        return _warn(f"it takes {nbytes / 2**30:.2g} GiB, which is more than AUTOSCHED_CACHE_GIB allows")
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)
        _evict(limit() - nbytes, _MOST_ENTRIES - 1)
        handle, draft = tempfile.mkstemp(".part", f"{key}.", folder())
        try:
            with open(handle, "wb") as file:
                file.writelines(pieces)
            os.replace(draft, folder() / f"{key}.network")
        finally:
            Path(draft).unlink(missing_ok=True)
        _evict(limit(), _MOST_ENTRIES)  # Others may have written meanwhile.
    except OSError as error:
        _warn(f"{error.strerror or error}. Set AUTOSCHED_CACHE_DIR to another folder")


def _evict(room: int, count: int) -> None:
    for path, status in entries().items():
        is_draft = path.suffix == ".part"
        is_spare = time.time() - status.st_mtime > _ABANDONED_S if is_draft else not count
        if is_spare or status.st_size > room:
            with suppress(OSError):
                path.unlink()
        else:
            room, count = room - status.st_size, count - (not is_draft)


def _is_own(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def _warn(reason: str) -> None:
    warnings.warn(f"The network was not kept in {folder()}: {reason}, or pass cache=False.", CacheWarning, stacklevel=2)
