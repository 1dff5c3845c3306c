"""Steps that arrange a stage's loops. Their numbers are columns: one value, or one for each row of a population."""

from dataclasses import dataclass

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.nest import Nest, level_axes
from autosched.schedule.state import Column, State, Step


@dataclass(frozen=True, slots=True)
class LoopStep(Step):
    stage: str

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        """The step's numbers as they took effect. Rows that differ only in what had no effect become equal."""
        return ()

    def _expect(self, count: int) -> tuple[Column, ...]:
        if len(self.numbers) != count:
            raise ScheduleError(
                f"{type(self).__name__} of {self.stage!r} takes {count} numbers, not {len(self.numbers)}."
            )
        return self.numbers


@dataclass(frozen=True, slots=True)
class Vectorize(LoopStep):
    """Run one axis of the register tile in vectors. On a reduction axis each vector is an accumulator of its own.

    y[i] = x[i] + 1   →   y[i:i + 16] = x[i:i + 16] + 1
    """

    axis: str
    lanes: int

    def apply(self, state: State) -> State:
        analysis = state.analysis(self.stage)
        if not analysis.can_vectorize(analysis.position(self.axis)):
            raise ScheduleError(f"The sweeps of {self.stage!r} cannot run in vectors along {self.axis!r}.")
        if self.lanes not in (2, 4, 8, 16, 32, 64):
            raise ScheduleError(f"A vector has a power of two from 2 to 64 lanes, not {self.lanes}.")
        return state.with_plan(self.stage, vector=self.axis, lanes=self.lanes)


@dataclass(frozen=True, slots=True)
class Tile(LoopStep):
    """Tile one axis: a spatial one with three sizes, a reduction's with two. The last is unrolled. None need divide.

    for i in range(100)   →   for i0 in range(0, 100, 52)
                                for i1 in range(i0, min(i0 + 52, 100), 20)
                                  for i2 in range(i1, min(i1 + 20, i0 + 52, 100), 4)
                                    unrolled i in range(i2, min(i2 + 4, 100))
    """

    searched = "sizes"
    axis: str
    sizes: tuple[Column, ...]

    def apply(self, state: State) -> State:
        analysis = state.analysis(self.stage)
        sizes = self._expect(3 if analysis.position(self.axis) < analysis.spatial else 2)
        return state.with_plan(self.stage, tiles={**state.plan(self.stage).tiles, self.axis: sizes})

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return tuple(nest.tiles[:, -len(self.sizes) :, nest.analysis.position(self.axis)].T)


@dataclass(frozen=True, slots=True)
class Reorder(LoopStep):
    """Order the loops of one level by rising rank. There is a rank for each of the level's axes.

    for i1            for j1
      for j1     →      for i1        with ranks (1, 0)
    """

    searched = "ranks"
    level: int
    ranks: tuple[Column, ...]

    def apply(self, state: State) -> State:
        if self.level not in range(len(state.levels)):
            raise ScheduleError(f"Loops have levels 0 to {len(state.levels) - 1}, not {self.level}.")
        ranks = self._expect(len(level_axes(state.analysis(self.stage), state.levels[self.level])))
        return state.with_plan(self.stage, ranks={**state.plan(self.stage).ranks, self.level: ranks})

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return tuple(np.argsort(nest.order[:, nest.levels == self.level], axis=1).T)


@dataclass(frozen=True, slots=True)
class Attach(LoopStep):
    """Compute a stage piece by piece, inside the parent's loop of a level and an axis.

    for i: p[i] = …               for i0 in range(0, 100, 20)
    for i: y[i] = p[i]…     →       for i in range(i0, i0 + 20): p[i - i0] = …
                                    for i in range(i0, i0 + 20): y[i] = p[i - i0]…
    """

    searched = "at"
    parent: str
    at: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, parent=self.parent, at=self._expect(2))

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        parent = nest.parent
        assert parent is not None
        if not parent.outer_loops:
            return 0, 0
        loop = nest.depth - 1
        outermost = nest.depth <= parent.analysis.spatial
        return np.where(outermost, 0, parent.levels[loop]), np.where(
            outermost, 0, parent.order[np.arange(parent.rows), loop]
        )


@dataclass(frozen=True, slots=True)
class Parallel(LoopStep):
    """Fuse the first loops of the outermost level into chunks, which threads claim.

    for i0            parallel for i0, j0
      for j0     →
    """

    searched = "loops"
    loops: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, parallel=self._expect(1)[0])

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return (nest.parallel,)


@dataclass(frozen=True, slots=True)
class SplitBorders(LoopStep):
    """With 1, register tiles that touch no padding get a copy of the code without its conditions.

    y[i] = x[i - 1] if i >= 1 else 0   →   if i0 >= 1: y[i] = x[i - 1]
                                           else:       y[i] = x[i - 1] if i >= 1 else 0
    """

    searched = "split"
    split: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, borders=self._expect(1)[0])

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return (nest.borders,)


@dataclass(frozen=True, slots=True)
class Prefetch(LoopStep):
    """Fetch early. The mode adds 1 for the largest packed constant a little way ahead, 2 for its next block, and 4 for
    what the epilogue will read and write, before the reduction's loops.

    for r: acc += x[r] * w[j, r]   →   for r: prefetch(w[j + 1, r]); acc += x[r] * w[j, r]

    An attached stage without a reduction fetches the next region of the arguments of its shape instead: with 1 into the
    first cache, with 2 into the second. Its arithmetic then hides the time in which its neighbours would wait for them.
    """

    searched = "mode"
    mode: tuple[Column, ...]

    def apply(self, state: State) -> State:
        return state.with_plan(self.stage, prefetch=self._expect(1)[0])

    def canonical(self, nest: Nest) -> tuple[Column, ...]:
        return (nest.prefetch,)
