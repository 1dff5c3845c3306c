"""For each element of a model's outputs, the interval in which the numerical policy requires it to lie.

This is interval arithmetic in float64 on the ONNX graph, and knows nothing of autosched. Rounding is monotonic, so an
element-wise operator rounds both ends to float32, and exact operands give one exact result. Sums and functions widen
the interval by their own error. NaN at both ends demands a NaN; -inf to inf allows anything.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from scipy import ndimage, special

U = 2.0**-24
_HUGE = 1e34  # A sum of larger terms may overflow on its way.
_MOVES = {"Reshape", "Transpose", "Slice", "Concat", "Gather", "Pad", "Tile", "Split", "Expand", "Identity"}
_PRODUCTS = {"MatMul", "Einsum", "Conv", "ConvTranspose"}
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Max": np.maximum}
# Monotonic ones, with their errors in units of U.
_FUNCTIONS = {
    "Relu": (lambda x: np.maximum(x, 0), 0), "Neg": (np.negative, 0), "Sqrt": (np.sqrt, 0), "Floor": (np.floor, 0),
    "LeakyRelu": (lambda x: np.where(x < 0, x * float(np.float32(0.01)), x), 0), "Tanh": (np.tanh, 6),
    "Sigmoid": (special.expit, 8), "Exp": (np.exp, 5), "Log": (np.log, 2), "Erf": (special.erf, 16),
    "Softsign": (lambda x: x / (1 + np.abs(x)), 3),
}  # fmt: skip


class Bound(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @property
    def nan(self):
        return np.isnan(self.low)

    @property
    def free(self):
        return (self.low == -np.inf) & (self.high == np.inf)

    @property
    def size(self):
        return np.maximum(np.abs(self.low), np.abs(self.high))

    def holds(self, values):
        inside = (self.low <= values) & (values <= self.high)
        return inside | self.free | (self.nan & np.isnan(values)) if values.dtype.kind == "f" else inside

    def widened(self, error):
        error = np.nan_to_num(error, posinf=0)
        return Bound(self.low - error, self.high + error)

    def rounded(self):
        return Bound(*(np.asarray(end).astype(np.float32).astype(float) for end in self))

    def marked(self, nan=False, free=False):
        low, high = (np.where(nan, np.nan, end) for end in self)
        return Bound(np.where(free, -np.inf, low), np.where(free, np.inf, high))


def bounds(model, feed, strict=(), *, exact=False, peer=False):
    """`strict` names the results that a jump or a root reads. `peer` allows what other engines take liberties with."""
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    known = {name: _point(array) for name, array in (constants | feed).items()}
    summed = set()
    with np.errstate(all="ignore"):
        for node in model.graph.node:
            if node.op_type in _PRODUCTS or "Pool" in node.op_type or summed.intersection(node.input):
                summed.update(node.output)
            step = _Step(node, model.opset_import[0].version, node.output[0] in strict and not peer, exact, peer)
            step.constants = [constants[name] for name in node.input if name in constants]
            step.follows_sum = node.output[0] in summed
            results = step.results([known.get(name) for name in node.input])
            for name, result in zip(node.output, results, strict=True):
                known[name] = result.marked(free=result.nan) if peer and result.low.dtype.kind == "f" else result
    return [known[each.name] for each in model.graph.output]


def _point(array):
    array = np.asarray(array)
    return Bound(*[array.astype(float) if array.dtype.kind == "f" else array] * 2)


def _hull(ends):
    ends = np.stack(np.broadcast_arrays(*ends))
    return Bound(ends.min(0), ends.max(0)).marked(free=np.isnan(ends).any(0) & ~np.isnan(ends).all(0))


def _arithmetic(op, a, b):
    result = _hull(_ARITHMETIC[op](x, y) for x, y in itertools.product(a, b))
    zero_a, zero_b = ((each.low <= 0) & (each.high >= 0) for each in (a, b))
    doubtful = {"Mul": zero_a & np.isinf(b.size) | zero_b & np.isinf(a.size), "Div": zero_b}.get(op, False)
    return result.marked(free=a.free | b.free | (doubtful & ~result.nan)).rounded()


def _absolute(x):
    return Bound(np.maximum(np.maximum(x.low, -x.high), 0), x.size).marked(free=x.free)


def _square(x):
    return Bound(*np.square(_absolute(x))).marked(free=x.free).rounded()


def _monotonic(function, x):
    return _hull(map(function, x)).marked(free=x.free)


def _summed(linear, operands, units):
    """`linear` is linear in each operand, with no negative coefficient. It errs by `units` of its terms' sizes."""

    def with_one(arrays, others):
        return sum(linear(*others[:n], each, *others[n + 1 :]) for n, each in enumerate(arrays))

    usable = [each.size < _HUGE for each in operands]
    lows, highs = ([np.where(ok, each[end], 0) for each, ok in zip(operands, usable)] for end in (0, 1))
    middles = [(low + high) / 2 for low, high in zip(lows, highs)]
    sizes = [np.maximum(-low, high) for low, high in zip(lows, highs)]
    ones = [np.ones_like(each) for each in sizes]
    middle, size = linear(*middles), linear(*sizes)
    spread = with_one([(high - low) / 2 for low, high in zip(lows, highs)], sizes)
    result = Bound(middle, middle).widened(spread + units * U * size + np.minimum(size, 1e-40) * (units > 0))
    if all((low >= 0).all() for low in lows):
        result = Bound(np.maximum(result.low, 0), result.high)
    nan = with_one([each.nan * 1.0 for each in operands], ones) > 0
    wild = with_one([~(ok | each.nan) * 1.0 for each, ok in zip(operands, usable)], ones) > 0
    return result.rounded().marked(nan, (wild | (size > _HUGE)) & ~nan)


