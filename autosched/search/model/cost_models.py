"""The cost models that guide the search. XGBoost trains in a child: its OpenMP runtime clashes with others."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from autosched.arguments import whole_number
from autosched.backends.backend import BACKENDS, CPU, Backend, backend_of
from autosched.errors import ArgumentError, AutoschedError
from autosched.files import OutputError, checked_path, write_output
from autosched.process.failures import Killed, StartFailed, WorkerError
from autosched.process.worker import Worker
from autosched.records.paths import FileName
from autosched.records.reader import load_records
from autosched.search.model.prior import prior
from autosched.search.model.samples import comparable
from autosched.spellings import also_takes
from cost_model import Batch, chance
from cost_model.batch import Floats
from cost_model.forest import Forest, ModelFileError
from cost_model.recipe import Recipe
from cost_model.samples import Samples

LEAST_SAMPLES = 16
MOST_STATEMENTS = 16_000
"""Older, slower programs are thinned out beyond this, so that memory and training time stay flat."""
SHARED = Recipe(trees=60, leaves=8, rate=0.15, shrinkage=25, least_weight=2, feature_share=0.3)
"""Cautious: what holds for a few tasks seldom holds for the next."""
OWN = Recipe(trees=40, leaves=8, rate=0.2, least_gain=0.0005, feature_share=0.3, bins=24, focus=2)
"""Small steps on few features each spread what a few samples say over all that could explain it."""
_SHARED_GROWTH, _OWN_GROWTH = 0.25, 0.1
"""The share of new samples at which trees are trained again."""
_TIMEOUT = 120.0
_MOST_CRASHES = 3
_MOST_KILLS = 6


class CostModelError(AutoschedError):
    """A cost model's file cannot be read or written."""


class ModelWarning(UserWarning):
    """Tuning goes on with a cost model that learns no more."""


@dataclass
class _TaskData:
    """One task's samples and trees."""

    groups: dict[Hashable, Samples] = field(default_factory=dict)
    """The samples of this run, and those of each setting in record files. Their baseline is the prior's prediction."""
    new_to_shared: int = 0
    """How many samples the shared trees have not seen."""
    own: Forest | None = None
    """What the task's own trees add to the shared ones."""
    new_to_own: int = 0
    """How many samples its own trees have not seen."""

    @property
    def count(self) -> int:
        return sum(map(len, self.groups.values()))

    @property
    def wants_training(self) -> bool:
        return self.count >= LEAST_SAMPLES and (self.own is None or self.new_to_own >= _OWN_GROWTH * self.count)


