"""Steps that give a stage's loops to a GPU's blocks and threads. `binding.py` fits their numbers to the stage."""

from dataclasses import dataclass

from autosched.errors import ScheduleError
from autosched.schedule.binding import Binding
from autosched.schedule.nest import Nest
from autosched.schedule.state import Column, State
from autosched.schedule.steps import LoopStep


def binding_of(nest: Nest) -> Binding:
    if nest.binding is None:
        raise ScheduleError(f"The stage {nest.analysis.name!r} is not bound to threads: its schedule is a CPU's.")
    return nest.binding


@dataclass(frozen=True, slots=True)
class Bind(LoopStep):
    """Give the outer spatial loops to blocks and the inner ones to threads, whose neighbours lie along `axis`.

    for i0 in range(0, 100, 64)                  blocks i0 in range(0, 100, 64)
      for i1 in range(i0, i0 + 64, 32)      →      unrolled i1 in range(i0, i0 + 64, 32)
        for i2 in range(i1, i1 + 32, 4)              threads i2 in range(i1, i1 + 32, 4)

    A stage without axes names none. An attached one runs in its parent's blocks, and is kept in shared memory.
    """

    axis: str

    def apply(self, state: State) -> State:
        if self.axis:
            state.analysis(self.stage).position(self.axis)
        return state.with_plan(self.stage, lead=self.axis)


@dataclass(frozen=True, slots=True)
class ReduceAcross(LoopStep):
    """Let a power of two of threads take turns at a reduction's axis, and merge their results at the end.

    for r in range(1000): y += x[r]   →   threads p in range(64)
                                            for r in range(p, 1000, 64): own += x[r]
                                            y = sum of all threads' own
    """

    searched = "threads"
    axis: str
    threads: tuple[Column, ...]

    def apply(self, state: State) -> State:
        analysis = state.analysis(self.stage)
        if analysis.position(self.axis) < analysis.spatial:
            raise ScheduleError(f"The stage {self.stage!r} does not reduce over {self.axis!r}.")
        return state.with_plan(self.stage, across=self.axis, parts=self._expect(1)[0])

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return (binding_of(nest).counts[:, nest.analysis.position(self.axis)],)


@dataclass(frozen=True, slots=True)
class Share(LoopStep):
    """In each round, a block's threads together copy its part of one of `binding.operands` into shared memory.

    for r: acc += exp(x[i, r]) * w[r, j]   →   for r0: all threads: s[r - r0, i - i0] = exp(x[i, r])
                                                       barrier
                                                       for r: acc += s[r - r0, i - i0] * w[r, j]

    The layout is 1 to transpose the copy; and 1 or 2 to pad its rows by a vector or a word, against bank conflicts.
    """

    searched = "layout"
    operand: int
    layout: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, shared={**state.plan(self.stage).shared, self.operand: self._expect(2)})

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return tuple(binding_of(nest).shared[self.operand].T)


@dataclass(frozen=True, slots=True)
class DoubleBuffer(LoopStep):
    """With 1, the next round's operands are on their way while this round's are used.

    for r0: s = x[r0]; barrier; use(s); barrier   →   for r0: next = x[r0 + 1]; use(s[r0 % 2])
                                                              s[1 - r0 % 2] = next; barrier
    """

    searched = "double"
    double: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, double=self._expect(1)[0])

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return (binding_of(nest).double,)
