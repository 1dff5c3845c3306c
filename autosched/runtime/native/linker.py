"""Linking objects with C, for any system, by the `ziglang` package."""

import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from autosched.errors import AutoschedError, MissingExtra
from autosched.runtime import pool
from autosched.runtime.module import Code
from autosched.runtime.native.waiting import logging_progress
from autosched.runtime.native.windows import as_assembly
from autosched.target.triple import arch_of

_PREFIX = "autosched_"
_SHOWN = 1000
"""Characters from each end of the linker's output. The first error is mostly the cause of the others."""
_SYSTEMS = {
    "android": "linux-android",
    "musl": "linux-musl",
    "linux": "linux-gnu.2.17",
    "darwin": "macos",
    "windows": "windows-gnu",
    "freebsd": "freebsd",
}


class LinkError(AutoschedError):
    """The linker failed, and the message holds its output."""


def check_installed() -> None:
    if importlib.util.find_spec("ziglang") is None:
        raise MissingExtra("Linking code for a device or for export", "export")


def system_of(triple: str) -> str:
    return next(name for name in _SYSTEMS if name in triple)


class Linker:
    """Works in a folder of its own. `label`, of five letters, keeps the symbols apart from another library's."""

    def __init__(self, triple: str, folder: Path, label: str = "batch") -> None:
        check_installed()
        self.system = system_of(triple)
        self.folder, self._label, self._arch = folder, label, arch_of(triple)
        self.objects: list[str] = []
        self._labels: dict[bytes, str] = {}
        self._defines = {"_GNU_SOURCE": 1, "ON_ARM": int(self._arch == "aarch64"), "POOL_PATIENCE": pool.PATIENCE}
        self._defines |= {"POOL_AWAKE": pool.AWAKE, "POOL_SLOTS": pool.SLOTS, "POOL_LINE": pool.LINE}
        self._dispatcher: dict[str, str] = {}

    def add_dispatcher(self, dispatcher: bytes) -> None:
        names = {"DISPATCHER_RUN": pool.RUN, "DISPATCHER_HELP": pool.HELP}
        self._dispatcher = {macro: self._symbol(dispatcher, name) for macro, name in names.items()}

    def add(self, code: Code) -> list[str]:
        """The names under which C finds its phases."""
        return [self._symbol(code.code, phase.symbol) for phase in code.phases]

    def cc(self, *arguments: str | Path) -> None:
        defines = [f"-D{name}={value}" for name, value in {**self._defines, **self._dispatcher}.items()]
        folders = [f"-I{folder}" for folder in (".", Path(__file__).parent)]
        target = f"{self._arch}-{_SYSTEMS[self.system]}"
        self.zig("cc", "-target", target, "-O2", "-g0", "-Qunused-arguments", *defines, *folders, *arguments)

    def listed_objects(self) -> str:
        """As one argument: a command line may be too short for a large network's."""
        (self.folder / "objects").write_text("\n".join(self.objects), encoding="ascii")
        return "@objects"

    def zig(self, *arguments: str | Path) -> None:
        spec = importlib.util.find_spec("ziglang")
        assert spec and spec.origin
        program = Path(spec.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
        # What is particular to one link goes with the folder. The C library that it builds at first is kept.
        caches = {"ZIG_LOCAL_CACHE_DIR": str(self.folder / "cache"), "ZIG_GLOBAL_CACHE_DIR": _lasting_cache()}
        try:
            process = subprocess.Popen(
                [program, *arguments],
                cwd=self.folder,
                env=os.environ | caches,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                restore_signals=False,  # With SIGXFSZ ignored, as Python has it, it can say which file is too large.
            )
        except OSError as error:
            raise LinkError(f"Cannot start the linker {program}: {error.strerror}. Reinstall ziglang.") from error
        with process, logging_progress("Linking"):
            try:
                words = process.communicate()[0].decode(errors="replace").strip()
            finally:
                _end(process)
        if status := process.returncode:
            how = f"exit status {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"
            words = words if len(words) <= 2 * _SHOWN else f"{words[:_SHOWN]}\n...\n{words[-_SHOWN:]}"
            raise LinkError(f"The linker failed with {how}.\n{words}".strip())

    def _symbol(self, code: bytes, name: str) -> str:
        """All objects use the same names. Others of the same length can take their place without moving a byte."""
        if code not in self._labels:
            label = self._labels[code] = f"{self._label}{len(self._labels):04x}_"
            assert len(label) == len(_PREFIX)
            self._write(label, code.replace(_PREFIX.encode(), label.encode()))
        return name.replace(_PREFIX, self._labels[code])

    def _write(self, stem: str, code: bytes) -> None:
        if self.system == "windows":
            (self.folder / f"{stem}.s").write_text(as_assembly(code), encoding="ascii")
            self.cc("-c", f"{stem}.s", "-o", f"{stem}.o")
        else:
            (self.folder / f"{stem}.o").write_bytes(code)
        self.objects.append(f"{stem}.o")


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its compilers, which would go on writing into a folder that is being removed."""
    if process.poll() is None:
        import psutil

        linker = psutil.Process(process.pid)
        linker.suspend()  # so that it starts no more
        for each in (*linker.children(recursive=True), linker):
            with suppress(psutil.Error):
                each.kill()


def _lasting_cache() -> str:
    if given := os.environ.get("ZIG_GLOBAL_CACHE_DIR"):
        return os.path.abspath(given)
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    with suppress(OSError):  # a read-only home
        os.makedirs(folder := os.path.join(base, "zig"), exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return _private_folder()


def _private_folder() -> str:
    """Code is linked from it, so it must not be one that another user made."""
    user = getattr(os, "getuid", int)()
    os.makedirs(folder := os.path.join(tempfile.gettempdir(), f"autosched-zig-{user}"), 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != user:
        raise LinkError(f"The linker's cache {folder} belongs to another user. Set ZIG_GLOBAL_CACHE_DIR.")
    return folder
