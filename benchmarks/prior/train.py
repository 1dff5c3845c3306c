"""Training the prior. This process loads no other OpenMP runtime, so XGBoost runs in it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np

from autosched.backends.cpu import features, prior
from autosched.backends.cpu.estimate import crossing
from autosched.files import write_output
from autosched.records.record import ErrorNo, Record
from autosched.search.model.samples import Trials, comparable
from benchmarks.prior import store
from benchmarks.prior.tasks import benchmark_keys, index_of
from cost_model.forest import Forest
from cost_model.recipe import Recipe

RECIPE = Recipe(
    trees=320,
    leaves=32,
    rate=0.11,
    least_gain=0.0003,
    shrinkage=3,
    least_weight=1,
    feature_share=0.3,
    bins=128,
    centring=0.99,
    focus=0.5,
    outlier=0.1,
)
_LEAST_TRIALS = 8
_FIRST_WITH_NEIGHBOURS = 1393
"""The draws before this one were timed alone, so their estimates must leave out what arguments cost to pass on."""
_MOST_BYTES = 2_000_000
# Other failures are bugs or accidents, and say nothing about the speed of similar programs.
_TELLING = (ErrorNo.NO_ERROR, ErrorNo.BUILD_TIMEOUT, ErrorNo.RUN_TIMEOUT)


def load(folder: Path) -> list[Trials]:
    records = store.load(folder)
    with patch.object(crossing, "passed_on", lambda *_: []):
        tasks = rankable((x for x in records if index_of(x[0].task) < _FIRST_WITH_NEIGHBOURS), str(folder))
    tasks += rankable((x for x in records if index_of(x[0].task) >= _FIRST_WITH_NEIGHBOURS), str(folder))
    if not tasks:
        raise SystemExit(f"There are no records in {folder}: collect some first.")
    return tasks


def rankable(records: Iterable[Record], source: str) -> list[Trials]:
    groups = comparable((record for record in records if record[1].error_no in _TELLING), source)
    return [each for each in groups if np.isfinite(each.samples.seconds).sum() >= _LEAST_TRIALS]


def fit(tasks: Sequence[Trials]) -> Forest:
    from cost_model import boosted

    return boosted.train([each.samples for each in tasks], RECIPE)


def train(folder: Path, model_files: Iterable[Path], output: Path = prior.FILE) -> None:
    tasks, forbidden = load(folder), benchmark_keys(model_files)
    leaked = [each.task.desc for each in tasks if each.task.key in forbidden]
    assert not leaked, f"these tasks are also in a benchmark: {leaked}"
    write_output(str(output), [fit(tasks).to_bytes(features.NAMES, schema=features.SCHEMA_VERSION)])
    size = output.stat().st_size
    assert size < _MOST_BYTES
    trials = sum(len(each.samples) for each in tasks)
    print(f"Wrote {output}: {size // 1000} kB, from {trials} trials of {len(tasks)} tasks.")
