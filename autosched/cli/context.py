"""What the shared flags describe: a model at some shapes, a target, and a record file."""

from __future__ import annotations

import importlib
import os
import signal
import threading
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import autosched
from autosched.cli.feed import Feed
from autosched.cli.machines import runner_of
from autosched.cli.scripts import run_script
from autosched.errors import ArgumentError
from autosched.measure.trial import RemoteRunner
from autosched.progress.display import open_display
from autosched.progress.text import connecting
from autosched.records.paths import path_of
from autosched.target import HardwareParams, Target

if TYPE_CHECKING:
    import numpy as np

    from autosched.compiler.network import Network
    from autosched.graph.plan import ExecutionPlan
    from autosched.runtime.network.executor import Inputs
    from autosched.tuning.task import SearchTask


class ModelContext:
    def __init__(self, options: Namespace) -> None:
        self.name: str = options.model
        self.target = Target.of(options.target, HardwareParams(num_cores=options.threads))
        self.shapes = dict(options.shape)
        if len(self.shapes) < len(options.shape):
            raise ArgumentError("--shape gives one name twice. For several sizes write NAME=16,32.")
        self.typical = dict(options.typical)
        if len(self.typical) < len(options.typical):
            raise ArgumentError("--typical gives one name twice. For several sizes write NAME=16,64.")
        self.exact: bool = options.exact
        self.precision: str | None = options.precision
        if len({each[:1] for each in options.state}) < len(options.state) or (
            () in options.state and options.state[1:]
        ):
            raise ArgumentError("--state takes auto alone, or each input once.")
        self.state = "auto" if () in options.state else dict(options.state)
        self.model = _model(self.name)
        self.operators = options.operators and run_script("--operators", options.operators).get("operators")
        if options.operators and not self.operators:
            raise ArgumentError(f"--operators {options.operators} does not fill a dictionary called `operators`.")
        self.feed = Feed(getattr(options, "inputs", None))
        self.runner = runner_of(options, getattr(options, "timeout", 10))
        self.is_remote = isinstance(self.runner, RemoteRunner)
        if self.is_remote:
            open_display(not getattr(options, "quiet", False)).say(connecting(self.runner))
            with closing(self.runner):
                self.target = self.target.on(self.runner.machine())
        self.records: str = path_of(options.records or f"{Path(self.name).stem}.autosched.json")
        self._records_were_named = options.records is not None

    @property
    def known_records(self) -> list[str]:
        """The default file need not exist; one that was asked for must."""
        return [self.records] if self._records_were_named or os.path.exists(self.records) else []

    def tasks(self) -> tuple[list[SearchTask], Sequence[float]]:
        from autosched.compiler.extract import tasks_of

        return tasks_of(self._plans, self.target)

    @cached_property
    def _plans(self) -> list[ExecutionPlan]:
        return self._plans_in(self.precision)

    def _plans_in(self, precision: str | None) -> list[ExecutionPlan]:
        """Without --typical, for the sizes that the record file remembers."""
        from autosched.compiler.sizes import plans_of
        from autosched.frontend.load import graphs

        found = graphs(self.model, None, self.shapes, None, state=self.state, operators=self.operators)
        return plans_of(found, self.exact, precision, self.typical, [self.records] * os.path.exists(self.records))

    def compile(self, records: list[str], tasks: Sequence[SearchTask] = ()) -> Network:
        """The default schedules that `tasks` have found are not searched for again."""
        return self._compiled(self._plans, records, tasks)

    def _compiled(self, plans: list[ExecutionPlan], records: list[str], tasks: Sequence[SearchTask] = ()) -> Network:
        from autosched.compiler.compile import builders
        from autosched.compiler.pipeline import compile_plans

        with builders() as children:
            return compile_plans(self.target, plans, records, children, known=[task.default_search for task in tasks])

    def outputs_as_given(self, inputs: Inputs) -> Sequence[np.ndarray] | None:
        """With --precision: those of the model without it."""
        from autosched.runtime.network.remote import run_remote

        if self.precision is None:
            return None
        with warnings.catch_warnings(action="ignore"):  # It would warn that there are no records.
            net = self._compiled(self._plans_in(None), [])
        if self.is_remote:
            return run_remote(net, self.runner, None if self.feed.given is None else inputs)[1].outputs
        return self.feed.for_local_run(net)[0].run(inputs)

    def describe(self, net: Network | None = None) -> dict[str, Any]:
        hardware = net._image.hardware if net else self.target.hardware
        return {"model": self.name, "machine": str(hardware), "records": self.records}


def _import_onnx() -> None:
    """Python's signal handler cannot run while its extensions load, for seconds, so Ctrl-C kills at once."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            importlib.import_module("onnx")
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _model(name: str) -> Any:
    _import_onnx()
    if os.path.isfile(name):
        return name
    built_in = autosched.networks.__all__
    if name in built_in:
        return getattr(autosched.networks, name)()
    if os.path.exists(name) and not os.path.isdir(name):  # a pipe, which can be read only once
        from autosched.frontend.onnx.file import read

        return read(name)
    raise ArgumentError(f"{name} is neither a file nor a built-in network ({', '.join(built_in)}).")
