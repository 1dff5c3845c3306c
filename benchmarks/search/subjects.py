"""What is tuned: a case of the operator benchmark, or a built-in network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched import networks
from autosched.runtime.network.executor import made_up_inputs
from autosched.schedule.schedule import Schedule
from autosched.te.evaluate import evaluate
from benchmarks.engines import relative_error
from benchmarks.limits import target_text
from benchmarks.operators.loading import TOLERANCE, inputs_of, task_of
from benchmarks.operators.suite import CASES

Call = Callable[[], object]


def _resnet18_of_any_size() -> Any:
    model = networks.resnet18()
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        dim.dim_param = name
    return model


NETWORKS: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    **{name: (getattr(networks, name), {}) for name in ("mobilenet", "mobilenet_v2", "resnet18", "resnet50")},
    "bert_int8": (partial(networks.bert, layers=2), {"precision": "int8"}),
    "resnet18_open": (_resnet18_of_any_size, {"typical": {"height": 224, "width": 224}}),
}
"""How each is made, and compiled. MobileNetV2's blocks are chains, in which the search decides what is fused."""


@dataclass(frozen=True)
class Operator:
    name: str
    threads: int

    def tasks(self) -> tuple[list[autosched.SearchTask], list[int]]:
        return [self.task], [1]

    @cached_property
    def task(self) -> autosched.SearchTask:
        return task_of(CASES[self.name], self.threads)

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """The inputs, and then room for the output. All winners share them, so that addresses do not decide."""
        inputs, shape = inputs_of(CASES[self.name]), self.task.compute_dag.args[-1].shape
        room = np.zeros(int(np.prod(shape)) + 16, np.float32)
        return [*inputs, room[-room.ctypes.data % 64 // 4 :][: len(room) - 16].reshape(shape)]

    @cached_property
    def reference(self) -> np.ndarray:
        return evaluate(self.task.compute_dag, self.arrays[:-1])[0]

    def winner(self, records: Path) -> Call:
        return self.call(self.task.apply_best(records)[0])

    def call(self, schedule: Schedule) -> Call:
        """The user's call of a checked kernel."""
        args = self.task.compute_dag.args
        constants = {arg.label: x for arg, x in zip(args, self.arrays) if arg.role == "constant"}
        variables = [x for arg, x in zip(args, self.arrays) if arg.role != "constant"]
        bound = autosched.build(schedule, args, self.task.target).bind(**constants)
        variables[-1].fill(np.nan)
        bound(*variables)
        assert relative_error(variables[-1:], [self.reference]) <= TOLERANCE, f"{self.name} is wrong with\n{schedule}"
        return lambda: bound(*variables)


@dataclass(frozen=True)
class Network:
    name: str
    threads: int

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        make, settings = NETWORKS[self.name]
        return {"model": make(), "target": target_text(self.threads), **settings}

    def tasks(self) -> tuple[list[autosched.SearchTask], list[float]]:
        return autosched.extract_tasks(**self._arguments)

    def winner(self, records: Path) -> Call:
        net = autosched.compile(**self._arguments, records=records, cache=False)
        inputs = made_up_inputs(net)
        return lambda: net.run(inputs)


Subject = Operator | Network


def subject(name: str, threads: int) -> Subject:
    return Network(name, threads) if name in NETWORKS else Operator(name, threads)
