"""Operators that read between pixels, go back from windows to an image, or transform signals."""

import numpy as np
import pytest

import autosched
from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model


def check(net, *outputs):
    model = net.model(*outputs)
    assert_close(evaluate_model(model, net.feed), by_onnxruntime(model, net.feed))


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("edge", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_a_grid_may_reach_far_outside_the_image(mode, edge, aligned):
    net = Net()
    x, grid = net.input((2, 3, 5, 7)), net.input(net.normal(2, 4, 6, 2) * 2)
    check(net, net.GridSample(x, grid, mode=mode, padding_mode=edge, align_corners=aligned))


@pytest.mark.parametrize("by_columns", [0, 1])
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_window_names_the_first_place_of_its_largest_value(is_flat, by_columns):
    net = Net()
    x = net.input((net.normal(2, 3, 7, 6) * (not is_flat)).round() - 5)
    settings = {"kernel_shape": [3, 2], "strides": [2, 1], "dilations": [1, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}
    check(net, *net.MaxPool(x, outputs=2, storage_order=by_columns, **settings))


def test_columns_are_added_only_where_they_lie():
    net = Net()
    columns = net.normal(2, 12, 20)
    columns[0, 3, 7] = np.inf
    check(net, net.Col2Im(net.input(columns), [7, 6], [3, 2], strides=[2, 1], dilations=[1, 2], pads=[1, 1, 1, 0]))


@pytest.mark.parametrize("length", [1, 7, 256, 257, 400, 2048])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_fourier_transform_of_any_length(length, inverse):
    net = Net()
    model = net.model(net.DFT(net.input((3, length, 2)), inverse=inverse))
    exact = (np.fft.ifft if inverse else np.fft.fft)(net.feed["x0"].astype("float64") @ [1, 1j])
    assert_close(evaluate_model(model, net.feed), [np.stack([exact.real, exact.imag], -1).astype("float32")], 1e-5)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:There is no record", "ignore:Assuming")
def test_they_take_open_sizes():
    net = Net()
    image, sound = net.input((2, 3, 5, 7), ("n", 3, "h", "w")), net.input((2, 50, 1), ("n", "t", 1))
    model = net.model(
        net.GridSample(image, net.input((2, 4, 6, 2), ("n", "a", "b", 2))),
        *net.MaxPool(image, outputs=2, kernel_shape=[2, 2], strides=[2, 2]),
        net.STFT(sound, np.int64(4), np.hanning(16).astype("float32")),
        net.ReverseSequence(sound, net.input(np.int64([3, 9]), ("n",)), batch_axis=0, time_axis=1),
    )
    network = autosched.compile(model)
    for n, h, w, t in [(2, 5, 7, 50), (1, 8, 3, 17)]:
        arrays = [net.normal(n, 3, h, w), net.normal(n, t, 1), net.normal(n, w, h, 2), np.int64([t - 2, 1][:n])]
        feed = dict(zip(net.feed, arrays, strict=True))
        assert_close(network.run(feed), by_onnxruntime(model, feed))
