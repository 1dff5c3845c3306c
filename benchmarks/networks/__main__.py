"""Tune whole networks, and time them beside other engines.

    python -m benchmarks.networks --models resnet18 --threads 1 2 --time 5m
    python -m benchmarks.networks --models resnet18 minilm --time 10m --peers onnxruntime openvino ncnn

It resumes case by case, and a larger --time tunes a finished case further. Errors are against ONNX Runtime's outputs.
Those of a quantised model are against the float model's, and are held to the largest of the peers' errors.
"""

from __future__ import annotations

import argparse
import math
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched.cli.commands.bench import by_task
from autosched.measure.roofline import arithmetic, streaming_seconds, traffic
from autosched.progress.text import latency
from autosched.records.best import best_schedules
from benchmarks import chart, limits, models, results
from benchmarks.brought import LENGTH_TOLERANCE, length_error
from benchmarks.engines import Engine, fastest_peer, relative_error, time_engines, times_as_long
from benchmarks.networks.loading import PEERS, Unsupported, compile_to, convert_for_ncnn, load_engine
from benchmarks.results import Entry, Results

TOLERANCE = 1e-4
_CHANCE = 1.1  # by which two engines' quantisation errors differ, as single roundings go either way
_ROUND_S = 0.1


def run_case(name: str, threads: int, store: Results, options: argparse.Namespace) -> list[Entry]:
    """An entry for each of its buckets, which are tuned together."""
    source, buckets = models.buckets_of(name)
    folder = options.model_folder or options.folder / "models"
    path = models.file_of(source, folder)
    shapes = [bucket.shapes for bucket in buckets.values() if bucket.shapes]
    model = models.MODELS[source]
    settings = {"target": limits.target_text(threads), "shapes": shapes or None, "precision": model.precision}
    settings |= {"typical": model.typical()}
    given = folder / f"{model.source}.onnx" if model.source else None
    ours = given if model.precision else path
    tasks, weights = autosched.extract_tasks(ours, **settings)
    whole = store.entry(name, threads)
    store.tune(whole, tasks, weights)
    records, entries = store.records(whole), [whole if each == name else store.entry(each, threads) for each in buckets]
    if all(_is_current(entry, whole, options.peers) for entry in entries):
        return entries
    with tempfile.TemporaryDirectory() as scratch:
        with Engine(threads) as compiler:
            saved = Path(scratch) / "network"
            compile_s = compiler.call(compile_to, saved, ours, [records] * records.exists(), settings)
        net = autosched.load(saved)
        for entry, bucket in zip(entries, buckets.values(), strict=True):
            engines, left_out = compare_engines(path, saved, bucket, threads, options, given)
            entry |= limits.peaks(threads) | fastest_peer(engines)
            entry |= {
                "tuning": whole["tuning"],
                "engines": engines,
                "left_out": left_out,
                "untuned": len(net.untuned),
                "compile_s": compile_s,
                "grown_bytes": net._image.weights.nbytes - max(task.weight_bytes for task in tasks),
                "layers": with_rooflines(by_task(net.profile(bucket.inputs())), tasks, records, entry),
            }
            store.save()
    return entries


def _is_current(entry: Entry, whole: Entry, peers: Sequence[str]) -> bool:
    tried = {*entry["engines"], *entry["left_out"]} if "engines" in entry else set()
    return entry["tuning"] == whole["tuning"] and tried >= {"autosched", *peers}


