"""The `options` of `torch.compile`, and compiling a graph with them."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from autosched.arguments import real_number
from autosched.compiler.compile import compile
from autosched.compiler.extract import extract_tasks
from autosched.compiler.network import Network
from autosched.errors import ArgumentError
from autosched.frontend.onnx.file import Model
from autosched.records.errors import RecordWarning
from autosched.records.paths import paths_of
from autosched.records.writer import RecordToFile
from autosched.target import HardwareParams, Target
from autosched.target.cores import usable_cores

_OF_THE_MODEL = ("exact", "precision", "typical", "operators")
_NAMES = (*_OF_THE_MODEL, "target", "records", "strict", "cache", "tune_s")


class Options:
    def __init__(self, given: Mapping[str, Any]) -> None:
        if unknown := [name for name in given if name not in _NAMES]:
            raise ArgumentError(f"autosched has no option {unknown[0]!r}. It takes {', '.join(_NAMES)}.")
        self._given, self.operators = given, given.get("operators") or {}
        self.narrows = given.get("precision") is not None
        self._tune_s = real_number("tune_s", given.get("tune_s") or 0)
        self._records = None if given.get("records") is None else paths_of(given["records"])
        self._target = target = Target.of(given.get("target"))
        if not (target.is_gpu or target.num_cores):
            self._target = Target.of(target, HardwareParams(num_cores=min(torch.get_num_threads(), usable_cores())))

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="autosched-")

    def compile(self, model: Model, params: Mapping[str, Any]) -> Network:
        settings = {name: self._given[name] for name in _OF_THE_MODEL if name in self._given}
        if isinstance(typical := settings.get("typical"), Mapping):  # A graph break hides the first inputs.
            names = {each.name for each in model.proto.graph.input}
            settings["typical"] = {name: each for name, each in typical.items() if name in names}
        records, cache = self._records, self._given.get("cache", True)
        with warnings.catch_warnings():
            if self._tune_s or records is None:
                warnings.simplefilter("ignore", RecordWarning)
            if self._tune_s:
                records = records or [os.path.join(self._scratch.name, "records.json")]
                tasks, weights = extract_tasks(model, params, self._target, **settings)
                self._tune(tasks, weights, records)
            strict = self._given.get("strict", False)
            return compile(model, params, self._target, records=records, strict=strict, cache=cache, **settings)

    def _tune(self, tasks: list[Any], weights: list[float], records: list[str]) -> None:
        """Unless every task has a record. The first file gets the new ones."""
        from autosched.records.best import best_schedules
        from autosched.tuning.options import TuningOptions
        from autosched.tuning.scheduler import TaskScheduler

        log = RecordToFile(records[0])
        if len(best_schedules(records, [each.task for each in tasks], self._target.hardware)) < len(tasks):
            limits = TuningOptions(time_limit_s=self._tune_s, measure_callbacks=[log])
            TaskScheduler(tasks, weights, load_log_file=records).tune(limits)
