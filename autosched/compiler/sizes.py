"""From plans with open tasks to plans whose tasks each serve a range of sizes."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.graph.plan import Call, ExecutionPlan
from autosched.records.errors import notify
from autosched.records.reader import FileNames
from autosched.records.sizes import remembered
from autosched.te.dim import Sizes, substituted, value
from autosched.te.sizes import out_of_range
from autosched.typical import OpenShapes, Share, Typical, assumed, divided


def for_typical_sizes(
    plans: Sequence[ExecutionPlan], typical: Typical, records: FileNames | None
) -> list[ExecutionPlan]:
    """Without `typical`, for the sizes that the records were made for, or else for a ladder."""
    known: dict[tuple[str, tuple[tuple[int, ...], ...]], list[Share]] = {}
    results, ladder = [], None
    for plan in plans:
        shapes, tasks = _open_shapes(plan), [call.task for call in plan.calls]
        given = typical or (remembered(records, tasks, shapes) if shapes.symbols else None)
        rows = shapes.sizes(given)
        ladder = ladder or (rows if shapes.symbols and not given else None)
        calls = [each for call in plan.calls for each in _alternatives(call, rows, known)]
        results.append(replace(plan, calls=tuple(calls), typical=rows))
    if ladder:
        notify(assumed(ladder))
    return results


def _open_shapes(plan: ExecutionPlan) -> OpenShapes:
    def obstacle(sizes: Sizes) -> str | None:
        unmet = (reason for slack, reason in plan.conditions if value(slack, sizes) < 0)
        return out_of_range(shapes.symbols, sizes) or next(unmet, None)

    shapes = OpenShapes({each.name: each.shape for each in plan.inputs}, plan.dims, obstacle)
    return shapes


def _alternatives(
    call: Call, rows: Sequence[Sizes], known: dict[tuple[str, tuple[tuple[int, ...], ...]], list[Share]]
) -> list[Call]:
    """Each run makes one of them."""
    if not call.symbols:
        return [call]
    names = [each.name for each in call.task.definition.symbols]
    sizes = tuple(tuple(row[each.name] for each in call.symbols) for row in rows)
    if (key := (call.task.key, sizes)) not in known:
        known[key] = divided(call.task, [dict(zip(names, each)) for each in sizes], rows)
    return [replace(call, task=task, used=substituted(used, call.sizes), count=n) for task, used, n in known[key]]
