"""Search for fast CPU code for tensor operators and whole networks.

Names are imported on first use, so that worker processes and `autosched --help` pay only for what they touch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from autosched.version import __version__ as __version__

if TYPE_CHECKING:
    from autosched import networks, te
    from autosched.backends.build import build, lower
    from autosched.compiler.compile import compile
    from autosched.compiler.extract import extract_tasks
    from autosched.compiler.network import Network, load
    from autosched.errors import AutoschedError
    from autosched.measure.builder import LocalBuilder
    from autosched.measure.device.runner import DeviceRunner
    from autosched.measure.fleet.runner import RPCRunner
    from autosched.measure.runner import LocalRunner
    from autosched.records.best import ApplyHistoryBest, load_best_record
    from autosched.records.reader import load_records
    from autosched.records.writer import RecordToFile, save_records
    from autosched.runtime.kernel import Kernel
    from autosched.search.model.cost_models import RandomModel, XGBModel
    from autosched.search.policy.sketch_policy import SketchPolicy
    from autosched.search.space.custom import PreloadCustomSketchRule
    from autosched.target import HardwareParams, Target
    from autosched.tuning.options import TuningOptions
    from autosched.tuning.resume import PreloadMeasuredStates
    from autosched.tuning.scheduler import TaskScheduler
    from autosched.tuning.task import SearchTask
    from autosched.tuning.workloads import register_workload

__all__ = [
    "ApplyHistoryBest",
    "AutoschedError",
    "DeviceRunner",
    "HardwareParams",
    "Kernel",
    "LocalBuilder",
    "LocalRunner",
    "Network",
    "PreloadCustomSketchRule",
    "PreloadMeasuredStates",
    "RPCRunner",
    "RandomModel",
    "RecordToFile",
    "SearchTask",
    "SketchPolicy",
    "Target",
    "TaskScheduler",
    "TuningOptions",
    "XGBModel",
    "build",
    "compile",
    "extract_tasks",
    "load",
    "load_best_record",
    "load_records",
    "lower",
    "networks",
    "register_workload",
    "save_records",
    "te",
]

_HOMES = {
    "ApplyHistoryBest": "records.best",
    "AutoschedError": "errors",
    "DeviceRunner": "measure.device.runner",
    "HardwareParams": "target",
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


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'autosched' has no attribute {name!r}")
    module = importlib.import_module(f"autosched.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
