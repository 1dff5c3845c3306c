"""Skipping what a softmax's mask hides."""

import numpy as np
import pytest

import autosched
from autosched.backends.build import compile_schedule
from autosched.schedule.masks import SkipMasked
from autosched.search.space.derivation import derive
from autosched.te.evaluate import evaluate
from support import programs
from support.models import Net

pytestmark = pytest.mark.filterwarnings("ignore:There is no record", "ignore:Assuming")
HEADS, ROWS, KEYS, LEAST = 7, 97, 131, np.finfo(np.float32).min
CAUSAL = np.arange(KEYS) <= np.arange(ROWS)[:, None]


def attention(masked, keys=KEYS, also_scores=False):
    net = Net()
    q = net.input((HEADS, ROWS, 8))
    k, v = (net.input((HEADS, KEYS, 8), [HEADS, keys, 8]) for _ in range(2))
    scores = masked(net, net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), 0.3), keys)
    model = net.model(net.MatMul(net.Softmax(scores), v), *[scores] * also_scores)
    tasks = autosched.extract_tasks(model, typical={"keys": KEYS} if keys == "keys" else None)[0]
    return [task.task for task in tasks]


def added(net, scores, keys):
    return net.Add(scores, net.input((ROWS, KEYS), [ROWS, keys]))


def chosen_and_padded(net, scores, keys):
    return net.Add(net.Where(CAUSAL, scores, LEAST), net.input((KEYS,)))


def masks(shape, rng):
    """Nothing, the end, the start, holes, and everything."""
    last, place = rng.integers(0, shape[-1], (*shape[:-1], 1)), np.arange(shape[-1])
    hidden = [place < 0, place > 40, place < 50, (place > last) | (rng.random(shape) < 0.3), place >= 0]
    return [np.where(np.broadcast_to(each, shape), LEAST, np.float32(0)) for each in hidden]


@pytest.mark.parametrize(("masked", "keys"), [(added, KEYS), (added, "keys"), (chosen_and_padded, KEYS)])
def test_any_mask_gives_the_whole_softmaxs_result_under_any_schedule(masked, keys):
    [task], rng, sizes = attention(masked, keys), np.random.default_rng(0), {"keys": KEYS - 14}
    fixed, constants = task.definition.at(sizes), {(): np.float32(0.3), (ROWS, KEYS): CAUSAL}
    for schedule in programs.random_schedules(task, hardware := programs.hardware_of("host", 2), rng, 3):
        assert any(isinstance(step, SkipMasked) for step in schedule.steps)
        module, args = compile_schedule(schedule, hardware), fixed.args[:-1]
        [position] = [n for n, arg in enumerate(args) if arg.role == "input" and len(arg.shape) < 3]
        inputs = [constants[x.shape] if x.role == "constant" else rng.standard_normal(x.shape, "f") for x in args]
        for mask in masks(args[position].shape, rng):
            inputs[position] = mask
            np.testing.assert_allclose(programs.run(module, inputs, rng, 0, sizes), evaluate(fixed, inputs), atol=1e-5)


def test_values_far_under_the_mask_are_not_read():
    net = Net()
    q, k, v = (net.input((2, 1024, 8)) for _ in range(3))
    scores = net.Add(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), net.input((1024,)))
    compiled, feed = autosched.compile(net.model(net.MatMul(net.Softmax(scores), v))), net.feed
    feed["x3"][20:] = -np.inf
    [clean] = compiled.run(feed)
    feed[v][:, 512:] = np.nan
    np.testing.assert_array_equal(compiled.run(feed)[0], clean)


@pytest.mark.parametrize("settings", [{"masked": added, "also_scores": True}, {"masked": lambda _, scores, __: scores}])
def test_nothing_is_skipped_without_a_mask_or_where_the_scores_are_wanted(settings):
    sketches = (each for task in attention(**settings) for each in derive(task, programs.hardware_of("host")))
    assert not any(isinstance(step, SkipMasked) for each in sketches for step in each.steps)
