"""Random graphs on what real data have and random data lack, with each output held to its own error bound.

As a program it makes a long run: `python -m support.hard_graphs FIRST_SEED END_SEED`, from `tests/`.
"""

import sys
import warnings

import numpy as np
import onnx

import autosched
from autosched.backends.build import compile_schedule
from autosched.compiler.link import link
from autosched.frontend.load import graphs
from autosched.graph.lower import lower_buckets
from autosched.target import Target
from support.bounds import bounds
from support.long_run import long_run
from support.models import Net, by_onnxruntime
from support.programs import hardware_of, obstacle, random_schedules
from support.random_graphs import Grower

LOWEST = np.finfo(np.float32).min


class _HardNet(Net):
    def input(self, like, declared=None):
        return super().input(like if isinstance(like, np.ndarray) else self.hard(tuple(like)), declared)

    def hard(self, shape):
        random, values = self.random, self.normal(*shape)
        box = tuple(slice(*sorted(random.choice(extent + 1, 2, replace=False))) for extent in shape)
        kinds = ["normal", "zeros", "sparse", "flat", "flat patch", "non-negative", "mask", "nan", "twin"]
        match random.choice(kinds, p=np.array([3, 1, 3, 2, 3, 3, 2, 2, 2]) / 21):
            case "zeros":
                values[...] = 0
            case "sparse":
                values = np.abs(values) * (random.random(shape) < 0.1)
            case "flat":
                values[...] = random.choice([0.9, 0.1, 61, -1.7])
            case "flat patch":
                values[box] = random.choice([0, 0.9])
            case "non-negative":
                values = np.abs(values)
            case "mask":
                values[box] = random.choice([-1e9, -1e12, LOWEST])
            case "nan":
                values.flat[random.integers(values.size)] = np.nan
            case "twin":
                alike = (each for each in self.feed.values() if (each.shape, each.dtype) == (shape, values.dtype))
                values = next(alike, values).copy()
        return np.asarray(values)


