"""All that programs may rely on, a line for each. `python -m support.surface` prints it."""

import argparse
import inspect
import re

import autosched
from autosched.cli.parser import make_parser
from autosched.progress.summary import Summary, TaskSummary
from autosched.records.record import MeasureInput, MeasureResult
from autosched.runtime.network.image import LayerTime, TensorInfo
from autosched.runtime.network.stream import Stream
from autosched.runtime.timings import Timings
from autosched.search.space.custom import SketchState, StageView
from autosched.task import Task
from autosched.te.definition import Definition

MEMBERS = {
    autosched.Network: "run inputs outputs buckets untuned benchmark profile save export stream",
    Stream: "run reset",
    autosched.Kernel: "__call__ bind benchmark get_source save export",
    autosched.InferenceSession: "run get_inputs get_outputs get_modelmeta get_providers get_provider_options "
    "get_session_options",
    autosched.SearchTask: "compute_dag workload_key desc tune print_best apply_best compile",
    autosched.TaskScheduler: "tune summary best_costs",
    autosched.SketchPolicy: "generate_sketches",
    autosched.XGBModel: "update_from_file save load",
    autosched.RandomModel: "update_from_file save load",
    autosched.Target: "kind",
    autosched.PreloadCustomSketchRule: "PASS APPLY APPLY_AND_SKIP_REST",
    SketchState: "vectorize tile reorder cache_read cache_write compute_at compute_root",
}
FIELDS = {
    autosched.SearchTask: "target",
    autosched.InferenceSession: "network",
    autosched.te.Tensor: "shape dtype",
    Definition: "flop_ct",
    MeasureInput: "task state",
    Task: "workload_key",
    MeasureResult: "costs error_no error_msg settled",
    Timings: "median mean results",
    LayerTime: "desc workload_key seconds",
    TensorInfo: "name shape dtype",
    Summary: "to_json",
    SketchState: "stages",
    StageView: "name extents reduce_extents reads is_output",
}
"""Of what programs are handed. Some are set only on an instance."""
_MADE_BY_US = (autosched.Network, autosched.Kernel, autosched.AutoschedError, autosched.te.Tensor)


def described(name, value):
    if isinstance(value, int):
        return f"{name} = {value}"
    if not callable(value) or value in _MADE_BY_US:
        return name
    signature = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def has_field(kind, name):
    return (
        hasattr(kind, name)
        or name in inspect.get_annotations(kind)
        or any(re.search(rf"self\.{name}\b.* = ", inspect.getsource(each)) for each in kind.__mro__[:-1])
    )


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from (line for each in action.choices.values() for line in flags(each))
        elif action.dest != "help":
            yield f"{parser.prog} {' '.join(action.option_strings) or action.metavar}{' (required)' * action.required}"


def surface():
    for module in (autosched, autosched.te, autosched.networks):
        yield from (described(f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)
    for kind, names in MEMBERS.items():
        yield from (described(f"{kind.__name__}.{name}", getattr(kind, name)) for name in names.split())
    yield from (f"{kind.__name__}.{name}" for kind in (Summary, TaskSummary) for name in kind.__dataclass_fields__)
    for kind, names in FIELDS.items():
        yield from (f"{kind.__name__}.{name}" for name in names.split() if has_field(kind, name))
    yield from flags(make_parser())


if __name__ == "__main__":
    print(*surface(), sep="\n")
