"""A table that a product reads too, as tied embeddings are, is looked up in that product's packing and stored once."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from autosched.compiler.weights import Fingerprints
from autosched.graph.plan import ExecutionPlan
from autosched.lowering.constants import Layouts
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing, Part
from autosched.task import Task


def tied_layouts(
    plans: Sequence[ExecutionPlan], modules: Mapping[Task, Module], fingerprint: Fingerprints
) -> dict[Task, Layouts]:
    """For the tasks that look up such tables."""

    def matrices() -> Iterator[tuple[Task, Packing, np.ndarray]]:
        for call in (call for plan in plans for call in plan.calls):
            for packing in modules[call.task].packings:
                source = call.args[packing.sources[0]] if len(packing.sources) == 1 else None
                if isinstance(source, np.ndarray) and source.ndim >= 2:
                    yield call.task, packing, source

    packed: dict[bytes, tuple[Part, ...]] = {}
    for task, packing, source in matrices():
        parts = packing.parts(modules[task].definition) or ()
        for order in [range(source.ndim), range(source.ndim)[::-1]] if parts else ():
            packed.setdefault(fingerprint(source, order), tuple(each._replace(dim=order[each.dim]) for each in parts))
    layouts: dict[Task, dict[str, tuple[Part, ...]]] = {}
    for task, packing, source in matrices():
        is_argument = modules[task].args[packing.sources[0]].name == packing.load.buffer
        if packing.is_gathered and is_argument and (shared := packed.get(fingerprint(source))):
            layouts.setdefault(task, {}).setdefault(packing.load.buffer, shared)
    return {**layouts}
