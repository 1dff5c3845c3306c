"""Sparse products, cumulative sums, scatters and sorts in `te`, beside SciPy and NumPy.

python -m benchmarks.irregular --threads 1 --time 8s
"""

from __future__ import annotations

import argparse
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import autosched
from autosched import te
from benchmarks import limits, results
from benchmarks.results import Results

Case = tuple[str, Callable[..., te.Tensor], list[np.ndarray], Callable[[], np.ndarray]]
"""A name, a function of tensors like the arrays that follow, and the peer's call."""


def sparse_product(values: te.Tensor, columns: te.Tensor, starts: te.Tensor, x: te.Tensor) -> Any:
    def row(i: Any) -> Any:
        r = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(values[r] * x[columns[r]], axis=r)

    return te.compute((starts.shape[0] - 1,), row)


def cumulative_sum(x: te.Tensor) -> Any:
    r = te.reduce_axis((0, x.shape[0]))
    return te.compute(x.shape, lambda i, *others: te.sum(x[(r, *others)], axis=r, where=r <= i))


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for rows, length in (2000, 100), (100_000, 10), (20_000, 200):
        a = scipy.sparse.random_array((rows, rows), density=length / rows, format="csr", dtype="float32", rng=rng)
        x, name = rng.standard_normal(rows, "float32"), f"sparse product, {rows} rows of about {length}"
        yield name, sparse_product, [a.data, a.indices, a.indptr, x], partial(a.dot, x)
    for shape, dtype in (
        ((48_000,), "float32"),
        ((48_000,), "int64"),
        ((4_000_000,), "float32"),
        ((512, 512), "float32"),
    ):
        x = (100 * rng.random(shape)).astype(dtype)
        yield f"cumulative sum, {dtype}{list(shape)}", cumulative_sum, [x], partial(np.cumsum, x, 0, out=x.copy())
    x, places = rng.random(100_000), rng.integers(0, 1000, 100_000)
    yield "scatter of 100000 into 1000", partial(te.scatter, extent=1000), [x, places], partial(np.bincount, places, x)
    yield "stable sort of 100000", te.argsort, [x], partial(np.argsort, x, stable=True)


def compare(case: Case, threads: int, store: Results, rounds: int) -> str:
    name, function, inputs, peer = case

    def definition() -> list[te.Tensor]:
        given = [te.placeholder(x.shape, x.dtype.name, f"x{n}") for n, x in enumerate(inputs)]
        return [*given, function(*given)]

    data = {f"x{n}": x for n, x in enumerate(inputs) if x.dtype.kind == "i"}
    task = autosched.SearchTask(definition, target=limits.target_text(threads), task_inputs=data)
    store.tune(entry := store.entry(name, threads), [task], [1])
    ours = partial(task.compile(store.records(entry)), *inputs, y := np.empty_like(peer()))
    pairs = [[min(timeit.repeat(call, number=1, repeat=3)) for call in (ours, peer)] for _ in range(rounds)]
    expected = inputs[0].cumsum(0, "float64") if function is cumulative_sum else peer()  # NumPy's float32 sums drift.
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * np.abs(y).max() * (y.dtype.kind == "f"))
    entry["seconds"], entry["peer_seconds"] = own, other = [statistics.median(each) for each in zip(*pairs)]
    store.save()
    return f"{name} on {threads}: {own * 1e6:.0f} µs, {other / own:.2f} times the peer's speed"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.irregular", None, __doc__)
    results.add_arguments(parser, time="8s", rounds=15)
    store = Results("irregular", options := parser.parse_args())
    for threads in options.threads:
        for case in cases():
            print(compare(case, threads, store, options.rounds), flush=True)


if __name__ == "__main__":
    main()
