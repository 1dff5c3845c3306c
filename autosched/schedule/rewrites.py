"""Steps that change the set of stages."""

from dataclasses import dataclass, replace

from autosched.errors import ScheduleError
from autosched.schedule.analysis import reaches
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.affine import linear, within
from autosched.te.dag import Buffer, Stage, dense_strides
from autosched.te.definition import Definition
from autosched.te.dim import ceil_div
from autosched.te.indices import checked_indices
from autosched.te.words import elements_read, in_words


def temporary(stage: Stage, label: str) -> Buffer:
    shape = tuple(axis.extent for axis in stage.axes)
    return Buffer(stage.name, shape, stage.body.dtype, "temp", dense_strides(shape), label)


def simplified(expr: ir.Expr) -> ir.Expr:
    """With every index in normal form, so that equal accesses are one node."""

    def rule(node: ir.Expr) -> ir.Expr:
        if isinstance(node, ir.Load):
            return ir.with_children(node, tuple(linear(index).expr() for index in node.indices))
        return node

    return ir.rewrite(expr, rule)


def can_inline(state: State, name: str) -> bool:
    producer, buffers = state.stage(name), state.definition.by_name
    consumers = state.consumers(name)
    if buffers[name].role != "temp" or any(each.body.depth + producer.body.depth > ir.MAX_DEPTH for each in consumers):
        return False
    if isinstance(producer.body, ir.Sweep) or any(name in reaches(each) for each in consumers):
        return False
    reduces = any(isinstance(node, ir.Reduce) for node in ir.walk(producer.body))
    if reduces and any(isinstance(each.body, ir.Sweep) for each in consumers):
        return False
    reads = [(each, load) for each in consumers for load in ir.loads(each.body) if load.buffer == name]
    if any(load.dtype != producer.body.dtype for _, load in reads):
        return False  # it is read in words
    if any(load is checked for each, load in reads for _, checked in checked_indices(each.body, buffers)):
        return False  # the check of that index would be lost
    # Evaluated outside its own domain, a checked index could raise a false alarm.
    return not checked_indices(producer.body, buffers) or all(
        all(map(within, load.indices, buffers[name].shape)) for _, load in reads
    )


@dataclass(frozen=True, slots=True)
class Inline(Rewrite):
    """Compute a stage where it is read. A reduction's consumer becomes its epilogue, on the accumulators.

    y[i] = sum(x[i, r] for r)   →   out[i] = max(sum(x[i, r] for r), 0)
    out[i] = max(y[i], 0)
    """

    stage: str

    def rewritten(self, state: State) -> State:
        if not can_inline(state, self.stage):
            raise ScheduleError(f"The stage {self.stage!r} cannot be inlined.")
        producer = state.stage(self.stage)

        def rule(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Load) and node.buffer == self.stage:
                return ir.substitute(producer.body, dict(zip(producer.axes, node.indices, strict=True)))
            return node

        changes = {
            each.name: (Stage(each.name, each.axes, simplified(ir.rewrite(each.body, rule))),)
            for each in state.consumers(self.stage)
        }
        return state.with_stages({**changes, self.stage: ()})


@dataclass(frozen=True, slots=True)
class Defer(Rewrite):
    """Compute a constant stage in every call, so that what it is made from is stored, and not its larger result.

    w32 = constant float32(w8) * scale   →   w32[r, j] = float32(w8[r, j]) * scale[j]
    """

    stage: str

    def rewritten(self, state: State) -> State:
        definition = state.definition
        if self.stage not in definition.constant_names or self.stage not in definition.positions:
            raise ScheduleError(f"The definition has no constant stage {self.stage!r}.")
        buffers = (replace(each, deferred=True) if each.name == self.stage else each for each in definition.buffers)
        return State(Definition(tuple(buffers), definition.stages))


@dataclass(frozen=True, slots=True)
class CacheWrite(Rewrite):
    """Accumulate in a buffer of one's own, and copy the result out.

    y[i] = sum(x[i, r] for r)   →   y.local[i] = sum(x[i, r] for r)
                                    y[i] = y.local[i]
    """

    stage: str

    @property
    def added(self) -> str:
        return f"{self.stage}w"

    def rewritten(self, state: State) -> State:
        stage = state.stage(self.stage)
        local = Stage(self.added, stage.axes, stage.body)
        copy = Stage(stage.name, stage.axes, ir.Load(local.name, stage.axes, stage.body.dtype))
        label = state.definition.by_name[stage.name].label
        return state.with_stages({stage.name: (local, copy)}, temporary(local, f"{label}.local"))


