"""Search for fast CPU and GPU code for tensor operators and whole networks.

Names are imported on first use, so that worker processes and `autosched --help` pay only for what they touch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from autosched.version import __version__ as __version__

if TYPE_CHECKING:
    from autosched import networks as networks, te as te
    from autosched.backends.build import build as build, lower as lower
    from autosched.compiler.compile import compile as compile
    from autosched.compiler.extract import extract_tasks as extract_tasks
    from autosched.compiler.network import Network as Network, load as load
    from autosched.compiler.session import InferenceSession as InferenceSession
    from autosched.errors import AutoschedError as AutoschedError
    from autosched.measure.builder import LocalBuilder as LocalBuilder
    from autosched.measure.device.runner import DeviceRunner as DeviceRunner
    from autosched.measure.fleet.runner import RPCRunner as RPCRunner
    from autosched.measure.runner import LocalRunner as LocalRunner
    from autosched.records.best import ApplyHistoryBest as ApplyHistoryBest, load_best_record as load_best_record
    from autosched.records.reader import load_records as load_records
    from autosched.records.writer import RecordToFile as RecordToFile, save_records as save_records
    from autosched.runtime.kernel import Kernel as Kernel
    from autosched.search.model.cost_models import RandomModel as RandomModel, XGBModel as XGBModel
    from autosched.search.policy.sketch_policy import SketchPolicy as SketchPolicy
    from autosched.search.space.custom import PreloadCustomSketchRule as PreloadCustomSketchRule
    from autosched.target import HardwareParams as HardwareParams, Target as Target
    from autosched.tuning.options import TuningOptions as TuningOptions
    from autosched.tuning.resume import PreloadMeasuredStates as PreloadMeasuredStates
    from autosched.tuning.scheduler import TaskScheduler as TaskScheduler
    from autosched.tuning.task import SearchTask as SearchTask
    from autosched.tuning.workloads import register_workload as register_workload

_HOMES = {
    "ApplyHistoryBest": "records.best",
    "AutoschedError": "errors",
    "DeviceRunner": "measure.device.runner",
    "HardwareParams": "target",
    "InferenceSession": "compiler.session",
    "Kernel": "runtime.kernel",
    "LocalBuilder": "measure.builder",
    "LocalRunner": "measure.runner",
    "Network": "compiler.network",
    "PreloadCustomSketchRule": "search.space.custom",
    "PreloadMeasuredStates": "tuning.resume",
    "RPCRunner": "measure.fleet.runner",
    "RandomModel": "search.model.cost_models",
    "RecordToFile": "records.writer",
    "SearchTask": "tuning.task",
    "SketchPolicy": "search.policy.sketch_policy",
    "Target": "target",
    "TaskScheduler": "tuning.scheduler",
    "TuningOptions": "tuning.options",
    "XGBModel": "search.model.cost_models",
    "build": "backends.build",
    "compile": "compiler.compile",
    "extract_tasks": "compiler.extract",
    "load": "compiler.network",
    "load_best_record": "records.best",
    "load_records": "records.reader",
    "lower": "backends.build",
    "register_workload": "tuning.workloads",
    "save_records": "records.writer",
}
__all__ = sorted([*_HOMES, "networks", "te"])
_OF_TVM = {
    "LocalRPCMeasureContext": "Pass a LocalRunner, with the same timing arguments, in place of its runner.",
    "ComputeDAG create_task make_workload_key": "Use SearchTask(func, args), with its compute_dag and workload_key.",
    "auto_schedule": "Use SearchTask.tune, and then apply_best.",
    "LayoutRewriteOption": "Leave it out. Arrays keep their declared layout, and Kernel.bind packs constants once.",
    "ApplyHistoryBestOrSample DispatchContext": "Use ApplyHistoryBest. Other tasks get a default schedule.",
    "RecordReader MeasureInput MeasureResult": "Use load_records.",
    "EmptyPolicy": "Use SketchPolicy.",
    "register_task_input_check_func": "Name the placeholders, and pass task_inputs= to SearchTask.",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        from autosched.spellings import missing

        raise missing("autosched", name, _OF_TVM)
    module = importlib.import_module(f"autosched.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
