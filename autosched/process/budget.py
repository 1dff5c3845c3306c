"""The one memory budget that all the children of this process share."""

from autosched.process.child import Child, living_children
from autosched.process.container import usable_memory


def memory_budget() -> int:
    """Resident bytes."""
    return usable_memory() // 2


def child_to_evict(budget: int) -> Child | None:
    """If the children exceed the budget together: the largest idle one, which loses no work, or else the largest."""
    children = [child for child in living_children() if child.ready and not child.evicted]
    if sum(child.resident for child in children) <= budget:
        return None
    return max(children, key=lambda child: (not child.busy, child.resident))
