import numpy as np
import pytest

import autosched
from autosched.compiler.share_packings import Option, common_packing, sharing_tasks
from autosched.compiler.weights import Fingerprints
from autosched.frontend.load import graphs
from autosched.graph.lower import lower_buckets
from autosched.search.policy.default import DefaultSearch
from autosched.target import Setting
from support.models import Net
from support.targets import pinned


def test_a_borrowed_schedule_is_not_taken_for_faster_than_its_variant_was_measured():
    net = Net()
    model = net.model(net.Conv(net.input((1, 32, 8, 8), [1, 32, "n", "n"]), net.normal(32, 32, 3, 3), pads=[1] * 4))
    plans = lower_buckets(graphs(model, None, {"n": [8, 32]}, None))
    small, large = (plan.calls[0].task for plan in plans)
    slowdowns = {small: {"direct": 1, "winograd4": 1.7}, large: {"winograd4": 1, "direct": 4}}

    def options(task):
        found = DefaultSearch(task, Setting(pinned("llvm").hardware)).populations()
        for variant, slowdown in slowdowns[task].items():
            sketch = next(each for each in found if each.variant == variant)
            yield Option(slowdown, sketch.schedule(np.asarray(found[sketch].rows[0])))

    [group] = sharing_tasks(plans, Fingerprints())
    chosen = common_packing(group, {task: list(options(task)) for task in group}, group, pinned("llvm").hardware)
    assert [chosen[task].variant for task in (small, large)] == ["winograd4"] * 2


@pytest.mark.filterwarnings("ignore:There is no record")
def test_one_row_keeps_its_threads_and_many_their_schedule_under_one_packing():
    net = Net()
    x = net.input(np.zeros((1, 1536), np.float16), ["rows", 1536])
    model = net.model(net.MatMul(x, net.normal(1536, 576).astype(np.float16)))
    compiled, alone = (
        autosched.compile(model, target="llvm -num-cores=2", typical={"rows": rows}) for rows in ([1, 512], 512)
    )

    def layer(net, rows):
        return next(each for each in net._image.buckets[0].at({"rows": rows}).layers if "dense" in each.desc)

    assert layer(compiled, 1).chunks[-1] > 1
    assert layer(compiled, 512).code.code == layer(alone, 512).code.code
    assert compiled._image.weights.nbytes < 1.1 * 1536 * 576 * 2


@pytest.mark.filterwarnings("ignore:There is no record")
def test_sizes_that_hardly_count_run_the_code_of_larger_ones_and_a_single_row_its_own():
    net = Net()
    model = net.model(net.MatMul(net.input((1, 256), ["rows", 256]), w := net.normal(256, 64)))
    compiled = autosched.compile(model, typical={"rows": [1, 40, 4000]})
    one, few, many = (compiled._image.buckets[0].at({"rows": n}).layers[-1] for n in (1, 40, 4000))
    assert one.code != few.code == many.code and few.workload_key != many.workload_key
    np.testing.assert_allclose(compiled.run({"x0": (x := net.normal(37, 256))})[0], x @ w, atol=1e-3)
