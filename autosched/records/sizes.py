"""The sizes that records were made for."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from autosched.errors import ArgumentError
from autosched.records.best import records_of
from autosched.records.paths import FileNames
from autosched.task import Task
from autosched.te.dim import Sizes
from autosched.typical import OpenShapes


def remembered(paths: FileNames | None, tasks: Sequence[Task], shapes: OpenShapes) -> Sequence[Sizes] | None:
    """The typical sizes of the run that has tuned most of these open tasks; of equals, the latest."""
    definitions = {task.definition.key for task in tasks}
    runs: dict[str, tuple[Sequence[Sizes], set[str]]] = {}
    with warnings.catch_warnings(action="ignore"):  # They are given when the best are chosen.
        records = sorted(records_of(paths)[1], key=lambda record: -record[1].timestamp)
    for task in {id(inp.task): inp.task for inp, res in records if not res.error_no}.values():
        if task.typical and task.definition.key in definitions:
            runs.setdefault(repr(task.typical), (task.typical, set()))[1].add(task.definition.key)
    for typical, _ in sorted(runs.values(), key=lambda run: -len(run[1])):
        with suppress(ArgumentError):  # Another model may share a task, and call its dimensions differently.
            return shapes.sizes(typical)
    return None
