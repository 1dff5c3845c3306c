"""Reductions, softmax and the normalisations."""

import functools
import operator
from collections.abc import Callable, Collection

from autosched.frontend.onnx.axes import chosen, flags_of, without
from autosched.frontend.onnx.registry import Site, converts, expands
from autosched.graph.ir import Edge, constant
from autosched.graph.ops import reductions
from autosched.graph.ops.base import add, div, mul, reciprocal, sqrt, sub
from autosched.graph.ops.elementwise import absolute, cast, equal, log, power, square, where
from autosched.graph.ops.pool import pool
from autosched.graph.ops.reductions import arg_extremum, mean, positions, reduce, running, standardize
from autosched.graph.ops.window import Window
from autosched.graph.trace import bound
from autosched.te.dim import is_fixed, product
from autosched.te.dtype import FLOAT32, FLOAT64

_ReduceFunction = Callable[[Edge, Collection[int]], Edge]


def _in_floats(function: _ReduceFunction) -> _ReduceFunction:
    return lambda x, axes: function(x, axes) if x.dtype.is_float else cast(function(cast(x, FLOAT64), axes), x.dtype)


_REDUCTIONS: dict[str, _ReduceFunction] = {
    "ReduceSum": functools.partial(reduce, "sum"),
    "ReduceMax": functools.partial(reduce, "max"),
    "ReduceMin": functools.partial(reduce, "min"),
    "ReduceProd": functools.partial(reduce, "product"),
    "ReduceMean": mean,
    "ReduceL1": lambda x, axes: reduce("sum", absolute(x), axes),
    "ReduceL2": _in_floats(lambda x, axes: sqrt(reduce("sum", square(x), axes))),
    "ReduceSumSquare": lambda x, axes: reduce("sum", square(x), axes),
    "ReduceLogSum": _in_floats(lambda x, axes: log(reduce("sum", x, axes))),
    "ReduceLogSumExp": _in_floats(reductions.log_sum_exp),
}


def _dropping(site: Site, result: Edge, axes: Collection[int]) -> Edge:
    if site.attributes["keepdims"]:
        return result
    return result.reshape([extent for dim, extent in enumerate(result.shape) if dim not in axes])


def _reduce(function: _ReduceFunction, site: Site) -> Edge:
    """If only a run knows the axes, each dimension is split into a kept one and a reduced one, of which one is 1."""
    x, axes = site[0], site.sizes("axes", [])
    if not axes and not site.attributes.get("noop_with_empty_axes"):
        axes = list(range(x.rank))
    if is_fixed(*(flags := flags_of(axes, x.rank))):
        return _dropping(site, function(x, dims := {dim for dim in range(x.rank) if flags[dim]}), dims)
    usual = [int(dim >= x.rank - len(axes)) for dim in range(x.rank)]
    kept = [bound(chosen(a, 1, n), chosen(b, 1, n)) for a, b, n in zip(flags, usual, x.shape)]
    gone = [bound(chosen(a, n, 1), chosen(b, n, 1)) for a, b, n in zip(flags, usual, x.shape)]
    result = function(x.reshape([n for pair in zip(kept, gone) for n in pair]), range(1, 2 * x.rank, 2))
    return result.reshape(kept if site.attributes["keepdims"] else without(x.shape, flags, len(axes)))


def _arg(name: str, site: Site) -> Edge:
    result = arg_extremum(name, site[0], site.axis(), site.attributes.get("select_last_index", False))
    return _dropping(site, result, [site.axis()])


def _scan(reducer: str, site: Site) -> Edge:
    x, axis, ways = site[0], site.size("axis"), (bool(site.attributes[each]) for each in ("exclusive", "reverse"))
    if is_fixed(axis) or x.rank == 1:
        return running(reducer, x, flags_of([axis], x.rank).index(1), *ways)
    flags = flags_of([axis], x.rank)
    parts = [(product(x.shape[:dim]), n, product(x.shape[dim + 1 :])) for dim, n in enumerate(x.shape)]
    shape = [bound(sum(map(operator.mul, flags, each)), each[-1]) for each in zip(*parts)]
    return running(reducer, x.reshape(shape), 1, *ways).reshape(x.shape)


def _over_rows(function: _ReduceFunction, site: Site) -> Edge:
    """Before opset 13, a row is all the dimensions from `axis` on."""
    return function(site[0], [site.axis()] if site.opset >= 13 else range(site.axis(), site[0].rank))


