"""The cost model that ships with the package, trained on generated tasks by `python -m benchmarks.prior`."""

import warnings
from functools import cache
from pathlib import Path

from autosched.backends.cpu import features
from cost_model import Batch
from cost_model.batch import Floats
from cost_model.forest import Forest, ModelFileError

FILE = Path(__file__).with_name("prior.model")


@cache
def prior() -> Forest:
    """Untrained where the file does not fit the features, as it doesn't between a change to them and its training."""
    try:
        return Forest.load(FILE, features.NAMES, schema=features.SCHEMA_VERSION)
    except (OSError, ModelFileError) as error:
        warnings.warn(f"Schedules will be worse without the prior, {FILE}. Reinstall autosched: {error}", stacklevel=2)
        return Forest()


def predict(batch: Batch) -> Floats:
    """Each program's seconds."""
    return prior().predict(batch)