class XGBModel:
    """Learns from measurements how the shipped prior errs. One model can serve many tasks.

    Shared trees learn from all tasks, now and then. After nearly every round a task's own trees learn the rest from its
    samples alone, which takes as long in a large network as for one operator.

    Training happens inside `predict` and `save`, so none of it overlaps a timing. The samples and the trees stay in
    this process as plain data, and nothing is lost with the child.
    """

    @also_takes(
        "verbose_eval",
        "num_warmup_sample",
        "seed",
        "model_file",
        "adaptive_training",
        refused={"model_file": "Call its save(path) after tuning."},
    )
    def __init__(self, *, seed: int | None = None) -> None:
        self._seed = (checked_seed(seed) or 0) % 2**31
        self._trainer = Worker("cost model's trainer", preload=["cost_model.boosted"])
        self._backend: Backend | None = None
        self._prior, self._shared = prior(CPU), Forest()
        self._tasks: dict[str, _TaskData] = {}
        self._latest: tuple[Forest | None, Forest] | None = None
        """A task's own trees, and their sum with the others. Its tables are too large to keep for every task."""
        self._crashes = 0
        self._given_up = False

    def serve(self, backend: Backend) -> None:
        """Its first use decides whose features it reads."""
        if self._backend is None and (backend is CPU or not self._tasks):
            self._backend, self._prior, self._latest = backend, prior(backend), None
        if backend is not self._backend:
            raise ArgumentError(
                f"This cost model is for a {(self._backend or CPU).name}, not for a {backend.name}. Tune the two kinds "
                "of target one after the other, each with a model and a record file of its own."
            )

    def update(self, batch: Batch, seconds: ArrayLike, task_key: str) -> None:
        """Add measured programs of one task; `seconds` is infinite for a failure."""
        self._add(Samples.of(batch, seconds), task_key, None)

    def predict(self, batch: Batch, task_key: str | None = None) -> Floats:
        """Each program's seconds. With `task_key`, what was measured of that task counts most."""
        new_samples = sum(known.new_to_shared for key, known in self._tasks.items() if key != task_key)
        if new_samples >= max(LEAST_SAMPLES, _SHARED_GROWTH * sum(known.count for known in self._tasks.values())):
            self._train_shared()
        known = None if task_key is None else self._tasks.get(task_key)
        if known and known.wants_training:
            groups = [replace(each, batch=self._shared.corrected(each.batch)) for each in known.groups.values()]
            known.own, known.new_to_own = self._fit(groups, OWN) or Forest(), 0
        return self._forest(known.own if known else None).predict(batch)

    def update_from_file(self, file_name: FileName, n_lines: int | None = None) -> None:
        """Learn from the trials in a record file: all, or the first `n_lines`."""
        for trials in comparable(load_records(file_name)[: whole_number("n_lines", n_lines, 0)], os.fspath(file_name)):
            self.serve(backend_of(trials.hardware))
            self._add(trials.samples, trials.task.key, trials.setting)

    def save(self, file_name: FileName) -> None:
        if any(known.new_to_shared for known in self._tasks.values()):
            self._train_shared()
        _save(self._forest(None), self._backend or CPU, file_name)

    def load(self, file_name: FileName) -> None:
        """Predict with a saved model. Training continues from it."""
        forest, backend = _load(file_name)
        self.serve(backend)
        self._start_from(forest)

    def start(self) -> None:
        """Let the child import XGBoost while the first schedules are being found."""
        with contextlib.suppress(WorkerError):  # `_fit` meets the same failure, and reports it
            self._trainer.start()

    def close(self) -> None:
        """End the child. The model stays usable."""
        self._trainer.close()

    def _add(self, samples: Samples, task_key: str, group: Hashable) -> None:
        new = replace(samples, batch=self._prior.corrected(samples.batch))
        known = self._tasks.setdefault(task_key, _TaskData())
        known.groups[group] = known.groups[group] + new if group in known.groups else new
        known.new_to_shared += len(new)
        known.new_to_own += len(new)
        while sum(map(_statements, self._all_samples())) > MOST_STATEMENTS:
            places = ((known.groups, group) for known in self._tasks.values() for group in known.groups)
            groups, group = max(places, key=lambda place: _statements(place[0][place[1]]))
            groups[group] = groups[group].thinned(len(groups[group]) * 3 // 4)

    def _all_samples(self) -> list[Samples]:
        return [samples for known in self._tasks.values() for samples in known.groups.values()]

    def _start_from(self, forest: Forest) -> None:
        """Replace the prior, and forget what was learnt on top of it."""
        for key, known in self._tasks.items():
            for group, samples in known.groups.items():
                analytic = replace(samples.batch, baseline=samples.batch.baseline / self._prior.factors(samples.batch))
                known.groups[group] = replace(samples, batch=forest.corrected(analytic))
            self._tasks[key] = _TaskData(known.groups, known.count)
        self._prior, self._shared, self._latest = forest, Forest(), None

    def _forest(self, own: Forest | None) -> Forest:
        if self._latest is None or self._latest[0] is not own:
            learnt = self._shared + own if own else self._shared
            self._latest = own, self._prior if learnt == Forest() else self._prior + learnt
        return self._latest[1]

    def _train_shared(self) -> None:
        if shared := self._fit(self._all_samples(), SHARED):
            self._shared, self._latest = shared, None
            self._tasks = {key: _TaskData(known.groups) for key, known in self._tasks.items()}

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
                if isinstance(failure, StartFailed) or self._crashes >= _MOST_CRASHES or kills >= _MOST_KILLS:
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
        self._generator = np.random.default_rng(checked_seed(seed))

    def update(self, batch: Batch, seconds: ArrayLike, task_key: str) -> None:
        pass

    def predict(self, batch: Batch, task_key: str | None = None) -> Floats:
        return chance.predict(self._generator, batch)

    def update_from_file(self, file_name: FileName, n_lines: int | None = None) -> None:
        """Only checks the file."""
        load_records(file_name)

    def save(self, file_name: FileName) -> None:
        """Writes an untrained model."""
        _save(Forest(), CPU, file_name)

    def load(self, file_name: FileName) -> None:
        """Only checks the file."""
        _load(file_name)

    def close(self) -> None:
        pass


def checked_seed(seed: int | None) -> int | None:
    return whole_number("seed", seed, 0)


def _statements(samples: Samples) -> int:
    return len(samples.batch.baseline)


def _save(forest: Forest, backend: Backend, file_name: FileName) -> None:
    data = forest.to_bytes(backend.feature_names, schema=backend.feature_version)
    try:
        write_output(checked_path(file_name, "a cost model"), [data])
    except OutputError as error:
        raise CostModelError(f"cannot save the cost model. {error}") from None


def _load(file_name: FileName) -> tuple[Forest, Backend]:
    file_name, reasons = checked_path(file_name, "a cost model"), []
    for backend in BACKENDS:
        try:
            return Forest.load(file_name, backend.feature_names, schema=backend.feature_version), backend
        except (OSError, ModelFileError) as error:
            reasons.append(getattr(error, "strerror", None) or error)
    raise CostModelError(
        f"cannot load the cost model {os.fspath(file_name)}: {reasons[0]}. "
        "A new one can be trained from records, with XGBModel.update_from_file."
    )


def _train(tasks: Sequence[Samples], recipe: Recipe, seed: int) -> Forest:
    """Runs in the child, the only process that may import XGBoost."""
    from cost_model import boosted

    return boosted.train(tasks, recipe, seed)
