"""An exclusive lock on an open file, which the system releases if its holder is killed.

`filelock` and `portalocker` lock a file's first bytes on Windows, where nobody could then read the records.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

if sys.platform == "win32":
    import errno
    import msvcrt

    # Windows' locks keep readers out too, so lock a byte far beyond any data.
    _LOCKED_BYTE = 1 << 40

    def _set_lock(file: BinaryIO, held: bool) -> None:
        file.seek(_LOCKED_BYTE)
        while True:
            try:
                return msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if held else msvcrt.LK_UNLCK, 1)
            except OSError as error:
                if error.errno != errno.EDEADLOCK:  # with which it gives up after ten seconds
                    raise

else:
    import fcntl

    def _set_lock(file: BinaryIO, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX if held else fcntl.LOCK_UN)


@contextmanager
def locked(file: BinaryIO) -> Iterator[None]:
    # Some network file systems have no locks. Appending is still whole there for a single writer.
    with suppress(OSError):
        _set_lock(file, True)
    try:
        yield
    finally:
        with suppress(OSError):
            _set_lock(file, False)
