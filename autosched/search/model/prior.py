"""The cost model that ships with a back end, and candidates in the form that a cost model takes."""

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np

from autosched.backends.backend import Backend, backend_of
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import by_sketch
from autosched.target import Setting
from cost_model import Batch
from cost_model.batch import Floats
from cost_model.forest import Forest, ModelFileError


@cache
def prior(backend: Backend) -> Forest:
    """Untrained where the file does not fit the features, as it doesn't between a change to them and its training."""
    file = backend.prior_file
    try:
        return Forest.load(file, backend.feature_names, schema=backend.feature_version)
    except (OSError, ModelFileError) as error:
        warnings.warn(f"Schedules will be worse without the prior, {file}. Reinstall autosched: {error}", stacklevel=2)
        return Forest()


def predict(backend: Backend, batch: Batch) -> Floats:
    """Each program's seconds."""
    return prior(backend).predict(batch)


def batch_of(features: np.ndarray, backend: Backend) -> Batch:
    """From [row, statement, feature]."""
    rows, statements, width = features.shape
    seconds = backend.feature(features, "cycles").ravel().astype(float) / backend.cycles_per_second
    return Batch(features.reshape(-1, width), np.repeat(np.arange(rows), statements), seconds, rows)


def batch_of_schedules(schedules: Sequence[Schedule], setting: Setting) -> Batch:
    backend, groups = backend_of(setting.hardware), by_sketch(schedules)
    matrices = [backend.features(sketch.nests(rows), setting) for sketch, (_, rows) in groups.items()]
    batch = Batch.concatenate([batch_of(each, backend) for each in matrices])
    numbers = np.concatenate([numbers for numbers, _ in groups.values()])
    return Batch(batch.features, numbers[batch.program], batch.baseline, batch.programs)
