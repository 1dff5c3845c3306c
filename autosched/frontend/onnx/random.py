"""Random numbers, as a hash of the element's position, the steps of the loops around it, and a seed.

A node without a seed of its own takes its name and the number of runs before this one.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from autosched import te
from autosched.frontend.onnx.registry import Site, converts
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.graph.fold import checked_shape
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, exp, mul, sub
from autosched.graph.ops.elementwise import cast, less, less_equal
from autosched.graph.ops.reductions import reduce, running
from autosched.graph.ops.sizes import iota, sizes
from autosched.graph.stages import Expr
from autosched.graph.trace import current
from autosched.te.dim import Size, is_fixed, product
from autosched.te.dtype import FLOAT32, FLOAT64, INT64, UINT64, DType


def _hashed(key: Expr, number: Expr) -> Expr:
    """The element of that number in the SplitMix64 sequence that starts from the key."""
    x = key + (number.astype(UINT64) + 1) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def _fraction(bits: Expr, shift: int) -> Expr:
    """From 0 up to 1, in 24 of the bits."""
    return (bits >> shift & 0xFFFFFF).astype("int32").astype(FLOAT32) * 2.0**-24


def _bell(bits: Expr) -> Expr:
    """By Box and Muller's rule."""
    return te.sqrt(-2 * te.log(1 - _fraction(bits, 40))) * te.cos(_fraction(bits, 16) * (2 * math.pi))


_hash, _uniform, _normal = Map("hash", _hashed), Map("uniform", lambda x: _fraction(x, 40)), Map("normal", _bell)


def _bits(site: Site, shape: Sequence[Size]) -> Edge:
    trace, seed = current(), site.attributes.get("seed")
    key = constant([zlib.crc32(trace.node.encode()) if seed is None else np.float32(seed).view("uint32")], UINT64)
    if counters := [block.counter.dim for block in trace.open[seed is not None :]]:
        stored = trace.load(trace.store(sizes(counters)), [len(counters)], INT64)  # so that no layout depends on them
        for n in range(len(counters)):
            key = _hash(key, stored.slice(0, n, 1))
    return _hash(key, iota(product(checked_shape(shape) if is_fixed(*shape) else shape))).reshape(shape)


def _dtype(site: Site) -> DType:
    return supported(dtype_of(site.attributes["dtype"]) if "dtype" in site.attributes else site[0].dtype)


def _spread(site: Site, draw: Map, start: float, width: float) -> Edge:
    x = draw(_bits(site, site.attributes["shape"] if "shape" in site.attributes else site[0].shape))
    return cast(add(mul(cast(x, FLOAT64) if _dtype(site) == FLOAT64 else x, width), start), _dtype(site))


@converts("RandomUniform", "RandomUniformLike")
def uniform(site: Site) -> Edge:
    return _spread(site, _uniform, site.attributes["low"], site.attributes["high"] - site.attributes["low"])


@converts("RandomNormal", "RandomNormalLike")
def normal(site: Site) -> Edge:
    return _spread(site, _normal, site.attributes["mean"], site.attributes["scale"])


@converts("Bernoulli")
def bernoulli(site: Site) -> Edge:
    return cast(less(cast(_uniform(_bits(site, site[0].shape)), site[0].dtype), site[0]), _dtype(site))


@converts("Multinomial")
def multinomial(site: Site) -> Edge:
    x, (batch, classes) = site[0], site[0].shape
    totals = running("sum", cast(exp(sub(x, reduce("max", x, [1]))), FLOAT64), 1).reshape([batch, 1, classes])
    draws = cast(_uniform(_bits(site, [batch, site.attributes["sample_size"], 1])), FLOAT64)
    passed = less_equal(totals, mul(draws, totals.slice(2, classes - 1, 1)))
    return reduce("sum", cast(passed, _dtype(site)), [2]).reshape(draws.shape[:2])
