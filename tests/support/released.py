"""The models behind `tests/samples/`, whose files a release wrote and are never made again."""

from pathlib import Path

import numpy as np
import onnx

from support.models import Net

SAMPLES = Path(__file__).parents[1] / "samples" / "0.1.0"
TARGET = "llvm -mtriple=x86_64-unknown-linux-gnu -mcpu=x86-64 -num-cores=1"


def released_model():
    """A 3×3 convolution, two poolings, a transposed convolution, scaled attention and a layer norm; and an input."""
    net = Net()
    net.random = np.random.RandomState(0)  # whose stream NumPy keeps for ever
    x = net.Relu(net.Conv(net.input((1, 16, 24, 24)), net.normal(16, 16, 3, 3) / 12, net.normal(16), pads=[1] * 4))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    image = net.ConvTranspose(x, net.normal(16, 4, 3, 3) / 8, net.normal(4), strides=[2, 2])
    x = net.AveragePool(x, kernel_shape=[3, 3], strides=[3, 3])
    x = net.Transpose(net.Reshape(x, np.int64([1, 16, 16])), perm=[0, 2, 1])
    q, k, v = (net.MatMul(x, net.normal(16, 16) / 4) for _ in range(3))
    scores = net.Softmax(net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), 0.25))
    tokens = net.LayerNormalization(net.Add(x, net.MatMul(scores, v)), net.normal(16), net.normal(16))
    return net.model(image, tokens), net.feed


def corrected_model():
    """Tasks whose formulas have changed since: guarded attention, a box blur that is cast, and a power of a half."""
    net = Net()
    net.random = np.random.RandomState(0)
    q, k, v, mask = (net.input(shape) for shape in ((4, 32, 16), (4, 16, 32), (4, 32, 16), (32, 32)))
    shares = net.Softmax(net.Add(net.MatMul(q, k), mask))
    mixed = net.MatMul(net.Where(net.IsNaN(shares), 0.0, shares), v)
    image = net.input(np.full((1, 1, 32, 32), 61, np.float32))
    blurred = net.Cast(net.Div(net.Conv(image, np.ones((1, 1, 3, 3), np.float32)), 9.0), to=onnx.TensorProto.UINT8)
    return net.model(mixed, blurred, net.Pow(image, 0.5)), net.feed
