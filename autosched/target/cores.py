"""How many cores this process may use, under its affinity mask and its container's quota."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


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


def count_cores(cpus: list[int], root: Path = Path("/")) -> int:
    """The number of physical cores that Linux's logical processors `cpus` lie on."""
    folder = root / "sys/devices/system/cpu"
    return len({read_text(folder / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu) for cpu in cpus})


def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest limit, in processors, of this process's control group and of those above it."""
    limits = [math.inf]
    for folder in _control_groups(root):
        words = read_text(folder / "cpu.max").split() or [
            read_text(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # No limit is "max" or -1.
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def read_text(path: Path) -> str:
    """A file of /proc or /sys, or nothing where the system has none or hides it."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def _control_groups(root: Path) -> Iterator[Path]:
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            # In a container the path is often the host's, and the group itself is mounted at the top.
            group = Path(path.lstrip("/"))
            for mount in {controllers, "cpu" if controllers else ""}:
                yield from (root / "sys/fs/cgroup" / mount / folder for folder in (group, *group.parents))


def _allowed() -> list[int]:
    process = psutil.Process()
    has_masks = hasattr(process, "cpu_affinity")  # macOS has none.
    return process.cpu_affinity() if has_masks else list(range(os.cpu_count() or 1))


def _within_quota(count: int) -> int:
    # Rounded down: threads that spin beyond the quota get the whole group suspended.
    return max(1, int(min(count, cpu_quota())))
