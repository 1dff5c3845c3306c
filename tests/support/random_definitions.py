"""Seeded random definitions: chains and diamonds of stages, with odd extents and every kind of access."""

import contextlib
import random

import numpy as np

from autosched import te
from autosched.errors import DefinitionError
from autosched.te.definition import define
from autosched.te.dim import Symbol, hint, product
from autosched.te.sizes import check_at
from autosched.te.tensor import value_of

_EXTENTS = (1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33, 48, 67)
_MOST_ELEMENTS = 12_000


def random_definition(seed, is_open=False):
    rng = random.Random(seed)
    while True:
        with contextlib.suppress(*[DefinitionError] * is_open):  # such as a stride that an open size makes negative
            definition = _Builder(rng, is_open).definition()
            check_at(definition, {each.name: each.hint for each in definition.symbols})
            if bool(definition.symbols) == is_open:
                return definition


def _elements(tensor):
    return hint(product(tensor.extents))


class _Builder:
    def __init__(self, rng, is_open):
        self.rng, self.is_open, self.symbols = rng, is_open, {}
        self.dtype = rng.choice(["float32"] * 7 + ["float64", "int32", "int64", "int16", "int8", "uint8"])
        if self.dtype == "uint8":
            self.dtype = rng.choice(["uint8", "uint16", "uint32", "uint64"])
        self.inputs, self.constants = [], []

    def definition(self):
        rng = self.rng
        tensors = [self.placeholder(list(map(self.opened, self.shape(rng.choice([1, 2, 2, 3, 3, 4])))))]
        kinds = [self.elementwise, self.stencil, self.window, self.window, self.product, self.product, self.reduction]
        kinds += [self.rearranged, self.table, self.gather, self.normalised, self.upsampled, self.reshaped, self.argmax]
        for _ in range(rng.randint(1, 4)):
            source = tensors[-1] if rng.random() < 0.8 else rng.choice(tensors)
            result = rng.choice(kinds)(source) if source.shape else self.elementwise(source)
            twins = [each for each in tensors if each.shape == result.shape]
            if twins and rng.random() < 0.4:
                result = self.added(result, rng.choice(twins))
            if _elements(result) <= 4 * _MOST_ELEMENTS:
                tensors.append(result)
        outputs = [each for each in tensors[1:-1] if rng.random() < 0.15] + (
            tensors[1:][-1:] or [self.added(*tensors * 2)]
        )
        args = [*self.inputs, *outputs]
        strides = {arg: self.gapped(arg.extents) for arg in args if arg not in self.constants and rng.random() < 0.15}
        return define(args, constants=self.constants, strides=strides)

    def opened(self, extent, odds=0.6):
        """Equal extents become one symbol, whose hint they are."""
        if not self.is_open or self.rng.random() > odds:
            return extent
        return self.symbols.setdefault(extent, value_of(Symbol(f"n{len(self.symbols)}", extent).dim))

    def shape(self, rank):
        while np.prod(shape := tuple(self.rng.choices(_EXTENTS, k=rank))) > _MOST_ELEMENTS:
            pass
        return shape

    def gapped(self, shape):
        strides, step = [0] * len(shape), self.rng.choice([1, 1, 2])
        for dim in self.rng.sample(range(len(shape)), len(shape)):
            strides[dim], step = step, step * shape[dim] + self.rng.randint(0, 3)
        return strides

    def placeholder(self, shape, may_be_constant=False, dtype=None):
        self.inputs.append(te.placeholder(shape, dtype or self.dtype, f"x{len(self.inputs)}"))
        if may_be_constant and self.rng.random() < 0.6:
            self.constants.append(self.inputs[-1])
        return self.inputs[-1]

    def added(self, a, b):
        return te.compute(a.shape, lambda *i: a[i] + b[i])

    def elementwise(self, x):
        dims = [dim for dim in range(x.ndim) if self.rng.random() < 0.5]
        other = self.placeholder([x.shape[dim] for dim in dims], True)
        functions = [lambda a, b: a + b, lambda a, b: te.max(a * b, 0), lambda a, b: te.min(te.abs(a), b) - a]
        if self.dtype.startswith("float"):
            functions += [lambda a, b: te.sigmoid(a / 8) * b, lambda a, b: te.if_then_else(b > 0, a, te.tanh(b))]
        else:
            functions += [lambda a, b: a // b + a % 3]
        function = self.rng.choice(functions)
        return te.compute(x.shape, lambda *i: function(x[i], other[tuple(i[dim] for dim in dims)]))

    def padded(self, x, at, fill=0):
        inside = te.all(*(te.all(index >= 0, index < extent) for index, extent in zip(at, x.shape)))
        return te.if_then_else(inside, x[tuple(at)], te.const(fill, x.dtype))

    def stencil(self, x):
        shifts = [[self.rng.choice([-2, -1, 0, 0, 0, 1]) for _ in x.shape] for _ in range(self.rng.randint(1, 4))]
        if self.rng.random() < 0.3:

            def read(at):
                return x[tuple(te.min(te.max(index, 0), extent - 1) for index, extent in zip(at, x.shape))]
        else:

            def read(at):
                return self.padded(x, at, 1)

        return te.compute(x.shape, lambda *i: sum(read([a + b for a, b in zip(i, shift)]) for shift in shifts))

    def window(self, x):
        """A convolution, a depthwise one or a pooling, with its padding staged or written in place."""
        rng = self.rng
        dims = rng.sample(range(x.ndim), rng.randint(1, min(2, x.ndim)))
        windows = {dim: (rng.randint(1, 4), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2])) for dim in dims}
        before = [rng.randint(0, 2) * (dim in windows) for dim in range(x.ndim)]
        wide, shape = list(x.shape), list(x.shape)
        for dim, (size, stride, dilation) in windows.items():
            larger = max if isinstance(x.shape[dim], int) else rng.choice([te.max, lambda a, _: a])
            wide[dim] = larger(x.shape[dim] + before[dim] + rng.randint(0, 2), (size - 1) * dilation + 1)
            shape[dim] = (wide[dim] - (size - 1) * dilation - 1) // stride + 1
        source = te.compute(wide, lambda *i: self.padded(x, [a - b for a, b in zip(i, before)]))
        taps = {dim: te.reduce_axis((0, windows[dim][0])) for dim in dims}
        channel = rng.choice([None, *(dim for dim in range(x.ndim) if dim not in windows)])
        kind = "pool" if channel is None else rng.choice(["full", "full", "depthwise"])
        r = te.reduce_axis((0, x.shape[channel or 0]))
        if kind == "full":
            shape[channel] = rng.choice(_EXTENTS)
        sizes = [windows[dim][0] for dim in dims] + [x.shape[channel or 0]] * (kind == "full")
        weights = None if kind == "pool" else self.placeholder([*sizes, shape[channel]], True)
        reducer = rng.choice([te.sum, te.max])

        def element(*i):
            at = [i[d] * windows[d][1] + taps[d] * windows[d][2] if d in windows else i[d] for d in range(x.ndim)]
            if kind == "pool":
                return reducer(source[tuple(at)], axis=list(taps.values()))
            axes = [*taps.values(), *[r] * (kind == "full")]
            at[channel] = r if kind == "full" else i[channel]
            return te.sum(source[tuple(at)] * weights[(*axes, i[channel])], axis=axes)

        return te.compute(shape, element)

    def product(self, x):
        rng = self.rng
        dim, columns = rng.randrange(x.ndim), self.opened(rng.choice(_EXTENTS), 0.3)
        r, step = te.reduce_axis((0, x.shape[dim])), rng.choice([1, -1])
        w = self.placeholder([x.shape[dim], columns][::step], True)
        reducer, term = rng.choice([(te.sum, lambda a, b: a * b)] * 3 + [(te.min, lambda a, b: a + b)])
        shape = (*x.shape[:dim], columns, *x.shape[dim + 1 :])
        return te.compute(
            shape, lambda *i: reducer(term(x[(*i[:dim], r, *i[dim + 1 :])], w[(r, i[dim])[::step]]), axis=r)
        )

    def reduction(self, x, dims=None):
        dims = dims or self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim))
        axes = {dim: te.reduce_axis((0, x.shape[dim])) for dim in dims}
        kept = [dim for dim in range(x.ndim) if dim not in axes]
        reducer = self.rng.choice([te.sum, te.sum, te.max, te.min])

        def element(*i):
            at = dict(zip(kept, i)) | axes
            return reducer(x[tuple(at[dim] for dim in range(x.ndim))], axis=list(axes.values()))

        return te.compute([x.shape[dim] for dim in kept], element)

    def normalised(self, x):
        dim = self.rng.randrange(x.ndim)
        total = self.reduction(x, [dim])
        return te.compute(x.shape, lambda *i: x[i] - total[(*i[:dim], *i[dim + 1 :])])

    def argmax(self, x):
        """Of an input, so that no rounding decides it; and added to the tensor."""
        keys = self.placeholder((x.shape[-1], self.opened(self.rng.choice(_EXTENTS))))
        r = te.reduce_axis((0, keys.shape[1]))

        def better(a, b):
            wins = te.any(a[1] > b[1], te.all(a[1] == b[1], a[0] < b[0]))
            return te.if_then_else(wins, a[0], b[0]), te.if_then_else(wins, a[1], b[1])

        argmax = te.comm_reducer(better, lambda index, value: (te.max_value(index), te.min_value(value)))
        index, value = te.compute(keys.shape[:1], lambda i: argmax((r.astype("int32"), keys[i, r]), axis=r))
        return te.compute(x.shape, lambda *i: x[i] + index[i[-1]].astype(x.dtype) + value[i[-1]])

    def rearranged(self, x):
        order = self.rng.sample(range(x.ndim), x.ndim)
        steps = [self.rng.choice([1, 1, 1, 2, 5, -1]) for _ in order]

        def element(*i):
            at = {dim: a * step + (x.shape[dim] - 1) * int(step < 0) for dim, a, step in zip(order, i, steps)}
            return x[tuple(at[dim] for dim in range(x.ndim))]

        return te.compute([-(-x.shape[dim] // abs(step)) for dim, step in zip(order, steps)], element)

    def reshaped(self, x):
        if x.ndim == 1:
            return te.compute((-(-x.shape[0] // 4), 4), lambda i, j: self.padded(x, [4 * i + j]))
        *rest, outer, inner = x.shape
        return te.compute((*rest, outer * inner), lambda *i: x[(*i[:-1], i[-1] // inner, i[-1] % inner)])

    def upsampled(self, x):
        dim, times = self.rng.randrange(x.ndim), self.rng.choice([2, 3])
        shape = [extent * times - 1 if n == dim else extent for n, extent in enumerate(x.shape)]
        holes = self.rng.random() < 0.5
        if self.rng.random() < 0.4:
            w, r = self.placeholder((times, 3), True), te.reduce_axis((0, 3))
            shape[dim] += int(self.rng.random() < 0.8)

            def term(i):
                return self.padded(x, (*i[:dim], i[dim] // times - r, *i[dim + 1 :])) * w[i[dim] % times, r]

            return te.compute(shape, lambda *i: te.sum(term(i), axis=r))

        def element(*i):
            value = x[(*i[:dim], i[dim] // times, *i[dim + 1 :])]
            return te.if_then_else(i[dim] % times == 0, value, te.const(0, x.dtype)) if holes else value

        return te.compute(shape, element)

    def table(self, x):
        """A small transform of overlapping blocks along one dimension."""
        rng = self.rng
        dim, rows, terms, step = rng.randrange(x.ndim), rng.randint(2, 4), rng.randint(2, 4), rng.randint(1, 4)
        table = te.table([[rng.choice([0, 0, 1, 1, 2, 3]) for _ in range(terms)] for _ in range(rows)], x.dtype)
        r = te.reduce_axis((0, terms))
        shape = [-(-extent // step) * rows - 1 if n == dim else extent for n, extent in enumerate(x.shape)]

        def element(*i):
            at = (*i[:dim], i[dim] // rows * step + r, *i[dim + 1 :])
            return te.sum(table[i[dim] % rows, r] * self.padded(x, at), axis=r)

        return te.compute(shape, element)

    def gather(self, x):
        dim = self.rng.randrange(x.ndim)
        indices = self.placeholder((self.rng.choice(_EXTENTS),), True, self.rng.choice(["int32", "int64"]))
        shape = (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :])
        return te.compute(shape, lambda *i: x[(*i[:dim], indices[i[dim]], *i[dim + 1 :])])
