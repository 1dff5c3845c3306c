"""Generate text beside llama.cpp and ONNX Runtime.

    CMAKE_ARGS=-DGGML_NATIVE=ON pip install --no-binary llama-cpp-python llama-cpp-python gguf onnxruntime-genai
    python -m benchmarks.decoding --widths int4 int8 --threads 1 2 --time 2m

It times a prompt of 512 tokens, and 64 single tokens from an empty cache. The divergence is the mean of Kullback and
Leibler's from float32, over 512 tokens of real text. It resumes case by case.
"""

from __future__ import annotations

import argparse
import functools
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

import autosched
from autosched.frontend import causal
from benchmarks import limits, results
from benchmarks.decoding import decoders, files
from benchmarks.decoding.decoders import LONGEST, PROMPT, TOKENS
from benchmarks.engines import Engine, time_engines, times_as_long
from benchmarks.results import Entry, Results

WIDTHS = {"as_loaded": "F16", "bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
"""Each with llama.cpp's type that is most like it. As it loads, the model has bfloat16 weights and float32 sums."""
_TYPICAL = {"past_sequence_length": [TOKENS, 0], "sequence_length": [1, PROMPT]}
_READING = "a plain loop"


@functools.lru_cache(maxsize=1)
def _traced(name: str, folder: Path) -> Any:
    return causal.export(files.checkpoint(name, folder), {"logits_to_keep": 1})


@functools.cache
def _expected(name: str, folder: Path) -> np.ndarray:
    with Engine(2) as engine:
        return log_softmax(engine.call(files.float_logits, name, folder, files.real_text(name, folder, PROMPT)), -1)


def divergence(expected: np.ndarray, logits: np.ndarray) -> float:
    return float((np.exp(expected) * (expected - log_softmax(logits.astype(np.float64), -1))).sum(-1).mean())


def run_case(name: str, width: str, threads: int, store: Results, options: argparse.Namespace) -> Entry:
    entry, folder = store.entry(f"{name}_{width}", threads), options.model_folder or options.folder / "models"
    model, precision = _traced(name, folder), None if width == "as_loaded" else width
    settings = {"target": limits.target_text(threads), "shapes": {"batch_size": 1}, "typical": _TYPICAL}
    settings |= {"state": "auto", "precision": precision}
    if options.time or options.trials:
        store.tune(entry, *autosched.extract_tasks(model, **settings))
    if "engines" in entry:
        return entry
    with Engine(2) as converter:
        peers = {"llama.cpp": (decoders.LlamaCpp, converter.call(files.gguf_file, name, folder, WIDTHS[width]))}
    if width == "int4":
        peers["onnxruntime"] = decoders.OnnxRuntime, files.genai_file(name, folder)
    records, tokens = store.records(entry), files.real_text(name, folder, LONGEST)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        net = autosched.compile(model, records=[records] * records.exists(), **settings)
        net.save(saved := Path(scratch) / "network")
        weight_bytes, engines = net._image.weights.nbytes + net._image.tables.nbytes, {}
        cache_bytes = LONGEST * sum(4 * shape[1] * shape[3] for _, shape, _ in net.inputs[1:])
        for engine_name, (kind, path) in {"autosched": (decoders.Ours, saved), **peers}.items():
            engines[engine_name] = stack.enter_context(Engine(threads))
            engines[engine_name].call(decoders.load, kind, path, threads)
        (reading := stack.enter_context(Engine(threads))).call(decoders.hold_reading, weight_bytes, threads)
        timings = {}
        for work, count, size in (("prompt", PROMPT, PROMPT), ("decoding", TOKENS, 1)):
            for engine in engines.values():
                engine.call(decoders.hold_pieces, tokens[:count], size)
            timings[work] = time_engines(engines | ({_READING: reading} if size == 1 else {}), options.rounds, 0)
        if name == "smollm2":
            entry["by_context"], entry["memory_bytes"] = engines["autosched"].call(decoders.by_context, tokens)
            found = {each: engine.call(decoders.logits, tokens[:PROMPT]) for each, engine in engines.items()}
            entry["divergence"] = {each: divergence(_expected(name, folder), own) for each, own in found.items()}
    entry |= {"engines": timings, "weight_bytes": weight_bytes, "cache_bytes": cache_bytes}
    store.save()
    return entry


def describe(entry: Entry) -> str:
    lines = [f"\n{entry['case']} on {entry['threads']}, {entry['weight_bytes'] / 1e6:.0f} MB of weights"]
    for (work, timings), count in zip(entry["engines"].items(), (PROMPT, TOKENS)):
        lines += [
            f"  {work:<9}{name:<13}{count / each['seconds']:>7.1f} tokens/s (spread {each['spread']:.0%}), "
            f"ours is {times_as_long(each, timings['autosched']):.2f}x"
            for name, each in timings.items()
        ]
    rate = TOKENS * entry["weight_bytes"] / entry["engines"]["decoding"][_READING]["seconds"]
    lines.append(f"  {_READING} reads {rate / 1e9:.1f} GB/s")
    if "divergence" in entry:
        share = entry["memory_bytes"] / (entry["weight_bytes"] + entry["cache_bytes"])
        lines += [
            "  divergence: " + ", ".join(f"{name} {each:.2e}" for name, each in entry["divergence"].items()),
            "  ms a token after " + ", ".join(f"{n}: {1e3 * each:.2f}" for n, each in entry["by_context"].items()),
            f"  memory at {LONGEST} tokens: {entry['memory_bytes'] / 1e6:.0f} MB, {share:.2f} of weights and cache",
        ]
    return "\n".join([*lines, f"  {results.describe_tuning(entry)}"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.decoding", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--models", nargs="+", choices=files.MODELS, default=files.MODELS[:1])
    parser.add_argument("--widths", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    parser.add_argument("--model-folder", type=Path, help="for the engines' files (default: FOLDER/models)")
    results.add_arguments(parser, time="2m", rounds=7)
    parser.add_argument("--untuned", dest="time", action="store_const", const=0, help="the default schedules")
    options = parser.parse_args()
    store = Results("decoding", options)
    for name in options.models:
        for width in options.widths:
            for threads in options.threads:
                print(describe(run_case(name, width, threads, store, options)), flush=True)


if __name__ == "__main__":
    main()
