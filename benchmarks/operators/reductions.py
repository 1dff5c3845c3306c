"""Norms and softmax."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autosched import te
from benchmarks.operators.case import Case, Way, spelled
from benchmarks.operators.libraries import node, onnxruntime_ways, tensor, torch_with

# A clamp, three instructions to reduce the range, a polynomial of degree five and a scaling.
EXP_OPERATIONS = 10


def frobenius_norm(rows: int, columns: int) -> Case:
    def define() -> list[te.Tensor]:
        x, i, j = te.placeholder((1, rows, columns), name="x"), te.reduce_axis((0, rows)), te.reduce_axis((0, columns))
        squares = te.compute((1,), lambda n: te.sum(x[n, i, j] * x[n, i, j], axis=[i, j]), name="squares")
        return [x, te.compute((1,), lambda n: te.sqrt(squares[n]), name="y")]

    def by_numpy(threads: int, x: np.ndarray) -> Iterator[Way]:
        flat = x.ravel()
        yield Way("dot", lambda: np.sqrt(flat.dot(flat)))

    def by_torch(threads: int, x: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        flat = tensor(x.ravel())
        yield Way("vector_norm", lambda: torch.linalg.vector_norm(flat))
        yield Way("dot", lambda: flat.dot(flat).sqrt())

    def by_onnxruntime(threads: int, x: np.ndarray) -> Iterator[Way]:
        return onnxruntime_ways("ReduceL2", threads, [node("ReduceL2", "x", "y")], {"x": x}, {})

    peers = {"numpy": by_numpy, "torch": by_torch, "onnxruntime": by_onnxruntime}
    return Case("NRM", spelled(rows, columns), define, 2 * rows * columns, peers)


def softmax(size: int) -> Case:
    def define() -> list[te.Tensor]:
        x, r, s = te.placeholder((size, size), name="x"), te.reduce_axis((0, size)), te.reduce_axis((0, size))
        top = te.compute((size,), lambda i: te.max(x[i, r], axis=r), name="top")
        powers = te.compute((size, size), lambda i, j: te.exp(x[i, j] - top[i]), name="powers")
        total = te.compute((size,), lambda i: te.sum(powers[i, s], axis=s), name="total")
        return [x, te.compute((size, size), lambda i, j: powers[i, j] * (1.0 / total[i]), name="y")]

    def by_numpy(threads: int, x: np.ndarray) -> Iterator[Way]:
        out = np.empty_like(x)

        def run() -> np.ndarray:
            np.exp(np.subtract(x, x.max(1, keepdims=True), out=out), out=out)
            return np.multiply(out, 1 / out.sum(1, keepdims=True), out=out)

        yield Way("in place", run)

    def by_torch(threads: int, x: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        given, out = tensor(x), torch.empty(x.shape)
        yield Way("softmax", lambda: torch.softmax(given, 1, out=out))

    def by_onnxruntime(threads: int, x: np.ndarray) -> Iterator[Way]:
        return onnxruntime_ways("Softmax", threads, [node("Softmax", "x", "y")], {"x": x}, {})

    peers = {"numpy": by_numpy, "torch": by_torch, "onnxruntime": by_onnxruntime}
    return Case("SFM", spelled(size, size), define, 5 * size**2, peers, (4 + EXP_OPERATIONS) * size**2)
