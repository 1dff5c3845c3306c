"""Gradient-boosted trees that score each statement; a program's time is the sum over its statements.

    predicted = Σ baseline(s) · exp(trees(features(s)))        loss = weight · (log predicted − log measured)² / 2

Times add, so the sum is taken in seconds. Errors are relative, so the loss is taken in logarithms. The trees learn
only what the baseline gets wrong, which is why a few dozen samples are already of use.
"""

import functools
from collections.abc import Sequence

import numpy as np
import xgboost
from numpy.typing import NDArray

from cost_model.batch import Batch, Floats
from cost_model.forest import Forest
from cost_model.samples import Samples, training_set

ROUNDS = 50
_BINS = 48
_PARAMETERS = {
    "tree_method": "hist",
    "max_bin": _BINS,
    "max_depth": 5,
    "eta": 0.3,
    "gamma": 0.004,
    "lambda": 1.0,
    "min_child_weight": 0.3,
    "colsample_bytree": 0.8,
    "base_score": 0.0,
    "disable_default_eval_metric": True,
    "nthread": 1,
    "verbosity": 0,
}


def train(tasks: Sequence[Samples], prior: Forest | None = None, *, rounds: int = ROUNDS, seed: int = 0) -> Forest:
    """Fit the samples, starting from what `prior` predicts. The same arguments give the same model."""
    prior = prior or Forest()
    batch, labels, weights = training_set(tasks)
    if not batch.programs:
        return prior
    start = _statement_seconds(prior, batch)
    shift = float(np.average(labels - np.log(batch.total(start)), weights=weights))
    start *= np.exp(shift)

    matrix = xgboost.QuantileDMatrix(_finite(batch), max_bin=_BINS, nthread=1)
    booster = xgboost.Booster({**_PARAMETERS, "seed": seed, "seed_per_iteration": True}, [matrix])
    for index in range(rounds):
        seconds = start * np.exp(booster.predict(matrix, output_margin=True, training=True, validate_features=False))
        gradient, curvature = derivatives(batch, seconds, labels, weights)
        booster.boost(matrix, index, grad=gradient, hess=curvature)
    return Forest((*prior.boosters, bytes(booster.save_raw("ubj"))), prior.offset + shift)


def predict(forest: Forest, batch: Batch) -> Floats:
    """Each program's seconds."""
    return batch.total(_statement_seconds(forest, batch))


def derivatives(batch: Batch, seconds: Floats, labels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The loss's gradient and curvature by each statement's score, given the statements' predicted `seconds`.

    A statement answers for its program's error by its share of the sum. The curvature takes that share once, not
    squared: all of a program's statements move in the same step, and together they must not overshoot.
    """
    totals = batch.total(seconds)
    curvature = seconds * (weights / totals)[batch.program]
    return curvature * (np.log(totals) - labels)[batch.program], curvature


def _statement_seconds(forest: Forest, batch: Batch) -> Floats:
    scores = np.full(len(batch.baseline), forest.offset)
    if len(scores):
        features = _finite(batch)
        for data in forest.boosters:
            scores += _booster(data).inplace_predict(features, predict_type="margin")
    return batch.baseline * np.exp(scores)


@functools.lru_cache(maxsize=16)
def _booster(data: bytes) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(data))


def _finite(batch: Batch) -> NDArray[np.floating]:
    """XGBoost takes NaN as a missing value, but refuses infinity."""
    return np.clip(batch.features, -1e30, 1e30)
