"""Fourier transforms, as products with their matrices; and the windows that go with them."""

import math

import numpy as np

from autosched import te
from autosched.frontend.onnx.registry import Site, converts, expands, normalized
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, div, mul
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.movement import pad
from autosched.graph.ops.products import einsum
from autosched.graph.ops.sizes import iota
from autosched.graph.ops.window import Window
from autosched.graph.stages import Expr
from autosched.graph.trace import extent
from autosched.graph.view import View
from autosched.te.dim import product
from autosched.te.dtype import FLOAT64

expands("BlackmanWindow", "HammingWindow", "HannWindow")

_LONGEST_DIRECT = 256
_NEARLY_ZERO = 1e-30
"""Added to a spectrogram's imaginary parts. At an exact 0, `atan2` as exported gives -π for π, or NaN."""


def _as_reals(matrix: np.ndarray, like: Edge) -> Edge:
    """[..., part of the factor, part of the product] for multiplying by complex numbers."""
    parts = np.stack([np.stack([matrix.real, matrix.imag], -1), np.stack([-matrix.imag, matrix.real], -1)], -2)
    return constant(parts[..., : int(like.shape[-1]), :], like.dtype)


def _roots(length: int, *factors: np.ndarray) -> np.ndarray:
    """Those that are 1, i, -1 or -i are exactly so."""
    turns = math.prod(factors) % length
    roots = np.exp(-2j * np.pi * turns / length)
    return np.where(4 * turns % length, roots, roots.round())


def _transformed(x: Edge, sign: int, kept: int) -> Edge:
    """Of [rows, length, 1 or 2 parts], the first `kept` frequencies. A long one is split by Cooley and Tukey's rule."""
    rows, length, _ = x.shape[0], int(x.shape[1]), x.shape[2]
    first = max(n for n in range(1, min(math.isqrt(length), _LONGEST_DIRECT) + 1) if length % n == 0)
    if length <= _LONGEST_DIRECT or first == 1:
        matrix = _roots(length, sign * np.arange(length)[:, None], np.arange(kept))
        return einsum([(x, "rna"), (_as_reals(matrix, x), "nkab")], "rkb")
    rest, steps = length // first, np.arange(first)
    # The twiddles are part of the first transform's matrices: there is one for each column.
    matrices = _roots(length, sign * np.arange(length).reshape(first, rest, 1), steps)
    columns = einsum([(x.reshape([rows, first, rest, x.shape[2]]), "rnma"), (_as_reals(matrices, x), "nmkab")], "rkmb")
    whole = _transformed(columns.reshape([rows * first, rest, 2]), sign, rest).reshape([rows, first, rest, 2])
    return whole.transpose([0, 2, 1, 3]).reshape([rows, length, 2]).slice(1, 0, kept)


@converts("DFT", limits="of a fixed length")
def dft(site: Site) -> Edge:
    x, settings = site[0], site.attributes
    if (axis := normalized(site.number("axis", -2), x.rank)) == x.rank - 1 or x.shape[-1] not in (1, 2):
        raise ValueError("its last dimension must hold the real and the imaginary parts, and not be its axis")
    order = [*(dim for dim in range(x.rank - 1) if dim != axis), axis, x.rank - 1]
    *others, given, parts = (x := x.transpose(order)).shape
    to_reals = settings["inverse"] and settings["onesided"]
    length = site.number("dft_length", 0) or (2 * (int(given) - 1) if to_reals else int(given))
    used = length // 2 + 1 if to_reals else length
    x = x.reshape([product(others), given, parts]).slice(1, 0, min(int(given), used))
    if to_reals:  # Each frequency but the first and the middle one stands for its mirror image too.
        x = mul(x, constant(np.where(2 * np.arange(int(x.shape[1])) % length, 2, 1)[:, None], x.dtype))
    x = pad(x, [0] * 3, [0, length - x.shape[1], 0], "constant", constant(0, x.dtype))
    result = _transformed(
        x, -1 if settings["inverse"] else 1, length // 2 + 1 if settings["onesided"] > to_reals else length
    )
    result = result.slice(2, 0, 1) if to_reals else result
    result = mul(result, 1 / length) if settings["inverse"] else result
    return result.reshape([*others, *result.shape[1:]]).transpose(np.argsort(order).tolist())


@converts("MelWeightMatrix")
def mel_weight_matrix(site: Site) -> Edge:
    """Triangles between bins that are evenly spaced in mels."""
    bands, length = (extent(site.size(name)) for name in ("num_mel_bins", "dft_length"))
    rate, low, high = (cast(each.reshape(()), FLOAT64) for each in site.all[2:])
    shares = div(iota(bands + 2, dtype=FLOAT64), bands + 2)
    edges = _bin(shares, low, high, rate, length + 1)
    bins = iota(length // 2 + 1, dtype=FLOAT64).reshape([length // 2 + 1, 1])
    weights = _triangle(bins, *(edges.slice(0, n, bands) for n in range(3)))
    return cast(weights, supported(dtype_of(site.attributes["output_datatype"])))


def _bin_at(share: Expr, low: Expr, high: Expr, rate: Expr, bins: Expr) -> Expr:
    low, high = te.log(1 + low / 700), te.log(1 + high / 700)
    return te.floor(bins * 700 * (te.exp(low + share * (high - low)) - 1) / rate)


def _height(at: Expr, left: Expr, top: Expr, right: Expr) -> Expr:
    side = te.if_then_else(at < top, (at - left) / te.max(top - left, 1), (right - at) / te.max(right - top, 1))
    return te.if_then_else(at == top, 1, te.max(side, 0))


_bin, _triangle = Map("bin", _bin_at), Map("triangle", _height)


@converts("STFT", limits="frames of a fixed length")
def stft(site: Site) -> Edge:
    x, window, step = site[0], site.optional(2), site.number("frame_step")
    x = x.reshape([*x.shape, 1]) if x.rank == 2 else x
    (batch, samples, parts), length = x.shape, int(site.number("frame_length", 0) or (window or x).shape[not window])
    frames, kept = Window(length, int(step)).count(samples), length // 2 + 1 if site.attributes["onesided"] else length
    framed = x.through(View.strided([batch, frames, length, parts], [samples * parts, step * parts, parts, 1]))
    framed = mul(framed, window.reshape([length, 1])) if window else framed
    spectra = _transformed(framed.reshape([batch * frames, length, parts]), 1, kept)
    return add(spectra, constant([0, _NEARLY_ZERO], x.dtype)).reshape([batch, frames, kept, 2])
