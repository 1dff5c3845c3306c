"""Both sides' time by the GPU's clock: a graph of several calls, whose inputs are on the device already."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

Sampler = Callable[[], float]
_ROUNDS, _SAMPLE_S, _MOST_CALLS = 15, 0.002, 50


def torch_on_the_gpu() -> Any:
    """In float32 throughout, with the fastest of cuDNN's algorithms."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    return torch


def torch_device() -> Any:
    torch = torch_on_the_gpu()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def calls_in_a_sample(seconds: float) -> int:
    return max(1, min(int(_SAMPLE_S / seconds), _MOST_CALLS))


def of_torch(run: Callable[[], object], calls: int) -> Sampler:
    torch = torch_on_the_gpu()
    if not torch.cuda.is_available():

        def by_the_hosts_clock() -> float:
            began = time.perf_counter()
            run()
            return time.perf_counter() - began

        return by_the_hosts_clock
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(calls):
            run()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def sample() -> float:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / calls

    return sample


def in_turns(samplers: dict[str, Sampler]) -> dict[str, float]:
    """The medians."""
    rounds = [{name: each() for name, each in samplers.items()} for _ in range(_ROUNDS + 1)]
    return {name: statistics.median(each[name] for each in rounds[1:]) for name in samplers}