def compare_engines(
    path: Path, saved: Path, model: models.Model, threads: int, options: argparse.Namespace, given: Path | None = None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Each engine's timings, error and memory; and why any peer was left out."""
    engines, facts, left_out, reference, inputs = {}, {}, {}, None, model.inputs()
    if given:
        with Engine(threads) as engine:
            reference = engine.call(load_engine, "onnxruntime", given, inputs, threads)[0]
    with ExitStack() as stack:
        for name in dict.fromkeys(["onnxruntime", "autosched", *options.peers]):
            engine = stack.enter_context(Engine(threads))
            try:
                file = saved if name == "autosched" else convert_for_ncnn(path, inputs) if name == "ncnn" else path
                outputs, memory = engine.call(load_engine, name, file, inputs, threads)
            except Unsupported as reason:
                left_out[name] = str(reason)
                continue
            reference = reference or outputs
            error = (length_error if model.chaotic else rms_error if given else relative_error)(outputs, reference)
            engines[name], facts[name] = engine, memory | {"error": error}
        timings = time_engines(engines, options.rounds, _ROUND_S)
    return {name: timings[name] | facts[name] for name in engines}, left_out


def rms_error(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> float:
    """For quantised models, whose single largest error is a matter of chance."""
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(outputs, references, strict=True))


def allowed_error(entry: Entry) -> float:
    if getattr(models.MODELS.get(entry["case"]), "chaotic", False):
        return LENGTH_TOLERANCE
    if not getattr(models.MODELS.get(entry["case"]), "source", ""):
        return TOLERANCE
    return _CHANCE * max(each["error"] for name, each in entry["engines"].items() if name != "autosched")


def with_rooflines(
    layers: list[dict[str, Any]], tasks: Sequence[autosched.SearchTask], records: Path, entry: Entry
) -> list[dict[str, Any]]:
    """Adds the time that tuning recorded, and the longer of direct arithmetic at the peak and of moving the bytes."""
    hardware, by_key = limits.hardware(entry["threads"]), {task.workload_key: task for task in tasks}
    best = best_schedules([records] * records.exists(), [task.task for task in tasks], hardware)
    for layer in layers:
        definition, record = by_key[layer["workload_key"]].compute_dag, best.get(layer["workload_key"])
        compute_s = arithmetic(definition, hardware) / entry["peak_gflops"] / 1e9
        layer["flop_ct"] = definition.flop_ct
        layer["roofline_s"] = max(compute_s, streaming_seconds(hardware, *traffic(definition)))
        layer["recorded_s"], layer["variant"] = (record[1].seconds, record[0].state.variant) if record else (None, "")
    return layers


def describe(entry: Entry) -> str:
    ours = entry["engines"]["autosched"]
    verdict = "" if ours["error"] <= allowed_error(entry) else f"  WRONG: the error exceeds {allowed_error(entry):g}"
    lines = [f"\n{entry['case']} on {entry['threads']}: {entry['ratio']:.2f}x {entry['fastest_peer']}{verdict}"]
    lines += [
        f"  {name:<12} {latency(each['seconds']):>10} (spread {each['spread']:.0%}), "
        f"ours is {times_as_long(each, ours):.2f}x, error {each['error']:.2e}, {each['memory_bytes'] >> 20} MiB"
        for name, each in entry["engines"].items()
    ]
    lines += [f"  {name:<12} left out: {reason}" for name, reason in entry["left_out"].items()]
    lines += [f"  {limits.describe_peaks(entry)}", f"  {results.describe_tuning(entry)}"]
    lines.append(f"  compiled in {entry['compile_s']:.1f} s, loaded in {ours['load_s']:.2f} s")
    lines.append(f"  Winograd's method and packing add {entry['grown_bytes'] / 2**20:.0f} MiB to the weights")
    if entry["case"] in models.MODELS and (estimate := entry["tuning"].get("estimate_s")):
        lines.append(f"  estimated {latency(estimate)}, {estimate / ours['seconds'] - 1:+.0%} from the measured")
    lines.append(f"  {'in network':>10} {'recorded':>10} {'roofline':>10} count share GFLOPS  layer")
    total = sum(layer["count"] * layer["latency_s"] for layer in entry["layers"])
    for layer in sorted(entry["layers"], key=lambda each: -each["count"] * each["latency_s"]):
        times = " ".join(f"{latency(layer[key] or math.inf):>10}" for key in ("latency_s", "recorded_s", "roofline_s"))
        lines.append(
            f"  {times} {layer['count']:>5} {layer['count'] * layer['latency_s'] / total:>5.0%} "
            f"{layer['flop_ct'] / layer['latency_s'] / 1e9:>6.1f}  {layer['desc']} [{layer['variant'] or 'untuned'}]"
        )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--models", nargs="+", choices=[*models.MODELS, *models.IN_BUCKETS], default=["resnet18"])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["onnxruntime"], help="ONNX Runtime always runs")
    parser.add_argument(
        "--model-folder", type=Path, help="where the ONNX files are or will be (default: FOLDER/models)"
    )
    results.add_arguments(parser, time="5m", rounds=21)
    options = parser.parse_args()
    store, done = Results("networks", options), []
    for name in options.models:
        for threads in options.threads:
            done += (entries := run_case(name, threads, store, options))
            print(*map(describe, entries), sep="\n", flush=True)
    print()
    for threads in options.threads:
        mean = statistics.geometric_mean(entry["ratio"] for entry in done if entry["threads"] == threads)
        print(f"Geometric mean on {threads}: {mean:.2f}x the fastest peer.")
    chart.draw(done, store.path.with_suffix(".png"), autosched.Target().hardware.model)
    print(f"Results are in {store.path}.")
    return any(entry["engines"]["autosched"]["error"] > allowed_error(entry) for entry in done)


if __name__ == "__main__":
    raise SystemExit(main())
