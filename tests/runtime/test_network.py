import gc
import threading
import time
import weakref

import numpy as np
import pytest

import autosched
from autosched import AutoschedError
from autosched.compiler.link import link
from autosched.target import Target
from support.models import Net, assert_close, by_reference
from support.plans import plan_of, quick_modules, quickly_compiled


@pytest.fixture(scope="module")
def small():
    net = Net()
    x, ids = net.input((1, 3, 24, 24)), net.input(np.int64([1, 0]))
    y = net.Relu(net.Conv(x, net.normal(8, 3, 3, 3), pads=[1] * 4))
    y = net.Add(net.Conv(net.Relu(net.Conv(y, net.normal(8, 8, 3, 3), pads=[1] * 4)), net.normal(8, 8, 1, 1)), y)
    model = net.model(y, net.Gather(net.normal(3, 4), ids))
    return quickly_compiled(model), net.feed, model


def test_it_names_its_inputs_and_outputs(small):
    net, _, model = small
    assert net.inputs == [("x0", (1, 3, 24, 24), "float32"), ("x1", (2,), "int64")]
    assert [(each.name, each.shape) for each in net.outputs] == [
        (model.graph.output[0].name, (1, 8, 24, 24)),
        (model.graph.output[1].name, (2, 4)),
    ]
    assert net.buckets == [{"x0": (1, 3, 24, 24), "x1": (2,)}]


def test_inputs_may_lie_in_any_order_and_are_left_alone_and_outputs_are_new(small):
    net, feed, model = small
    x = feed["x0"]
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    first = net.run(feed)
    for same in (np.asfortranarray(x), np.repeat(x, 2, axis=3)[..., ::2], x[..., ::-1].copy()[..., ::-1], unaligned):
        assert_close(net.run(feed | {"x0": same}), first, 0)
    net.run(feed | {"x0": np.broadcast_to(np.float32(1), x.shape)})
    assert_close(first, by_reference(model, feed))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda feed: feed["x0"], "must map names to arrays"),
        (lambda feed: {"x0": feed["x0"]}, r"takes 'x0' .*'x1' int64\[2\], but was given \['x0'\]"),
        (lambda feed: feed | {"extra": 1}, "was given .*'extra'"),
        (lambda feed: feed | {"x1": [1, 0]}, "'x1' must be a NumPy array, not list"),
        (lambda feed: feed | {"x1": np.int32([1, 0])}, "'x1' must be int64, not int32"),
        (lambda feed: feed | {"x1": np.array([1, 0], ">i8")}, "'x1' must be int64, not >i8"),
        (lambda feed: feed | {"x1": np.int64([1])}, r"not compiled for .*int64\[1\], only for:\n.*int64\[2\]"),
        (lambda feed: feed | {"x1": np.int64([1, 3])}, "out of range"),
    ],
)
def test_unfit_inputs_are_explained_and_the_next_run_is_right(small, change, message):
    net, feed, model = small
    with pytest.raises(AutoschedError, match=message):
        net.run(change(feed))
    assert_close(net.run(feed), by_reference(model, feed))


def test_an_input_too_large_to_copy_is_an_error_about_its_shape(small):
    net, feed, _ = small
    with pytest.raises(AutoschedError, match="not compiled for"):
        net.run(feed | {"x0": np.broadcast_to(np.float32(1), (1 << 58,))})


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda net: net.run({"x0": np.broadcast_to(np.float32(1), net.inputs[0].shape)}), "to copy the inputs"),
        (lambda net: net.benchmark(), "to make up the inputs"),
    ],
)
def test_inputs_beyond_any_memory_are_explained(use, message):
    net = Net()
    model = net.model(net.Slice(net.input((2,), declared=[1 << 58]), [0], [2]))
    with pytest.raises(AutoschedError, match=f"not enough memory {message} 'x0'"):
        use(quickly_compiled(model))


def test_threads_that_run_it_at_once_each_get_their_own_answers(small):
    net, feed, _ = small
    feeds = [feed | {"x0": feed["x0"] * n} for n in range(4)]
    expected, right = [net.run(each)[0] for each in feeds], []

    def serve(n):
        right.append(all(np.array_equal(net.run(feeds[n])[0], expected[n]) for _ in range(200)))

    threads = [threading.Thread(target=serve, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 4


def test_its_threads_sleep_when_it_is_idle(small):
    net, feed, _ = small
    net.run(feed)
    helpers = [time.pthread_getcpuclockid(each.ident) for each in threading.enumerate() if each.name == "autosched"]
    assert helpers
    for _ in range(100):
        before = [time.clock_gettime_ns(clock) for clock in helpers]
        time.sleep(0.1)
        if [time.clock_gettime_ns(clock) for clock in helpers] == before:
            return
    pytest.fail("a helper never stopped")


def test_a_profile_has_each_call_in_order_and_a_benchmark_its_timings(small):
    net, feed, model = small
    layers = net.profile(feed, runs=3)
    assert [each[:2] for each in layers] == [(call.task.desc, call.task.key) for call in plan_of(model).calls]
    assert all(each.seconds >= 0 for each in layers) and sum(each.seconds for each in layers) > 0
    timings = net.benchmark(runner=autosched.LocalRunner())
    assert 0 < min(timings.results) <= timings.median


def test_the_unpacked_weights_are_let_go(small):
    plan, hardware = plan_of(small[2]), Target("llvm -num-cores=2").hardware
    arrays = [arg for call in plan.calls for arg in call.args if isinstance(arg, np.ndarray)]
    references = list(map(weakref.ref, arrays))
    net = link([plan], quick_modules(plan, hardware), hardware)
    del plan, arrays
    gc.collect()
    assert references and not any(each() is not None for each in references)
    assert_close(net.run(small[1]), by_reference(small[2], small[1]))


def test_built_for_another_processor_it_says_so(tmp_path):
    net = Net()
    arch = "x86_64" if Target().hardware.arch == "aarch64" else "aarch64"
    with pytest.warns(UserWarning, match="default schedule"):
        foreign = autosched.compile(net.model(net.Relu(net.input((4,)))), target=f"llvm -mtriple={arch}-linux-gnu")
    with pytest.raises(AutoschedError, match=f"cannot run here: the code is for {arch}"):
        foreign.run(net.feed)
    foreign.save(tmp_path / "net")
    with pytest.raises(AutoschedError, match=f"cannot run here: the code is for {arch}"):
        autosched.load(tmp_path / "net")
