"""What this machine says about its processor."""

import ctypes
import functools
import platform
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from autosched.process.container import read_text
from autosched.process.failures import Crashed, Killed, WorkerError, repeated
from autosched.process.worker import Worker
from autosched.target.cpus import KIB, Caches
from autosched.target.hardware import TargetError

_MOST_CACHES = 6

Read = Callable[[Path], str]


@functools.cache
def llvm_cpu() -> tuple[str, str]:
    """LLVM's name for the processor, and its features. Unless LLVM is in this process anyway, a child asks."""
    if "llvmlite.binding" in sys.modules:
        return _ask_llvm()
    try:
        with Worker("processor probe") as worker:
            return repeated(lambda: worker.call(_ask_llvm, timeout=60), Killed, Crashed)
    except WorkerError as error:
        raise TargetError(
            f"cannot find out what processor this is: {error}\nCheck that `import llvmlite.binding` works."
        ) from error


def _ask_llvm() -> tuple[str, str]:
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list an Apple processor's features.
        features = "+neon,+lse,+dotprod" if sys.platform == "darwin" else ""
    return llvm.get_host_cpu_name(), features


@functools.cache
def model_name() -> str:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    elif sys.platform == "darwin":
        name = _sysctl("machdep.cpu.brand_string")
    else:
        name = linux_model_name(linux_facts())
    return " ".join(name.split()) or platform.machine()


@functools.cache
def caches() -> Caches:
    if sys.platform == "win32":
        sizes = _windows_caches()
    elif sys.platform == "darwin":
        sizes = _mac_caches()
    else:
        sizes = linux_caches()
    return Caches.of(sizes)


def linux_facts(root: Path = Path("/"), cpu: int | None = None, read: Read = read_text) -> dict[str, str]:
    """Of one processor, by default the last."""
    facts, current = {}, None
    for key, _, value in (map(str.strip, line.partition(":")) for line in read(root / "proc/cpuinfo").splitlines()):
        current = value if key == "processor" else current
        if cpu is None or current in (None, str(cpu)):
            facts[key] = value
    return facts


def linux_model_name(facts: dict[str, str]) -> str:
    if "CPU part" in facts:  # ARM processors have numbers, not names.
        return f"ARM implementer {facts.get('CPU implementer', 'unknown')} part {facts['CPU part']}"
    return facts.get("model name", "")


def linux_caches(root: Path = Path("/"), cpu: int = 0, read: Read = read_text) -> dict[str, int]:
    sizes = {}
    for folder in (root / f"sys/devices/system/cpu/cpu{cpu}/cache/index{n}" for n in range(_MOST_CACHES)):
        level, size = read(folder / "level"), read(folder / "size").removesuffix("K")
        if read(folder / "type") != "Instruction" and level in ("1", "2", "3") and size.isdecimal():
            sizes[f"l{level}"] = int(size) * KIB
            sizes["line"] = int(read(folder / "coherency_line_size") or 0)
    return sizes


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True, check=False).stdout.strip()


def _mac_caches() -> dict[str, int]:
    def number(name: str) -> int:  # Level 0 is the performance cores, where there are two kinds.
        return int(_sysctl(f"hw.perflevel0.{name}") or _sysctl(f"hw.{name}") or 0)

    l2 = number("l2cachesize")
    return {
        "l1": number("l1dcachesize"),
        "l2": l2 // (number("cpusperl2") or 1),
        "l3": number("l3cachesize") or l2,
        "line": number("cachelinesize"),
    }


def _windows_caches() -> dict[str, int]:
    sizes: dict[str, int] = {}
    if sys.platform == "win32":
        entries, length = ctypes.create_string_buffer(1 << 16), ctypes.c_ulong(1 << 16)
        if ctypes.WinDLL("kernel32").GetLogicalProcessorInformation(entries, ctypes.byref(length)):
            # SYSTEM_LOGICAL_PROCESSOR_INFORMATION: relation 2 is a cache, and kind 1 holds instructions.
            for relation, level, line, size, kind in struct.iter_unpack("<8xI4xBxHII4x", entries.raw[: length.value]):
                if relation == 2 and kind != 1 and level in (1, 2, 3):
                    sizes.setdefault(f"l{level}", size)
                    sizes["line"] = line
    return sizes
