"""A large product under each of this processor's dot instructions, as a share of that instruction's measured peak.

python -m benchmarks.dots --threads 1 2 --time 30s
"""

from __future__ import annotations

import argparse
import statistics
import time

import numpy as np

import autosched
from autosched import te
from autosched.measure.roofline import peak_sampler
from autosched.target.dots import DOTS, dots_of
from benchmarks import limits, results
from benchmarks.results import Results

_SIZE = 1024


def product(size: int, instruction: str) -> list[te.Tensor]:
    """Of the instruction's own types. Where it has 16-bit operands, of bytes over their whole range."""
    dot = DOTS[instruction]
    types = ("uint8", "int8") if dot.operands[0] == "int16" else dot.operands
    x, w = (te.placeholder((size, size), dtype, name) for dtype, name in zip(types, "xw"))
    r, total = te.reduce_axis((0, size)), "float32" if x.dtype.is_float else "int32"
    safe = te.compute(w.shape, lambda *at: te.min(te.max(w[at], -dot.largest), dot.largest)) if dot.largest else w

    def element(i: te.Tensor, j: te.Tensor) -> te.Tensor:
        return te.sum(x[i, r].astype(total) * safe[r, j].astype(total), axis=r)

    return [x, w, te.compute((size, size), element, attrs={"layout_free_placeholders": [w]})]


def share_of_peak(instruction: str, threads: int, store: Results, rounds: int) -> str:
    task = autosched.SearchTask(product, (_SIZE, instruction), target=limits.target_text(threads))
    store.tune(entry := store.entry(instruction, threads), [task], [1])
    records, rng = store.records(entry), np.random.default_rng(0)
    x, w, y = (rng.integers(0, 64, (_SIZE, _SIZE)).astype(arg.dtype) for arg in task.compute_dag.args)
    kernel = task.compile(records).bind(w=w)
    [used] = task.apply_best(records)[0].instructions
    peak, rates = peak_sampler(limits.hardware(threads), DOTS[used]), []
    for _ in range(rounds):
        kernel(x, y)
        began = time.perf_counter()
        kernel(x, y)
        rates.append((2 * _SIZE**3 / (time.perf_counter() - began), max(peak(5))))
    assert np.array_equal(y, x.astype(float) @ w.astype(float))
    ours, best = map(statistics.median, zip(*rates))
    entry |= {"instruction": used, "gops": ours / 1e9, "peak_gops": best / 1e9}
    store.save()
    return f"{used} on {threads}: {ours / 1e9:.0f} of {best / 1e9:.0f} G operations a second, {ours / best:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.dots", None, __doc__)
    results.add_arguments(parser, time="30s", rounds=21)
    store = Results("dots", options := parser.parse_args())
    for threads in options.threads:
        for dot in dots_of(limits.hardware(threads)):
            print(share_of_peak(dot.name, threads, store, options.rounds), flush=True)


if __name__ == "__main__":
    main()
