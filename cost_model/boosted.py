"""Training, by XGBoost. The trees learn only what the baseline gets wrong, so a few dozen samples are of use."""

import json
from collections.abc import Sequence

import numpy as np
import xgboost

from cost_model.forest import Forest
from cost_model.loss import Loss
from cost_model.recipe import Recipe
from cost_model.samples import Samples
from cost_model.trees import Nodes, Trees

_HUGE = 1e30


def train(tasks: Sequence[Samples], recipe: Recipe, seed: int = 0) -> Forest:
    """The same arguments give the same model."""
    loss = Loss.of(tasks, recipe.centring, recipe.focus, recipe.outlier)
    if not loss.batch.programs:
        return Forest()
    offset = loss.best_offset()
    return Forest(trees_of(boost(loss, offset, recipe, seed)), offset)


def boost(loss: Loss, offset: float, recipe: Recipe, seed: int) -> xgboost.Booster:
    # XGBoost refuses infinity, and would learn a way of its own for NaN at every test.
    features = np.nan_to_num(loss.batch.features, nan=_HUGE, posinf=_HUGE, neginf=-_HUGE)
    matrix = xgboost.QuantileDMatrix(features, max_bin=recipe.bins, nthread=1)
    parameters = {
        "tree_method": "hist",
        "grow_policy": "lossguide",
        "max_bin": recipe.bins,
        "max_depth": 0,
        "max_leaves": recipe.leaves,
        "eta": recipe.rate,
        "gamma": recipe.least_gain,
        "lambda": recipe.shrinkage,
        "min_child_weight": recipe.least_weight,
        "colsample_bytree": recipe.feature_share,
        "base_score": 0.0,
        "disable_default_eval_metric": True,
        "seed": seed,
        "seed_per_iteration": True,
        "nthread": 1,
        "verbosity": 0,
    }
    booster = xgboost.Booster(parameters, [matrix])
    for index in range(recipe.trees):
        scores = booster.predict(matrix, output_margin=True, training=True, validate_features=False)
        gradient, curvature = loss.derivatives(offset + scores.astype(np.float64))
        booster.boost(matrix, index, grad=gradient, hess=curvature)
    return booster


def trees_of(booster: xgboost.Booster) -> Trees:
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    parts = ("left_children", "right_children", "split_indices", "split_conditions")
    return Trees.of([Nodes(*(tree[part] for part in parts)) for tree in trees])
