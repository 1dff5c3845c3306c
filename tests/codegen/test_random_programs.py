import pytest

from autosched.target import Target, why_not_runnable
from support import definitions
from support.programs import TARGETS, check
from support.random_definitions import random_definition


@pytest.fixture(params=TARGETS)
def target(request):
    if reason := why_not_runnable(Target(request.param).hardware):
        pytest.skip(reason)
    return request.param


@pytest.mark.parametrize("seed", range(24))
def test_any_schedule_of_any_definition_equals_the_evaluator(target, seed):
    seed += 100 * TARGETS.index(target)
    check(random_definition(seed), seed, target)


@pytest.mark.parametrize("shape", [(14, 16, 24), (9, 5, 33)])
def test_any_schedule_of_winograd_equals_the_evaluator(target, shape):
    check(definitions.winograd(*shape), shape[0], target)