@dataclass(frozen=True, slots=True)
class CacheRead(Rewrite):
    """Let a stage read a copy of a buffer, in which the dimension `innermost` is contiguous.

    y[i, j] = sum(x[i, r] * w[j, r] for r)   →   w.packed[r, j] = w[j, r]
                                                 y[i, j] = sum(x[i, r] * w.packed[r, j] for r)
    """

    stage: str
    buffer: str
    innermost: int

    @property
    def added(self) -> str:
        return f"{self.buffer}r{self.stage}"

    def rewritten(self, state: State) -> State:
        stage, source = state.stage(self.stage), state.definition.by_name.get(self.buffer)
        if source is None or source.name not in stage.reads or self.innermost not in range(len(source.shape)):
            raise ScheduleError(f"The stage {self.stage!r} reads no dimension {self.innermost} of {self.buffer!r}.")
        order = sorted(range(len(source.shape)), key=lambda dim: dim == self.innermost)
        first = next(load for load in ir.loads(stage.body) if load.buffer == source.name)  # Words are copied whole.
        axes = tuple(ir.Axis(f"i{dim}", extent) for dim, extent in enumerate(in_words(source, first)[0].shape))
        count = elements_read(source, first)
        last = axes[-1] if count == 1 else ir.op("mul", axes[-1], ir.index(count))
        copy = Stage(
            self.added, tuple(axes[dim] for dim in order), ir.Load(source.name, (*axes[:-1], last), first.dtype)
        )

        def rule(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Load) and (node.buffer, node.dtype) == (source.name, first.dtype):
                return ir.Load(copy.name, tuple(in_words(source, node)[1].indices[dim] for dim in order), node.dtype)
            return node

        reader = Stage(stage.name, stage.axes, ir.rewrite(stage.body, rule))
        return state.with_stages({stage.name: (copy, reader)}, temporary(copy, f"{source.label}.packed"))


@dataclass(frozen=True, slots=True)
class RFactor(Rewrite):
    """Cut a reduction axis into parts, which threads can take.

    y = sum(x[r] for r in range(100))   →   y.parts[p] = sum(x[25 * p + r] for r in range(25))
                                            y = sum(y.parts[p] for p in range(4))
    """

    stage: str
    axis: str
    parts: int

    @property
    def added(self) -> str:
        return f"{self.stage}f"

    def rewritten(self, state: State) -> State:
        stage = state.stage(self.stage)
        found = [
            (node, axis)
            for node in ir.walk(stage.body)
            if isinstance(node, ir.Reduce) and len(node.sources) == 1 and node.free <= set(stage.axes)
            for axis in node.axes
            if axis.name == self.axis and 1 < self.parts <= axis.hint
        ]
        if len(found) != 1 or isinstance(stage.body, ir.Sweep):
            raise ScheduleError(f"The stage {self.stage!r} has no reduction axis {self.axis!r} to cut in {self.parts}.")
        [(reduce, axis)] = found
        inner = ir.Axis(axis.name, ceil_div(axis.extent, self.parts))
        count = self.parts if axis.is_open else ceil_div(axis.extent, inner.extent)
        part, over = (ir.Axis(f"{axis.name}{suffix}", count) for suffix in "pq")
        position = (linear(ir.op("mul", part, ir.index(inner.extent))) + linear(inner)).expr()
        source = ir.substitute(reduce.sources[0], {axis: position})
        if axis.extent != count * inner.extent:
            source = ir.op("select", ir.op("lt", position, ir.index(axis.extent)), source, reduce.identity[0])
        axes = tuple(inner if each is axis else each for each in reduce.axes)
        partial = ir.Reduce((simplified(source),), axes, reduce.combine, reduce.identity, 0)
        parts = Stage(self.added, (part, *stage.axes), partial)
        read = ir.Load(parts.name, (over, *stage.axes), reduce.dtype)
        total = ir.Reduce((read,), (over,), reduce.combine, reduce.identity, 0)
        final = Stage(stage.name, stage.axes, ir.substitute(stage.body, {reduce: total}))
        label = state.definition.by_name[stage.name].label
        return state.with_stages({stage.name: (parts, final)}, temporary(parts, f"{label}.parts"))
