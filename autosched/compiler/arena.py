"""Placing activations in one block of memory, so that those which are never alive together share it."""

import itertools
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

from autosched.runtime.memory import aligned
from autosched.te.dim import Size, hint, is_fixed, maximum

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    nbytes: Size
    first: int
    last: int
    """The first and the last call that touch it."""


def plan_arena(lifetimes: Mapping[Key, Lifetime]) -> tuple[Mapping[Key, Size], Size]:
    """Each block's offset, and the arena's size."""
    return (_into_gaps if is_fixed(*(each.nbytes for each in lifetimes.values())) else _into_slots)(lifetimes)


def _into_slots(lifetimes: Mapping[Key, Lifetime]) -> tuple[Mapping[Key, Size], Size]:
    """No gap is sure to hold an open size. So blocks take turns in slots, each as large as its largest in that run."""
    slots: list[tuple[set[int], list[Key]]] = []  # the calls in which each is taken, and its blocks
    for key, (nbytes, first, last) in sorted(lifetimes.items(), key=lambda item: -hint(item[1].nbytes)):
        calls = range(first, last + 1) if nbytes else ()
        if (slot := next((each for each in slots if each[0].isdisjoint(calls)), None)) is None:
            slots.append(slot := (set(), []))
        slot[0].update(calls)
        slot[1].append(key)
    sizes = (aligned(reduce(maximum, dict.fromkeys(lifetimes[key].nbytes for key in keys))) for _, keys in slots)
    starts = list(itertools.accumulate(sizes, initial=0))
    return {key: start for (_, keys), start in zip(slots, starts) for key in keys}, starts[-1]


def _into_gaps(lifetimes: Mapping[Key, Lifetime]) -> tuple[Mapping[Key, Size], Size]:
    """The largest go first, each into the lowest gap that holds it.

    Low offsets are thereby reused from layer to layer, and stay in the caches.
    """
    taken: dict[int, list[tuple[int, int]]] = {}  # by call
    offsets: dict[Key, int] = {}
    size = 0
    for key, (exact, first, last) in sorted(lifetimes.items(), key=lambda item: -item[1].nbytes):
        nbytes = int(exact)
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