class _HardGrower(Grower):
    def __init__(self, seed):
        self.net, self.strict, self.extra = _HardNet(seed=seed), set(), []
        small = tuple(self.choice([1, 2, 3, 4, 4, 6]) for _ in range(self.choice([2, 3, 4, 4])))
        shape = self.choice([small, small, small, (self.choice([1, 3]), 64), (1, 16, *[self.choice([6, 8, 10])] * 2)])
        self.shapes = {self.net.input(shape): shape}

    def steps(self):
        own = [self.masked_softmax, self.root_of_a_difference, self.below_the_peak, self.energy, self.blur]
        own += [self.far_scales, self.long_sum, self.integers, self.function, self.quotient, self.polynomial]
        return super().steps() + own * 2

    def strictly(self, name):
        self.strict.add(name)
        return name

    def aside(self, output, x):
        self.extra.append(output)
        return x

    def masked_softmax(self, x, shape, axis):
        net, scale = self.net, self.choice([0.1118034, 0.125, 3.3])
        masked = net.random.random(self.choice([shape, (*shape[:-1], 1)])) < 0.5
        mask = net.input(np.float32(np.where(masked, self.choice([-1e9, -1e12, LOWEST, -np.inf]), 0)))
        return net.Softmax(net.Mul(net.Add(x, mask), scale) if self.integer(0, 1) else net.Add(net.Mul(x, scale), mask))

    def root_of_a_difference(self, x, shape, axis):
        net, values = self.net, np.abs(self.net.hard(shape))
        a, b = net.input(values), net.input(values.copy())
        first, second = (net.Mul(each, self.choice([each, a])) for each in (a, b))
        self.extra += [second] * self.integer(0, 1)
        difference = net.Sub(first, second) if self.integer(0, 1) else net.Add(first, net.Neg(second))
        return net.Add(x, net.Sqrt(difference))

    def below_the_peak(self, x, shape, axis):
        net = self.net
        y = net.Mul(x, self.choice([0.3, self.partner(shape)]))
        return net.Sqrt(net.Sub(net.ReduceMax(y, [axis]), y))

    def energy(self, x, shape, axis):
        if len(shape) != 4:
            return self.function(x, shape, axis)
        net = self.net
        weights = np.abs(net.normal(shape[1], shape[1], 3, 3)) / np.float32(9 * shape[1])
        total = self.strictly(net.Conv(net.Mul(x, x), weights, pads=[1] * 4))
        return self.choice([net.Sqrt, net.Log])(net.Add(total, 1e-8))

    def blur(self, x, shape, axis):
        """An image of whole numbers with flat patches, averaged and made whole again."""
        net, size, channels = self.net, self.choice([3, 3, 5, 7]), self.choice([1, 1, 16])
        levels = net.random.integers(0, 256, (1, 1, 2, 2))
        y = net.input(np.float32(np.kron(levels, np.ones((1, channels, size + 1, size + 1)))))
        if self.integer(0, 1):
            y = self.strictly(net.AveragePool(y, kernel_shape=[size] * 2))
        else:
            y = self.strictly(net.Conv(y, np.ones((channels, channels, size, size), np.float32)))
            y = self.strictly(net.Div(y, float(channels * size * size)))
        if self.integer(0, 2) == 0:  # the root of 0 in the first patch
            return self.aside(net.Sqrt(self.strictly(net.Sub(y, float(levels.flat[0])))), x)
        return self.aside(net.Floor(y) if self.integer(0, 1) else net.Cast(y, to=onnx.TensorProto.UINT8), x)

    def far_scales(self, x, shape, axis):
        net, (s, t) = self.net, self.choice([(1e-20, 1e-20), (1e20, 1e20), (1e-25, 1e25), (1e-3, 1e-30), (0.5, 0.25)])
        a, b = (net.Mul(net.input(net.normal(4, 4) / np.float32(scale)), scale) for scale in (s, t))
        return self.aside(net.MatMul(a, b), x)

    def long_sum(self, x, shape, axis):
        net = self.net
        y = net.input((1, self.choice([2, 16]), self.choice([37, 64]), 128))
        if self.integer(0, 1):
            return self.aside(
                self.choice([net.ReduceMean, net.ReduceSum])(y, self.choice([[2, 3], [1, 2], [1, 2, 3]])), x
            )
        return self.aside(net.InstanceNormalization(y, *net.normal(2, net.feed[y].shape[1]), epsilon=1e-5), x)

    def integers(self, x, shape, axis):
        net, limits = self.net, np.iinfo(self.choice(["int32", "int64"]))

        def drawn(*values):
            return net.input(net.random.choice(np.array(values, limits.dtype), (4, 4)))

        extremes = limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 3, 40_000, -7, 3
        y = drawn(*self.choice([extremes, extremes[2:6], (0, -1, 2, 3, -3, 11)]))
        for _ in range(self.integer(1, 2)):
            op = self.choice(["Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "MatMul", "Neg", "Abs"] + ["Reduce"] * 3)
            if op == "Reduce":
                return self.aside(self.choice([net.ReduceSum, net.ReduceMean, net.ReduceMean])(y, [1]), x)
            others = (
                [drawn(0, 1, 5, 19, 39, 70) if op == "Pow" else drawn(*extremes)] if op not in ("Neg", "Abs") else []
            )
            y = getattr(net, op)(y, *others)
        return self.aside(y, x)

    def function(self, x, shape, axis):
        return getattr(self.net, self.choice(["Exp", "Erf", "Sqrt", "Floor"]))(x)

    def quotient(self, x, shape, axis):
        net = self.net
        norm = net.Sqrt(net.Add(net.ReduceSum(net.Mul(x, x), [axis]), 1e-12))
        return net.Div(x, self.choice([9.0, norm, np.abs(net.normal(shape[-1])) + 1]))

    def polynomial(self, x, shape, axis):
        y = self.net.Add(self.net.Mul(x, 0.3), -0.7)
        for coefficient in (0.9, -0.1):
            y = self.net.Add(self.net.Mul(y, x), coefficient)
        return y


def hard_graph(seed):
    """A model, its inputs, and the results that must be computed as they are written."""
    grower = _HardGrower(seed)
    with np.errstate(all="ignore"):
        while len(grower.shapes) == 1 or grower.integer(0, 3):
            grower.grow()
    names = list(grower.shapes)
    outputs = dict.fromkeys([names[-1], grower.choice(names[1:]), *grower.extra])
    return grower.net.model(*outputs), grower.net.feed, grower.strict


def untuned(model, exact, seed):
    with warnings.catch_warnings(action="ignore"):
        return autosched.compile(model, target=Target(f"llvm -num-cores={1 + seed % 2}"), records=[], exact=exact)


def sampled(model, exact, seed):
    """Any variant, under random schedules, for one of the instruction sets that this machine runs."""
    targets = [each for each in ("host", "avx2", "sse") if not obstacle(each)]
    hardware, random = hardware_of(targets[seed % len(targets)], 1 + seed % 2), np.random.default_rng(seed)
    [plan] = lower_buckets(graphs(model, None, None, None), exact=exact)
    tasks = dict.fromkeys(call.task for call in plan.calls)
    modules = {task: compile_schedule(next(random_schedules(task, hardware, random, 1)), hardware) for task in tasks}
    return link([plan], modules, hardware)


def check(seed, compilers=(untuned, sampled)):
    """Gives how many elements were judged, and how many of those to at least three digits."""
    (model, feed, strict), exact = hard_graph(seed), seed % 4 == 3
    ours = bounds(model, feed, strict, exact=exact)
    _judge(
        "ONNX Runtime", model, by_onnxruntime(model, feed, optimise=False), bounds(model, feed, exact=True, peer=True)
    )
    for compiler in compilers:
        _judge(compiler.__name__, model, compiler(model, exact, seed).run(feed), ours)
    with np.errstate(all="ignore"):
        tight = [each.nan | (each.low == each.high) | (each.high - each.low < 1e-3 * each.size) for each in ours]
    return sum(each.size for each in tight), sum(int(each.sum()) for each in tight)


def _judge(who, model, outputs, allowed):
    for info, output, bound in zip(model.graph.output, outputs, allowed, strict=True):
        assert output.shape == bound.low.shape
        if len(outside := np.argwhere(~bound.holds(output))):
            at = tuple(outside[0])
            raise AssertionError(
                f"{who}: {len(outside)} of {output.size} in {info.name} lie outside their bounds: "
                f"{output[at]!r} at {at} is not in {bound.low[at]!r} to {bound.high[at]!r}"
            )


if __name__ == "__main__":
    seeds, results, failures = long_run(check)
    counts = sum(results, np.zeros(2, np.int64))
    print(f"{len(seeds):,} graphs, {failures} failures; of {counts[0]:,} elements, {counts[1]:,} held to three digits")
    sys.exit(bool(failures))
