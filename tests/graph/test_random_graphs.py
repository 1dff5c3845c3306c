import pytest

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
