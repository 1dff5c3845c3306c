"""`autosched doctor`"""

import platform
import statistics
import warnings
from argparse import Namespace
from importlib import metadata
from typing import Any

import autosched
from autosched import te
from autosched.cli.machines import runner_of
from autosched.measure import roofline
from autosched.measure.runner import LocalRunner
from autosched.process.worker import Worker
from autosched.progress import text
from autosched.target import Hardware

_PACKAGES = ("numpy", "llvmlite", "xgboost", "onnx", "torch", "onnxruntime", "ziglang", "distributed", "matplotlib")
_SAMPLES, _TRIALS, _SIZE = 400, 24, 128
_NOISY = 0.15


def run(options: Namespace) -> dict[str, Any]:
    runner, task = runner_of(options), autosched.SearchTask(_product, target=options.target)
    with warnings.catch_warnings(record=True, action="always") as caught:
        summary = task.tune(autosched.TuningOptions(_TRIALS, verbose=0, runner=runner, seed=0))
    hardware, peak, noise = task.target.hardware, None, None
    if isinstance(runner, LocalRunner) and not hardware.gpu:
        with Worker("probe") as worker:
            deciles = statistics.quantiles(worker.call(_peaks, hardware), n=10)
        peak, noise = deciles[-1] / 1e9, 1 - deciles[0] / deciles[-1]
    return {
        "versions": {"autosched": autosched.__version__, "python": platform.python_version(), **_versions()},
        "machine": str(hardware),
        "hardware": hardware.to_json(),
        "peak_gflops": peak,
        "noise": noise,
        "product_gflops": task.compute_dag.flop_ct / summary.latency_s / 1e9,
        "failures": summary.failures,
        "warnings": [str(each.message) for each in caught if issubclass(each.category, UserWarning)],
    }


def _product() -> list[Any]:
    x, w, r = te.placeholder((_SIZE, _SIZE)), te.placeholder((_SIZE, _SIZE)), te.reduce_axis((0, _SIZE))
    return [x, w, te.compute(x.shape, lambda i, j: te.sum(x[i, r] * w[r, j], axis=r))]


def _peaks(hardware: Hardware) -> list[float]:
    return roofline.peak_sampler(hardware)(_SAMPLES)


def _versions() -> dict[str, str | None]:
    installed = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    return {name: installed.get(name) for name in _PACKAGES}


def show(result: dict[str, Any]) -> None:
    hardware = result["hardware"]
    caches = ", ".join(f"L{level} {hardware[f'l{level}_bytes'] >> 10:,} KiB" for level in (1, 2, 3))
    if gpu := hardware.get("gpu"):
        caches = (
            f"blocks of {gpu['threads']} threads and {gpu['shared_bytes'] >> 10} KiB, {hardware['num_cores']} cores"
        )
    lines = [
        ", ".join(f"{name} {version or 'not installed'}" for name, version in result["versions"].items()),
        f"{result['machine']}: {hardware['triple']}, {hardware['cpu']}, {caches}",
    ]
    if (noise := result["noise"]) is not None:
        verdict = " Other work shares these cores, so a single timing says little." * (noise > _NOISY)
        lines.append(f"FMA peak {result['peak_gflops']:.0f} GFLOPS, and {noise:.0%} less in slow moments.{verdict}")
    failed = f" Failed: {text.causes(result['failures'])}." * bool(result["failures"])
    lines.append(
        f"Tuning works: {_TRIALS} trials of a small product reach {result['product_gflops']:.3g} GFLOPS.{failed}"
    )
    print(text.printable("\n".join([*lines, *(f"Warning: {each}" for each in result["warnings"])])))
