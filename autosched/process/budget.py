"""The one memory budget that all the children of this process share."""

from autosched.process.child import living_children
from autosched.process.container import usable_memory
from autosched.process.failures import Killed, OutOfMemory


def memory_budget() -> int:
    """Resident bytes."""
    return usable_memory() // 2


def make_room(budget: int) -> None:
    """Evict children until the rest fit: first the idle ones, which lose no work, and the largest before the others."""
    children = [child for child in living_children() if child.ready and not child.evicted]
    children.sort(key=lambda child: (not child.busy, child.resident))
    while sum(child.resident for child in children) > budget:
        victim = children.pop()
        # One that has less than half is not to blame, and its call may fit when the others are done.
        victim.evict(OutOfMemory if victim.busy and 2 * victim.resident > budget else Killed)
