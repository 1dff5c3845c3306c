"""The limits of a tuning run, and what it measures with."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from autosched.arguments import objects_with, real_number, whole_number
from autosched.errors import ArgumentError
from autosched.measure.builder import LocalBuilder
from autosched.measure.runner import LocalRunner
from autosched.measure.trial import Runner


@dataclass
class TuningOptions:
    """A run stops at whichever limit comes first. With no limit at all, it stops when it no longer gains."""

    num_measure_trials: int | None = None
    """New trials in this call, over all tasks."""
    early_stopping: int | None = None
    """Stop after this many trials without an improvement. As in Ansor, -1 means never."""
    num_measures_per_round: int | None = None
    """By default 8 to 32, according to the budget."""
    verbose: int = 1
    builder: Any = "local"
    runner: Any = "local"
    measure_callbacks: Sequence[Any] | None = None
    _: KW_ONLY
    time_limit_s: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self.num_measure_trials = whole_number("num_measure_trials", self.num_measure_trials, 0)
        self.early_stopping = patience("early_stopping", self.early_stopping)
        self.num_measures_per_round = whole_number("num_measures_per_round", self.num_measures_per_round, 1)
        self.seed = whole_number("seed", self.seed, 0)
        if not isinstance(self.verbose, numbers.Integral):
            raise ArgumentError(f"verbose must be 0 (silent) or 1, not {self.verbose!r}.")
        if self.time_limit_s is not None:
            self.time_limit_s = real_number("time_limit_s", self.time_limit_s)
        self.builder = _local_or_given("builder", self.builder, LocalBuilder, LocalBuilder)
        self.runner = _local_or_given("runner", self.runner, LocalRunner, Runner)
        self.measure_callbacks = objects_with("measure_callbacks", self.measure_callbacks, "callback")


def patience(name: str, value: Any) -> int | None:
    return None if value == -1 else whole_number(name, value, 1)


def _local_or_given(name: str, value: Any, local: type, kind: type) -> Any:
    if value == "local":
        return local()
    if isinstance(value, type) or not isinstance(value, kind):
        raise ArgumentError(f'{name} must be "local" or an object such as {local.__name__}(), not {value!r}.')
    return value
