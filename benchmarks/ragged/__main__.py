"""Tune networks once with open dimensions, and time them on requests of mixed sizes beside other engines.

    python -m benchmarks.ragged --models minilm resnet18 --threads 1 2 --time 5m
    python -m benchmarks.ragged --models minilm --fixed 2m --lengths

--fixed also tunes a network for each of some other sizes alone, for so long, and compares the open one with it.
--lengths plots time against every length from 1 to 512. It resumes case by case.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched.cli.values import duration
from benchmarks import chart, limits, models, results
from benchmarks.engines import Engine, fastest_peer, on_one_processor, relative_error, time_engines, times_as_long
from benchmarks.networks.__main__ import TOLERANCE
from benchmarks.networks.loading import compile_to
from benchmarks.ragged import serving
from benchmarks.ragged.traffic import TRAFFIC, Shape, dimensions
from benchmarks.results import Entry, Results

_PEERS = ("onnxruntime", "openvino")
_LENGTHS, _PASSES = range(1, 513), 3
_PAIRED_ROUNDS, _ROUND_S = 9, 0.1


class Case:
    """One model on some threads. The networks that it compiles last as long as `stack`."""

    def __init__(self, name: str, threads: int, options: argparse.Namespace, stack: ExitStack) -> None:
        self.name, self.threads, self.options, self._stack = name, threads, options, stack
        folder = options.model_folder or options.folder / "models"
        self.path = models.file_of(f"{name}_open", folder)
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._ours: dict[str, Engine] = {}

    def tuned(self, store: Results, case: str, **settings: Any) -> Entry:
        entry = store.entry(case, self.threads)
        store.tune(entry, *autosched.extract_tasks(self.path, target=limits.target_text(self.threads), **settings))
        return entry

    def ours(self, store: Results, entry: Entry, **settings: Any) -> Engine:
        if entry["case"] not in self._ours:
            saved, records = self._scratch / "network", store.records(entry)
            with Engine(self.threads) as compiler:
                settings["target"] = limits.target_text(self.threads)
                entry["compile_s"] = compiler.call(compile_to, saved, self.path, [records] * records.exists(), settings)
            entry["saved_bytes"], self._ours[entry["case"]] = saved.stat().st_size, self.engine("autosched", saved)
        return self._ours[entry["case"]]

    def engine(self, name: str, path: Path) -> Engine:
        engine = self._stack.enter_context(Engine(self.threads))
        engine.call(serving.load, name, path, self.name, self.threads)
        return engine


def time_traffic(engines: dict[str, Engine], requests: list[Shape], rounds: int) -> dict[str, dict[str, Any]]:
    """A round serves every request once, in an order of its own. By then each engine has seen them all."""
    errors = dict.fromkeys(engines, 0.0)
    for shape in requests:
        outputs = {name: engine.call(serving.answer, shape) for name, engine in engines.items()}
        errors = {name: max(errors[name], relative_error(outputs[name], outputs["onnxruntime"])) for name in engines}
    seconds, rng = {name: np.zeros((rounds, len(requests))) for name in engines}, np.random.default_rng(0)
    with on_one_processor(engines.values()):
        for n in range(rounds):
            order = rng.permutation(len(requests))
            for name, engine in engines.items():
                seconds[name][n, order] = engine.call(serving.serve, [requests[each] for each in order])
    return {
        name: {
            "seconds": float(middle := np.median(each.sum(axis=1))),
            "spread": float(np.ptp(each.sum(axis=1)) / middle),
            "rounds": each.sum(axis=1).tolist(),
            "requests": np.median(each, axis=0).tolist(),
            "error": errors[name],
        }
        for name, each in seconds.items()
    }


def against_fixed(case: Case, ours: Engine, shape: Shape, store: Results) -> float:
    """How many times as long the open network takes as one that is tuned for this size alone."""
    shapes = dimensions(case.name, shape)
    entry = case.tuned(store, f"{case.name}_{'x'.join(map(str, shape))}", shapes=shapes)
    engines = {"open": ours, "fixed": case.ours(store, entry, shapes=shapes)}
    assert relative_error(*(engine.call(serving.answer, shape) for engine in engines.values())) <= TOLERANCE
    timings = time_engines(engines, _PAIRED_ROUNDS, _ROUND_S)
    return times_as_long(timings["open"], timings["fixed"])


def run_case(case: Case, store: Results, fixed: Results) -> Entry:
    traffic, options = TRAFFIC[case.name], case.options
    typical = [dimensions(case.name, shape) for shape in traffic.typical]
    entry = case.tuned(store, case.name, typical=typical)
    if "engines" not in entry:
        engines = {"autosched": case.ours(store, entry, typical=typical)}
        engines |= {peer: case.engine(peer, case.path) for peer in _PEERS}
        timings = time_traffic(engines, traffic.requests, options.rounds)
        entry |= limits.peaks(case.threads) | fastest_peer(timings) | {"engines": timings, "fixed": {}, "lengths": []}
        store.save()
    for shape in traffic.others if options.fixed else ():
        if (key := "×".join(map(str, shape))) not in entry["fixed"]:
            entry["fixed"][key] = against_fixed(case, case.ours(store, entry, typical=typical), shape, fixed)
            store.save()
    if options.lengths and len(traffic.typical[0]) == 2 and not entry["lengths"]:
        ours = case.ours(store, entry, typical=typical)
        with on_one_processor([ours]):
            passes = [ours.call(serving.serve, [(1, length) for length in _LENGTHS]) for _ in range(_PASSES)]
        entry["lengths"] = np.min(passes, axis=0).tolist()
        store.save()
    return entry


def describe(entry: Entry) -> str:
    ours, peer = entry["engines"]["autosched"], entry["engines"][entry["fastest_peer"]]
    verdict = "" if ours["error"] <= TOLERANCE else f"  WRONG: the error exceeds {TOLERANCE:g}"
    ratios = np.divide(peer["requests"], ours["requests"])
    lines = [f"\n{entry['case']} on {entry['threads']}: {entry['ratio']:.2f}x {entry['fastest_peer']}{verdict}"]
    lines += [
        f"  {name:<12} {each['seconds']:.3f} s (spread {each['spread']:.0%}), error {each['error']:.1e}"
        for name, each in entry["engines"].items()
    ]
    lines.append(
        f"  by request: {statistics.geometric_mean(ratios):.2f}x, from {ratios.min():.2f} to {ratios.max():.2f}"
    )
    lines += [f"  {limits.describe_peaks(entry)}", f"  {results.describe_tuning(entry)}"]
    lines.append(f"  compiled in {entry['compile_s']:.1f} s, saved in {entry['saved_bytes'] >> 20} MiB")
    lines += [f"  at {size}: {ratio - 1:+.1%} against tuning for that size" for size, ratio in entry["fixed"].items()]
    if seconds := entry["lengths"]:
        steps = np.divide(seconds[1:], seconds[:-1]) * _LENGTHS[:-1] / _LENGTHS[1:]
        lines.append(f"  the time for a token rises most at length {steps.argmax() + 2}, by {steps.max() - 1:.0%}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.ragged", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--models", nargs="+", choices=TRAFFIC, default=["minilm"])
    parser.add_argument(
        "--model-folder", type=Path, help="where the ONNX files are or will be (default: FOLDER/models)"
    )
    parser.add_argument("--fixed", type=duration, metavar="TIME", help="tuning of each network of one size")
    parser.add_argument("--lengths", action="store_true", help="plot time against length")
    results.add_arguments(parser, time="5m", rounds=5)
    options = parser.parse_args()
    store, done = Results("ragged", options), []
    fixed = Results("ragged-fixed", argparse.Namespace(**vars(options) | {"time": options.fixed, "trials": None}))
    for name in options.models:
        for threads in options.threads:
            with ExitStack() as stack:
                done.append(run_case(Case(name, threads, options, stack), store, fixed))
            print(describe(done[-1]), flush=True)
    if ratios := [ratio for entry in done for ratio in entry["fixed"].values()]:
        mean = statistics.geometric_mean(ratios)
        print(f"\nAgainst tuning for one size: {mean - 1:+.1%} as a geometric mean, {max(ratios) - 1:+.1%} at worst.")
    if plotted := [entry for entry in done if entry["lengths"]]:
        chart.draw_lengths(plotted, store.path.with_suffix(".png"), autosched.Target().hardware.model)
    print(f"Results are in {store.path}.")
    return any(entry["engines"]["autosched"]["error"] > TOLERANCE for entry in done)


if __name__ == "__main__":
    raise SystemExit(main())
