"""The tasks of a model."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from autosched.frontend.load import Shapes, graphs
from autosched.graph.lower import lower_buckets
from autosched.target import HardwareParams, Target
from autosched.task import Task
from autosched.tuning.task import SearchTask


def extract_tasks(
    model: Any,
    params: Mapping[str, Any] | None = None,
    target: str | Target | None = None,
    *,
    target_host: str | Target | None = None,
    hardware_params: HardwareParams | None = None,
    shapes: Shapes = None,
    example_inputs: Any = None,
    exact: bool = False,
) -> tuple[list[SearchTask], list[int]]:
    """The distinct subgraphs of a model, and how often each occurs in one run of every bucket.

    `model` is an ONNX file's path, an `onnx.ModelProto`, or a `torch.nn.Module` with `example_inputs`. `params` makes
    inputs constant. `shapes` fixes open dimensions, by input or by name; a list of such mappings gives buckets.
    `exact` leaves out the fast algorithms, such as Winograd's.
    """
    resolved = Target.of(target, hardware_params, target_host)
    counts: Counter[Task] = Counter()
    weight_bytes = 0
    for plan in lower_buckets(graphs(model, params, shapes, example_inputs), exact=exact):
        counts.update(call.task for call in plan.calls)
        weight_bytes = max(weight_bytes, plan.weight_bytes)
    tasks = [SearchTask.of(task, resolved, weight_bytes=weight_bytes) for task in counts]
    return tasks, list(counts.values())
