"""The tasks of a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from autosched.compiler.sizes import plans_of
from autosched.frontend.load import Operators, Shapes, graphs
from autosched.frontend.onnx.state import State
from autosched.graph.plan import ExecutionPlan, weight_bytes
from autosched.spellings import also_takes
from autosched.target import HardwareParams, Target
from autosched.task import Task
from autosched.tuning.task import SearchTask
from autosched.typical import Typical, is_given


@also_takes(
    "target_host", "hardware_params", "include_simple_tasks", "dump_workload_to_dag_log", "opt_level", "other_targets",
    renamed={"mod": "model"},
    refused={
        "dump_workload_to_dag_log": "Print each task's compute_dag.",
        "other_targets": "A network has one target: pass that as target=.",
    },
)  # fmt: skip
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
    typical: Typical = None,
    precision: str | None = None,
    state: State = None,
    operators: Operators = None,
) -> tuple[list[SearchTask], list[float]]:
    """The distinct subgraphs of a model, and how often each occurs in one run of every bucket.

    `model` is an ONNX file's path or bytes, an `onnx.ModelProto`, an `ExportedProgram`, or a `torch.nn.Module` with
    `example_inputs`. `operators` maps "domain.Name" to a `te` definition of that node. `params` makes
    inputs constant. `shapes` fixes open dimensions, by input or by name; a list of such mappings gives buckets.
    Other dimensions stay open, and `typical` names the sizes to tune for. The counts are then means over those.
    `exact` leaves out the fast algorithms, such as Winograd's. `precision` narrows a float model's products to
    "bfloat16", "int8" or "int4". `state` maps inputs to the outputs that feed them in a stream's next run; "auto" pairs
    `past_key_values.*` with `present.*`, and gives a causal model of `transformers` such a cache.
    """
    resolved = Target.of(target, hardware_params, target_host)
    found = graphs(model, params, shapes, example_inputs, is_given(typical), state, operators)
    return tasks_of(plans_of(found, exact, precision, typical, []), resolved)


def tasks_of(plans: Sequence[ExecutionPlan], target: Target) -> tuple[list[SearchTask], list[float]]:
    counts: dict[Task, float] = defaultdict(int)
    for call in (call for plan in plans for call in plan.calls):
        counts[call.task] += call.count
    cold = weight_bytes(plans)
    return [SearchTask.of(task, target, weight_bytes=cold[task]) for task in counts], list(counts.values())
