"""Well-known networks as ONNX models, with seeded random weights and no download."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from autosched.errors import ArgumentError

__all__ = ["bert", "mobilenet", "mobilenet_v2", "resnet18", "resnet50"]

_CLASSES = 1000
_Size = Sequence[int] | None


def mobilenet(
    batch_size: int = 1, *, layout: str = "NCHW", dtype: str = "float32", image_shape: _Size = None
) -> onnx.ModelProto:
    """MobileNet (v1). `image_shape` is in the order of `layout`, without the batch: (3, 224, 224) by default."""

    def body(net: _Builder, x: str) -> str:
        x = net.conv(x, 32, 3, 2, "Relu")
        for width, count in ((64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)):
            for block in range(count):
                x = net.conv(x, net.channels[x], 3, 2 if width > 64 and not block else 1, "Relu", depthwise=True)
                x = net.conv(x, width, 1, 1, "Relu")
        return x

    return _classifier("mobilenet", body, batch_size, layout, dtype, image_shape)


def mobilenet_v2(
    batch_size: int = 1, *, layout: str = "NCHW", dtype: str = "float32", image_shape: _Size = None
) -> onnx.ModelProto:
    """MobileNetV2, with the arguments of `mobilenet`."""
    stages = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))

    def body(net: _Builder, x: str) -> str:
        x = net.conv(x, 32, 3, 2, "Clip")
        for expansion, width, count, stride in stages:
            for block in range(count):
                y = net.conv(x, expansion * net.channels[x], 1, 1, "Clip") if expansion > 1 else x
                y = net.conv(y, net.channels[y], 3, 1 if block else stride, "Clip", depthwise=True)
                y = net.conv(y, width, 1, 1)
                x = net.node("Add", y, x) if block else y
        return net.conv(x, 1280, 1, 1, "Clip")

    return _classifier("mobilenet_v2", body, batch_size, layout, dtype, image_shape)


def resnet18(
    batch_size: int = 1, *, layout: str = "NCHW", dtype: str = "float32", image_shape: _Size = None
) -> onnx.ModelProto:
    """ResNet-18, with the arguments of `mobilenet`."""

    def branch(net: _Builder, x: str, width: int, stride: int) -> str:
        return net.conv(net.conv(x, width, 3, stride, "Relu"), width, 3, 1)

    return _classifier("resnet18", _resnet((2, 2, 2, 2), branch), batch_size, layout, dtype, image_shape)


def resnet50(
    batch_size: int = 1, *, layout: str = "NCHW", dtype: str = "float32", image_shape: _Size = None
) -> onnx.ModelProto:
    """ResNet-50 with the stride on the 3×3 convolutions, as in PyTorch, and with the arguments of `mobilenet`."""

    def branch(net: _Builder, x: str, width: int, stride: int) -> str:
        return net.conv(net.conv(net.conv(x, width, 1, 1, "Relu"), width, 3, stride, "Relu"), 4 * width, 1, 1)

    return _classifier("resnet50", _resnet((3, 4, 6, 3), branch), batch_size, layout, dtype, image_shape)


def bert(
    batch_size: int = 1, *, sequence_length: int = 128, dtype: str = "float32", layers: int = 12
) -> onnx.ModelProto:
    """The encoder of BERT-base. It takes `input_ids` (below 30522), `attention_mask` and `token_type_ids`."""
    batch, length, _ = _positive("batch_size, sequence_length and layers", [batch_size, sequence_length, layers])
    net, width, heads = _Builder(dtype), 768, 12

    def norm(x: str) -> str:
        return net.node("LayerNormalization", x, net.random([width], 0.2, 1), net.random([width], 0.1), epsilon=1e-12)

    def dense(x: str, before: int = width, after: int = width) -> str:
        return net.node(
            "Add", net.node("MatMul", x, net.random([before, after], before**-0.5)), net.random([after], 0.1)
        )

    def by_head(x: str, order: list[int]) -> str:
        return net.node(
            "Transpose", net.node("Reshape", dense(x), net.integers([batch, length, heads, -1])), perm=order
        )

    words = net.node("Gather", net.random([30522, width], 1), "input_ids")
    segments = net.node("Gather", net.random([2, width], 1), "token_type_ids")
    x = norm(net.node("Add", net.node("Add", words, segments), net.random([length, width], 1)))
    visible = net.node("Cast", net.node("Unsqueeze", "attention_mask", net.integers([1, 2])), to=onnx.TensorProto.BOOL)
    mask = net.node("Where", visible, net.number(0), net.number(-1e30))
    for _ in range(layers):
        scores = net.node("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
        shares = net.node("Softmax", net.node("Add", net.node("Mul", scores, net.number(0.125)), mask))
        mixed = net.node("Transpose", net.node("MatMul", shares, by_head(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = norm(net.node("Add", dense(net.node("Reshape", mixed, net.integers([batch, length, width]))), x))
        x = norm(net.node("Add", dense(net.node("Gelu", dense(x, width, 4 * width)), 4 * width), x))
    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [batch, length]) for name in names]
    return net.finish("bert", inputs, x, "last_hidden_state", [batch, length, width])


def _resnet(depths: Sequence[int], branch: Callable[[_Builder, str, int, int], str]) -> Callable[[_Builder, str], str]:
    def body(net: _Builder, x: str) -> str:
        x = net.node("MaxPool", net.conv(x, 64, 7, 2, "Relu"), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(depths):
            for block in range(depth):
                stride = 2 if stage and not block else 1
                y = branch(net, x, 64 << stage, stride)
                if net.channels[x] != net.channels[y]:
                    x = net.conv(x, net.channels[y], 1, stride)
                x = net.node("Relu", net.node("Add", y, x))
        return x

    return body


def _classifier(
    name: str, body: Callable[[_Builder, str], str], batch_size: int, layout: str, dtype: str, image_shape: _Size
) -> onnx.ModelProto:
    if layout not in ("NCHW", "NHWC"):
        raise ArgumentError(f'layout must be "NCHW" or "NHWC", not {layout!r}.')
    default = (3, 224, 224) if layout == "NCHW" else (224, 224, 3)
    if not isinstance(image_shape := image_shape or default, Sequence) or len(image_shape) != 3:
        raise ArgumentError(f"image_shape must be three numbers in the order {layout[1:]}, such as {default}.")
    shape = _positive("batch_size and image_shape", [batch_size, *image_shape])
    net = _Builder(dtype)
    net.channels["input"] = shape[layout.index("C")]
    x = body(net, "input" if layout == "NCHW" else net.node("Transpose", "input", perm=[0, 3, 1, 2]))
    features, width = net.node("Flatten", net.node("GlobalAveragePool", x)), net.channels[x]
    logits = net.node(
        "Gemm", features, net.random([_CLASSES, width], width**-0.5), net.random([_CLASSES], 0.1), transB=1
    )
    inputs = [helper.make_tensor_value_info("input", net.element, shape)]
    return net.finish(name, inputs, logits, "logits", [shape[0], _CLASSES])


def _positive(what: str, numbers: Sequence[Any]) -> list[int]:
    if not all(isinstance(each, int | np.integer) and each > 0 for each in numbers):
        raise ArgumentError(f"{what} must be positive whole numbers, not {', '.join(map(repr, numbers))}.")
    return list(map(operator.index, numbers))


class _Builder:
    def __init__(self, dtype: str) -> None:
        if dtype not in ("float32", "float64"):
            raise ArgumentError(f'dtype must be "float32" or "float64", not {dtype!r}.')
        self.dtype, self.element = dtype, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.model = onnx.ModelProto(
            ir_version=9, opset_import=[helper.make_opsetid("", 20)], producer_name="autosched"
        )
        self.channels: dict[str, int] = {}
        self._generator = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = self.channels.get(inputs[0], 0)
        return name

    def constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    def number(self, value: float) -> str:
        return self.constant(np.array(value, self.dtype))

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(np.array(values, "int64"))

    def random(self, shape: Sequence[int], deviation: float, mean: float = 0) -> str:
        uniform = self._generator.random(shape, np.float32)
        return self.constant(((uniform - 0.5) * (deviation * math.sqrt(12)) + mean).astype(self.dtype, copy=False))

    def conv(self, x: str, width: int, size: int, stride: int, activation: str = "", depthwise: bool = False) -> str:
        """With its batch norm. The weights are scaled so that activations neither vanish nor explode."""
        reads = 1 if depthwise else self.channels[x]
        weights = self.random([width, reads, size, size], math.sqrt((2 if activation else 0.5) / (reads * size * size)))
        y = self.node("Conv", x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=self.channels[x] // reads)
        self.channels[y] = width
        y = self.node("BatchNormalization", y, *(self.random([width], 0.1, mean) for mean in (1, 0, 0, 1)))
        bounds = [self.number(0), self.number(6)] if activation == "Clip" else []
        return self.node(activation, y, *bounds) if activation else y

    def finish(
        self, name: str, inputs: Sequence[onnx.ValueInfoProto], result: str, output: str, shape: Sequence[int]
    ) -> onnx.ModelProto:
        graph = self.model.graph
        graph.name = name
        graph.node.append(helper.make_node("Identity", [result], [output]))
        graph.input.extend(inputs)
        graph.output.append(helper.make_tensor_value_info(output, self.element, shape))
        return self.model
