"""What the machine can do at best, measured beside every case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from autosched import Target
from autosched.measure.roofline import peak_flops
from autosched.target import Hardware

# Below this share of perfect scaling, something else was using the cores.
_QUIET = 0.85
_FEWEST_QUIET = 5


def target_text(threads: int) -> str:
    return f"llvm -num-cores={threads}"


def hardware(threads: int) -> Hardware:
    return Target(target_text(threads)).hardware


def peaks(threads: int) -> dict[str, Any]:
    """The FMA peak on one core and on `threads`, and whether several cores gave what they should."""
    cores = max(threads, min(2, Target().hardware.num_cores))
    gflops = {count: peak_flops(hardware(count)) / 1e9 for count in {1, threads, cores}}
    return {
        "peak_gflops": gflops[threads],
        "peak_gflops_by_cores": {str(count): gflops[count] for count in sorted(gflops)},
        "busy": gflops[cores] < _QUIET * cores * gflops[1],
    }


def quiet_rounds(flop_seconds: Sequence[float], threads: int, entries: Iterable[dict[str, Any]]) -> list[int]:
    """The rounds before and after which the peak was near the best of any case; none, if they are too few.

    A neighbour on the same physical core slows the probe more than it slows real code, and so flatters a share of it.
    """
    best = threads * max(each.get("peak_gflops_by_cores", {}).get("1", 0) for each in entries) * 1e9
    fast = [seconds * best * _QUIET <= 1 for seconds in flop_seconds]
    rounds = [n for n in range(len(fast)) if all(fast[n : n + 2])]
    return rounds if len(rounds) >= _FEWEST_QUIET else []


def describe_peaks(entry: dict[str, Any]) -> str:
    figures = ", ".join(f"{gflops:.0f} on {cores}" for cores, gflops in entry["peak_gflops_by_cores"].items())
    return f"FMA peak in GFLOPS by cores: {figures}" + "; the cores do not scale, so time it --again" * entry["busy"]
