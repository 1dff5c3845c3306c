"""Paths that users give, recognising a file by its first bytes, and the one way in which an output file is written.

A file is written under a hidden name beside its place, and renamed once it is whole. It keeps the mode and the owner of
the one that it replaces, and a symbolic link keeps pointing at it.
"""

import errno
import os
import re
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from autosched.errors import ArgumentError, AutoschedError
from autosched.process.interrupt import sigterm_as_exception

Recogniser = Callable[[BinaryIO], bool]
"""Whether a file is of the kind that is about to be written. It must know those of every release."""
_ARCHIVES = {
    rb"\x1f\x8b": "compressed with gzip",
    rb"BZh\d": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb".{257}ustar": "a tar archive",
}


class OutputError(AutoschedError):
    """An output file cannot be written, or would replace one of another kind."""


class Output(NamedTuple):
    path: str
    parts: Iterable[bytes | memoryview]
    executable: bool = False


def checked_path(path: object, what: str) -> str:
    """`what` is such as "a record file"."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{what.capitalize()} is given by its path, not by a {type(path).__name__}.")
    name = os.fsdecode(path)
    with suppress(UnicodeError):
        if name and b"\0" not in os.fsencode(name):
            return name
    raise ArgumentError(f"{name!r:.80} cannot name {what}: it is empty, or has a NUL or an invalid character.")


def stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """It changes when the file does."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def starts_with(prefix: bytes) -> Recogniser:
    return lambda file: file.read(len(prefix)) == prefix


def identify_format(head: bytes, others: Mapping[bytes, str]) -> str | None:
    """Words to follow "the file is", for an archive or for the first pattern of `others` that its start matches."""
    formats = {magic: f"{kind}. Unpack it first" for magic, kind in _ARCHIVES.items()} | dict(others)
    return next((words for magic, words in formats.items() if re.match(magic, head, re.DOTALL)), None)


def check_output(path: str, is_ours: Recogniser | None) -> None:
    """Before the work that leads to a file: refuse a place that cannot be written, or holds a file of another kind.

    With `None`, any file may be replaced.
    """
    with _explained(path):
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
        if (old := _old_file(path)) and old.st_size and is_ours:
            with open(path, "rb") as file:
                if not is_ours(file):
                    raise OutputError(
                        f"{path} exists already, and is not this kind of output from autosched. Nothing was written. "
                        "Write elsewhere, or replace it with --force (force=True in Python)."
                    )


def write_outputs(outputs: Sequence[Output]) -> None:
    """No file is replaced until all are whole. An error or a catchable signal leaves nothing behind."""
    drafts: dict[str, str] = {}
    with sigterm_as_exception():
        try:
            for output in outputs:
                with _explained(output.path):
                    final = os.path.realpath(output.path)
                    draft = os.path.join(os.path.dirname(final), f".autosched-{uuid.uuid4().hex}.part")
                    drafts[draft] = final
                    _write_draft(draft, output)
            _rename(drafts)
        finally:
            for draft in drafts:
                with suppress(OSError):
                    os.unlink(draft)


def write_output(path: str, parts: Iterable[bytes | memoryview]) -> None:
    write_outputs([Output(path, parts)])


def is_stream(path: str) -> bool:
    """A pipe, a device such as /dev/null, or this process's standard output, wherever that leads."""
    with suppress(OSError):
        mode = os.stat(path).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or is_standard_output(path)
    return False


def is_standard_output(path: str) -> bool:
    with suppress(OSError):
        return os.path.abspath(path).startswith(("/dev/", "/proc/")) and os.path.samestat(os.stat(path), os.fstat(1))
    return False


def write_stream(path: str, data: bytes) -> None:
    with _explained(path), open(path, "ab") as stream:
        stream.write(data)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _old_file(path: str) -> os.stat_result | None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if path.endswith(("/", os.sep)):
            raise
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "it is not a file, but a folder, a pipe or a device")
    return old


def _write_draft(draft: str, output: Output) -> None:
    old = _old_file(output.path)
    mode = 0o600 if old else 0o777 if output.executable else 0o666
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines(output.parts)
        file.flush()
        os.fsync(file.fileno())
    if old:
        for user, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, user, group)
        with suppress(PermissionError):  # a file system without modes
            os.chmod(draft, stat.S_IMODE(old.st_mode))


def _rename(drafts: dict[str, str]) -> None:
    try:
        for draft, final in drafts.items():
            with _explained(final):
                os.replace(draft, final)
    except (KeyboardInterrupt, SystemExit):  # Files that belong together must not be left half old and half new.
        _rename({draft: final for draft, final in drafts.items() if os.path.exists(draft)})
        raise
