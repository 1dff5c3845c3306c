"""XGBoost runs in a child here too: other tests load PyTorch into this process."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from autosched.process.worker import Worker
from cost_model import Batch
from cost_model.forest import Forest
from cost_model.metrics import pairwise_accuracy
from cost_model.samples import Samples
from support.cost_samples import programs


@pytest.fixture(scope="module")
def boosted():
    class Remote:
        def __getattr__(self, name):
            source = f"__import__('cost_model.boosted').boosted.{name}(*args)"
            return lambda *args: worker.call(eval, source, {"args": args})

    with Worker("trainer", preload=["cost_model.boosted"]) as worker:
        yield Remote()


def accuracy(boosted, forest):
    batch, seconds = programs(300, seed=99)
    return pairwise_accuracy(boosted.predict(forest, batch), seconds)


def test_an_untrained_model_predicts_the_sum_of_the_baselines(boosted):
    batch, _ = programs(5)
    assert boosted.predict(boosted.train([]), batch) == pytest.approx(batch.total(batch.baseline))


@pytest.mark.parametrize(("count", "least"), [(16, 0.62), (400, 0.9)])
def test_it_learns_what_the_baseline_misses(boosted, count, least):
    assert accuracy(boosted, Forest()) < 0.6
    assert accuracy(boosted, boosted.train([Samples.of(*programs(count))])) > least


def test_times_of_statements_add_up_in_programs_longer_than_any_it_has_seen(boosted):
    forest = boosted.train([Samples.of(*programs(400, statements=2))])
    batch, seconds = programs(50, seed=1, statements=9)
    assert boosted.predict(forest, batch) == pytest.approx(seconds, rel=0.25)


def test_tasks_of_any_size_teach_each_other(boosted):
    tasks = [Samples.of(*programs(100, seed=n, scale=scale)) for n, scale in enumerate([1e-7, 1e-4, 1])]
    assert accuracy(boosted, boosted.train(tasks)) > 0.88


def test_the_gradient_is_that_of_the_weighted_squared_error_of_log_seconds(boosted):
    batch, seconds = programs(4)
    labels, weights, scores = np.log(seconds), np.array([1, 0.5, 0.2, 0.1]), np.linspace(-1, 1, 12)

    def loss(scores):
        return np.sum(weights * (np.log(batch.total(batch.baseline * np.exp(scores))) - labels) ** 2) / 2

    gradient, _ = boosted.derivatives(batch, batch.baseline * np.exp(scores), labels, weights)
    assert gradient == pytest.approx([(loss(scores + step) - loss(scores - step)) / 2e-5 for step in np.eye(12) * 1e-5])


def test_training_continues_from_a_prior(boosted):
    prior = boosted.train([Samples.of(*programs(400))])
    batch, seconds = programs(16, seed=5)
    continued = boosted.train([Samples.of(batch, 3 * seconds)], prior)
    assert accuracy(boosted, continued) > 0.88
    assert boosted.predict(continued, batch) == pytest.approx(3 * seconds, rel=0.2)


def test_the_same_samples_give_the_same_model(boosted):
    tasks = [Samples.of(*programs(40))]
    assert boosted.train(tasks) == boosted.train(pickle.loads(pickle.dumps(tasks)))


def test_features_may_be_infinite_or_missing(boosted):
    batch = Batch(np.tile([[np.inf], [np.nan], [0.0], [1.0]], (8, 1)), np.arange(32), np.ones(32), 32)
    seconds = np.tile([4.0, 2.0, 1.0, 1.0], 8)
    assert boosted.predict(boosted.train([Samples.of(batch, seconds)]), batch) == pytest.approx(seconds, rel=0.1)


def test_a_file_of_format_1_still_predicts(boosted):
    forest = Forest.load(Path(__file__).with_name("format-1.model"), schema=0)
    assert accuracy(boosted, forest) > 0.75
