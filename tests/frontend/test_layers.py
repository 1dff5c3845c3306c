"""Operators with many options, at random settings, against ONNX Runtime."""

import numpy as np
import pytest

from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model, interpret, plan_of

SEEDS = range(40)


def check(net, y, tolerance=1e-5):
    model = net.model(y)
    assert_close(evaluate_model(model, net.feed), by_onnxruntime(model, net.feed), tolerance)


def draw(net, count, *ranges):
    return [net.random.integers(low, high + 1, count).tolist() for low, high in ranges]


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(seed):
    net, rank = Net(seed=seed), seed % 3 + 1
    [[batch, groups, before, after]] = draw(net, 4, (1, 3))
    space, kernel, strides, dilations, low, high = draw(net, rank, (5, 8), (1, 3), (1, 3), (1, 2), (0, 2), (0, 2))
    x, weights = net.input((batch, groups * before, *space)), net.normal(groups * after, before, *kernel)
    weights = net.input(weights) if seed % 5 == 0 else weights
    options = {"group": groups, "strides": strides, "dilations": dilations, "pads": low + high}
    check(net, net.Relu(net.Conv(x, weights, net.normal(groups * after), **options)))


@pytest.mark.parametrize("seed", SEEDS)
def test_transposed_convolutions(seed):
    net, rank = Net(seed=seed), seed % 3 + 1
    [[batch, groups, before, after]] = draw(net, 4, (1, 3))
    space, kernel, strides, dilations, low, high = draw(net, rank, (4, 5), (1, 4), (1, 3), (1, 2), (0, 2), (0, 1))
    x, weights = net.input((batch, groups * before, *space)), net.normal(groups * before, after, *kernel)
    weights = net.input(weights) if seed % 5 == 0 else weights
    options = {"group": groups, "strides": strides, "dilations": dilations, "pads": low + high}
    extra = [int(net.random.integers(stride)) for stride in strides]
    check(net, net.Relu(net.ConvTranspose(x, weights, net.normal(groups * after), output_padding=extra, **options)))


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed):
    net, rank = Net(seed=seed), seed % 3 + 1
    space, kernel, strides, low, high = draw(net, rank, (3, 8), (2, 3), (1, 3), (0, 1), (0, 1))
    x = net.input((2, 3, *space))
    options = {"kernel_shape": kernel, "strides": strides, "pads": low + high, "ceil_mode": seed // 2 % 2}
    check(
        net, net.MaxPool(x, **options) if seed % 2 else net.AveragePool(x, count_include_pad=seed // 4 % 2, **options)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("sizes", [(10, 12), (3, 11), (1, 6)])
def test_resizing(mode, transform, sizes):
    net = Net()
    options = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": "floor"}
    check(net, net.Resize(net.input((1, 2, 5, 6)), None, None, [1, 2, *sizes], **options))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_an_empty_batch(mode):
    net = Net()
    check(net, net.Resize(net.input((0, 2, 3, 3)), None, [1.0, 1.0, 2.0, 2.0], mode=mode))


@pytest.mark.parametrize(
    ("axis", "indices"),
    [(-1, np.full((2, 3, 1), -2)), (1, np.int64([[[2, 0], [0, 1]]])), (0, np.zeros((0, 3, 4), int))],
)
def test_scattering_elements(axis, indices):
    net = Net()
    check(net, net.ScatterElements(net.Relu(net.input((2, 3, 4))), indices, net.input(indices.shape), axis=axis))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ii,...j->j...", [(2, 3, 3), (2, 4)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    net = Net()
    model = net.model(net.Einsum(*map(net.input, shapes), equation=equation))
    assert_close(evaluate_model(model, net.feed), [np.einsum(equation, *net.feed.values())])


@pytest.mark.parametrize(("tile", "tolerance"), [(2, 1e-6), (4, 3e-6), (6, 1e-5)])
@pytest.mark.parametrize(("groups", "pads"), [(1, [1, 1, 1, 1]), (2, [0, 2, 1, 0])])
def test_winograd_variants_compute_the_convolution(tile, tolerance, groups, pads):
    net = Net()
    x = net.input((2, 16 * groups, 18, 17))
    model = net.model(net.Relu(net.Conv(x, net.normal(40, 16, 3, 3), net.normal(40), pads=pads, group=groups)))
    plan = plan_of(model)
    assert f"winograd{tile}" in plan.calls[0].task.variants
    assert_close(interpret(plan, net.feed, f"winograd{tile}"), interpret(plan, net.feed), tolerance)


@pytest.mark.parametrize(("channels", "stride"), [(3, 1), (32, 2)])
def test_winograd_is_not_offered_for_few_channels_or_a_stride(channels, stride):
    net = Net()
    y = net.Conv(net.input((1, channels, 24, 24)), net.normal(32, channels, 3, 3), strides=[stride] * 2)
    assert not plan_of(net.model(y)).calls[0].task.variants
