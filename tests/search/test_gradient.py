import pytest

from autosched.search.gradient import Contender, Gradient
from autosched.search.history import History
from autosched.search.similarity import similarity_class
from autosched.task import Task
from support.definitions import conv, matmul
from support.records import product, record

GRADIENT = Gradient(lambda latencies: 3 * latencies[0] + latencies[1], alpha=0.2, beta=2, window=3)


def contender(latencies, group=None, flops=100):
    history, task = History(), product()
    for number, seconds in enumerate(latencies, 1):
        history.add(*record(task, seconds, size=number))
    return Contender(history, flops, group)


def test_the_gain_is_ansors():
    gains = GRADIENT.gains([contender([20, 16, 12, 11, 10]), contender([8, 8])], round_size=1)
    assert gains == pytest.approx([3 * (0.2 * (16 - 10) / 3 + 0.8 * 10 / 5), 0.8 * 8 / 2])


def test_a_task_far_behind_a_similar_one_is_expected_to_catch_up_but_not_for_ever():
    leader = contender([1] * 5, "products")

    def gain(rounds, group):
        return GRADIENT.gains([leader, contender([10] * rounds, group)], round_size=1)[1]

    assert gain(5, "products") == pytest.approx(0.8 * (10 - 2 * 1))
    assert gain(5, "others") == pytest.approx(0.8 * 10 / 5)
    assert gain(8, "products") == pytest.approx(0.8 * 10 / 8)


def test_similarity_goes_by_reuse_and_intensity():
    def group(definition):
        return similarity_class(Task(definition))

    assert group(matmul(196, 128, 128)) == group(conv(14, 128, 128, kernel=1)) == group(matmul(128, 128, 128))
    assert group(matmul(128, 128, 128)) != group(matmul(1, 128, 128))
    assert group(matmul(128, 128, 128)) != group(matmul(2048, 2048, 2048))
