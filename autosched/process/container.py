"""The limits that Linux's control groups put on this process."""

from collections.abc import Iterator
from pathlib import Path

import psutil


def read_text(path: Path) -> str:
    """A file of /proc or /sys, or nothing where the system has none or hides it."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def control_groups(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """The folders of this process's group and of those above it."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # In a container the path is often the host's, and the group itself is mounted at the top.
            group = Path(path.lstrip("/"))
            for mount in {controllers, controller if controllers else ""}:
                yield from (root / "sys/fs/cgroup" / mount / folder for folder in (group, *group.parents))


def free_memory() -> int:
    """Bytes that this process could still take."""
    return min(psutil.virtual_memory().available, usable_memory() - psutil.Process().memory_info().rss)


def usable_memory(root: Path = Path("/")) -> int:
    """Bytes: the machine's, or the container's if fewer."""
    files = (
        folder / name for folder in control_groups("memory", root) for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min([psutil.virtual_memory().total, *(int(text) for text in map(read_text, files) if text.isdecimal())])
