"""Take the factors that do not depend on some of a sum's axes out of the sum over those."""

import math
from dataclasses import dataclass
from functools import partial, reduce

from autosched.errors import ScheduleError
from autosched.schedule.rewrites import temporary
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.indices import checked_indices

_product = partial(reduce, partial(ir.op, "mul"))


@dataclass(frozen=True, slots=True)
class Factor(Rewrite):
    """Sum first over one axis, and over the others that only its factors have.

    y[b] = sum(x[b, i] * a[i, j] * z[b, j] for i, j)   →   y.inner[b, i] = sum(a[i, j] * z[b, j] for j)
                                                           y[b] = sum(x[b, i] * y.inner[b, i] for i)
    """

    stage: str
    axis: str

    def rewritten(self, state: State) -> State:
        stage = state.stage(self.stage)
        if not (found := _parts(state, stage, self.axis)):
            raise ScheduleError(f"All factors of {self.stage!r} vary along {self.axis!r}, or it is no sum of products.")
        inner, outside, others = found
        kept = [axis for axis in (*stage.axes, *others) if axis in inner.free]
        own = {axis: ir.Axis(f"i{n}", axis.extent) for n, axis in enumerate(kept)}
        new = Stage(f"{self.stage}{self.axis}", tuple(own.values()), ir.substitute(inner, own))
        term = _product([*outside, ir.Load(new.name, tuple(kept), inner.dtype)])
        body = ir.Reduce((term,), others, inner.combine, inner.identity, 0) if others else term
        label = f"{state.definition.by_name[stage.name].label}.inner"
        return state.with_stages({stage.name: (new, Stage(stage.name, stage.axes, body))}, temporary(new, label))


def share_of_work(state: State, stage: Stage, axis: str) -> float:
    """The multiplications that `Factor` would leave."""
    if not (found := _parts(state, stage, axis)):
        return 1
    inner, outside, others = found
    count, results = len(_factors(inner.sources[0])), stage.size * math.prod(each.hint for each in others)
    left = math.prod(each.hint for each in inner.free) * inner.size * max(count - 1, 1) + results * len(outside)
    return left / (results * inner.size * (count + len(outside) - 1))


def _factors(term: ir.Expr) -> list[ir.Expr]:
    is_product = isinstance(term, ir.Op) and term.kind == "mul"
    return [each for child in term.children for each in _factors(child)] if is_product else [term]


def _parts(state: State, stage: Stage, name: str) -> tuple[ir.Reduce, list[ir.Expr], tuple[ir.Axis, ...]] | None:
    """The inner sum, the other factors and the other axes."""
    total = stage.body
    if not (isinstance(total, ir.Reduce) and total.kind == "add"):
        return None
    factors = _factors(total.sources[0])
    inside = [each for each in factors if any(axis.name == name for axis in each.free & set(total.axes))]
    outside = [each for each in factors if each not in inside]
    if not (inside and outside) or checked_indices(total, state.definition.by_name):
        return None
    others = tuple(axis for axis in total.axes if any(axis in each.free for each in outside))
    axes = tuple(axis for axis in total.axes if axis not in others)
    return ir.Reduce((_product(inside),), axes, total.combine, total.identity, 0), outside, others
