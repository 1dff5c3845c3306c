"""Placing activations in one block of memory, so that those which are never alive together share it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from autosched.runtime.memory import aligned

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    nbytes: int
    first: int
    last: int
    """The first and the last call that touch it."""


def plan_arena(lifetimes: Mapping[Key, Lifetime]) -> tuple[dict[Key, int], int]:
    """Each block's offset, and the arena's size. The largest go first, each into the lowest gap that holds it.

    Low offsets are thereby reused from layer to layer, and stay in the caches.
    """
    taken: dict[int, list[tuple[int, int]]] = {}  # by call
    offsets: dict[Key, int] = {}
    size = 0
    for key, (nbytes, first, last) in sorted(lifetimes.items(), key=lambda item: -item[1].nbytes):
        calls = [taken.setdefault(call, []) for call in range(first, last + 1)]
        offset = 0
        for start, end in sorted(set().union(*calls)):
            if start - offset >= nbytes:
                break
            offset = max(offset, end)
        offsets[key], size = offset, max(size, offset + aligned(nbytes))
        for spans in calls:
            spans.append((offset, offset + aligned(nbytes)))
    return offsets, size
