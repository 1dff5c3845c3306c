"""Seeded random graphs, heavy on the views, sharing and concatenation that graph passes must see through."""

import math

import numpy as np
import onnx

from support.models import Net, by_reference


def random_graph(seed):
    """A model and its inputs."""
    grower = Grower(seed)
    for _ in range(grower.integer(3, 14)):
        grower.grow()
    names = list(grower.shapes)
    outputs = dict.fromkeys([names[-1], *(grower.choice(names[1:]) for _ in range(grower.integer(0, 2)))])
    return grower.net.model(*outputs), grower.net.feed


class Grower:
    def __init__(self, seed):
        self.net = Net(seed=seed)
        shape = tuple(self.choice([1, 2, 3, 4, 4, 6]) for _ in range(self.choice([2, 3, 4, 4, 4])))
        self.shapes = {self.net.input(shape): shape}

    def integer(self, low, high):
        return int(self.net.random.integers(low, high + 1))

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def steps(self):
        steps = [self.unary, self.binary, self.reshape, self.transpose, self.concat, self.matmul, self.conv] * 2
        steps += [self.slice, self.reduce, self.normalize, self.gather, self.pad, self.tile, self.where]
        return [*steps, self.attention, self.split, self.einsum, self.count, self.between_literals, self.resample]

    def grow(self):
        x = self.choice(list(self.shapes)[-2:] * 4 + list(self.shapes))
        shape = self.shapes[x]
        y = self.choice(self.steps())(x, shape, self.integer(0, len(shape) - 1))
        [value] = by_reference(self.net.model(y), self.net.feed)
        if 0 < value.size <= 2000 and 0 < value.ndim <= 5:
            self.shapes[y] = value.shape

    def like(self, shape):
        """An earlier tensor of this shape if there is one, or a new input or weight."""
        earlier = [name for name, own in self.shapes.items() if own == tuple(shape)]
        return self.choice([*earlier * 3, self.net.normal(*shape), None]) if earlier else self.net.input(shape)

    def partner(self, shape):
        other = self.like(shape)
        return self.net.input(shape) if other is None else other

    def unary(self, x, shape, axis):
        return getattr(self.net, self.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "LeakyRelu", "Softsign"]))(x)

    def binary(self, x, shape, axis):
        narrow = [self.choice([1, extent]) for extent in shape[axis:]]
        other = self.choice([self.partner(shape), self.partner(narrow), self.net.normal(*narrow), 0.75])
        operands = self.choice([(x, other), (other, x)])
        return getattr(self.net, self.choice(["Add", "Add", "Mul", "Mul", "Sub", "Max"]))(*operands)

    def reshape(self, x, shape, axis):
        left, extents = math.prod(shape[axis:]), list(shape[:axis])
        for _ in range(self.integer(0, 2)):
            extents.append(self.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= extents[-1]
        return self.net.Reshape(x, [*extents, left])

    def transpose(self, x, shape, axis):
        return self.net.Transpose(x, perm=self.net.random.permutation(len(shape)).tolist())

    def slice(self, x, shape, axis):
        start, step = self.integer(0, shape[axis] - 1), self.choice([1, 1, 2, -1])
        return self.net.Slice(x, [start], [100 if step > 0 else -100], [axis], [step])

    def concat(self, x, shape, axis):
        pieces = [x, *(self.partner(shape) for _ in range(self.choice([1, 1, 2, 4])))]
        return self.net.Concat(*self.choice([pieces, pieces[::-1]]), axis=axis)

    def matmul(self, x, shape, axis):
        if len(shape) > 1 and self.integer(0, 1):
            swap = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            return self.net.MatMul(
                self.net.Mul(x, 0.25), self.net.Transpose(self.net.Tanh(self.partner(shape)), perm=swap)
            )
        return self.net.MatMul(
            x, self.net.normal(shape[-1], self.choice([shape[-1], 4])) / np.float32(shape[-1] ** 0.5)
        )

    def attention(self, x, shape, axis):
        if len(shape) < 2:
            return self.unary(x, shape, axis)
        net, width = self.net, self.choice([1, 2, shape[-1]])
        source = net.Tanh(x)
        q, k, v = (net.MatMul(source, net.normal(shape[-1], width) / 2) for _ in range(3))
        scores = net.MatMul(q, net.Transpose(k, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]))
        shares = net.Softmax(scores, axis=self.choice([-1, -1, axis]))
        if self.integer(0, 2) == 0:
            self.shapes[shares] = (*shape[:-1], shape[-2])
        return net.MatMul(self.choice([shares, net.Where(net.IsNaN(shares), 0.0, shares)]), v)

    def conv(self, x, shape, axis):
        if len(shape) not in (3, 4):
            return self.unary(x, shape, axis)
        groups = self.choice([n for n in (1, 1, 2, shape[1]) if shape[1] % n == 0])
        size, space, filters = self.choice([1, 3]), len(shape) - 2, self.choice([shape[1], 2 * groups])
        weights = self.net.normal(filters, shape[1] // groups, *[size] * space) / np.float32(size * shape[1] ** 0.5)
        strides = [self.choice([1, 1, 2])] * space
        return self.net.Conv(
            x, weights, self.net.normal(filters), group=groups, pads=[size // 2] * 2 * space, strides=strides
        )

    def reduce(self, x, shape, axis):
        op = getattr(self.net, self.choice(["ReduceMean", "ReduceMax", "ReduceSum"]))
        return op(x, sorted({axis, self.integer(0, len(shape) - 1)}), keepdims=self.integer(0, 1))

    def normalize(self, x, shape, axis):
        if self.integer(0, 1):
            return self.net.Softmax(x, axis=axis)
        return self.net.LayerNormalization(x, *self.net.normal(2, *shape[axis:]), axis=axis, epsilon=0.1)

    def gather(self, x, shape, axis):
        indices = self.net.random.integers(-shape[axis], shape[axis], self.choice([(), (2,), (3,), (2, 2)]))
        return self.net.Gather(x, self.choice([indices, self.net.input(np.asarray(indices))]), axis=axis)

    def pad(self, x, shape, axis):
        amounts = [self.integer(0, 2), self.integer(0, 2)]
        return self.net.Pad(x, amounts, None, [axis], mode=self.choice(["constant", "constant", "edge"]))

    def tile(self, x, shape, axis):
        return self.net.Tile(x, [2 if dim == axis else 1 for dim in range(len(shape))])

    def where(self, x, shape, axis):
        return self.net.Where(self.net.Less(self.net.input(shape[axis:]), 0.0), x, self.partner(shape))

    def split(self, x, shape, axis):
        if shape[axis] == 1:
            return self.unary(x, shape, axis)
        return self.choice(self.net.Split(x, [1, shape[axis] - 1], axis=axis, outputs=2))

    def einsum(self, x, shape, axis):
        own = "abcde"[: len(shape)]
        extents = dict(zip(own, shape), z=3)
        other = [name for name in own if self.integer(0, 1)] + ["z"]
        kept = [name for name in self.net.random.permutation(list(extents)) if self.integer(0, 2)] or ["z"]
        equation = f"{own},{''.join(other)}->{''.join(kept)}"
        return self.net.Einsum(x, self.partner([extents[name] for name in other]), equation=equation)

    def count(self, x, shape, axis):
        """As positions are counted from a mask."""
        net = self.net
        ones = net.Cast(net.Less(net.input(shape), 0.1), to=onnx.TensorProto.INT64)
        counts = net.CumSum(ones, axis, reverse=self.integer(0, 1), exclusive=self.integer(0, 1))
        return net.Mul(x, net.Cast(net.Mul(counts, ones), to=onnx.TensorProto.FLOAT))

    def between_literals(self, x, shape, axis):
        shapes = ([*shape[:axis], self.integer(1, 2), *shape[axis + 1 :]] for _ in range(2))
        before, after = (self.net.Expand(self.choice([0.0, 0.0, 1.5]), each) for each in shapes)
        return self.net.Concat(before, x, after, axis=axis)

    def resample(self, x, shape, axis):
        net, space = self.net, len(shape) - 2
        if space not in (1, 2) or min(shape[2:]) < 2 or math.prod(shape) > 200:
            return self.unary(x, shape, axis)
        match self.integer(0, 2):
            case 0:
                return net.ConvTranspose(x, net.normal(shape[1], 2, *[3] * space) / 2, strides=[2] * space)
            case 1:
                return net.Resize(x, None, [1.0, 1.0] + [2.0] * space, mode=self.choice(["nearest", "linear"]))
        return self.choice([net.MaxPool, net.AveragePool])(x, kernel_shape=[2] * space, strides=[2] * space)
