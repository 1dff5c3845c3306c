"""Convolutions, channels last. A library gets its input in whichever layout it is fastest with, at no charge."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from autosched import te
from benchmarks.operators.case import Case, Peer, Way, constant, padded, spelled
from benchmarks.operators.libraries import Arrange, node, onnxruntime_ways, tensor, torch_module_ways, torch_with


@dataclass(frozen=True)
class LibraryCall:
    """A case as libraries take it: `x` is [batch, *spatial, in], and `w` has PyTorch's layout."""

    x: np.ndarray
    w: np.ndarray
    stride: int
    padding: int
    dilation: int = 1
    groups: int = 1
    transposed: bool = False
    bias_before_relu: np.ndarray | None = None
    arrange: Arrange = np.asarray

    @property
    def dimensions(self) -> int:
        return self.x.ndim - 2

    def from_channels_first(self, y: np.ndarray) -> np.ndarray:
        return self.arrange(np.moveaxis(y, 1, -1))


def _torch_ways(threads: int, call: LibraryCall) -> Iterator[Way]:
    torch = torch_with(threads)
    kind = getattr(torch.nn, f"Conv{'Transpose' * call.transposed}{call.dimensions}d")
    outputs = call.w.shape[1 if call.transposed else 0]
    for layout, order in (("channels last", lambda a: a), ("channels first", np.ascontiguousarray)):
        geometry = {"stride": call.stride, "padding": call.padding, "dilation": call.dilation, "groups": call.groups}
        module = kind(call.x.shape[-1], outputs, call.w.shape[2:], bias=False, **geometry)
        weight = np.moveaxis(np.ascontiguousarray(np.moveaxis(call.w, 1, -1)), -1, 1)
        module.weight = torch.nn.Parameter(tensor(order(weight)))
        if call.bias_before_relu is not None:
            module.bias = torch.nn.Parameter(tensor(call.bias_before_relu))
            module = torch.nn.Sequential(module, torch.nn.ReLU(inplace=True))
        x = tensor(order(np.moveaxis(np.ascontiguousarray(call.x), -1, 1)))
        yield from torch_module_ways(layout, module, x, call.from_channels_first)


def _onnxruntime_ways(threads: int, call: LibraryCall) -> Iterator[Way]:
    n = call.dimensions
    geometry = {"strides": [call.stride] * n, "pads": [call.padding] * 2 * n, "dilations": [call.dilation] * n}
    operator = "ConvTranspose" if call.transposed else "Conv"
    constants = {"w": call.w} if call.bias_before_relu is None else {"w": call.w, "b": call.bias_before_relu}

    def layer(source: str, result: str) -> list[Any]:
        if call.bias_before_relu is None:
            return [node(operator, f"{source} w", result, group=call.groups, **geometry)]
        return [node(operator, f"{source} w b", "z", group=call.groups, **geometry), node("Relu", "z", result)]

    first = {"x": np.moveaxis(call.x, -1, 1)}
    yield from onnxruntime_ways("channels first", threads, layer("x", "y"), first, constants, call.from_channels_first)
    nodes = [
        node("Transpose", "x", "u", perm=[0, n + 1, *range(1, n + 1)]),
        *layer("u", "v"),
        node("Transpose", "v", "y", perm=[0, *range(2, n + 2), 1]),
    ]
    yield from onnxruntime_ways("channels last", threads, nodes, {"x": call.x}, constants, call.arrange)


def _numpy_ways(threads: int, call: LibraryCall) -> Iterator[Way]:
    """NumPy has no convolution, but a plain 1×1 one is a matrix product."""
    plain = (call.stride, call.padding, call.groups) == (1, 0, 1) and call.bias_before_relu is None
    if plain and set(call.w.shape[2:]) == {1}:
        x, w = call.x.reshape(-1, call.x.shape[-1]), np.ascontiguousarray(call.w.reshape(len(call.w), -1).T)
        out = x @ w
        yield Way("matmul", lambda: np.matmul(x, w, out=out))


