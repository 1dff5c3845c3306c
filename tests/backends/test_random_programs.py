import pytest

from support import definitions
from support.programs import TARGETS, check, obstacle
from support.random_definitions import random_definition


@pytest.fixture(params=TARGETS)
def target(request):
    if reason := obstacle(request.param):
        pytest.skip(reason)
    return request.param


@pytest.mark.parametrize("seed", range(16))
def test_any_schedule_of_any_definition_equals_the_evaluator(target, seed):
    seed += 100 * TARGETS.index(target)
    check(random_definition(seed), seed, target)


@pytest.mark.parametrize("seed", range(8))
def test_any_schedule_of_any_open_definition_equals_the_evaluator_at_any_size(target, seed):
    seed += 100 * TARGETS.index(target)
    check(random_definition(seed, is_open=True), seed, target, count=2)


@pytest.mark.parametrize("shape", [(14, 16, 24), (9, 5, 33)])
def test_any_schedule_of_winograd_equals_the_evaluator(target, shape):
    check(definitions.winograd(*shape), shape[0], target)


def test_any_schedule_of_a_softmax_that_is_worth_prefetching_equals_the_evaluator(target):
    check(definitions.softmax(1000, 333), 0, target)
