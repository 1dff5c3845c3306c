"""Matrix products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autosched import te
from benchmarks.operators.case import Case, Way, constant, spelled
from benchmarks.operators.libraries import node, onnxruntime_ways, tensor, torch_module_ways, torch_with


def with_weights(family: str, n: int, m: int, k: int) -> Case:
    """[n, k] times a constant [k, m]."""

    def define() -> list[te.Tensor]:
        x, w, r = te.placeholder((n, k), name="x"), te.placeholder((k, m), name="w"), te.reduce_axis((0, k))
        return [x, w, te.compute((n, m), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), name="y", attrs=constant(w))]

    def by_numpy(threads: int, x: np.ndarray, w: np.ndarray) -> Iterator[Way]:
        out, by_columns = x @ w, np.asfortranarray(w)
        yield Way("matmul", lambda: np.matmul(x, w, out=out))
        yield Way("matmul, weights transposed", lambda: np.matmul(x, by_columns, out=out))

    def by_torch(threads: int, x: np.ndarray, w: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        a, b, out = tensor(x), tensor(w), torch.empty(n, m)
        yield Way("mm", lambda: torch.mm(a, b, out=out))
        linear = torch.nn.Linear(k, m, bias=False)
        linear.weight = torch.nn.Parameter(b.T.contiguous())
        yield from torch_module_ways("Linear", linear, a)
        if torch.backends.mkl.is_available() and not a.is_cuda:
            packed = torch.ops.mkl._mkl_reorder_linear_weight(linear.weight, n)
            yield Way("Linear, packed", lambda: torch.ops.mkl._mkl_linear(a, packed, linear.weight, None, n))

    def by_onnxruntime(threads: int, x: np.ndarray, w: np.ndarray) -> Iterator[Way]:
        return onnxruntime_ways("MatMul", threads, [node("MatMul", "x w", "y")], {"x": x}, {"w": w})

    peers = {"numpy": by_numpy, "torch": by_torch, "onnxruntime": by_onnxruntime}
    return Case(family, spelled(n, m, k), define, 2 * n * m * k, peers)


def of_two_inputs(size: int, form: str) -> Case:
    """Neither operand is constant. `form` says, as BLAS does, which of them is transposed: "NN" to "TT"."""
    first, second = (letter == "T" for letter in form)

    def define() -> list[te.Tensor]:
        a, b = te.placeholder((size, size), name="a"), te.placeholder((size, size), name="b")
        r = te.reduce_axis((0, size))

        def element(i: Any, j: Any) -> Any:
            return te.sum((a[r, i] if first else a[i, r]) * (b[j, r] if second else b[r, j]), axis=r)

        return [a, b, te.compute((size, size), element, name="y")]

    def by_numpy(threads: int, a: np.ndarray, b: np.ndarray) -> Iterator[Way]:
        left, right, out = a.T if first else a, b.T if second else b, np.empty_like(a)
        yield Way("matmul", lambda: np.matmul(left, right, out=out))

    def by_torch(threads: int, a: np.ndarray, b: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        left, right, out = map(tensor, (a.T if first else a, b.T if second else b, np.empty_like(a)))
        yield Way("mm", lambda: torch.mm(left, right, out=out))

    def by_onnxruntime(threads: int, a: np.ndarray, b: np.ndarray) -> Iterator[Way]:
        gemm = node("Gemm", "a b", "y", transA=int(first), transB=int(second))
        return onnxruntime_ways("Gemm", threads, [gemm], {"a": a, "b": b}, {})

    peers = {"numpy": by_numpy, "torch": by_torch, "onnxruntime": by_onnxruntime}
    return Case("transposed", f"{form}-{size}", define, 2 * size**3, peers)


def of_halves(size: int) -> Case:
    """Of float16 inputs, summed in float32 and rounded to float16."""

    def define() -> list[te.Tensor]:
        a, b = (te.placeholder((size, size), "float16", name) for name in "ab")
        r = te.reduce_axis((0, size))
        y = te.compute((size, size), lambda i, j: te.sum(a[i, r].astype("float32") * b[r, j].astype("float32"), axis=r))
        return [a, b, te.compute(y.shape, lambda i, j: y[i, j].astype("float16"), name="y", attrs=constant(b))]

    def by_torch(threads: int, a: np.ndarray, b: np.ndarray) -> Iterator[Way]:
        torch, left, right = torch_with(threads), tensor(a), tensor(b)
        out, by_columns = torch.empty_like(left), right.T.contiguous().T
        yield Way("mm", lambda: torch.mm(left, right, out=out))
        yield Way("mm, weights transposed", lambda: torch.mm(left, by_columns, out=out))

    return Case("float16", spelled(size, size, size), define, 2 * size**3, {"torch": by_torch})


def attention_scores(length: int, heads: int, width: int) -> Case:
    """Two transposes and a batched product."""

    def define() -> list[te.Tensor]:
        q, k = (te.placeholder((1, length, heads, width), name=name) for name in "qk")
        left = te.compute((1, heads, length, width), lambda n, h, i, d: q[n, i, h, d], name="left")
        right = te.compute((1, heads, width, length), lambda n, h, d, j: k[n, j, h, d], name="right")
        r = te.reduce_axis((0, width))
        shape = (1, heads, length, length)
        return [q, k, te.compute(shape, lambda n, h, i, j: te.sum(left[n, h, i, r] * right[n, h, r, j], axis=r))]

    def by_numpy(threads: int, q: np.ndarray, k: np.ndarray) -> Iterator[Way]:
        left, right = q.transpose(0, 2, 1, 3), k.transpose(0, 2, 3, 1)
        out = left @ right
        yield Way("matmul of views", lambda: np.matmul(left, right, out=out))
        yield Way("matmul of a copy", lambda: np.matmul(left, np.ascontiguousarray(right), out=out))

    def by_torch(threads: int, q: np.ndarray, k: np.ndarray) -> Iterator[Way]:
        torch = torch_with(threads)
        left, right = tensor(q[0]).permute(1, 0, 2), tensor(k[0]).permute(1, 2, 0)
        out = torch.empty(heads, length, length)
        yield Way("bmm of views", lambda: torch.bmm(left, right, out=out))

    def by_onnxruntime(threads: int, q: np.ndarray, k: np.ndarray) -> Iterator[Way]:
        nodes = [
            node("Transpose", "q", "left", perm=[0, 2, 1, 3]),
            node("Transpose", "k", "right", perm=[0, 2, 3, 1]),
            node("MatMul", "left right", "y"),
        ]
        return onnxruntime_ways("MatMul", threads, nodes, {"q": q, "k": k}, {})

    peers = {"numpy": by_numpy, "torch": by_torch, "onnxruntime": by_onnxruntime}
    return Case("TBG", spelled(length, heads, width), define, 2 * heads * length**2 * width, peers)
