"""Values that importers and compilers are known to get wrong, in generated code."""

import math

import numpy as np
import pytest

from autosched import AutoschedError
from support.models import Net
from support.plans import quickly_compiled

NAN, INF = np.nan, np.inf


def average(net, x):
    return net.AveragePool(x, kernel_shape=[3], strides=[2], ceil_mode=1, count_include_pad=1)


@pytest.mark.parametrize(
    ("operator", "given", "expected"),
    [
        (average, [[[1, 2, 3, 4]]], [[[2, 3.5]]]),
        (lambda net, x: net.Gather(x, [-1, 0]), [10, 20, 30], [30, 10]),
        (lambda net, x: net.Relu(x), [NAN, -1], [NAN, 0]),
        (lambda net, x: net.ThresholdedRelu(x), [NAN, 1, 2], [0, 0, 2]),
        (lambda net, x: net.ReduceMax(x, keepdims=0), [1, NAN, 2], NAN),
        (lambda net, x: net.ReduceMin(x, keepdims=0), [*range(40), NAN, *range(40)], NAN),
        (lambda net, x: net.MaxPool(x, kernel_shape=[2]), [[[1, NAN, 2, 3]]], [[[NAN, NAN, 3]]]),
        (lambda net, x: net.Softmax(x), [1000, 1000, -INF], [0.5, 0.5, 0]),
        (lambda net, x: net.LogSoftmax(x), [[0, -200, -INF], [0, NAN, 0]], [[0, -200, -INF], [NAN] * 3]),
        (lambda net, x: net.Gelu(x), [INF, 2.0**100, -1e30, 0, NAN], [INF, 2.0**100, 0, 0, NAN]),
        (lambda net, x: net.Tanh(x), [100, -100], [1, -1]),
        (lambda net, x: net.Sigmoid(x), [100, -100], [1, 0]),
    ],
)
def test_the_value_is_exact(operator, given, expected):
    net = Net()
    model = net.model(operator(net, net.input(np.float32(given))))
    np.testing.assert_allclose(quickly_compiled(model).run(net.feed)[0], expected, rtol=0, atol=1e-38)


def test_gelu_keeps_its_digits_in_the_negative_tail():
    net, x = Net(), np.linspace(-12, 12, 4001, dtype=np.float32)
    [got] = quickly_compiled(net.model(net.Gelu(net.input(x)))).run(net.feed)
    exact = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    np.testing.assert_allclose(got, exact, rtol=5e-5, atol=1e-10)
    np.testing.assert_allclose(got, exact, rtol=2e-7, atol=4e-7)


def test_an_index_given_at_run_time_may_count_from_the_end_and_is_checked():
    net = Net()
    compiled = quickly_compiled(net.model(net.Gather(np.float32([10, 20, 30]), net.input(np.int64([-1, 0])))))
    assert compiled.run(net.feed)[0].tolist() == [30, 10]
    for index in (3, -4, 1 << 32, -(1 << 63)):
        with pytest.raises(AutoschedError, match="out of range"):
            compiled.run({"x0": np.int64([0, index])})
