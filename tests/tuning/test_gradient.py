import pytest

from autosched.search.policy.history import History
from autosched.task import Task
from autosched.tuning.gradient import Gradient, TaskProgress
from autosched.tuning.lower_bound import least_flops
from autosched.tuning.similarity import similarity_class
from support.definitions import conv, matmul, softmax, winograd
from support.records import product, record
from support.targets import pinned

GRADIENT = Gradient(lambda latencies: 3 * latencies[0] + latencies[1], alpha=0.2, beta=2, window=3)


def progress(latencies, group=None, flops=100):
    history, task = History(), product()
    for number, seconds in enumerate(latencies, 1):
        history.add(*record(task, seconds, size=number))
    return TaskProgress(history, flops, group)


def test_the_gain_is_ansors_with_a_forward_term_that_falls_sooner():
    gains = GRADIENT.gains([progress([20, 16, 12, 11, 10]), progress([8, 8])], round_size=1)
    assert gains == pytest.approx([3 * (0.2 * (16 - 10) / 3 + 0.8 * 3 / 5**2), 0.8 * 2.4 / 2**2])


def test_a_task_far_behind_a_similar_one_is_expected_to_catch_up_but_not_for_ever():
    fastest = progress([1] * 5, "products")

    def gain(rounds, group):
        return GRADIENT.gains([fastest, progress([10] * rounds, group)], round_size=1)[1]

    assert gain(5, "products") == pytest.approx(0.8 * (10 - 2 * 1))
    assert gain(5, "others") == pytest.approx(0.8 * 3 / 5**2)
    assert gain(8, "products") == pytest.approx(0.8 * 3 / 8**2)


def test_similarity_goes_by_reuse_and_intensity():
    def group(definition):
        return similarity_class(Task(definition))

    assert group(matmul(196, 128, 128)) == group(conv(14, 128, 128, kernel=1)) == group(matmul(128, 128, 128))
    assert group(matmul(128, 128, 128)) != group(matmul(1, 128, 128))
    assert group(matmul(128, 128, 128)) != group(matmul(2048, 2048, 2048))


def test_a_task_can_gain_no_more_than_its_distance_from_the_peak():
    near, far = progress([20, 10]), progress([10, 10])
    near.lower_bound_s, far.lower_bound_s = 9.9, 6
    assert GRADIENT.gains([near, far], round_size=1) == pytest.approx([3 * 0.1, 0.8 * 1.2 / 2**2])


def test_a_heavy_task_near_its_peak_that_gains_nothing_yields_to_a_light_one_far_from_it():
    heavy, light = progress([10] * 41), progress([1] * 9)
    heavy.lower_bound_s, light.lower_bound_s = 8.5, 0.3
    first, second = GRADIENT.gains([heavy, light], round_size=8)
    assert second > 2 * first


def test_the_lower_bound_counts_only_products_that_must_be_made():
    hardware = pinned("llvm -mcpu=x86-64-v3").hardware
    assert least_flops(matmul(8, 16, 32), hardware) == 2 * 8 * 16 * 32
    assert least_flops(matmul(8, 16, 32, dtype="float64"), hardware) == 4 * 8 * 16 * 32
    assert least_flops(conv(7, 32, 32), hardware) == pytest.approx(2 * 19 * 19 * 32 * 32, rel=0.02)
    assert least_flops(winograd(8, 32, 32), hardware) == 2 * 36 * 4 * 32 * 32
    assert least_flops(softmax(8, 8), hardware) == 0
