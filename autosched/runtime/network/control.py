"""What runs between native segments where sizes or steps depend on the data.

Tensors pass from one segment to another in variables, which are plain blocks of memory. The first variables are the
network's inputs, and the next its outputs. Numbers pass in symbols, which are 0 until they are given a value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autosched.te.dim import Size, Symbol
from autosched.te.ir import MAX_ELEMENTS

RUNS = Symbol("")
"""How many runs came before this one. No dimension has its name."""
FARTHEST = 2 * MAX_ELEMENTS
"""A number that is read is clamped to within this of 0. Exporters write far larger ones for "to the end"."""


class Address(NamedTuple):
    variable: int
    offset: Size = 0
    """In bytes."""


class Run(NamedTuple):
    """A variable grows to hold its output, and keeps what lies before that."""

    segment: int
    addresses: tuple[Address, ...]
    """Of the segment's inputs, and then of its outputs."""


class Read(NamedTuple):
    """Gives symbols the values of consecutive int64s."""

    names: tuple[str, ...]
    address: Address


class Let(NamedTuple):
    """Gives symbols new values, all at once."""

    names: tuple[str, ...]
    values: tuple[Size, ...]


class Repeat(NamedTuple):
    """`counter = 0; while counter < limit: body; counter += 1`. A branch has a limit of 0 or 1."""

    counter: str
    limit: Size
    body: tuple[Instruction, ...]


Instruction = Run | Read | Let | Repeat


def flattened(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """Each loop is followed by its body."""
    for each in instructions:
        yield each
        if isinstance(each, Repeat):
            yield from flattened(each.body)