def _peers(as_call: Callable[..., LibraryCall]) -> dict[str, Peer]:
    ways = {"numpy": _numpy_ways, "torch": _torch_ways, "onnxruntime": _onnxruntime_ways}
    return {name: lambda threads, *inputs, f=f: f(threads, as_call(*inputs)) for name, f in ways.items()}


def _library_weight(w: np.ndarray) -> np.ndarray:
    """From [*kernel, in, out] to [out, in, *kernel]."""
    return np.moveaxis(w, (-1, -2), (0, 1))


def _out_size(size: int, kernel: int, stride: int, padding: int, dilation: int = 1) -> int:
    return (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1


def convolution(
    family: str, shape: tuple[int, ...], dimensions: int = 2, *, dilation: int = 1, tail: bool = False
) -> Case:
    """With `tail`, a batch norm and a ReLU follow, which libraries get folded into their weights."""
    size, ins, outs, kernel, stride, padding = shape
    sizes = (16, size, size) if dimensions == 3 else (size,) * dimensions
    out_shape = (1, *(_out_size(each, kernel, stride, padding, dilation) for each in sizes), outs)

    def define() -> list[te.Tensor]:
        x = te.placeholder((1, *sizes, ins), name="x")
        w = te.placeholder((*(kernel,) * dimensions, ins, outs), name="w")
        taps, c = [te.reduce_axis((0, kernel)) for _ in sizes], te.reduce_axis((0, ins))
        source = padded(x, dimensions, padding)

        def element(*at: Any) -> Any:
            window = (i * stride + tap * dilation for i, tap in zip(at[1:-1], taps))
            return te.sum(source[(at[0], *window, c)] * w[(*taps, c, at[-1])], axis=[*taps, c])

        y = te.compute(out_shape, element, name="y", attrs=constant(w))
        if not tail:
            return [x, w, y]
        scale, shift = te.placeholder((outs,), name="scale"), te.placeholder((outs,), name="shift")
        out = te.compute(
            out_shape, lambda *at: te.max(y[at] * scale[at[-1]] + shift[at[-1]], 0.0), attrs=constant(scale, shift)
        )
        return [x, w, scale, shift, out]

    def as_call(x: np.ndarray, w: np.ndarray, scale: Any = 1, shift: np.ndarray | None = None) -> LibraryCall:
        return LibraryCall(x, _library_weight(w * scale), stride, padding, dilation, bias_before_relu=shift)

    return Case(family, spelled(*shape), define, 2 * math.prod(out_shape) * kernel**dimensions * ins, _peers(as_call))


def grouped(shape: tuple[int, ...], groups: int = 4) -> Case:
    size, ins, outs, kernel, stride, padding = shape
    out, ins, outs = _out_size(size, kernel, stride, padding), ins // groups, outs // groups

    def define() -> list[te.Tensor]:
        x = te.placeholder((1, size, size, groups, ins), name="x")
        w = te.placeholder((kernel, kernel, ins, groups, outs), name="w")
        r, s, c = te.reduce_axis((0, kernel)), te.reduce_axis((0, kernel)), te.reduce_axis((0, ins))
        source = padded(x, 2, padding)

        def element(n: Any, i: Any, j: Any, g: Any, o: Any) -> Any:
            return te.sum(source[n, i * stride + r, j * stride + s, g, c] * w[r, s, c, g, o], axis=[r, s, c])

        return [x, w, te.compute((1, out, out, groups, outs), element, name="y", attrs=constant(w))]

    def as_call(x: np.ndarray, w: np.ndarray) -> LibraryCall:
        weight = _library_weight(w.reshape(kernel, kernel, ins, -1))
        return LibraryCall(x.reshape(1, size, size, -1), weight, stride, padding, groups=groups)

    return Case("GRP", spelled(*shape), define, 2 * (out * kernel) ** 2 * groups * ins * outs, _peers(as_call))


def depthwise(family: str, shape: tuple[int, ...]) -> Case:
    size, channels, kernel, stride, padding = shape
    out = _out_size(size, kernel, stride, padding)

    def define() -> list[te.Tensor]:
        x = te.placeholder((1, size, size, channels), name="x")
        w = te.placeholder((kernel, kernel, channels), name="w")
        r, s = te.reduce_axis((0, kernel)), te.reduce_axis((0, kernel))
        source = padded(x, 2, padding)

        def element(n: Any, i: Any, j: Any, c: Any) -> Any:
            return te.sum(source[n, i * stride + r, j * stride + s, c] * w[r, s, c], axis=[r, s])

        return [x, w, te.compute((1, out, out, channels), element, name="y", attrs=constant(w))]

    def as_call(x: np.ndarray, w: np.ndarray) -> LibraryCall:
        return LibraryCall(x, _library_weight(w[:, :, None]), stride, padding, groups=channels)

    return Case(family, spelled(*shape), define, 2 * (out * kernel) ** 2 * channels, _peers(as_call))


def transposed(size: int, ins: int, outs: int) -> Case:
    """Kernel 4, stride 2, padding 1. Each output meets two of the four taps, and only those are written or counted."""

    def define() -> list[te.Tensor]:
        x, w = te.placeholder((1, size, size, ins), name="x"), te.placeholder((4, 4, ins, outs), name="w")
        r, s, c = te.reduce_axis((0, 2)), te.reduce_axis((0, 2)), te.reduce_axis((0, ins))
        source = padded(x, 2, 1)

        def element(n: Any, i: Any, j: Any, o: Any) -> Any:
            pixel = source[n, i // 2 + i % 2 + r, j // 2 + j % 2 + s, c]
            return te.sum(pixel * w[3 - i % 2 - 2 * r, 3 - j % 2 - 2 * s, c, o], axis=[r, s, c])

        return [x, w, te.compute((1, 2 * size, 2 * size, outs), element, name="y", attrs=constant(w))]

    def as_call(x: np.ndarray, w: np.ndarray) -> LibraryCall:
        return LibraryCall(x, w.transpose(2, 3, 0, 1), 2, 1, transposed=True)

    return Case("T2D", spelled(size, ins, outs, 4, 2, 1), define, 2 * size**2 * 16 * ins * outs, _peers(as_call))


def capsules(shape: tuple[int, ...]) -> Case:
    """To a library, a capsule's rows are a batch, and its columns more channels."""
    size, ins, outs, kernel, stride, padding = shape
    out = _out_size(size, kernel, stride, padding)

    def define() -> list[te.Tensor]:
        x = te.placeholder((1, size, size, 4, 4, ins), name="x")
        w = te.placeholder((kernel, kernel, 4, 4, ins, outs), name="w")
        r, s, k, c = (te.reduce_axis((0, extent)) for extent in (kernel, kernel, 4, ins))
        source = padded(x, 2, padding)

        def element(n: Any, i: Any, j: Any, a: Any, b: Any, o: Any) -> Any:
            return te.sum(source[n, i * stride + r, j * stride + s, a, k, c] * w[r, s, k, b, c, o], axis=[r, s, k, c])

        return [x, w, te.compute((1, out, out, 4, 4, outs), element, name="y", attrs=constant(w))]

    def as_call(x: np.ndarray, w: np.ndarray) -> LibraryCall:
        rows = np.moveaxis(x[0], 2, 0).reshape(4, size, size, 4 * ins)
        weight = _library_weight(w.swapaxes(3, 4).reshape(kernel, kernel, 4 * ins, 4 * outs))
        return LibraryCall(rows, weight, stride, padding, arrange=lambda y: np.moveaxis(y, 0, 2))

    return Case("CAP", spelled(*shape), define, 2 * (out * kernel) ** 2 * 64 * ins * outs, _peers(as_call))
