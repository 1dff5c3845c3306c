import pickle
import warnings
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import autosched
from autosched import AutoschedError
from autosched.runtime.network.remote import run_remote
from autosched.target import Target
from support import devices, open_graphs
from support.models import Net, assert_close, by_reference
from support.open_networks import encoder, perceptron, sentences, unet

TYPICAL = {"batch": [1, 2], "length": [4, 30]}


def untuned(model, **settings):
    with pytest.warns(UserWarning):
        return autosched.compile(model, **settings)


def quickly(model, typical):
    return open_graphs.random_network(model, typical, np.random.default_rng(0))


@pytest.fixture(scope="module")
def text():
    return untuned(encoder(), typical=TYPICAL)


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_with_open_dimensions_is_right_at_any_size(seed):
    assert open_graphs.check(seed)[0] > 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 7), (1, 17), (2, 40), (11, 13)])
def test_one_network_serves_every_batch_and_length(text, shape):
    assert_close(text.run(UserDict(sentences(*shape))), by_reference(encoder(), sentences(*shape)))


@pytest.mark.parametrize("shape", [(0, 5), (2, 0), (0, 0)])
def test_an_empty_request_has_an_empty_answer(text, shape):
    assert text.run(sentences(*shape))[0].shape == (*shape, 16)


def test_open_dimensions_show_as_their_names(text):
    assert [each.shape for each in (*text.inputs, *text.outputs)] == [("batch", "length")] * 2 + [
        ("batch", "length", 16)
    ]
    assert text.benchmark().median > 0


def test_attention_stays_one_task_and_each_run_takes_the_schedule_nearest_to_its_size(text):
    for shape, tuned in (((1, 5), "1×4"), ((1, 25), "2×30")):
        [attention] = (each.desc for each in text.profile(sentences(*shape), runs=1) if "attention" in each.desc)
        assert attention.endswith(tuned)


def test_convolutions_keep_winograd_and_their_joins_in_place():
    tasks, _ = autosched.extract_tasks(unet(), typical={"height": 32, "width": 32})
    assert [task.desc.split()[0] for task in tasks] == ["conv", "max", "deconv", "conv"]
    assert "winograd4" in tasks[0].task.variants


@pytest.mark.long
@pytest.mark.parametrize("batch", ["batch", 1, 2])
def test_winograd_with_many_weights_is_right_at_any_size(batch):
    net = Net()
    x = net.input((1, 256, 4, 4), [batch, 256, "height", "width"])
    model = net.model(net.Conv(x, net.normal(256, 256, 3, 3), net.normal(256), pads=[1] * 4))
    compiled = untuned(model, typical={"height": 12, "width": 12})
    assert compiled._image.weights.nbytes > 1.7 * 4 * 9 * 256 * 256
    for size in [(3, 1, 1), (1, 7, 2), (2, 5, 13)]:
        feed = {"x0": net.normal(size[0] if batch == "batch" else batch, 256, *size[1:])}
        assert_close(compiled.run(feed), by_reference(model, feed))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x1": np.ones((2, 6), np.int64)}, r"'x1' has the shape \[2, 6\].*length=5 as in the input 'x0' \[2, 5\]"),
        ({"x1": np.ones(5, np.int64)}, r"'x1' must have the shape \[batch, length\]"),
        (sentences(1, 41), r"'x0' \[1, 41\], 'x1' \[1, 41\]: length must be at most 40"),
        (
            dict.fromkeys(["x0", "x1"], np.broadcast_to(np.int64(1), (1 << 33, 40))),
            r"memory.*'x0'|'x0'.*(memory|large)",
        ),
    ],
)
def test_a_request_that_cannot_be_served_names_its_inputs_and_the_next_one_works(text, change, message):
    with pytest.raises(AutoschedError, match=message):
        text.run(sentences(2, 5) | change)
    assert_close(text.run(sentences(2, 5)), by_reference(encoder(), sentences(2, 5)))


def test_activations_that_exceed_the_memory_are_refused_before_any_is_taken():
    net = quickly(perceptron(1, 1 << 16), {"rows": 4})
    with pytest.raises(AutoschedError, match=r"not enough memory .* to run the inputs 'x0' float32\[16777216, 1\]"):
        net.run({"x0": np.zeros((1 << 24, 1), np.float32)})
    assert net.run({"x0": np.zeros((3, 1), np.float32)})[0].shape == (3, 1)


def test_an_image_that_the_model_cannot_take_names_the_node():
    net = quickly(unet(), {"height": 8, "width": 8})
    with pytest.raises(AutoschedError, match=r"'x0' \[1, 16, 6, 7\]: at the node Concat.*width"):
        net.run({"x0": np.zeros((1, 16, 6, 7), np.float32)})
    feed = {"x0": np.random.default_rng(0).standard_normal((2, 16, 2, 26), np.float32)}
    assert_close(net.run(feed), by_reference(unet(), feed))


