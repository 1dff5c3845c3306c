"""Seeded random models with open dimensions, run at random sizes beside unreadable pages.

As a program it makes a long run: `python -m support.open_graphs FIRST_SEED END_SEED`, from `tests/`.
"""

import math
import sys
import warnings

import numpy as np
import onnx
import pytest

from autosched.backends.build import compile_schedule
from autosched.compiler.link import link
from autosched.compiler.sizes import for_typical_sizes
from autosched.errors import ArgumentError, AutoschedError
from autosched.frontend.load import graphs
from autosched.graph.lower import lower_buckets
from autosched.target import Target
from support.long_run import long_run
from support.models import Net, assert_close, by_onnxruntime, by_reference
from support.programs import fenced, random_schedules

SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 23)
_GENERIC = {"b": 3, "m": 7, "n": 11}
_END = 2**63 - 1


class OpenGrower:
    """It knows each tensor's shape at two sizes, and so which dimensions are open. Shapes are computed in the model."""

    def __init__(self, seed):
        self.net, self.rng = Net(seed=seed), np.random.default_rng(seed)
        first = self.choice(
            [["b", "n", 4], ["b", 4, "m", "n"], ["n", 6], ["b", 3, "n"], [2, "m", "n"], ["b", 16, "m", "n"]]
        )
        self.tensors = {}
        self._keep(self.input(first))

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def input(self, declared):
        return self.net.input([_GENERIC.get(n, n) for n in declared], declared)

    def feed(self, sizes):
        shapes = {name: [sizes.get(n, n) for n in dims] for name, dims in self.net.declared.items()}
        return {name: self.net.normal(*shape) for name, shape in shapes.items()}

    def _keep(self, y):
        """Its shape has None where it is open."""
        feeds = (self.feed(sizes) for sizes in (_GENERIC, {"b": 2, "m": 12, "n": 16}))
        one, other = (by_onnxruntime(self.net.model(y), feed, optimise=False)[0].shape for feed in feeds)
        if 0 < math.prod(one) <= 20_000 and 0 < len(one) <= 5:
            self.tensors[y] = [a if a == b else None for a, b in zip(one, other)]

    def grow(self):
        x = self.choice(list(self.tensors)[-2:] * 4 + list(self.tensors))
        steps = [self.unary, self.binary, self.reshape, self.transpose, self.concat, self.matmul, self.conv] * 2
        steps += [
            self.slice,
            self.slice,
            self.reduce,
            self.gather,
            self.pad,
            self.attention,
            self.resample,
            self.resample,
        ]
        steps += [self.positions, self.split, self.by_size, self.triangle, self.tile]
        count = len(self.net.nodes)
        try:
            self._keep(self.choice(steps)(x, self.tensors[x], int(self.rng.integers(len(self.tensors[x])))))
        except Exception as error:
            if "onnxruntime" not in type(error).__module__:
                raise
            del self.net.nodes[count:]

    def extent(self, x, axis):
        if self.rng.integers(2):
            return self.net.Shape(x, start=axis, end=axis + 1)
        return self.net.Unsqueeze(self.net.Gather(self.net.Shape(x), axis), [0])

    def unary(self, x, shape, axis):
        return getattr(self.net, self.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Softmax"]))(x)

    def binary(self, x, shape, axis):
        net = self.net
        others = [net.normal(*(n or 1 for n in shape[axis:])), net.Tanh(x), net.ReduceMax(net.Tanh(x), [axis])]
        declared = net.declared.get(x)
        if declared:  # Another input, whose dimension has a name of its own, and may be 1.
            others.append(self.input([*declared[:axis], self.choice([declared[axis], 1]), *declared[axis + 1 :]]))
        return getattr(net, self.choice(["Add", "Mul", "Sub"]))(
            *self.choice([(x, other := self.choice(others)), (other, x)])
        )

    def reshape(self, x, shape, axis):
        net, lead = self.net, [self.extent(x, dim) for dim in range(axis)]
        if shape[axis] and shape[axis] % 2 == 0 and self.rng.integers(2):
            rest = [self.extent(x, dim) for dim in range(axis + 1, len(shape))]
            return net.Reshape(x, net.Concat(*lead, [2, shape[axis] // 2], *rest, axis=0), allowzero=1)
        last = net.ReduceProd(net.Shape(x, start=axis))
        return self.choice([net.Flatten(x, axis=axis), net.Reshape(x, net.Concat(*lead, last, axis=0), allowzero=1)])

    def transpose(self, x, shape, axis):
        return self.net.Transpose(x, perm=self.rng.permutation(len(shape)).tolist())

    def concat(self, x, shape, axis):
        pieces = [x, self.net.Tanh(x), *[self.slice(x, shape, axis)] * int(self.rng.integers(4))]
        return self.net.Concat(*self.choice([pieces, pieces[::-1]]), axis=axis)

    def slice(self, x, shape, axis):
        half = self.net.Div(self.extent(x, axis), [2])
        start, end, step = self.choice(
            [([1], [_END], 1), ([0], [-1], 1), ([-2], [_END], 1), ([0], [3], 1), ([1], [-1], 2), (half, [_END], 1),
             ([0], half, 1), ([-1], [-_END], -1)]
        )  # fmt: skip
        return self.net.Slice(x, start, end, [axis], [step])

    def matmul(self, x, shape, axis):
        net = self.net
        if shape[-1]:
            return net.MatMul(x, net.normal(shape[-1], self.choice([4, 9, 16])) / np.float32(shape[-1] ** 0.5))
        if len(shape) < 2:
            return self.unary(x, shape, axis)
        return net.MatMul(net.Mul(x, 0.25), self._swapped(net.Tanh(x), shape))

    def _swapped(self, x, shape):
        return self.net.Transpose(x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])

    def attention(self, x, shape, axis):
        if len(shape) < 2 or not shape[-1]:
            return self.unary(x, shape, axis)
        net, width = self.net, self.choice([2, 8])
        source = net.Tanh(x)
        q, k, v = (net.MatMul(source, net.normal(shape[-1], width) / np.float32(shape[-1] ** 0.5)) for _ in range(3))
        return net.MatMul(net.Softmax(net.MatMul(q, self._swapped(k, shape))), v)

    def conv(self, x, shape, axis):
        if len(shape) not in (3, 4) or not shape[1]:
            return self.unary(x, shape, axis)
        groups, size, space = self.choice([1, 1, 1, shape[1]]), self.choice([1, 3, 3]), len(shape) - 2
        weights = self.net.normal(self.choice([shape[1], 2 * groups]), shape[1] // groups, *[size] * space)
        padding = self.choice([{"pads": [size // 2] * 2 * space}] * 3 + [{}, {"auto_pad": "SAME_UPPER"}])
        strides = [self.choice([1, 1, 2])] * space
        return self.net.Conv(x, weights / np.float32(size * shape[1] ** 0.5), group=groups, strides=strides, **padding)

    def reduce(self, x, shape, axis):
        if shape[-1] and self.rng.integers(2):
            return self.net.LayerNormalization(x, *self.net.normal(2, shape[-1]), epsilon=0.1)
        op = getattr(self.net, self.choice(["ReduceMean", "ReduceMax", "ReduceSum"]))
        return op(x, [axis], keepdims=int(self.rng.integers(2)))

    def gather(self, x, shape, axis):
        return self.net.Gather(x, self.choice([0, -1, [0, 2], [1, 0, -1]]), axis=axis)

    def pad(self, x, shape, axis):
        net = self.net
        to_even = net.Concat([0], net.Mod(self.extent(x, axis), [2]), axis=0)
        amounts = self.choice([[1, 2], [0, 1], [-1, 1], to_even])
        return net.Pad(x, amounts, None, [axis], mode=self.choice(["constant", "constant", "edge", "reflect"]))

    def resample(self, x, shape, axis):
        net, space = self.net, len(shape) - 2
        if space not in (1, 2) or not shape[1]:
            return self.unary(x, shape, axis)
        mode = self.choice(["nearest", "linear"])
        match self.rng.integers(5):
            case 0:
                return net.ConvTranspose(x, net.normal(shape[1], 2, *[3] * space) / 4, strides=[2] * space)
            case 1:
                return net.Resize(x, None, [1.0, 1.0] + [self.choice([2.0, 1.5, 0.5])] * space, mode=mode)
            case 2:
                sizes = net.Add(net.Shape(x), [0, 0] + [3] * space)
                return net.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode="align_corners")
        window = {"kernel_shape": [3] * space, "strides": [2] * space, "pads": [int(self.rng.integers(2))] * 2 * space}
        return self.choice([net.MaxPool, net.AveragePool])(x, **window)

    def positions(self, x, shape, axis):
        """Learned, by a range or by a slice, up to 20."""
        net, length = self.net, self.extent(x, axis)
        table = net.normal(20, *(n or 1 for n in shape[axis + 1 :]))
        by_range = net.Gather(table, net.Range(np.int64(0), net.Squeeze(length), np.int64(1)))
        return net.Add(x, self.choice([by_range, net.Slice(table, [0], length)]))

    def split(self, x, shape, axis):
        half = self.net.Div(self.extent(x, axis), [2])
        counts = self.net.Concat(half, self.net.Sub(self.extent(x, axis), half), axis=0)
        return self.choice(self.net.Split(x, counts, axis=axis, outputs=2))

    def by_size(self, x, shape, axis):
        net = self.net
        root = net.Sqrt(net.Cast(self.extent(x, axis), to=onnx.TensorProto.FLOAT))
        return net.Add(net.Div(x, root), net.ConstantOfShape(net.Shape(x)))

    def triangle(self, x, shape, axis):
        return self.net.Trilu(x, upper=int(self.rng.integers(2))) if shape[1:] else x

    def tile(self, x, shape, axis):
        return self.net.Tile(x, [2 if dim == axis else 1 for dim in range(len(shape))])


def random_network(model, typical, rng):
    """With random schedules, two for each open task."""
    hardware = Target("llvm -num-cores=2").hardware
    plans = for_typical_sizes(lower_buckets(graphs(model, None, None, None)), typical, [])
    tasks = dict.fromkeys(call.task for call in plans[0].calls)
    modules = {task: compile_schedule(next(random_schedules(task, hardware, rng, 1)), hardware) for task in tasks}
    return link(plans, modules, hardware)


def _beside_a_fence(like, rng):
    array = fenced(like.nbytes, rng.random() < 0.6).view(like.dtype).reshape(like.shape)
    array[...] = like
    return array


def _answer(model, feed):
    """None unless two other implementations agree on one, which they often do not for empty tensors."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = by_reference(model, feed)
        assert_close(by_onnxruntime(model, feed, optimise=False), expected)
    except Exception:
        return None
    return expected


def check(seed):
    """Gives how many runs were compared, and how many others were refused though the model has an answer."""
    grower = OpenGrower(seed)
    for _ in range(grower.rng.integers(2, 7)):
        grower.grow()
    rng, names = grower.rng, list(grower.tensors)
    model = grower.net.model(*dict.fromkeys([names[-1], grower.choice(names)]))
    if any(node.op_type == "Resize" for node in model.graph.node):
        pytest.importorskip("onnx", "1.24", reason="an older one's reference takes minutes to resize")
    used = {n for dims in grower.net.declared.values() for n in dims if n in _GENERIC}
    net = random_network(model, {name: [_GENERIC[name], {"b": 2, "m": 12, "n": 16}[name]] for name in used}, rng)
    compared = refused = 0
    for number in range(8):
        sizes = {name: int(rng.choice(SIZES)) for name in _GENERIC} if number else _GENERIC
        feed = grower.feed(sizes)
        expected, arrays = _answer(model, feed), {name: _beside_a_fence(each, rng) for name, each in feed.items()}
        try:
            out = [_beside_a_fence(np.zeros_like(each), rng) for each in net.run(arrays)]
            if expected is not None:
                assert_close(net.run(arrays, out=out), expected, 5e-4)
                compared += 1
        except ArgumentError as error:
            assert number and "cannot take" in str(error), error
            if expected is not None:
                refused += 1
                assert min(sizes.values()) <= 2 or max(sizes.values()) > 20, f"{error} at {sizes}"
        except (AssertionError, AutoschedError) as error:
            error.add_note(f"at {sizes}:\n{onnx.printer.to_text(model.graph)[:3000]}")
            raise
    return compared, refused


if __name__ == "__main__":
    seeds, results, failures = long_run(check)
    compared, refused = sum(results, np.zeros(2, np.int64))
    print(f"{len(seeds):,} models, {compared:,} runs compared, {refused:,} refused, {failures} failures")
    sys.exit(bool(failures))
