import copy

import numpy as np
import pytest
from scipy import stats

from support.models import Net, parsed
from support.plans import quickly_compiled

ZEROS = np.zeros((100, 200), np.float32)


def drawn(op, like=ZEROS, **attributes):
    net = Net()
    x = net.input(like)
    return quickly_compiled(net.model(*(getattr(net, op)(x, **attributes) for _ in range(2)))), net.feed


@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0}, stats.norm(2, 3)),
        ("RandomUniformLike", {"low": -1.0, "high": 3.0}, stats.uniform(-1, 4)),
    ],
)
def test_draws_follow_their_law_and_are_independent(op, attributes, law):
    net, feed = drawn(op, **attributes)
    draws = [each.ravel() for _ in range(2) for each in net.run(feed)]
    assert all(stats.kstest(each, law.cdf).pvalue > 1e-3 for each in draws)
    assert np.abs(np.corrcoef([*draws, np.roll(draws[0], 1)]) - np.eye(5)).max() < 0.03


def test_a_new_network_repeats_the_runs_of_another():
    net, feed = drawn("RandomNormalLike")
    runs = [net.run(feed), net.run(feed)]
    other = copy.copy(net)
    assert np.array_equal([other.run(feed), other.run(feed)], runs)


def test_a_seed_decides_the_numbers_of_every_run():
    (net, feed), (other, _) = (drawn("RandomUniformLike", ZEROS[:2], seed=seed) for seed in (1.0, 2.0))
    assert np.array_equal(net.run(feed), net.run(feed)) and not np.array_equal(net.run(feed), other.run(feed))


def test_each_step_of_a_loop_draws_anew():
    nodes = """y = Loop<body = step (int64 i, bool c) => (bool d, float[3] row) {
        d = Identity(c) row = RandomUniform<shape = [3], seed = 5.0>() }>(n, "")"""
    [rows] = quickly_compiled(parsed("int64 n", "y", nodes)).run({"n": np.array(50)})
    assert len(np.unique(rows)) == 150


def test_choices_have_their_probabilities_and_the_impossible_never_happens():
    shares = np.float32([0, 0.1, 0.6, 0, 0.3, 0])
    with np.errstate(divide="ignore"):
        net, feed = drawn("Multinomial", np.log(shares)[None] + 500, sample_size=20_000)
    counts = np.bincount(net.run(feed)[0][0], minlength=6)
    assert np.array_equal(counts > 0, shares > 0) and np.allclose(counts / 20_000, shares, atol=0.015)
    net, feed = drawn("Bernoulli", np.float32([0, 0.25, 1]).repeat(10_000).reshape(3, -1))
    never, sometimes, always = net.run(feed)[0].mean(1)
    assert (never, always) == (0, 1) and abs(sometimes - 0.25) < 0.02