for _name, _function in _REDUCTIONS.items():
    converts(_name)(functools.partial(_reduce, _function))
converts("ArgMax")(functools.partial(_arg, "max"))
converts("ArgMin")(functools.partial(_arg, "min"))
converts("CumSum")(functools.partial(_scan, "sum"))
converts("CumProd")(functools.partial(_scan, "product"))
converts("Softmax")(functools.partial(_over_rows, reductions.softmax))
converts("LogSoftmax")(functools.partial(_over_rows, reductions.log_softmax))
expands("MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")


@converts("Hardmax")
def hardmax(site: Site) -> Edge:
    x, axis = site[0], site.axis()
    if site.opset < 13:
        x = x.reshape([*x.shape[:axis], product(x.shape[axis:])])
    return cast(equal(arg_extremum("max", x, axis), positions(x, axis)), x.dtype).reshape(site[0].shape)


def _per_channel(x: Edge, *parameters: Edge) -> list[Edge]:
    return [cast(each, x.dtype).reshape([*x.shape[1:2], *[1] * (x.rank - 2)]) for each in parameters]


@converts("BatchNormalization", limits="inference only")
def batch_norm(site: Site) -> Edge:
    # Before opset 14, training is told by the further outputs alone, whether or not anything reads them.
    site.inference_only(site.attributes.get("training_mode", len(site.outputs) > 1) or any(site.outputs[1:]))
    x, *parameters = site.all
    # With `spatial=0` they are for each element of a sample, though some converters write it with one for each channel.
    if site.attributes.get("spatial", 1) or parameters[0].size == x.shape[1]:
        gamma, beta, centre, variance = _per_channel(x, *parameters)
    else:
        gamma, beta, centre, variance = (cast(each, x.dtype).reshape(x.shape[1:]) for each in parameters)
    scale = div(gamma, sqrt(add(variance, site.attributes["epsilon"])))
    return add(mul(site[0], scale), sub(beta, mul(centre, scale)))


@converts("InstanceNormalization")
def instance_norm(site: Site) -> Edge:
    x, (gamma, beta) = site[0], _per_channel(*site.all)
    return add(mul(standardize(x, range(2, x.rank), site.attributes["epsilon"])[0], gamma), beta)


@converts("GroupNormalization")
def group_norm(site: Site) -> Edge:
    x, groups = site[0], site.attributes["num_groups"]
    grouped = x.reshape([x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])
    # Before opset 21, scale and bias were for each group.
    gamma, beta = (each.reshape([groups, each.size // groups, *[1] * (x.rank - 2)]) for each in site.all[1:])
    normal, _, _ = standardize(grouped, range(2, grouped.rank), site.attributes["epsilon"])
    return add(mul(normal, gamma), beta).reshape(x.shape)


@converts("LayerNormalization")
def layer_norm(site: Site) -> list[Edge]:
    x, gamma = site[0], site[1]
    normal, centre, scale = standardize(x, range(site.axis(), x.rank), site.attributes["epsilon"])
    beta = site.optional(2) or constant(int(gamma.size) * [0], x.dtype).reshape(
        gamma.shape
    )  # so that the key is the same
    return [add(mul(normal, gamma), beta), cast(centre, FLOAT32), cast(scale, FLOAT32)]


@converts("RMSNormalization")
def rms_norm(site: Site) -> Edge:
    x = site[0]
    scale = reciprocal(sqrt(add(mean(square(x), range(site.axis(), x.rank)), site.attributes["epsilon"])))
    return mul(cast(mul(x, scale), site[1].dtype), site[1])


@converts("LpNormalization")
def lp_norm(site: Site) -> Edge:
    norm = _REDUCTIONS["ReduceL1" if site.attributes["p"] == 1 else "ReduceL2"](site[0], [site.axis()])
    return div(site[0], where(equal(norm, 0), 1, norm))


@converts("LRN")
def local_response_norm(site: Site) -> Edge:
    x, (size, alpha, beta, bias) = site[0], map(site.attributes.__getitem__, ("size", "alpha", "beta", "bias"))
    energy = pool("sum", square(x), [Window(size, before=(size - 1) // 2, after=size // 2), *[Window()] * (x.rank - 2)])
    return mul(x, power(add(mul(energy, alpha / size), bias), -beta))