@pytest.mark.parametrize("shapes", [(3, 3), (1, 4), (4, 1), (1, 1), (0, 1), (1, 0)])
def test_dimensions_of_different_names_broadcast_where_one_turns_out_to_be_1(shapes):
    net = Net()
    model = net.model(net.Sub(net.input((2, 5), ["m", 5]), net.input((2, 5), [None, 5])))
    compiled, feed = (
        quickly(model, {"x0": (4, 5), "x1": (4, 5)}),
        {f"x{n}": net.normal(rows, 5) for n, rows in enumerate(shapes)},
    )
    assert_close(compiled.run(feed), [feed["x0"] - feed["x1"]])
    with pytest.raises(AutoschedError, match="cannot broadcast"):
        compiled.run({"x0": net.normal(2, 5), "x1": net.normal(3, 5)})


def test_an_operator_that_needs_a_number_says_how_to_give_one():
    net = Net()
    with pytest.raises(AutoschedError, match=r"EyeLike.*rows is open; fix the dimensions with shapes="):
        autosched.extract_tasks(net.model(net.EyeLike(net.input((2, 3), ["rows", 3]))))


def test_outputs_are_written_into_the_arrays_that_are_given(text):
    feed, out = sentences(2, 5), np.empty((2, 5, 16), np.float32)
    assert text.run(feed, out=[out])[0] is out and text.run(feed, out={text.outputs[0].name: out})[0] is out
    assert_close([out], text.run(feed))
    for wrong in ([out[:1]], [out.astype(float)], [out[:, ::-1]], [], {"y": out}, out):
        with pytest.raises(AutoschedError, match=r"out (needs|must)"):
            text.run(feed, out=wrong)


def test_an_output_may_not_overlap_an_input():
    x = np.ones((4, 8), np.float32)
    with pytest.raises(AutoschedError, match="overlaps"):
        quickly(perceptron(), {"rows": 4}).run({"x0": x}, out=[x, np.empty((4, 1), np.int64)])


def test_a_saved_or_pickled_network_is_as_open_as_it_was(text, tmp_path):
    text.save(tmp_path / "net")
    for copy in (autosched.load(tmp_path / "net"), pickle.loads(pickle.dumps(text))):
        assert copy.inputs == text.inputs
        np.testing.assert_array_equal(copy.run(sentences(3, 11)), text.run(sentences(3, 11)))
        with pytest.raises(AutoschedError, match="at most 40"):
            copy.run(sentences(1, 41))


def test_the_second_format_keeps_loading():
    """`format-2.network` is `encoder()` at `TYPICAL`, for "llvm -mcpu=x86-64 -num-cores=2" on Linux."""
    path = Path(__file__).parents[1] / "runtime" / "format-2.network"
    if Target("llvm -mtriple=x86_64-unknown-linux-gnu").is_cross:
        with pytest.raises(AutoschedError, match="the code is for x86_64"):
            autosched.load(path)
        return
    for shape in ((1, 3), (5, 37)):
        assert_close(autosched.load(path).run(sentences(*shape)), by_reference(encoder(), sentences(*shape)))


@devices.needs_linker
@devices.needs_linux
@pytest.mark.long
def test_a_network_is_tuned_and_runs_at_any_size_on_a_device(text):
    tasks, weights = autosched.extract_tasks(perceptron(), typical={"rows": [3, 5]})
    options = autosched.TuningOptions(4, runner=autosched.DeviceRunner("local"), verbose=0)
    assert autosched.TaskScheduler(tasks, weights).tune(options).failures == {}
    _, (outputs, _, layers) = run_remote(text, autosched.DeviceRunner("local"), sentences(3, 11))
    assert_close(outputs, by_reference(encoder(), sentences(3, 11)))
    assert [each.desc for each in layers] == [each.desc for each in text.profile(sentences(3, 11), runs=1)]


def test_records_remember_their_sizes_and_serve_others(tmp_path):
    log, model = tmp_path / "log.json", perceptron()
    tasks, weights = autosched.extract_tasks(model, typical={"rows": [1, 2, 50]})
    assert {task.desc.split(" at ")[1] for task in tasks} == {"2", "50"}  # Neighbouring sizes share a task.
    options = autosched.TuningOptions(8, measure_callbacks=[autosched.RecordToFile(log)], verbose=0)
    assert autosched.TaskScheduler(tasks, weights).tune(options).failures == {}
    with warnings.catch_warnings(action="error"):
        assert autosched.compile(model, records=log, strict=True).untuned == []
    with pytest.warns(UserWarning, match="other typical sizes"):
        net = autosched.compile(model, records=log, typical={"rows": 30}, strict=True)
    assert_close(net.run(feed := {"x0": np.ones((7, 8), np.float32)}), by_reference(model, feed))


