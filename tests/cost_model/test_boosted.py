"""XGBoost runs in a child here too: other tests load PyTorch into this process."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from autosched.process.worker import Worker
from cost_model import Batch
from cost_model.forest import Forest
from cost_model.loss import Loss
from cost_model.metrics import pairwise_accuracy
from cost_model.recipe import Recipe
from cost_model.samples import Samples
from support.cost_samples import programs


@pytest.fixture(scope="module")
def child():
    def evaluate(source, **names):
        return worker.call(eval, source.replace("boosted.", "__import__('cost_model.boosted').boosted."), names)

    with Worker("trainer", preload=["cost_model.boosted"]) as worker:
        yield evaluate


@pytest.fixture
def train(child):
    return lambda tasks: child("boosted.train(tasks, recipe)", tasks=tasks, recipe=Recipe())


def accuracy(forest):
    batch, seconds = programs(300, seed=99)
    return pairwise_accuracy(forest.predict(batch), seconds)


def test_the_arrays_predict_what_xgboost_does(child):
    batch, seconds = programs(300)
    batch = replace(batch, features=batch.features.round(2))  # so that values fall on thresholds
    trees, expected = child(
        "[(boosted.trees_of(b), b.inplace_predict(x)) for b, x in [(boosted.boost(loss, 1, recipe, 0), features)]][0]",
        loss=Loss.of([Samples.of(batch, seconds)]),
        recipe=Recipe(trees=60, leaves=32, least_gain=0, least_weight=0),
        features=batch.features,
    )
    assert np.all(trees.leaves[0] != 0)
    assert trees.scores(batch.features) == pytest.approx(expected, abs=2e-6)


def test_an_untrained_model_predicts_the_sum_of_the_baselines(train):
    batch, _ = programs(5)
    assert train([]).predict(batch) == pytest.approx(batch.total(batch.baseline))


@pytest.mark.parametrize(("count", "least"), [(16, 0.62), (400, 0.9)])
def test_it_learns_what_the_baseline_misses(train, count, least):
    assert accuracy(Forest()) < 0.6
    assert accuracy(train([Samples.of(*programs(count))])) > least


def test_times_of_statements_add_up_in_programs_longer_than_any_it_has_seen(train):
    forest = train([Samples.of(*programs(400, statements=2))])
    batch, seconds = programs(50, seed=1, statements=9)
    assert forest.predict(batch) == pytest.approx(seconds, rel=0.25)


def test_tasks_of_any_size_teach_each_other(train):
    tasks = [Samples.of(*programs(100, seed=n, scale=scale)) for n, scale in enumerate([1e-7, 1e-4, 1])]
    assert accuracy(train(tasks)) > 0.88


def test_training_continues_from_a_prior(train):
    prior = train([Samples.of(*programs(400))])
    batch, seconds = programs(16, seed=5)
    continued = prior + train([Samples.of(prior.corrected(batch), 3 * seconds)])
    assert accuracy(continued) > 0.88
    assert continued.predict(batch) == pytest.approx(3 * seconds, rel=0.2)


def test_the_same_samples_give_the_same_model(train):
    tasks = [Samples.of(*programs(40))]
    assert train(tasks) == train(pickle.loads(pickle.dumps(tasks)))


def test_a_feature_may_be_infinite_and_nan_counts_as_that(train):
    batch = Batch(np.tile([[np.inf], [np.nan], [0.0], [1.0]], (8, 1)), np.arange(32), np.ones(32), 32)
    seconds = np.tile([4.0, 4.0, 1.0, 2.0], 8)
    assert train([Samples.of(batch, seconds)]).predict(batch) == pytest.approx(seconds, rel=0.1)
