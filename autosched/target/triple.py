"""Target triples in one spelling. It matters: LLVM reserves Android's x18 only under the full one."""

import platform
import sys

from autosched.target.hardware import TargetError

_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
# Tried in order, so that "linux-android" is Android.
_SYSTEMS = {
    ("android",): "unknown-linux-android",
    ("musl",): "unknown-linux-musl",
    ("linux",): "unknown-linux-gnu",
    ("darwin", "macos"): "apple-darwin",
    ("windows", "win32", "mingw", "cygwin"): "pc-windows-msvc",
    ("freebsd",): "unknown-freebsd",
}


def normalise_triple(triple: str) -> str:
    """For example, "arm64-linux-android" → "aarch64-unknown-linux-android"."""
    arch, *rest = triple.lower().replace("x86-64", "x86_64").split("-")
    if arch not in _ARCHES:
        advice = ". On a Raspberry Pi 3 or later, install a 64-bit system and use aarch64-linux-gnu" * (
            arch[:3] == "arm"
        )
        raise TargetError(
            f"the triple {triple!r} is not supported: its processor must be x86_64 or aarch64 (arm64){advice}"
        )
    for names, system in _SYSTEMS.items():
        if any(part.startswith(names) for part in rest):
            return f"{_ARCHES[arch]}-{system}"
    raise TargetError(
        f"the triple {triple!r} names no supported system: use Linux, Android, macOS or Windows, "
        f"as in {_ARCHES[arch]}-linux-gnu"
    )


def arch_of(triple: str) -> str:
    return triple.partition("-")[0]


def local_triple(arch: str | None = None) -> str:
    """This operating system, on `arch` or else on this processor."""
    return normalise_triple(f"{arch or platform.machine()}-{sys.platform}")
