"""A network as a list of tasks, and the memory that each reads and writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autosched.graph.view import Shape, View
from autosched.runtime.network.control import Instruction
from autosched.runtime.network.image import Feedback
from autosched.task import Task
from autosched.te.dim import Size, Sizes, Symbol, hint, is_negative, product
from autosched.te.dtype import DType
from autosched.te.sizes import Condition


@dataclass(frozen=True, eq=False)
class Allocation:
    """A block of memory: an input, an output, an activation or, if it has `data`, a constant as it is."""

    shape: Shape
    dtype: DType
    name: str = ""
    data: np.ndarray | None = None
    offset: Size = 0
    """Of a segment's input or output in its variable, on which its alignment depends."""

    @property
    def nbytes(self) -> Size:
        return product(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Placement:
    """Where a tensor's elements lie in an allocation."""

    allocation: Allocation
    view: View

    @property
    def byte_offset(self) -> Size:
        """Of the lowest element, which is where an argument's address points."""
        backwards = sum((extent - 1) * stride for extent, stride in self.view.digits if is_negative(stride))
        return (self.view.offset + backwards) * self.allocation.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Call:
    task: Task
    args: tuple[Placement | np.ndarray, ...]
    """An array for each of the task's constants. The last is the result."""
    symbols: tuple[Symbol, ...] = ()
    """The network's, in the order of the task's own."""
    used: Size = 1
    """1 in the runs that make it, and else 0."""
    count: float = 1
    """How many times its task's time a typical run spends on it."""
    segment: int = 0

    @property
    def weight_bytes(self) -> int:
        """How much of the constants it reads: a table that is only looked up in hardly counts."""
        definition = self.task.definition
        sizes = [arg.nbytes for arg in self.args if isinstance(arg, np.ndarray) and hint(self.used)]
        return sum(min(n, definition.args[-1].nbytes) if definition.index_limits() else n for n in sizes)

    @property
    def sizes(self) -> dict[str, Size]:
        """What the task's symbols stand for."""
        return {own.name: each.dim for own, each in zip(self.task.definition.symbols, self.symbols, strict=True)}


@dataclass(frozen=True, eq=False)
class Control:
    """The order of a network's segments, where sizes or steps depend on the data."""

    instructions: tuple[Instruction, ...]
    guesses: Mapping[str, Size]
    """What each symbol that a run binds typically is, by those before it. A loop's counter has its number of steps."""
    loops: tuple[tuple[str, ...], ...]
    """The counters of the loops around each segment."""


@dataclass(frozen=True, eq=False)
class ExecutionPlan:
    inputs: tuple[Allocation, ...]
    outputs: tuple[Allocation, ...]
    calls: tuple[Call, ...]
    conditions: tuple[Condition, ...] = ()
    dims: Mapping[str, Size] = field(default_factory=dict)
    """What the model's names of dimensions stand for."""
    typical: tuple[Sizes, ...] = ()
    segments: tuple[ExecutionPlan, ...] = ()
    """Without their calls, which are among this plan's."""
    control: Control | None = None
    roles: tuple[str, ...] = ()
    state: tuple[Feedback, ...] = ()

    def segment(self, number: int) -> ExecutionPlan:
        return replace(self.segments[number], calls=tuple(each for each in self.calls if each.segment == number))

    def __str__(self) -> str:
        return "\n".join(call.task.desc for call in self.calls)


def weight_bytes(plans: Sequence[ExecutionPlan]) -> dict[Task, int]:
    """The constants that pass through the caches between two runs of each task. In a loop, only the loop's do."""
    whole, found = max(sum(call.weight_bytes for call in plan.calls) for plan in plans), dict[Task, int]()
    for plan in plans:
        loops, totals = plan.control.loops if plan.control else [()], Counter[str]()
        for call in plan.calls if plan.control else ():
            totals.update(dict.fromkeys(loops[call.segment], call.weight_bytes))
        for call in plan.calls:
            is_repeated = loops[call.segment] and call.count > 1
            own = totals[loops[call.segment][-1]] - call.weight_bytes if is_repeated else whole
            found[call.task] = max(own, found.get(call.task, 0))
    return found
