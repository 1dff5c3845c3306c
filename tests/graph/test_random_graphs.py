import pytest

from support import hard_graphs
from support.models import assert_close, by_reference
from support.plans import interpret, plan_of, quickly_compiled
from support.random_graphs import random_graph


@pytest.mark.parametrize("seed", range(300))
def test_a_lowered_random_graph_matches_the_onnx_reference(seed):
    model, feed = random_graph(seed)
    assert_close(interpret(plan_of(model), feed), by_reference(model, feed))


@pytest.mark.parametrize("seed", range(300, 340))
def test_a_compiled_random_graph_matches_the_onnx_reference(seed):
    model, feed = random_graph(seed)
    assert_close(quickly_compiled(model).run(feed), by_reference(model, feed))


@pytest.mark.parametrize("seed", range(60))
def test_a_graph_on_hard_data_stays_within_its_bounds_under_sampled_schedules(seed):
    hard_graphs.check(seed, [hard_graphs.sampled])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(60, 200))
def test_a_graph_on_hard_data_stays_within_its_bounds_untuned_too(seed):
    hard_graphs.check(seed)
