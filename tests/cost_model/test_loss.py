import math

import numpy as np
import pytest

from cost_model.loss import LEAST_WEIGHT, Loss
from cost_model.samples import Samples
from support.cost_samples import programs


def task(*seconds):
    return Samples.of(programs(len(seconds))[0], seconds)


def test_weights_are_throughput_within_each_task_above_a_floor():
    assert Loss.of([task(1, 2, 1000), task(4e-6, 1e-6)]).weights.tolist() == [1, 0.5, LEAST_WEIGHT, 0.25, 1]


def test_a_failure_is_learnt_as_slow_unless_the_task_has_nothing_else():
    assert np.exp(Loss.of([task(math.inf), task(1, 3, math.inf)]).labels) == pytest.approx([1, 3, 6])


@pytest.mark.parametrize("centring", [0, 0.9])
def test_the_gradient_is_that_of_the_weighted_squared_error_of_log_seconds(centring):
    loss, scores = Loss.of([task(1, 2, 5), task(0.1, 0.3)], centring), np.linspace(-1, 1, 15)

    def value(scores):
        errors = np.log(loss.batch.total(loss.batch.baseline * np.exp(scores))) - loss.labels
        means = [np.average(errors[part], weights=loss.weights[part]) for part in (slice(3), slice(3, 5))]
        return np.sum(loss.weights * (errors**2 - centring * np.repeat(means, [3, 2]) ** 2)) / 2

    slopes = [(value(scores + step) - value(scores - step)) / 2e-5 for step in np.eye(15) * 1e-5]
    assert loss.derivatives(scores)[0] == pytest.approx(slopes)


def test_a_wild_timing_pulls_no_harder_than_the_bound():
    usual = task(*[1] * 40)
    seconds = usual.batch.total(usual.batch.baseline)
    seconds[0] *= 30
    loss = Loss.of([Samples.of(usual.batch, seconds)], focus=0, outlier=0.1)
    assert loss.batch.total(loss.derivatives(np.zeros(120))[0])[0] == pytest.approx(-0.1, rel=0.05)
