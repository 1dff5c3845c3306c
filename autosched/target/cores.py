"""How many cores this process may use, under its affinity mask and its container's quota."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from autosched.process.container import control_groups, read_text


def usable_cpus() -> int:
    """Logical processors: as many processes as this can be busy at once."""
    return _within_quota(len(_allowed()))


def usable_cores() -> int:
    """Physical cores. Two threads of one core share its vector unit, so a kernel gains nothing from the second."""
    allowed = _allowed()
    if sys.platform == "linux":
        cores = count_cores(allowed)
    else:
        logical = os.cpu_count() or 1
        cores = len(allowed) * (psutil.cpu_count(logical=False) or logical) // logical
    return _within_quota(cores)


def count_cores(cpus: list[int], root: Path = Path("/"), read: Callable[[Path], str] = read_text) -> int:
    """The number of physical cores that Linux's logical processors `cpus` lie on."""
    folder = root / "sys/devices/system/cpu"
    return len({read(folder / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu) for cpu in cpus})


def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest limit, in processors, of this process's control group and of those above it."""
    limits = [math.inf]
    for folder in control_groups("cpu", root):
        words = read_text(folder / "cpu.max").split() or [
            read_text(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # No limit is "max" or -1.
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def _allowed() -> list[int]:
    process = psutil.Process()
    has_masks = hasattr(process, "cpu_affinity")  # macOS has none.
    return process.cpu_affinity() if has_masks else list(range(os.cpu_count() or 1))


def _within_quota(count: int) -> int:
    # Rounded down: threads that spin beyond the quota get the whole group suspended.
    return max(1, int(min(count, cpu_quota())))
