"""Thirty operators that no rule was written for, each as a user might first write it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from autosched import te


def _define(
    inputs: Sequence[Sequence[int]], shape: Sequence[int], over: Sequence[int], fold: Any, term: Callable[..., Any]
) -> list[te.Tensor]:
    """`term` takes the inputs, the result's axes, and then those that are reduced over."""
    tensors = [te.placeholder(each, name=f"x{n}") for n, each in enumerate(inputs)]
    axes = [te.reduce_axis((0, extent)) for extent in over]

    def element(*at: Any) -> Any:
        return fold(term(*tensors, *at, *axes), axis=axes) if axes else term(*tensors, *at)

    return [*tensors, te.compute(shape, element, name="y")]


def _squared(p: Any, i: Any, q: Any, j: Any, count: int = 3) -> Any:
    return sum((gap := p[i, d] - q[j, d]) * gap for d in range(count))


def _force(p: Any, i: Any, d: Any, j: Any) -> Any:
    squared = _squared(p, i, p, j) + 0.01
    return (p[j, d] - p[i, d]) / (squared * te.sqrt(squared))


def _bilateral(x: Any, i: Any, j: Any, c: Any, r: Any, s: Any) -> Any:
    distance = sum((gap := x[i + r, j + s, d] - x[i + 2, j + 2, d]) * gap for d in range(3))
    return te.exp(-distance) * x[i + r, j + s, c]


def _complex(a: Any, b: Any, i: Any, j: Any, c: Any, r: Any) -> Any:
    return a[i, r, 0] * b[r, j, c] + a[i, r, 1] * b[r, j, 1 - c] * (2 * c - 1).astype("float32")


def _fourier(x: Any, k: Any, c: Any, n: Any) -> Any:
    return x[n] * te.cos((k * n).astype("float32") * (math.pi / 256) - c.astype("float32") * (math.pi / 2))


def _cross(a: Any, b: Any, i: Any, d: Any) -> Any:
    return a[i, (d + 1) % 3] * b[i, (d + 2) % 3] - a[i, (d + 2) % 3] * b[i, (d + 1) % 3]


_sum, _max, _min = te.sum, te.max, te.min
_ROWS: dict[str, tuple[Any, ...]] = {
    "forces": ([(1024, 3)], (1024, 3), [1024], _sum, _force),
    "bilinear form": ([(64, 256), (256, 256), (64, 256)], (64,), (256, 256), _sum,
        lambda x, a, z, b, i, j: x[b, i] * a[i, j] * z[b, j]),
    "bilinear layer": ([(32, 48), (16, 48, 64), (32, 64)], (32, 16), (48, 64), _sum,
        lambda x, w, z, b, k, i, j: x[b, i] * w[k, i, j] * z[b, j]),
    "chain of three": ([(48, 64), (64, 64), (64, 48)], (48, 48), (64, 64), _sum,
        lambda a, b, c, i, j, r, s: a[i, r] * b[r, s] * c[s, j]),
    "Khatri-Rao product": ([(64, 48, 64), (48, 16), (64, 16)], (64, 16), (48, 64), _sum,
        lambda t, b, c, i, f, j, k: t[i, j, k] * b[j, f] * c[k, f]),
    "separable filter": ([(264, 264), (9,), (9,)], (256, 256), (9, 9), _sum,
        lambda x, u, v, i, j, r, s: x[i + r, j + s] * u[r] * v[s]),
    "nearest point": ([(2048, 3), (1024, 3)], (2048,), [1024], _min, lambda p, q, i, j: _squared(p, i, q, j)),
    "distances in the plane": ([(512, 2), (512, 2)], (512, 512), (), None,
        lambda p, q, i, j: te.sqrt(_squared(p, i, q, j, 2))),
    "Coulomb energy": ([(1024, 3), (1024,)], (1024,), [1024], _sum,
        lambda p, q, i, j: q[i] * q[j] / te.sqrt(_squared(p, i, p, j) + 0.01)),
    "bilateral filter": ([(132, 132, 3)], (128, 128, 3), (5, 5), _sum, _bilateral),
    "colour matrix": ([(256, 256, 3), (3, 3)], (256, 256, 3), [3], _sum, lambda x, m, i, j, c, d: x[i, j, d] * m[c, d]),
    "grey": ([(512, 512, 3), (3,)], (512, 512), [3], _sum, lambda x, w, i, j, c: x[i, j, c] * w[c]),
    "gamma by channel": ([(256, 256, 3), (3,)], (256, 256, 3), (), None,
        lambda x, g, i, j, c: te.exp(g[c] * te.log(te.abs(x[i, j, c]) + 1))),
    "4x4 products": ([(8192, 4, 4), (8192, 4, 4)], (8192, 4, 4), [4], _sum,
        lambda a, b, n, i, j, r: a[n, i, r] * b[n, r, j]),
    "3x3 times vector": ([(16384, 3, 3), (16384, 3)], (16384, 3), [3], _sum,
        lambda a, v, n, i, r: a[n, i, r] * v[n, r]),
    "cross products": ([(32768, 3), (32768, 3)], (32768, 3), (), None, _cross),
    "complex product": ([(128, 128, 2), (128, 128, 2)], (128, 128, 2), [128], _sum, _complex),
    "Fourier transform": ([(512,)], (257, 2), [512], _sum, _fourier),
    "autocorrelation": ([(16448,)], (64,), [16384], _sum, lambda x, lag, n: x[n] * x[n + lag]),
    "stereo filter": ([(16448, 2), (65,)], (16384, 2), [65], _sum, lambda x, w, n, c, r: x[n + r, c] * w[r]),
    "decimation": ([(65600,), (64,)], (8192,), [64], _sum, lambda x, w, n, r: x[8 * n + r] * w[r]),
    "covariance of 6": ([(32768, 6)], (6, 6), [32768], _sum, lambda x, i, j, n: x[n, i] * x[n, j]),
    "third moments": ([(4096, 8)], (8, 8, 8), [4096], _sum, lambda x, i, j, k, n: x[n, i] * x[n, j] * x[n, k]),
    "block matching": ([(16, 16), (80, 80)], (65, 65), (16, 16), _sum,
        lambda t, x, i, j, r, s: te.abs(t[r, s] - x[i + r, j + s])),
    "Viterbi step": ([(64, 5), (5, 5), (2048, 64, 5)], (2048, 64, 5), [5], _max,
        lambda v, t, e, n, b, j, i: v[b, i] + t[i, j] + e[n, b, j]),
    "Chebyshev distances": ([(256, 24), (512, 24)], (256, 512), [24], _max,
        lambda p, q, i, j, d: te.abs(p[i, d] - q[j, d])),
    "additive attention": ([(64, 64), (64, 64), (64,)], (64, 64), [64], _sum,
        lambda q, k, v, i, j, d: v[d] * te.tanh(q[i, d] + k[j, d])),
    "soft histogram": ([(32768,), (10,)], (10,), [32768], _sum, lambda x, c, b, n: te.exp(-te.abs(x[n] - c[b]))),
    "Kronecker product": ([(128, 128), (3, 3)], (384, 384), (), None,
        lambda a, b, i, j: a[i // 3, j // 3] * b[i % 3, j % 3]),
    "trace of a product": ([(512, 512), (512, 512)], (1,), (512, 512), _sum, lambda a, b, _, i, j: a[i, j] * b[j, i]),
}  # fmt: skip
OPERATORS = {name: partial(_define, *row) for name, row in _ROWS.items()}