def test_a_layer_that_is_empty_at_the_typical_sizes_or_has_constant_indices_is_still_tuned():
    net = Net()
    x = net.input((30, 8), ["rows", 8])
    model = net.model(net.Tanh(net.Slice(x, [20], [2**40], [0])), net.Gather(x, [0, 2, 1]))
    options = autosched.TuningOptions(4, verbose=0)
    assert (
        autosched.TaskScheduler(*autosched.extract_tasks(model, typical={"rows": [3, 8]})).tune(options).failures == {}
    )


def test_a_join_of_pieces_that_are_equal_only_at_some_sizes_is_tuned():
    net = Net()
    x = net.input((1, 4, 8, 8), [1, 4, "height", "width"])
    small = net.Conv(x, net.normal(4, 4, 1, 1), strides=[2, 2])
    joined = net.Concat(net.ConvTranspose(small, net.normal(4, 4, 2, 2), strides=[2, 2]), x, axis=1)
    tasks, weights = autosched.extract_tasks(net.model(joined), typical={"height": 16, "width": 16})
    assert autosched.TaskScheduler(tasks, weights).tune(autosched.TuningOptions(4, verbose=0)).failures == {}


def test_a_model_that_fits_no_size_is_ill_formed():
    net = Net()
    x = net.input((2, 6), ["rows", 6])
    with pytest.raises(AutoschedError, match="cannot reshape"):
        autosched.extract_tasks(net.model(net.Reshape(x, net.Concat(net.Shape(x, end=1), [8], axis=0))))


def test_without_typical_sizes_a_ladder_is_assumed_and_printed():
    with pytest.warns(UserWarning, match="batch=1, length=16; batch=1, length=40"):
        autosched.extract_tasks(encoder())


def test_a_typical_size_that_the_model_cannot_take_is_refused():
    with pytest.raises(AutoschedError, match="length=100, batch=1: length must be at most 40"):
        autosched.extract_tasks(encoder(), typical={"length": 100})


def test_buckets_may_leave_other_dimensions_open():
    net = untuned(encoder(), shapes={"batch": [1, 2]}, typical={"length": 8})
    assert net.buckets == [dict.fromkeys(["x0", "x1"], (batch, "length")) for batch in (1, 2)]
    assert_close(net.run(sentences(2, 9)), by_reference(encoder(), sentences(2, 9)))
    with pytest.raises(AutoschedError, match="not compiled for"):
        net.run(sentences(3, 9))


@pytest.mark.parametrize("settings", [{"typical": {"rows": [1, 12, 200]}}, {"shapes": {"rows": [1, 200]}}])
def test_each_weight_is_stored_once_even_if_it_is_both_a_table_and_a_layer(settings, tmp_path):
    net = Net()
    table, inner = net.Identity(net.normal(3001, 256)), net.normal(256, 256) / 16
    rows = net.Tanh(net.MatMul(net.Gather(table, net.input(np.int64([1]), ["rows"])), inner))
    compiled = untuned(model := net.model(net.MatMul(rows, net.Transpose(table))), **settings)
    compiled.save(tmp_path / "net")
    assert (tmp_path / "net").stat().st_size < 1.06 * 4 * 256 * (3001 + 256)
    assert_close(compiled.run(feed := {"x0": np.arange(200) * 30 - 3001}), by_reference(model, feed))
    with pytest.raises(AutoschedError, match="out of range"):
        compiled.run({"x0": np.int64([3001])})


def test_memory_stays_flat_over_changing_sizes_and_returns_after_a_huge_request():
    net, x = (
        quickly(perceptron(), {"rows": [2, 100]}),
        np.random.default_rng(0).standard_normal((400_000, 8), np.float32),
    )
    expected, _ = by_reference(perceptron(), {"x0": x[:2000]})

    def serve(rows):
        return np.allclose(net.run({"x0": x[:rows]})[0], expected[:rows], atol=1e-3)

    def resident_mib_after(count):
        assert all(pool.map(serve, np.random.default_rng(count).integers(0, 2000, count).tolist()))
        return psutil.Process().memory_info().rss / 2**20

    with ThreadPoolExecutor(4) as pool:
        resident_mib_after(10_000)  # The pool's own futures take memory.
        usual = resident_mib_after(1000)
        assert resident_mib_after(10_000) < usual + 8
        net.run({"x0": x})  # with 390 MiB of activations
        assert psutil.Process().memory_info().rss / 2**20 < usual + 40
