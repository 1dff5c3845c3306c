"""Operators that no library tunes, beside loops for Numba whose innermost runs over contiguous memory, and PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autosched import te
from benchmarks.operators.case import Case, Peer, Way, constant, spelled
from benchmarks.operators.libraries import torch_with
from benchmarks.operators.reductions import EXP_OPERATIONS


def _by_numba(name: str, shape: tuple[int, ...], prepare: Callable[..., tuple[Any, ...]] = lambda *x: x) -> Peer:
    """The function of that name in `loops`. `prepare` lays out the constants, beforehand."""

    def ways(threads: int, *inputs: np.ndarray) -> Iterator[Way]:
        import numba

        from benchmarks.operators import loops

        function = numba.njit(getattr(loops, name), fastmath=True, parallel=threads > 1, error_model="numpy")
        arguments, out = prepare(*inputs), np.empty(shape, np.float32)
        yield Way("njit", lambda: function(*arguments, out) or out)

    return ways


def _by_torch(name: str, function: Callable[..., Any]) -> Peer:
    def ways(threads: int, *inputs: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        tensors = [torch.from_numpy(array) for array in inputs]
        yield Way(name, lambda: function(torch, *tensors))

    return ways


def min_plus(n: int = 512) -> Case:
    """A step of all-pairs shortest paths."""

    def define() -> list[te.Tensor]:
        a, b, k = te.placeholder((n, n), name="a"), te.placeholder((n, n), name="b"), te.reduce_axis((0, n))
        return [a, b, te.compute((n, n), lambda i, j: te.min(a[i, k] + b[k, j], axis=k), name="y")]

    peers = {
        "numba": _by_numba("min_plus", (n, n)),
        "torch": _by_torch("by rows", lambda torch, a, b: torch.stack([(row[:, None] + b).amin(0) for row in a])),
    }
    return Case("invented", f"min-plus-{n}", define, 2 * n**3, peers, 2 * n**3)


def l1_distances(n: int = 512, m: int = 1024, width: int = 128) -> Case:
    """From each of `n` queries to each of `m` stored points."""

    def define() -> list[te.Tensor]:
        x, y = te.placeholder((n, width), name="x"), te.placeholder((m, width), name="points")
        k = te.reduce_axis((0, width))
        return [x, y, te.compute((n, m), lambda i, j: te.sum(te.abs(x[i, k] - y[j, k]), axis=k), attrs=constant(y))]

    peers = {
        "numba": _by_numba("l1_distances", (n, m), lambda x, y: (x, np.ascontiguousarray(y.T))),
        "torch": _by_torch("cdist", lambda torch, x, y: torch.cdist(x, y, p=1)),
    }
    work = 3 * n * m * width
    return Case("invented", f"l1-{spelled(n, m, width)}", define, work, peers, work)


def stencil(n: int = 128) -> Case:
    """A step of the heat equation on seven points."""

    def step(at: Callable[[int, int, int], Any]) -> Any:
        return 0.4 * at(1, 1, 1) + 0.1 * (
            at(0, 1, 1) + at(2, 1, 1) + at(1, 0, 1) + at(1, 2, 1) + at(1, 1, 0) + at(1, 1, 2)
        )

    def define() -> list[te.Tensor]:
        x = te.placeholder((n + 2,) * 3, name="x")
        return [x, te.compute((n,) * 3, lambda i, j, k: step(lambda a, b, c: x[i + a, j + b, k + c]), name="y")]

    peers = {
        "numba": _by_numba("stencil", (n,) * 3),
        "torch": _by_torch("slices", lambda _, x: step(lambda a, b, c: x[a : a + n, b : b + n, c : c + n])),
    }
    return Case("invented", f"stencil-{n}", define, 8 * n**3, peers, 7 * n**3)


def gaussian_sum(n: int = 2048) -> Case:
    """A weighted kernel density of points in space, at other points."""

    def define() -> list[te.Tensor]:
        x, y = te.placeholder((n, 3), name="x"), te.placeholder((n, 3), name="points")
        w, j = te.placeholder((n,), name="w"), te.reduce_axis((0, n))

        def element(i: Any) -> Any:
            a, b, c = (x[i, d] - y[j, d] for d in range(3))
            return te.sum(w[j] * te.exp(-(a * a + b * b + c * c)), axis=j)

        return [x, y, w, te.compute((n,), element, name="density", attrs=constant(y, w))]

    peers = {
        "numba": _by_numba("gaussian_sum", (n,), lambda x, y, w: (x, np.ascontiguousarray(y.T), w)),
        "torch": _by_torch(
            "cdist by blocks",
            lambda torch, x, y, w: torch.cat([torch.cdist(p, y).square_().neg_().exp_() @ w for p in x.split(128)]),
        ),
    }
    return Case("invented", f"gaussian-sum-{n}", define, 12 * n**2, peers, (7 + EXP_OPERATIONS) * n**2)


def dilation(n: int = 56, channels: int = 64, window: int = 7) -> Case:
    """Grey-scale dilation: a depthwise convolution with max for sum, and sum for product."""

    def define() -> list[te.Tensor]:
        x = te.placeholder((n + window - 1, n + window - 1, channels), name="x")
        w = te.placeholder((window, window, channels), name="w")
        r, s = te.reduce_axis((0, window)), te.reduce_axis((0, window))

        def element(i: Any, j: Any, c: Any) -> Any:
            return te.max(x[i + r, j + s, c] + w[r, s, c], axis=[r, s])

        return [x, w, te.compute((n, n, channels), element, name="y", attrs=constant(w))]

    def by_taps(torch: Any, x: Any, w: Any) -> Any:
        out = torch.full((n, n, channels), -np.inf)
        for r, s in np.ndindex(window, window):
            torch.maximum(out, x[r : r + n, s : s + n] + w[r, s], out=out)
        return out

    peers = {"numba": _by_numba("dilation", (n, n, channels)), "torch": _by_torch("by taps", by_taps)}
    work = 2 * (n * window) ** 2 * channels
    return Case("invented", f"dilation-{spelled(n, channels, window)}", define, work, peers, work)


def cost_volume(n: int = 64, channels: int = 64, window: int = 9) -> Case:
    """Optical flow's correlation of each pixel with its neighbours in another image, channels first."""
    shape = (window, window, n, n)

    def define() -> list[te.Tensor]:
        a = te.placeholder((channels, n, n), name="a")
        b, c = te.placeholder((channels, n + window - 1, n + window - 1), name="b"), te.reduce_axis((0, channels))
        return [a, b, te.compute(shape, lambda r, s, i, j: te.sum(a[c, i, j] * b[c, i + r, j + s], axis=c), name="y")]

    def by_shifts(torch: Any, a: Any, b: Any) -> Any:
        return torch.stack([(a * b[:, r : r + n, s : s + n]).sum(0) for r, s in np.ndindex(window, window)])

    peers = {"numba": _by_numba("cost_volume", shape), "torch": _by_torch("by shifts", by_shifts)}
    return Case(
        "invented", f"cost-volume-{spelled(n, channels, window)}", define, 2 * (n * window) ** 2 * channels, peers
    )
