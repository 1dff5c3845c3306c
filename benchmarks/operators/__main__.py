"""Tune single operators, and time them beside NumPy, PyTorch, ONNX Runtime and Numba.

    python -m benchmarks.operators --cases GMM-512x512x512 --threads 1 --trials 200
    python -m benchmarks.operators --time 30s

It resumes case by case. The roofline is the longer of two times, both measured beside the case: that of its fewest
vector instructions at the rate of the FMA peak, and that of a plain loop that reads and writes as many bytes.
"""

from __future__ import annotations

import argparse
import fnmatch
import statistics
from collections.abc import Sequence
from contextlib import ExitStack

import autosched
from autosched.measure.roofline import peak_sampler, streaming_sampler, traffic
from autosched.progress.text import latency
from autosched.te.evaluate import evaluate
from benchmarks import chart, limits, results
from benchmarks.engines import Engine, fastest_peer, time_engines, times_as_long
from benchmarks.operators.case import Case
from benchmarks.operators.loading import inputs_of, load_engine, task_of
from benchmarks.operators.suite import CASES
from benchmarks.results import Entry, Results

PEERS = ("numpy", "torch", "onnxruntime", "numba")
_ROUND_S = 0.015


def measure(case: Case, entry: Entry, store: Results, engines: dict[str, Engine], rounds: int) -> None:
    threads = entry["threads"]
    definition = task_of(case, threads).compute_dag
    [reference] = evaluate(definition, inputs_of(case))
    loaded = {
        name: facts
        for name, engine in engines.items()
        if name == "autosched" or name in case.peers
        if (facts := engine.call(load_engine, name, case.name, threads, store.records(entry), reference))
    }
    read, written = traffic(definition)
    peak, stream = peak_sampler(limits.hardware(threads)), streaming_sampler(limits.hardware(threads), read, written)
    probes = {"stream": lambda: statistics.median(stream(3)), "flop": lambda: 1 / statistics.median(peak(3))}
    timings = time_engines({name: engines[name] for name in loaded}, rounds, _ROUND_S, probes)
    memory, flop = (timings.pop(name) for name in probes)
    ours = timings["autosched"]
    entry |= limits.peaks(threads) | fastest_peer(timings)
    quiet = limits.quiet_rounds(flop["rounds"], threads, store.entries)
    shares = {
        "compute": 2 * (case.lane_operations or case.flops / 2) * times_as_long(flop, ours, quiet),
        "memory": times_as_long(memory, ours, quiet),
    }
    entry |= {
        "family": case.family,
        "engines": {name: timings[name] | loaded[name] for name in loaded},
        "peak_gflops": 1e-9 / flop["seconds"],
        "gflops": case.flops / ours["seconds"] / 1e9,
        "share_of_peak": case.flops * times_as_long(flop, ours, quiet),
        "quiet_rounds": len(quiet),
        "bandwidth_gb_s": (read + written) / memory["seconds"] / 1e9,
        "bound": max(shares, key=shares.__getitem__),
        "share_of_roofline": max(shares.values()),
    }


def describe(entry: Entry) -> str:
    ratio = f"{entry['ratio']:.2f}x {entry['fastest_peer']}" if entry["ratio"] else "no peer"
    engines = ", ".join(
        f"{name} {latency(each['seconds'])} (spread {each['spread']:.0%})" for name, each in entry["engines"].items()
    )
    return (
        f"{entry['case']} on {entry['threads']}: {ratio}, {entry['gflops']:.1f} GFLOPS, "
        f"{entry['share_of_peak']:.0%} of peak, {entry['share_of_roofline']:.0%} of the {entry['bound']} roofline "
        f"({entry.get('quiet_rounds') or 'no'} quiet rounds), error {entry['engines']['autosched']['error']:.1e}\n"
        f"    {engines}\n    {results.describe_tuning(entry)}\n"
        f"    {limits.describe_peaks(entry)}; {entry['bandwidth_gb_s']:.0f} GB/s at this size"
    )


def summarise(entries: Sequence[Entry]) -> None:
    groups: dict[tuple[int, str], list[Entry]] = {}
    for entry in entries:
        for group in ["the paper's families"] * entry["family"].isupper() + [entry["family"]]:
            groups.setdefault((entry["threads"], group), []).append(entry)
    print(f"\n{'threads':>7}  {'against the fastest peer':<24} {'cases':>5} {'geomean':>7} {'least':>6}")
    for (threads, group), members in groups.items():
        worst = min(members, key=lambda entry: entry["ratio"])
        mean = statistics.geometric_mean(entry["ratio"] for entry in members)
        print(f"{threads:>7}  {group:<24} {len(members):>5} {mean:>7.2f} {worst['ratio']:>6.2f}  {worst['case']}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.operators", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--cases", nargs="+", default=["*"], help="beginnings of names, or patterns: GMM 'C?D-7x*'")
    parser.add_argument("--list", action="store_true", help="print the chosen cases' names")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    results.add_arguments(parser, time="30s", rounds=15)
    options = parser.parse_args()
    matches = {pattern: fnmatch.filter(CASES, f"{pattern}*") for pattern in options.cases}
    if unknown := [pattern for pattern, names in matches.items() if not names]:
        parser.error(f"no case starts with {', '.join(unknown)}; --list shows them all")
    cases = [case for name, case in CASES.items() if any(name in names for names in matches.values())]
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return
    store, done = Results("operators", options), []
    peers = [peer for peer in options.peers if any(peer in case.peers for case in cases)]
    for threads in options.threads:
        with ExitStack() as stack:
            engines = {name: stack.enter_context(Engine(threads)) for name in ("autosched", *peers)}
            for case in cases:
                entry = store.entry(case.name, threads)
                store.tune(entry, [task_of(case, threads)], [1])
                if "engines" not in entry:
                    measure(case, entry, store, engines, options.rounds)
                    store.save()
                print(describe(entry), flush=True)
                done.append(entry)
    if compared := [entry for entry in done if entry["ratio"]]:
        summarise(compared)
        chart.draw(compared, store.path.with_suffix(".png"), str(autosched.Target().hardware.model))
    print(f"Results are in {store.path}.")


if __name__ == "__main__":
    main()
