"""The cost models that guide the search. XGBoost trains in a child: its OpenMP runtime clashes with other libraries'."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from autosched.errors import AutoschedError, ScheduleError
from autosched.process.failures import Killed, StartFailed, WorkerError
from autosched.process.worker import Worker
from autosched.records.errors import notify
from autosched.records.machine import by_task_and_machine
from autosched.records.reader import FileName, load_records
from autosched.records.record import Record
from autosched.schedule.schedule import Schedule
from autosched.search import features
from autosched.search.prior import prior
from cost_model import Batch, chance
from cost_model.batch import Floats
from cost_model.forest import Forest, ModelFileError
from cost_model.recipe import Recipe
from cost_model.samples import Samples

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
    """Tuning goes on with a cost model that learns no more."""


class XGBModel:
    """Learns from measurements how the shipped prior errs. One model can serve many tasks.

    Training happens inside `predict` and `save`, so none of it overlaps a timing. The samples and the trees stay in
    this process as plain data, and nothing is lost with the child.
    """

    def __init__(self, *, seed: int | None = None) -> None:
        self._seed = (seed or 0) % 2**31
        self._trainer = Worker("cost model's trainer", preload=["cost_model.boosted"])
        self._prior = self._forest = prior()
        self._samples: dict[str, Samples] = {}
        """With the prior's predictions as their baselines."""
        self._untrained: Counter[str] = Counter()
        self._crashes = 0
        self._given_up = False

    def update(self, batch: Batch, seconds: ArrayLike, task_key: str) -> None:
        """Add measured programs of one task; `seconds` is infinite for a failure."""
        new = Samples.of(self._prior.corrected(batch), seconds)
        self._samples[task_key] = self._samples[task_key] + new if task_key in self._samples else new
        self._untrained[task_key] += len(new)
        while sum(map(_statements, self._samples.values())) > MOST_STATEMENTS:
            key = max(self._samples, key=lambda key: _statements(self._samples[key]))
            self._samples[key] = self._samples[key].thinned(len(self._samples[key]) * 3 // 4)

    def predict(self, batch: Batch, task_key: str | None = None) -> Floats:
        """Each program's seconds. With `task_key`, news of other tasks alone does not soon cause a training."""
        if self._is_stale(task_key):
            self._train()
        return self._forest.predict(batch)

    def update_from_file(self, file_name: FileName) -> None:
        """Learn from all the trials in a record file."""
        for name, samples in samples_of(load_records(file_name), os.fspath(file_name)).items():
            self.update(samples.batch, samples.seconds, name)

    def save(self, file_name: FileName) -> None:
        if self._untrained.total():
            self._train()
        _save(self._forest, file_name)

    def load(self, file_name: FileName) -> None:
        """Predict with a saved model. Training continues from it."""
        self._start_from(_load(file_name))

    def close(self) -> None:
        """End the child. The model stays usable."""
        self._trainer.close()

    def _start_from(self, forest: Forest) -> None:
        """Replace the prior; with `Forest()`, only the analytic estimate is left to correct."""
        for key, samples in self._samples.items():
            analytic = replace(samples.batch, baseline=samples.batch.baseline / self._prior.factors(samples.batch))
            self._samples[key] = replace(samples, batch=forest.corrected(analytic))
        self._prior = self._forest = forest
        self._untrained = Counter({key: len(samples) for key, samples in self._samples.items()})

    def _is_stale(self, task_key: str | None) -> bool:
        total = sum(map(len, self._samples.values()))
        if total < LEAST_SAMPLES:
            return False
        keys = self._samples.keys() if task_key is None else self._samples.keys() & {task_key}
        grown = (self._untrained[key] >= max(4, _GROWTH * len(self._samples[key])) for key in keys)
        return any(grown) or self._untrained.total() >= total / 2

    def _train(self) -> None:
        if correction := self._fit(list(self._samples.values()), Recipe()):
            self._forest = self._prior + correction
            self._untrained.clear()

    def _fit(self, tasks: Sequence[Samples], recipe: Recipe) -> Forest | None:
        """The child's answer, if need be from a new child; or `None` once it has been given up."""
        kills = 0
        while not self._given_up:
            try:
                answer = self._trainer.call(_train, tasks, recipe, self._seed, timeout=_TIMEOUT)
            except WorkerError as failure:
                self._trainer.close()
                kills += isinstance(failure, Killed)
                self._crashes += not isinstance(failure, Killed)
                if isinstance(failure, StartFailed) or self._crashes >= _CRASHES_BORNE or kills >= _KILLS_BORNE:
                    self._give_up(failure)
            else:
                self._crashes = 0
                return answer
        return None

    def _give_up(self, failure: WorkerError) -> None:
        self._given_up = True
        warnings.warn(
            "The cost model cannot learn from this run, so tuning will need more trials. Check that `import xgboost` "
            f"works (on macOS it needs `brew install libomp`). The cause: {failure}",
            ModelWarning,
            stacklevel=5,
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


def samples_of(records: Iterable[Record], source: str) -> dict[str, Samples]:
    """The trials in groups whose times can be compared: of one task, on one machine, in networks of one size."""
    groups: dict[tuple[str, features.Setting], list[tuple[Schedule, float]]] = {}
    stale = 0
    for key, machines in by_task_and_machine(records).items():
        for machine, trials in machines.items():
            for inp, res in trials:
                try:
                    trial = inp.state, res.seconds
                except ScheduleError:
                    stale += 1
                else:
                    setting = features.Setting(inp.hardware, inp.weight_bytes)
                    groups.setdefault((f"{key} {machine} {inp.weight_bytes}", setting), []).append(trial)
    if stale:
        notify(f"{source}: skipped {stale:,} records whose schedules no longer apply.")
    samples: dict[str, Samples] = {}
    for (name, setting), group in groups.items():
        schedules, seconds = zip(*group)
        new = Samples.of(features.of_schedules(schedules, setting), seconds)
        samples[name] = samples[name] + new if name in samples else new
    return samples


def _statements(samples: Samples) -> int:
    return len(samples.batch.baseline)


def _save(forest: Forest, file_name: FileName) -> None:
    try:
        forest.save(file_name, features.NAMES, schema=features.SCHEMA_VERSION)
    except OSError as error:
        raise ModelError(
            f"cannot save the cost model to {os.fspath(file_name)}: {error.strerror or error}. "
            "Name a writable file in a folder that exists and has room."
        ) from None


def _load(file_name: FileName) -> Forest:
    try:
        return Forest.load(file_name, features.NAMES, schema=features.SCHEMA_VERSION)
    except (OSError, ModelFileError) as error:
        raise ModelError(
            f"cannot load the cost model {os.fspath(file_name)}: {getattr(error, 'strerror', None) or error}. "
            "A new one can be trained from records, with XGBModel.update_from_file."
        ) from None


def _train(tasks: Sequence[Samples], recipe: Recipe, seed: int) -> Forest:
    """Runs in the child, the only process that may import XGBoost."""
    from cost_model import boosted

    return boosted.train(tasks, recipe, seed)
