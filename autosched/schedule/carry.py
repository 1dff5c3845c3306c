"""Make a running reduction take linear time."""

from dataclasses import dataclass

from autosched.errors import ScheduleError
from autosched.schedule.rewrites import simplified, temporary
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.dim import ceil_div
from autosched.te.running import running


@dataclass(frozen=True, slots=True)
class Scan(Rewrite):
    """Compute a running reduction in one pass along its axis, which threads then cannot share.

    y[i] = sum(x[r] for r if r <= i)   →   for i: total += x[i]; y[i] = total
    """

    stage: str

    def rewritten(self, state: State) -> State:
        stage = state.stage(self.stage)
        if not (found := running(stage.body)) or found.axis.extent == 1:
            raise ScheduleError(f"The stage {self.stage!r} is no running reduction to scan.")
        sweep = ir.Sweep("scan", found.reduction, (found.axis,))
        return state.with_stages({stage.name: (Stage(stage.name, stage.axes, sweep),)})


@dataclass(frozen=True, slots=True)
class Carry(Rewrite):
    """Cut a running reduction into blocks. What is carried into them is a shorter one, which can be cut in turn.

    y[i] = sum(x[r] for r if r <= i)   →   totals[b] = sum(x[8 * b + r] for r in range(8))
                                           carried[b] = sum(totals[r] for r if r < b)
                                           own[i] = sum(x[i // 8 * 8 + r] for r in range(8) if r <= i % 8)
                                           y[i] = carried[i // 8] + own[i]
    """

    stage: str
    block: int

    @property
    def carried(self) -> str:
        return f"{self.stage}c"

    def rewritten(self, state: State) -> State:
        stage = state.stage(self.stage)
        if not (found := running(stage.body)) or self.block < 2:
            raise ScheduleError(f"The stage {self.stage!r} is no running reduction to cut in blocks of {self.block}.")
        reduction, axis, size = found.reduction, found.axis, ir.index(self.block)
        [old], [neutral], count = reduction.axes, reduction.identity, ceil_div(axis.extent, self.block)
        place, block, other = ir.Axis(old.name, self.block), ir.Axis(axis.name, count), ir.Axis(old.name, count)

        def replaced(index: ir.Expr) -> tuple[ir.Expr, ...]:
            return tuple(index if each is axis else each for each in stage.axes)

        def term(number: ir.Expr) -> ir.Expr:
            position = ir.op("add", ir.op("mul", number, size), place)
            value = ir.substitute(found.term, {axis: position})
            if axis.extent != count * self.block:
                value = ir.op("select", ir.op("lt", position, ir.index(axis.extent)), value, neutral)
            return simplified(value)

        def over(inner: ir.Axis, source: ir.Expr, until: ir.Expr | None = None, is_exclusive: bool = True) -> ir.Expr:
            if until is not None:
                test = ir.op("lt" if is_exclusive else "le", *((until, inner) if found.is_reversed else (inner, until)))
                source = ir.op("select", test, source, neutral)
            return ir.Reduce((source,), (inner,), reduction.combine, reduction.identity, 0)

        def read(source: Stage, index: ir.Expr) -> ir.Expr:
            return ir.Load(source.name, replaced(index), reduction.dtype)

        axes, number = tuple(block if each is axis else each for each in stage.axes), ir.op("floordiv", axis, size)
        totals = Stage(f"{self.stage}t", axes, over(place, term(block)))
        carried = Stage(self.carried, axes, over(other, read(totals, other), block))
        own = Stage(
            f"{self.stage}o", stage.axes, over(place, term(number), ir.op("mod", axis, size), found.is_exclusive)
        )
        final = Stage(stage.name, stage.axes, *ir.combined(reduction, [read(carried, number)], [read(own, axis)]))
        label, added = state.definition.by_name[stage.name].label, {"totals": totals, "carried": carried, "own": own}
        buffers = (temporary(each, f"{label}.{name}") for name, each in added.items())
        return state.with_stages({stage.name: (*added.values(), final)}, *buffers)
