"""Small models with open dimensions."""

import numpy as np
import onnx

from support.models import Net


def encoder(width=16):
    """Of `x0` and a mask `x1`, both [batch, length]: embeddings, up to 40 learned positions, and one attention."""
    net, dims = Net(), ["batch", "length"]
    ids, mask = net.input(np.zeros((1, 3), np.int64), dims), net.input(np.ones((1, 3), np.int64), dims)
    x = net.Add(net.Gather(net.normal(50, width), ids), net.Slice(net.normal(40, width), [0], net.Shape(ids, start=1)))
    heads = net.Concat(net.Shape(ids), [2, width // 2], axis=0)

    def by_head(order):
        projected = net.MatMul(x, net.normal(width, width) / np.float32(width**0.5))
        return net.Transpose(net.Reshape(projected, heads, allowzero=1), perm=order)

    hidden = net.Unsqueeze(net.Mul(net.Sub(net.Cast(mask, to=onnx.TensorProto.FLOAT), 1.0), 1e4), [1, 2])
    shares = net.Softmax(net.Add(net.Mul(net.MatMul(by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), 0.25), hidden))
    mixed = net.Transpose(net.MatMul(shares, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return net.model(net.Reshape(mixed, net.Shape(x), allowzero=1))


def sentences(batch, length):
    rng = np.random.default_rng([batch, length])
    mask = np.arange(length) <= rng.integers(max(length, 1), size=(batch, 1))
    return {"x0": rng.integers(50, size=(batch, length)), "x1": mask.astype(np.int64)}


def unet():
    """Of `x0` [batch, 16, height, width], whose height and width must be even."""
    net = Net()

    def conv(x, before):
        return net.Relu(net.Conv(x, net.normal(16, before, 3, 3) / 12, net.normal(16), pads=[1] * 4))

    skip = conv(net.input((1, 16, 4, 4), ["batch", 16, "height", "width"]), 16)
    small = net.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2])
    grown = net.ConvTranspose(small, net.normal(16, 16, 2, 2) / 4, strides=[2, 2])
    return net.model(conv(net.Concat(grown, skip, axis=1), 32))


def perceptron(width=8, inner=256):
    """Of `x0` [rows, width]. Its activation is far larger than its input and its output, and two layers read it."""
    net = Net()
    x = net.Relu(net.MatMul(net.input((1, width), ["rows", width]), net.normal(width, inner)))
    return net.model(net.MatMul(x, net.normal(inner, width) / 16), net.ArgMax(x, axis=1))
