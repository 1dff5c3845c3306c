"""The cost models that guide the search. XGBoost runs in a child: its OpenMP runtime clashes with other libraries'."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from autosched.errors import AutoschedError, ScheduleError
from autosched.process.failures import Killed, StartFailed, WorkerError
from autosched.process.worker import Worker
from autosched.records.errors import notify
from autosched.records.machine import by_task_and_machine
from autosched.records.reader import FileName, load_records
from autosched.search import features
from cost_model import Batch, chance
from cost_model.batch import Floats
from cost_model.forest import Forest, ModelFileError
from cost_model.samples import Samples

T = TypeVar("T")

LEAST_SAMPLES = 16
MOST_STATEMENTS = 16_000
"""Older, slower programs are thinned out beyond this, so that memory and training time stay flat."""
_GROWTH = 0.15
_TIMEOUT = 120.0
_CRASHES_BORNE = 3
_KILLS_BORNE = 6


class ModelError(AutoschedError):
    """A cost model's file cannot be read or written."""


class ModelWarning(UserWarning):
    """Tuning goes on without the learned cost model."""


class XGBModel:
    """Learns from measurements how the search's analytic estimates err. One model can serve many tasks.

    All work happens inside `predict` and `save`, so none of it overlaps a timing. The samples and the trees stay in
    this process as plain data, and nothing is lost with the child.
    """

    def __init__(self, *, seed: int | None = None) -> None:
        self._seed = (seed or 0) % 2**31
        self._trainer = Worker("cost model's trainer", preload=["cost_model.boosted"])
        self._prior = self._forest = Forest()
        self._samples: dict[str, Samples] = {}
        self._untrained: Counter[str] = Counter()
        self._crashes = 0
        self._given_up = False

    def update(self, batch: Batch, seconds: ArrayLike, task_key: str) -> None:
        """Add measured programs of one task; `seconds` is infinite for a failure."""
        new = Samples.of(batch, seconds)
        self._samples[task_key] = self._samples[task_key] + new if task_key in self._samples else new
        self._untrained[task_key] += len(new)
        while sum(map(_statements, self._samples.values())) > MOST_STATEMENTS:
            key = max(self._samples, key=lambda key: _statements(self._samples[key]))
            self._samples[key] = self._samples[key].thinned(len(self._samples[key]) * 3 // 4)

    def predict(self, batch: Batch, task_key: str | None = None) -> Floats:
        """Each program's seconds. With `task_key`, news of other tasks alone does not soon cause a training."""
        if self._is_stale(task_key):
            self._train()
        predicted = self._call(_predict, self._forest, batch) if self._forest.boosters and batch.programs else None
        return batch.total(batch.baseline) if predicted is None else predicted

    def update_from_file(self, file_name: FileName) -> None:
        """Learn from all the trials in a record file."""
        stale = 0
        for key, machines in by_task_and_machine(load_records(file_name)).items():
            for machine, records in machines.items():
                schedules, seconds = [], []
                for inp, res in records:
                    try:
                        schedules.append(inp.state)
                        seconds.append(res.seconds)
                    except ScheduleError:
                        stale += 1
                if schedules:
                    self.update(features.of_schedules(schedules, records[0][0].hardware), seconds, f"{key} {machine}")
        if stale:
            notify(f"{os.fspath(file_name)}: skipped {stale:,} records whose schedules no longer apply.")

    def save(self, file_name: FileName) -> None:
        if self._untrained.total():
            self._train()
        _save(self._forest, file_name)

    def load(self, file_name: FileName) -> None:
        """Predict with a saved model. Training continues from it."""
        self._prior = self._forest = _load(file_name)
        self._untrained = Counter({key: len(samples) for key, samples in self._samples.items()})

    def close(self) -> None:
        """End the child. The model stays usable."""
        self._trainer.close()

    def _is_stale(self, task_key: str | None) -> bool:
        total = sum(map(len, self._samples.values()))
        if total < LEAST_SAMPLES:
            return False
        keys = self._samples.keys() if task_key is None else self._samples.keys() & {task_key}
        grown = (self._untrained[key] >= max(4, _GROWTH * len(self._samples[key])) for key in keys)
        return any(grown) or self._untrained.total() >= total / 2

    def _train(self) -> None:
        if forest := self._call(_train, self._prior, list(self._samples.values()), self._seed):
            self._forest = forest
            self._untrained.clear()

    def _call(self, function: Callable[..., T], *args: object) -> T | None:
        """The child's answer, if need be from a new child; or `None` once it has been given up."""
        kills = 0
        while not self._given_up:
            try:
                answer = self._trainer.call(function, *args, timeout=_TIMEOUT)
            except WorkerError as failure:
                self._trainer.close()
                kills += isinstance(failure, Killed)
                self._crashes += not isinstance(failure, Killed)
                if isinstance(failure, StartFailed) or self._crashes >= _CRASHES_BORNE or kills >= _KILLS_BORNE:
                    self._give_up(failure)
            else:
                if function is _train:
                    self._crashes = 0
                return answer
        return None

    def _give_up(self, failure: WorkerError) -> None:
        self._given_up = True
        warnings.warn(
            "Tuning goes on without the learned cost model, and will need more trials. Check that `import xgboost` "
            f"works (on macOS it needs `brew install libomp`). The cause: {failure}",
            ModelWarning,
            stacklevel=4,
        )


class RandomModel:
    """Ranks programs at random and learns nothing: what a learned model must beat."""

    def __init__(self, *, seed: int | None = None) -> None:
        self._generator = np.random.default_rng(seed)

    def update(self, batch: Batch, seconds: ArrayLike, task_key: str) -> None:
        pass

    def predict(self, batch: Batch, task_key: str | None = None) -> Floats:
        return chance.predict(self._generator, batch)

    def update_from_file(self, file_name: FileName) -> None:
        """Only checks the file."""
        load_records(file_name)

    def save(self, file_name: FileName) -> None:
        """Writes an untrained model."""
        _save(Forest(), file_name)

    def load(self, file_name: FileName) -> None:
        """Only checks the file."""
        _load(file_name)

    def close(self) -> None:
        pass


def _statements(samples: Samples) -> int:
    return len(samples.batch.baseline)


def _save(forest: Forest, file_name: FileName) -> None:
    try:
        forest.save(file_name, schema=features.SCHEMA_VERSION)
    except OSError as error:
        raise ModelError(
            f"cannot save the cost model to {os.fspath(file_name)}: {error.strerror or error}. "
            "Name a writable file in a folder that exists and has room."
        ) from None


def _load(file_name: FileName) -> Forest:
    try:
        return Forest.load(file_name, schema=features.SCHEMA_VERSION)
    except (OSError, ModelFileError) as error:
        raise ModelError(
            f"cannot load the cost model {os.fspath(file_name)}: {getattr(error, 'strerror', None) or error}. "
            "A new one can be trained from records, with XGBModel.update_from_file."
        ) from None


# These two run in the child, the only process that may import XGBoost.


def _train(prior: Forest, tasks: Sequence[Samples], seed: int) -> Forest:
    from cost_model import boosted

    return boosted.train(tasks, prior, seed=seed)


def _predict(forest: Forest, batch: Batch) -> Floats:
    from cost_model import boosted

    return boosted.predict(forest, batch)
