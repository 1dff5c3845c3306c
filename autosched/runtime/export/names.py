"""Which names an export can have. One becomes a Python module, several files, and the prefix of C names."""

import keyword
import re
import sys
from pathlib import Path

from autosched.errors import ArgumentError
from autosched.runtime.native.linker import Linker, LinkError

_MODULES = {*sys.stdlib_module_names, *keyword.kwlist, "numpy"}
_FILES = {"layers", "pool", "system", "x86", "example", "c", "m"}
_OPENED_BY_LIBC = {"sem", "shm", "mq", "iconv", "fts"}
"""Our `sem_open` would silently take the place of the C library's."""
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(?:com|lpt)[0-9]")


def check_name(name: object, triple: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise _refusal(name, "it must be up to 64 small letters, digits and underscores, starting with a letter")
    if name in _MODULES:
        raise _refusal(name, "Python has a module or a keyword of that name")
    if name in _FILES:
        raise _refusal(name, "the build has a file or a library of that name")
    if name in _OPENED_BY_LIBC:
        raise _refusal(name, f"the C library has a function {name}_open")
    if "windows" in triple and _WINDOWS_DEVICES.fullmatch(name):
        raise _refusal(name, "Windows keeps that name for a device")


def check_against_headers(name: str, triple: str, folder: Path) -> None:
    """Each system has types and headers of its own, such as `dev_t` and `features.h`, so the compiler is asked.

    `folder` holds the header and the example.
    """
    linker = Linker(triple.replace("android", "musl"), folder)  # as the example is built for Android
    options = ["-c", "-Werror=macro-redefined", "-include", "system.h", "-include", "sys/types.h", "-o", "probe.o"]
    try:
        linker.cc(*options, "example.c")
    except LinkError as error:
        (folder / f"{name}.h").unlink()
        (folder / "probe.c").touch()
        linker.cc(*options, "probe.c")  # If this fails too, the name is not the cause.
        raise _refusal(name, f"the system's C headers have a name such as {name}_t or {name}.h") from error


def _refusal(name: object, reason: str) -> ArgumentError:
    return ArgumentError(f"{name!r:.80} cannot name an export: {reason}. Use one such as 'my_model'.")
