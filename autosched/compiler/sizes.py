"""From plans with open tasks to plans whose tasks each serve a range of sizes."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from autosched.errors import ArgumentError
from autosched.graph.ir import Graph
from autosched.graph.lower import lower_buckets
from autosched.graph.plan import Call, ExecutionPlan
from autosched.records.errors import notify
from autosched.records.paths import FileNames
from autosched.records.sizes import remembered
from autosched.te.dim import Sizes, Symbol, substituted, symbols_of, value
from autosched.te.sizes import out_of_range
from autosched.typical import OpenShapes, Share, Typical, assumed, divided, is_given

_STREAM_LADDER = ((128, 1), (0, 256))
"""What state holds and what is appended: a token, and a prompt."""


def plans_of(
    graphs: Iterable[Graph], exact: bool, precision: str | None, typical: Typical, records: FileNames | None
) -> list[ExecutionPlan]:
    return for_typical_sizes(lower_buckets(graphs, exact=exact, precision=precision), typical, records)


def for_typical_sizes(
    plans: Sequence[ExecutionPlan], typical: Typical, records: FileNames | None
) -> list[ExecutionPlan]:
    """Without `typical`, for the sizes that the records were made for, or else for a ladder."""
    known: dict[tuple[str, tuple[tuple[int, ...], ...]], list[Share]] = {}
    results, ladder = [], None
    for plan in plans:
        shapes, tasks = _open_shapes(plan), [call.task for call in plan.calls]
        is_open = shapes.symbols or plan.control
        given = typical if is_given(typical) else remembered(records, tasks, shapes) if is_open else None
        held, new = _growth(plan)
        rows = shapes.sizes(given) if given or not new else _stream_ladder(shapes, held, new)
        ladder = ladder or (rows if shapes.symbols and not given else None)
        guessed = [_with_guesses(plan, row) for row in rows]
        # A stream's time is by token.
        weights = [1 / max(math.prod(row[each.name] for each in new), 1) for row in rows]
        calls = [
            replace(each, count=each.count * _repeats(plan, call, guessed))
            for call in plan.calls
            for each in _alternatives(call, guessed, rows, held, weights, known)
        ]
        results.append(replace(plan, calls=tuple(calls), typical=rows))
    if ladder:
        notify(assumed(ladder))
    return results


def _growth(plan: ExecutionPlan) -> tuple[tuple[Symbol, ...], tuple[Symbol, ...]]:
    """The symbols of the length that state has, and those of what a run appends."""
    pairs = [(plan.inputs[a].shape[n], plan.outputs[b].shape[n]) for a, b, n in plan.state if n is not None]
    held = symbols_of(before for before, _ in pairs)
    return held, tuple(each for each in symbols_of(after - before for before, after in pairs) if each not in held)


def _stream_ladder(shapes: OpenShapes, held: Sequence[Symbol], new: Sequence[Symbol]) -> tuple[Sizes, ...]:
    """As far as the model takes them."""
    rows: list[Sizes] = []
    for before, more in _STREAM_LADDER:
        with suppress(ArgumentError):
            rows += shapes.sizes({x.name: before for x in held} | {x.name: more for x in new})[:1]
    return tuple(rows) or shapes.sizes(None)


def _open_shapes(plan: ExecutionPlan) -> OpenShapes:
    def obstacle(sizes: Sizes) -> str | None:
        unmet = (reason for slack, reason in plan.conditions if value(slack, sizes) < 0)
        return out_of_range(shapes.symbols, sizes) or next(unmet, None)

    found = {name: Symbol(name).dim for name in plan.control.guesses} if plan.control else {}
    shapes = OpenShapes({each.name: each.shape for each in plan.inputs}, {**found, **plan.dims}, obstacle)
    return shapes


def _with_guesses(plan: ExecutionPlan, row: Sizes) -> Sizes:
    """Also of the sizes that depend on the data, unless the user has named them."""
    sizes = defaultdict(int, row)
    for name, guess in plan.control.guesses.items() if plan.control else ():
        sizes.setdefault(name, max(value(guess, sizes), 0))
    return sizes


def _repeats(plan: ExecutionPlan, call: Call, rows: Sequence[Sizes]) -> float:
    if plan.control is None:
        return 1
    return statistics.fmean(math.prod(max(row[name], 1) for name in plan.control.loops[call.segment]) for row in rows)


def _alternatives(
    call: Call,
    rows: Sequence[Sizes],
    typical: Sequence[Sizes],
    held: Sequence[Symbol],
    weights: Sequence[float],
    known: dict[tuple[str, tuple[tuple[int, ...], ...]], list[Share]],
) -> list[Call]:
    """Each run makes one of them."""
    if not call.symbols:
        return [call]
    names = [each.name for each in call.task.definition.symbols]
    sizes = tuple(tuple(int(min(max(row[x.name], x.least), x.most)) for x in call.symbols) for row in rows)
    if (key := (call.task.key, sizes)) not in known:
        growing = [name for name, each in zip(names, call.symbols) if each in held]
        known[key] = divided(call.task, [dict(zip(names, each)) for each in sizes], typical, growing, weights)
    return [replace(call, task=task, used=substituted(used, call.sizes), count=n) for task, used, n in known[key]]
