"""Attention as one operator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autosched import te
from benchmarks.operators.case import Case, Way, spelled
from benchmarks.operators.libraries import node, onnxruntime_ways, tensor, torch_with


def attention(heads: int, length: int, width: int, *, causal: bool = False) -> Case:
    shape, square, scale = (heads, length, width), (heads, length, length), width**-0.5

    def define() -> list[te.Tensor]:
        q, k, v = (te.placeholder(shape, name=name) for name in "qkv")
        d, r, s, t = (te.reduce_axis((0, n)) for n in (width, length, length, length))
        product = te.compute(square, lambda h, i, j: te.sum(q[h, i, d] * k[h, j, d], axis=d), name="product")

        def score(h: Any, i: Any, j: Any) -> Any:
            return te.if_then_else(j <= i, product[h, i, j] * scale, -np.inf) if causal else product[h, i, j] * scale

        scores = te.compute(square, score, name="scores")
        top = te.compute(square[:2], lambda h, i: te.max(scores[h, i, r], axis=r), name="top")
        powers = te.compute(square, lambda h, i, j: te.exp(scores[h, i, j] - top[h, i]), name="powers")
        total = te.compute(square[:2], lambda h, i: te.sum(powers[h, i, s], axis=s), name="total")
        share = te.compute(square[:2], lambda h, i: 1.0 / total[h, i], name="share")
        mixed = te.compute(shape, lambda h, i, n: te.sum(powers[h, i, t] * v[h, t, n], axis=t), name="mixed")
        return [q, k, v, te.compute(shape, lambda h, i, n: mixed[h, i, n] * share[h, i], name="y")]

    def by_torch(threads: int, *arrays: np.ndarray) -> Iterator[Way]:
        fused, operands = (
            torch_with(threads).nn.functional.scaled_dot_product_attention,
            [tensor(x[None]) for x in arrays],
        )
        yield Way("scaled_dot_product_attention", lambda: fused(*operands, is_causal=causal), lambda y: y[0])

    def by_onnxruntime(threads: int, q: np.ndarray, k: np.ndarray, v: np.ndarray) -> Iterator[Way]:
        nodes = [
            node("Transpose", "k", "keys", perm=[0, 2, 1]),
            node("MatMul", "q keys", "product"),
            node("Mul", "product scale", "scaled"),
            *[node("Add", "scaled mask", "masked")] * causal,
            node("Softmax", "masked" if causal else "scaled", "shares"),
            node("MatMul", "shares v", "y"),
        ]
        constants = {"scale": np.array([scale], np.float32)}
        constants |= {"mask": np.triu(np.full(square[1:], -np.inf, np.float32), 1)} if causal else {}
        return onnxruntime_ways("MatMul, Softmax", threads, nodes, {"q": q, "k": k, "v": v}, constants)

    flops = 4 * heads * length * width * ((length + 1) // 2 if causal else length)
    name = f"{'causal-' * causal}{spelled(*shape)}"
    return Case("attention", name, define, flops, {"torch": by_torch, "onnxruntime": by_onnxruntime})
