"""Work under a softmax's mask need not be done. Masks are data, so each run finds how far each row reaches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from autosched.errors import ScheduleError
from autosched.schedule.rewrites import simplified, temporary
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT32, INT32

_MASKED = ir.const(-1e30, FLOAT32)  # or less, as the least float32 and minus infinity are
_TAME = ("add", "sub", "mul", "div", "neg", "tanh", "select")  # which do not take scores to such values


class MaskedSoftmax(NamedTuple):
    product: Stage
    scores: Stage
    largest: Stage
    axis: ir.Axis
    """That of the scores along which it runs."""
    mask: ir.Expr
    """The scores where the product is 0."""

    @property
    def rows(self) -> tuple[ir.Axis, ...]:
        """The other axes along which the mask varies."""
        return tuple(axis for axis in self.scores.axes if axis in self.mask.free - {self.axis})


@dataclass(frozen=True, slots=True)
class SkipMasked(Rewrite):
    """Mark what a softmax's exponentials make needless where they are masked, before them and after them.

    s[i, j] = sum(q[i, r] * k[j, r] for r) + mask[i, j]      reach[i] = 1 + the last j that is not masked
    e[i, j] = exp(s[i, j] - max(s[i, j] for j))          →   s[i, j] = sum(needed(j, reach[i], q[i, r] * k[j, r])) + …
    y[i, n] = sum(e[i, j] * v[j, n] for j)                   e[i, j] = needed(j, reach[i], exp(…))
                                                             y[i, n] = sum(needed(j, reach[i], e[i, j] * v[j, n]))

    `needed` is its last operand. From `j == reach` on, a term may be left out and a value may be 0.
    """

    stage: str

    def rewritten(self, state: State) -> State:
        definition, powers = state.definition, state.stage(self.stage)
        if not (found := masked_softmax(definition, powers)):
            raise ScheduleError(f"The stage {self.stage!r} is not the exponential of a masked softmax.")
        reach, axes = _reach(f"m{self.stage[1:]}", found), found.scores.axes
        template = found.axis, ir.Load(reach.name, found.rows, INT32)

        def marked(stage: Stage, indices: tuple[ir.Expr, ...]) -> tuple[Stage, ...]:
            where = [simplified(ir.substitute(each, dict(zip(axes, indices, strict=True)))) for each in template]
            inner = stage.body.sources[0] if isinstance(stage.body, ir.Reduce) else stage.body
            return (replace(stage, body=ir.substitute(stage.body, {inner: ir.op(ir.NEEDED, *where, inner)})),)

        changes = {each.name: marked(each, axes) for each in (found.product, powers)}
        changes[found.largest.name] = marked(found.largest, ir.loads(found.largest.body)[0].indices)
        zeros = {powers.name}
        for stage in definition.stages:
            match stage.body:
                case ir.Reduce(kind="add", sources=(term,)) if load := _zero_factor(term, zeros):
                    if load.indices[axes.index(found.axis)] in stage.body.axes:
                        changes[stage.name] = marked(stage, load.indices)
                case body if (load := _zero_factor(body, zeros)) and load.indices == stage.axes == axes:
                    zeros.add(stage.name)
        first = max([found.product.name, *reach.reads], key=lambda name: definition.positions.get(name, -1))
        if first != found.product.name:  # The mask is made after the product, which then has to wait for it.
            changes[first] = state.stage(first), reach, *changes[found.product.name]
            changes[found.product.name] = ()
        else:
            changes[first] = reach, *changes[first]
        label = f"{definition.by_name[self.stage].label}.reach"
        return state.with_stages(changes, replace(temporary(reach, label), deferred=True))


def _is_tame(node: ir.Expr, read: ir.Load) -> bool:
    kind = getattr(node, "kind", "")
    return kind in _TAME and not (kind == "div" and read in ir.loads(node.children[1]))


def masked_softmax(definition: Definition, powers: Stage) -> MaskedSoftmax | None:
    """If the stage is `exp(s - max(s))`, and all that reads a product and the scores made of it leads there."""

    def producer(load: ir.Expr, *readers: Stage) -> Stage | None:
        """Of the element at the same place, if it has no other readers."""
        if not (isinstance(load, ir.Load) and load.buffer in definition.positions and load.indices == powers.axes):
            return None
        stage, is_own = definition.stages[definition.positions[load.buffer]], {x.name for x in readers}
        is_inner = definition.readers[stage.name] == is_own and definition.by_name[stage.name].role == "temp"
        return stage if is_inner and stage.axes == powers.axes and stage.name not in definition.constant_names else None

    if not (isinstance(powers.body, ir.Op) and powers.body.kind == "exp" and powers.body.dtype == FLOAT32):
        return None
    shifted = producer(powers.body.args[0], powers) or powers
    match shifted.body.children[0] if shifted is powers else shifted.body:
        case ir.Op(kind="sub", args=(load, ir.Load() as top)) if top.buffer in definition.positions:
            largest = definition.stages[definition.positions[top.buffer]]
        case _:
            return None
    match largest.body:
        case ir.Reduce(kind="max", sources=(ir.Load() as term,), axes=(over,)) if over in term.indices:
            scores, axis = producer(load, shifted, largest), powers.axes[term.indices.index(over) % len(powers.axes)]
        case _:
            return None
    is_along = ir.substitute(term, {**dict(zip(largest.axes, top.indices, strict=True)), over: axis}) is load
    is_inner = definition.readers[largest.name] == {shifted.name} and definition.by_name[largest.name].role == "temp"
    if not (scores and is_along and is_inner):
        return None

    def at_zero(stage: Stage) -> tuple[Stage, ir.Expr] | None:
        if isinstance(stage.body, ir.Reduce):
            return (stage, ir.const(0, FLOAT32)) if (stage.body.kind, stage.body.dtype) == ("add", FLOAT32) else None
        for read in ir.loads(stage.body):
            users = (x for x in ir.walk(stage.body) if x is not read and read in ir.loads(x))
            before = all(_is_tame(x, read) for x in users) and producer(read, stage)
            if before and (found := at_zero(before)):
                return found[0], ir.substitute(stage.body, {read: found[1]})
        return None

    found = at_zero(scores)
    return MaskedSoftmax(found[0], scores, largest, axis, found[1]) if found and axis in found[1].free else None


def _reach(name: str, found: MaskedSoftmax) -> Stage:
    """A row that is masked all through reaches to its end, as all its scores then count alike."""
    own = {axis: ir.Axis(f"i{n}", axis.extent) for n, axis in enumerate(found.rows)}
    over = ir.Axis("r0", found.axis.extent)
    none, mask = ir.const(-1, INT32), ir.substitute(found.mask, own | {found.axis: over})
    larger = ir.op("max", ir.Operand(0, INT32), ir.Operand(1, INT32))
    last = ir.Reduce(
        (ir.op("select", ir.op("le", mask, _MASKED), none, ir.cast(over, INT32)),), (over,), (larger,), (none,), 0
    )
    whole, after = ir.cast(ir.index(over.extent), INT32), ir.op("sub", last, none)
    return Stage(name, tuple(own.values()), simplified(ir.op("select", ir.op("eq", last, none), whole, after)))


def _zero_factor(expr: ir.Expr, zeros: set[str]) -> ir.Load | None:
    """The load of one of these stages that makes the expression 0 where it is."""
    match expr:
        case ir.Load() if expr.buffer in zeros:
            return expr
        case ir.Op(kind="mul", args=(a, b)):
            return _zero_factor(a, zeros) or _zero_factor(b, zeros)
        case ir.Op(kind="div" | "cast", args=(a, *_)) | ir.Op(kind="select", args=(_, ir.Const(value=0), a)):
            return _zero_factor(a, zeros)
    return None
