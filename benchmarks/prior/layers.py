"""Layers and small blocks as ONNX models, so that their tasks have the layouts and fusions of real networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarks.prior.draw import Draw


class _Net:
    """Images enter and leave with their channels last, as they lie between the layers of a network."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._model = onnx.ModelProto(ir_version=9, opset_import=[helper.make_opsetid("", 20)])
        self._graph = self._model.graph
        self._largest_weight = draw.one_of(63, 63, 127) if draw.quantized else None

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def input(self, *shape: int, element: int = onnx.TensorProto.FLOAT) -> str:
        name = f"input_{len(self._graph.input)}"
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def image(self, sides: Sequence[int], channels: int, batch: int = 1) -> str:
        last, element = len(sides) + 1, onnx.TensorProto.UINT8 if self._largest_weight else onnx.TensorProto.FLOAT
        x = self.node(
            "Transpose", self.input(batch, *sides, channels, element=element), perm=[0, last, *range(1, last)]
        )
        return self.coded("DequantizeLinear", x)

    def coded(self, op: str, x: str) -> str:
        """Quantises or dequantises, if the layer is quantised."""
        return self.node(op, x, self.constant(0.1), self.constant(3, "uint8")) if self._largest_weight else x

    def filters(self, *shape: int, axis: int = 0) -> str:
        if not self._largest_weight:
            return self.weights(*shape)
        codes = self._draw.rng.integers(-self._largest_weight, self._largest_weight + 1, shape)
        return self.node(
            "DequantizeLinear", self.constant(codes, "int8"), self.constant([0.01] * shape[axis]), axis=axis
        )

    def bias(self, width: int) -> str:
        return self.constant([0] * width) if self._largest_weight else self.weights(width)

    def constant(self, values: Any, dtype: str = "float32") -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weights(self, *shape: int) -> str:
        """Of both signs, or no fast algorithm would be offered."""
        return self.constant(self._draw.rng.random(shape, np.float32) - 0.5)

    def activation(self, x: str) -> str:
        if self._largest_weight:  # whose range stands for a ReLU
            return self.coded("DequantizeLinear", self.coded("QuantizeLinear", x))
        match self._draw.one_of("Relu", "Relu", "Relu", "Clip", "Clip", "Silu", "HardSwish", "", ""):
            case "Clip":
                return self.node("Clip", x, self.constant(0), self.constant(6))
            case "Silu":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case op:
                return self.node(op, x) if op else x

    def conv(
        self, x: str, ins: int, outs: int, kernel: Sequence[int], stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> str:
        same = self._draw.chance(0.9)
        return self.node(
            "Conv",
            *(x, self.filters(outs, ins // groups, *kernel), self.bias(outs)),
            strides=[stride] * len(kernel),
            dilations=[dilation] * len(kernel),
            pads=[size // 2 * dilation * (same or dilation > 1) for size in kernel] * 2,
            group=groups,
        )

    def dense(self, x: str, ins: int, outs: int) -> str:
        if self._largest_weight:
            parts = [f"{x}_{each}" for each in ("codes", "scale", "zero")]
            self._graph.node.append(helper.make_node("DynamicQuantizeLinear", [x], parts))
            x = self.node("DequantizeLinear", *parts)
        return self.node("Add", self.node("MatMul", x, self.filters(ins, outs, axis=1)), self.weights(outs))

    def norm(self, x: str, width: int) -> str:
        return self.node("LayerNormalization", x, self.weights(width), self.weights(width))

    def finish(self, result: str) -> onnx.ModelProto:
        self._graph.output.append(helper.make_empty_tensor_value_info(result))
        return self._model

    def finish_image(self, result: str, dimensions: int = 2) -> onnx.ModelProto:
        result = self.coded("QuantizeLinear", result)
        return self.finish(self.node("Transpose", result, perm=[0, *range(2, dimensions + 2), 1]))


def _convolution(
    draw: Draw, ins: int, outs: int, kernel: Sequence[int], stride: int = 1, groups: int = 1, dilation: int = 1
) -> onnx.ModelProto:
    net, dimensions, batch = _Net(draw), len(kernel), draw.one_of(*[1] * 9, 2)
    flops = 2 * batch * ins // groups * outs * np.prod(kernel) / stride**dimensions
    floats = batch * (ins + outs / stride**dimensions)
    sides = [draw.rows(flops, floats)] if dimensions == 1 else [draw.side(flops, floats, dimensions)] * dimensions
    y = net.conv(net.image(sides, ins, batch), ins, outs, kernel, stride, groups, dilation)
    return net.finish_image(net.activation(y), dimensions)


def pointwise(draw: Draw) -> onnx.ModelProto:
    ins, outs = draw.width(most=2048), draw.width(most=2048)
    if draw.chance(0.6):
        return _convolution(draw, ins, outs, (1, 1), draw.one_of(1, 1, 1, 2))
    net, sides = _Net(draw), [draw.side(2 * ins * outs, ins + 2 * outs)] * 2
    y = net.coded("DequantizeLinear", net.coded("QuantizeLinear", net.conv(net.image(sides, ins), ins, outs, (1, 1))))
    y = net.node("Add", y, net.image(sides, outs))
    return net.finish_image(net.activation(y))


def three_by_three(draw: Draw) -> onnx.ModelProto:
    """These have Winograd variants."""
    net, ins = _Net(draw), draw.width(32, 512)
    outs = ins if draw.chance(0.6) else draw.width(32, 512)
    sides = [draw.side(7 * ins * outs, ins + outs)] * 2
    y = net.node("Conv", net.image(sides, ins), net.filters(outs, ins, 3, 3), net.bias(outs), pads=[1] * 4)
    return net.finish_image(net.activation(net.node("Add", y, net.image(sides, outs)) if draw.chance(0.3) else y))


def strided(draw: Draw) -> onnx.ModelProto:
    return _convolution(draw, draw.width(most=512), draw.width(most=512), (3, 3), 2)


def other_convolution(draw: Draw) -> onnx.ModelProto:
    kernel = draw.one_of((3,), (5,), (3, 3), (3, 3), (3, 3), (5, 5), (1, 7), (7, 1), (3, 3, 3), (1, 3, 3))
    groups, stride = draw.one_of(1, 1, 2, 4, 8), draw.one_of(1, 1, 2)
    ins, outs = (groups * max(draw.width(most=512 if len(kernel) < 3 else 96) // groups, 2) for _ in range(2))
    return _convolution(draw, ins, outs, kernel, stride, groups, draw.one_of(1, 1, 2) if stride == 1 else 1)


def stem(draw: Draw) -> onnx.ModelProto:
    net, outs, (kernel, stride) = _Net(draw), draw.width(most=96), draw.one_of((3, 2), (3, 1), (7, 2), (5, 2), (4, 4))
    side = stride * draw.side(6 * kernel**2 * outs, outs)
    while side in (32, 64, 128, 224, 256):
        side += stride
    x = net.coded("DequantizeLinear", net.coded("QuantizeLinear", net.input(1, 3, side, side)))
    y = net.activation(net.conv(x, 3, outs, (kernel, kernel), stride))
    if draw.chance(0.3):
        y = net.node("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return net.finish_image(y)


def depthwise(draw: Draw) -> onnx.ModelProto:
    width = draw.width()
    return _convolution(draw, width, width, (draw.one_of(3, 3, 3, 5, 7),) * 2, draw.one_of(1, 1, 2), width)


def early_block(draw: Draw) -> onnx.ModelProto:
    """Few channels on a large image, so that its layers are one task."""
    return inverted_residual(draw, 32, draw.one_of(40, 48, 52, 60, 72, 80, 96, 120))


def inverted_residual(draw: Draw, widest: int = 192, side: int = 0) -> onnx.ModelProto:
    net, width, stride = _Net(draw), draw.width(most=widest), draw.one_of(1, 1, 2)
    wide, kernel = width * draw.one_of(3, 4, 6, 6), draw.one_of(3, 3, 5)
    x = net.image([side or draw.side(8 * width * wide, 4 * wide)] * 2, width)
    y = net.activation(net.conv(x, width, wide, (1, 1)))
    geometry = {"group": wide, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
    y = net.activation(net.node("Conv", y, net.filters(wide, 1, kernel, kernel), net.bias(wide), **geometry))
    y = net.conv(y, wide, width, (1, 1))
    return net.finish_image(net.node("Add", y, x) if stride == 1 else y)


def transposed_convolution(draw: Draw) -> onnx.ModelProto:
    net, ins, outs, kernel = _Net(draw), draw.width(most=512), draw.width(most=256), draw.one_of(2, 3, 4)
    x = net.image([draw.side(2 * kernel**2 * ins * outs, ins + 4 * outs)] * 2, ins)
    weights = net.weights(ins, outs, kernel, kernel), net.weights(outs)
    y = net.node("ConvTranspose", x, *weights, strides=[2, 2], pads=[(kernel - 1) // 2] * 4)
    return net.finish_image(net.activation(y))


def pooling(draw: Draw) -> onnx.ModelProto:
    net, width, kernel = _Net(draw), draw.width(most=2048), draw.one_of(2, 3, 3)
    x = net.image([draw.side(0, 3 * width)] * 2, width)
    if draw.chance(0.3):
        return net.finish_image(net.node("GlobalAveragePool", x))
    geometry = {"kernel_shape": [kernel] * 2, "strides": [draw.one_of(1, 2, 2)] * 2, "pads": [(kernel - 1) // 2] * 4}
    return net.finish_image(net.node(draw.one_of("MaxPool", "MaxPool", "AveragePool"), x, **geometry))


def dense(draw: Draw) -> onnx.ModelProto:
    net, ins, outs = _Net(draw), draw.width(128, 3072), draw.width(128, 3072)
    rows = max(draw.rows(2 * ins * outs, ins + outs), draw.one_of(3, 24, 40, 48))
    y = net.dense(net.input(1, rows, ins), ins, outs)
    match draw.one_of("bias", "bias", "gelu", "gelu", "residual", "residual and norm"):
        case "gelu":
            y = net.node("Gelu", y, approximate=draw.one_of("none", "none", "tanh"))
        case "residual":
            y = net.node("Add", y, net.input(1, rows, outs))
        case "residual and norm":
            y = net.norm(net.node("Add", y, net.input(1, rows, outs)), outs)
    return net.finish(y)


def classifier(draw: Draw) -> onnx.ModelProto:
    net, ins, outs = _Net(draw), draw.width(256, 4096), draw.one_of(200, 365, 527, 640, 1280, 1536, 2048)
    return net.finish(net.node("Gemm", net.input(1, ins), net.weights(outs, ins), net.weights(outs), transB=1))


def attention(draw: Draw) -> onnx.ModelProto:
    net, heads, depth = _Net(draw), draw.one_of(4, 6, 8, 12, 16), draw.one_of(32, 32, 48, 64, 64, 128)
    length, width = draw.rows(6 * heads * depth, 4 * heads, 2), heads * depth
    x = net.input(1, length, width) if width <= 512 and draw.chance(0.4) else None

    def by_head(order: list[int]) -> str:
        source = net.dense(x, width, width) if x else net.input(1, length, width)
        shape = net.constant([1, length, heads, depth], "int64")
        return net.node("Transpose", net.node("Reshape", source, shape), perm=order)

    scores = net.node("Mul", net.node("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), net.constant(0.2))
    if draw.chance(0.7):
        scores = net.node("Add", scores, net.input(1, 1, draw.one_of(1, length), length))
    mixed = net.node("MatMul", net.node("Softmax", scores), by_head([0, 2, 1, 3]))
    by_token = net.node("Transpose", mixed, perm=[0, 2, 1, 3])
    return net.finish(net.node("Reshape", by_token, net.constant([1, length, width], "int64")))


def quantized(draw: Draw) -> onnx.ModelProto:
    draw.quantized = True
    others = three_by_three, strided, depthwise, inverted_residual, stem
    return draw.one_of(pointwise, pointwise, pointwise, dense, dense, three_by_three, depthwise, *others)(draw)


def normalisation(draw: Draw) -> onnx.ModelProto:
    net, width = _Net(draw), draw.width(64, 4096)
    shape = (draw.rows(0, 6 * width), width)
    x = net.node("Add", net.input(*shape), net.input(*shape)) if draw.chance(0.3) else net.input(*shape)
    return net.finish(net.norm(x, width) if draw.chance(0.5) else net.node("Softmax", x, axis=draw.one_of(1, 1, 1, 0)))