def _chain(terms):
    """The error of a sum in blocks."""
    return min(terms, 32 * (math.ceil(math.log(terms, 32)) + 1)) + 4


class _Step:
    def __init__(self, node, opset, strict, exact, peer):
        self.node, self.op, self.opset = node, node.op_type, opset
        self.strict, self.exact, self.peer = strict, exact, peer
        self.attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}

    @functools.cached_property
    def evaluator(self):
        names = [name and f"in{n}" for n, name in enumerate(self.node.input)]
        node = onnx.helper.make_node(self.op, names, self.node.output, **self.attributes)
        return ReferenceEvaluator(node, opsets={"": self.opset})

    def run(self, *arrays):
        return self.evaluator.run(None, {f"in{n}": each for n, each in enumerate(arrays) if each is not None})

    def results(self, operands):
        if self.op in _MOVES:
            ends = (self.run(*(each and each[end] for each in operands)) for end in (0, 1))
            return [Bound(*map(np.asarray, pair)) for pair in zip(*ends)]
        if self.op in ("Cast", "Where", "Less", "IsNaN"):
            return [getattr(self, self.op.lower())(*operands)]
        if operands[0].low.dtype.kind != "f":
            return [self.integers(operands)]
        if self.op in _ARITHMETIC:
            return [self.arithmetic(*operands)]
        if self.op in _FUNCTIONS:
            return [self.function(*operands)]
        if self.op in _PRODUCTS:
            return [self.product(*operands)]
        if self.op.endswith("Normalization"):
            return [self.normalization(*operands)]
        return [{"Abs": _absolute, "Softmax": self.softmax}.get(self.op, self.reduction)(*operands)]

    def arithmetic(self, a, b):
        if self.node.input[0] == self.node.input[1] and self.op == "Mul":
            return _square(a)
        result = _arithmetic(self.op, a, b)
        if self.strict or self.op == "Max":
            return result
        # A constant may have moved into a sum's weights or bias, or be a polynomial's coefficient.
        if self.op in ("Add", "Sub") and self.constants and (self.follows_sum or self.constants[0].ndim == 0):
            return result.widened(2 * U * (a.size + b.size)).rounded()
        moved = self.op == "Div" or (self.op == "Mul" and self.constants and self.follows_sum)
        return result.widened(4 * U * result.size).rounded() if moved else result

    def function(self, x):
        function, units = _FUNCTIONS[self.op]
        result = _monotonic(function, x)
        slack = 1e-6 * bool(units) if self.peer else 1e-37 * (self.op in ("Exp", "Sigmoid")) + 1e-44 * (x.size > 0)
        wide = result.widened(units * U * result.size + slack * bool(units))
        low = np.maximum(wide.low, 0) if self.op in ("Exp", "Sigmoid") and not self.peer else wide.low
        return Bound(low, wide.high).marked(free=result.free).rounded()

    def product(self, x, w, bias=None):
        def linear(*arrays):
            return np.asarray(self.run(*arrays, np.zeros_like(bias.low) if bias else None)[0])

        terms = linear(np.ones_like(x.low), np.ones_like(w.low)).max()
        whole = self.strict and all(((each.low == each.high) & (each.low % 1 == 0)).all() for each in (x, w))
        result = _summed(linear, [x, w], 0 if whole else terms + 8)
        if self.op == "Conv" and w.low.shape[1:] >= (16,) and w.low.shape[2:] == (3, 3):
            result = result if self.strict or self.exact else self.with_winograd(result, x, w, linear)
        if bias is None:
            return result
        bias = Bound(*(end.reshape(-1, *[1] * (x.low.ndim - 2)) for end in bias))
        return _arithmetic("Add", result, bias.widened(4 * U * bias.size))

    def with_winograd(self, direct, x, w, linear):
        """Any input of a tile, which is at most 8 wide, may spoil all its results."""
        nearby = ndimage.maximum_filter(np.nan_to_num(x.size, nan=_HUGE).clip(0, _HUGE), (1, 1, 15, 15))
        size = linear(nearby, w.size)
        return direct.widened(256 * U * size).marked(free=size > _HUGE * 1e-4)

    def reduction(self, x, *settings):
        def apply(array):
            return np.asarray(self.run(array, *(each and each.low for each in settings))[0])

        if "Max" in self.op:
            ends = Bound(*(apply(np.where(x.nan, 0, end)) for end in x))
            return ends.marked(apply(x.nan * 1.0) > 0, apply(x.free * 1.0) > 0)
        if self.attributes.get("mode") == b"nearest":  # The reference would multiply an infinite neighbour by 0.
            places = apply(np.arange(x.low.size, dtype=float).reshape(x.low.shape)).astype(int)
            return Bound(*(end.ravel()[places] for end in x))
        if self.op == "Resize" and self.peer:  # which multiplies the next element by 0 at an edge
            x = x.marked(free=ndimage.maximum_filter(~(x.size < _HUGE), (1, 1, *[3] * (x.low.ndim - 2))))
        terms = x.low.size // apply(x.low).size if "Reduce" in self.op else 9
        whole = self.strict and ((x.low == x.high) & (x.low % 1 == 0)).all()
        return _summed(apply, [x], 0 if whole else terms + 8 if self.peer else _chain(terms))

    def normalization(self, x, scale, shift):
        layer = self.op == "LayerNormalization"
        axes = tuple(range(self.attributes["axis"] if layer else 2, x.low.ndim))
        terms = math.prod(x.low.shape[axis] for axis in axes)

        def mean(y):
            return _summed(
                lambda array: array.mean(axes, keepdims=True), [y], terms + 8 if self.peer else _chain(terms)
            )

        centre = mean(x)
        deviation = _arithmetic("Sub", x, centre)
        variance = mean(_square(deviation))
        if self.peer:  # which may compute E[x²] − E[x]²
            variance = variance.widened(4 * terms * U * centre.size**2).marked(free=mean(_square(x)).free)
        spread = _monotonic(np.sqrt, _arithmetic("Add", variance, _point(self.attributes["epsilon"])))
        normal = _arithmetic("Div", deviation, spread)
        normal = normal.widened(8 * U * (normal.size + self.peer * centre.size / spread.low))
        scale, shift = (each if layer else Bound(*(e.reshape(-1, 1, 1) for e in each)) for each in (scale, shift))
        result = _arithmetic("Add", _arithmetic("Mul", normal, scale), shift)
        return result.widened(2 * U * shift.size * self.peer)

    def softmax(self, x):
        axis = self.attributes.get("axis", -1)
        low, high = (np.moveaxis(end, axis, -1) for end in x)
        others = ~np.eye(low.shape[-1], dtype=bool)

        def share(own, rest):
            powers = np.exp(rest[..., None, :] - own[..., None])
            return np.moveaxis(
                np.where(own == -np.inf, 0, 1 / (1 + np.nansum(powers * others, -1, where=others))), -1, axis
            )

        result = Bound(share(low, high), share(high, low))
        result = result.widened((128 + len(others)) * U * result.size + (1e-30 if self.peer else 1e-37))
        nan = x.nan.any(axis, keepdims=True) | (x.high == -np.inf).all(axis, keepdims=True)
        wild = (x.high == np.inf).any(axis, keepdims=True) | (x.low == -np.inf).all(axis, keepdims=True)
        return Bound(np.maximum(result.low, 0), result.high).marked(nan, wild & ~nan)

    def less(self, a, b):
        return Bound((a.high < b.low) & ~(a.free | b.free), (a.low < b.high) | a.free | b.free)

    def isnan(self, x):
        return Bound(x.nan, x.nan | x.free)

    def where(self, test, a, b):
        sure = Bound(*(np.where(test.low, *ends) for ends in zip(a, b)))
        return Bound(*(np.where(test.low == test.high, *ends) for ends in zip(sure, _hull([*a, *b]))))

    def cast(self, x):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self.attributes["to"])
        if dtype.kind == "f":
            return Bound(*(end.astype(dtype).astype(float) for end in x))
        if x.low.dtype.kind != "f":
            return self.unless_uncertain([x], x.low.astype(dtype))
        limits = np.iinfo(dtype)
        inside = (x.low >= limits.min) & (x.high <= limits.max)
        low, high = (np.where(inside | (not self.peer), end, edge) for end, edge in zip(x, (limits.min, limits.max)))
        return Bound(*(np.clip(np.nan_to_num(end), limits.min, limits.max).astype(dtype) for end in (low, high)))

    def integers(self, operands):
        """In Python's integers, and then wrapped."""
        dtype, (a, b, *_) = operands[0].low.dtype, [*(each.low.astype(object) for each in operands), None]

        def quotient(a, b):
            return abs(a) // abs(b) * np.where((a < 0) != (b < 0), -1, 1).astype(object)

        if self.op == "CumSum":
            return _point(self.run(*(each.low for each in operands))[0])
        result = {
            "Add": lambda: a + b, "Sub": lambda: a - b, "Mul": lambda: a * b, "Div": lambda: quotient(a, b),
            "Mod": lambda: a % b, "Pow": lambda: a**b, "Max": lambda: np.maximum(a, b), "Neg": lambda: -a,
            "Abs": lambda: abs(a), "MatMul": lambda: a @ b, "ReduceSum": lambda: a.sum(-1, keepdims=True),
            "ReduceMean": lambda: quotient(a.sum(-1, keepdims=True), a.shape[-1]),
        }[self.op]()  # fmt: skip
        through_floats = self.peer and self.op in ("Pow", "ReduceSum", "ReduceMean")
        doubt = through_floats and max(abs(a).max(), abs(result).max()) > 2**24
        return self.unless_uncertain(operands, (result % 2**64).astype(np.uint64).astype(dtype), doubt)

    @staticmethod
    def unless_uncertain(operands, result, doubt=False):
        if not doubt and all((each.low == each.high).all() for each in operands):
            return _point(result)
        return Bound(*(np.full_like(result, end) for end in (np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)))
