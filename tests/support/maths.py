"""Run one function of `codegen.maths` over arrays at a chosen number of lanes, and measure its error."""

import ctypes
import math

import numpy as np
import scipy.special

from autosched.backends.llvm import maths
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source, const
from autosched.backends.llvm.machine import object_code
from autosched.runtime.loader import load
from autosched.te.dtype import INT64, DType


def _erf(x):
    return np.vectorize(math.erf)(x) if x.dtype == np.longdouble else scipy.special.erf(x)


REFERENCES = {
    "exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": _erf, "sin": np.sin, "cos": np.cos, "power": np.power,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "floor": np.floor, "ceil": np.ceil, "round": np.rint, "trunc": np.trunc, "fmod": np.fmod,
}  # fmt: skip
BINARY = ("power", "fmod")


def source(kind, dtype, lanes, hardware):
    dtype = DType(dtype)
    """`apply(x, y, out, count)`"""
    module = Source(hardware)
    fn = Function(module, "apply", {"x": POINTER, "y": POINTER, "out": POINTER, "count": INT64})
    *inputs, out, count = fn.parameters

    def body(i, _):
        args = [fn.load(fn.advance(each, i, dtype), dtype, lanes) for each in inputs[: 1 + (kind in BINARY)]]
        fn.store(fn.advance(out, i, dtype), maths.call(fn, kind, *args))

    fn.loop(const(0), count, body, step=lanes)
    return module.text()


def compiled(kind, dtype, lanes, hardware):
    library = load(object_code(source(kind, dtype, lanes, hardware), hardware))
    apply = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)(library.address("apply"))

    def run(*args, keep=library):
        count = len(args[0])
        padded = [np.pad(each, (0, -count % lanes)) for each in args]
        out = np.empty_like(padded[0])
        apply(padded[0].ctypes.data, padded[-1].ctypes.data, out.ctypes.data, len(out))
        return out[:count]

    return run


def ulps(kind, got, *args):
    """Errors in units of the last place. A wrong NaN, infinity or sign counts as an infinite error."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        exact = REFERENCES[kind](*(each.astype("float64" if info.bits == 32 else np.longdouble) for each in args))
        rounded = exact.astype(got.dtype)
        unit = np.ldexp(np.ones_like(exact), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
        unit[exact == 0] = info.smallest_subnormal
        error = np.where(np.isfinite(rounded), np.abs(got - exact) / unit, np.where(got == rounded, 0, np.inf))
    error[np.isnan(error) | (np.signbit(got) != np.signbit(exact))] = np.inf
    error[np.isnan(got) & np.isnan(exact)] = 0
    return error.astype("float64")


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny / 3,
        info.tiny,
        0.25,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        100,
        1000,
        info.max / 2,
    ]
    sizes += [2.0**info.nmant - 0.5, 2.0**info.nmant + 1, 2.0**21, np.log(info.max), -np.log(info.smallest_subnormal)]
    sizes = np.array(sizes, dtype)
    sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf), [info.max, np.inf, np.nan]])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def arguments(kind, dtype, count, seed=0):
    """The edges, any bit pattern, and the ranges in which the function changes or is hard to get right."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    span = -np.log(float(info.smallest_subnormal)) + 2

    def anything():
        return np.frombuffer(rng.bytes(count * info.bits // 8), dtype)

    def around(size):
        return rng.uniform(-size, size, count)

    with np.errstate(all="ignore"):
        if kind in BINARY:
            bases = [np.abs(anything()), 1 + around(0.5), 1 + around(1e-4)]
            pairs = [(base, around(span) / np.log(base.astype(dtype))) for base in bases]
            pairs += [(anything(), anything()), (around(9), np.rint(around(40))), (around(100), around(3))]
            pairs.append([each.ravel() for each in np.meshgrid(edges(dtype), edges(dtype))])
            return [np.concatenate(side).astype(dtype) for side in zip(*pairs)]
        turns = np.rint(np.exp(rng.uniform(0, 20, count))) * (np.pi / 2)
        closest = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]  # of each type, to a multiple of π / 2
        parts = [edges(dtype), anything(), around(1), around(6), around(20), around(span), around(4e6), turns, closest]
        return [np.concatenate(parts).astype(dtype)]
