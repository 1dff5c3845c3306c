"""`autosched bench`"""

import importlib.util
import math
import statistics
import zipfile
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autosched.cli.output import latency, print_table
from autosched.cli.subject import Subject
from autosched.errors import ArgumentError, AutoschedError, MissingExtra
from autosched.progress import text
from autosched.progress.table import name_cell, plain_table
from autosched.runtime.network import Inputs, made_up_inputs
from autosched.runtime.network_image import LayerTime
from autosched.runtime.timings import in_turns
from autosched.runtime.visit import visit


def run(options: Namespace) -> dict[str, Any]:
    if options.against and importlib.util.find_spec(options.against) is None:
        raise MissingExtra(f"--against {options.against}", options.against)
    subject = Subject(options)
    given = _read_arrays(options.inputs) if options.inputs else None
    net = subject.compile(subject.known_records)
    if subject.is_remote:
        inputs, (outputs, timings, layers) = visit(net, subject.runner, given)
        peer = _onnxruntime(subject, inputs) if options.against else None
        ours, theirs = timings.median, None  # The peer runs here, so only its outputs compare.
    else:
        inputs = made_up_inputs(net) if given is None else given
        outputs, layers = net.run(inputs), net.profile(inputs)
        peer = _onnxruntime(subject, inputs) if options.against else None
        ours, theirs = in_turns([lambda: net.run(inputs), peer]) if peer else (net.benchmark(inputs).median, None)
    against = None
    if peer:
        error = relative_error(outputs, peer())
        against = {"name": options.against, "latency_s": theirs, "ratio": theirs and theirs / ours}
        against["error"] = error if math.isfinite(error) else None
    result = {"latency_s": ours, "untuned": len(net.untuned), "layers": by_task(layers), "against": against}
    return subject.describe(net) | result


def by_task(layers: Sequence[LayerTime]) -> list[dict[str, Any]]:
    """Each distinct task, how often it runs, and the mean time of one of its calls inside the network."""
    calls: dict[tuple[str, str], list[float]] = {}
    for desc, key, seconds in layers:
        calls.setdefault((desc, key), []).append(seconds)
    return [
        {"desc": desc, "workload_key": key, "count": len(times), "latency_s": statistics.fmean(times)}
        for (desc, key), times in calls.items()
    ]


def relative_error(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> float:
    """The largest difference, as a share of its output's largest value. Infinite where only one of a pair is finite."""
    worst = 0.0
    for output, reference in zip(outputs, references, strict=True):
        got, wanted = np.asarray(output, np.float64), np.asarray(reference, np.float64)
        finite = np.isfinite(wanted)
        if got.shape != wanted.shape or not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
            return math.inf
        difference = np.nan_to_num(np.abs(got[finite] - wanted[finite]).max(initial=0), nan=math.inf, posinf=math.inf)
        worst = max(worst, float(difference / (np.abs(wanted[finite]).max(initial=0) or 1)))
    return worst


def _read_arrays(path: str) -> dict[str, np.ndarray]:
    advice = "Write it with numpy.savez(path, name=array), with the model's input names."
    try:
        with open(path, "rb") as file:
            archive = np.load(file)
            if isinstance(archive, np.ndarray):
                raise ArgumentError(f"{path} holds one array without a name. {advice}")
            return dict(archive)
    except OSError as error:
        raise ArgumentError(f"Cannot read the inputs {path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ArgumentError(f"{path} is not a file of NumPy arrays. {advice}") from error


def _onnxruntime(subject: Subject, inputs: Inputs) -> Callable[[], Sequence[np.ndarray]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = subject.target.hardware.num_cores, 4
    model = subject.model if isinstance(subject.model, str) else subject.model.SerializeToString()
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, inputs)
    except Exception as error:  # Its errors have no narrower base.
        raise AutoschedError(f"ONNX Runtime cannot run {subject.name}: {error}") from error
    return lambda: session.run(None, inputs)


def show(result: dict[str, Any]) -> None:
    table = plain_table("layer", "count", "each", "share")
    total = sum(row["count"] * row["latency_s"] for row in result["layers"]) or 1
    for row in result["layers"]:
        share = row["count"] * row["latency_s"] / total
        table.add_row(name_cell(row["desc"]), str(row["count"]), latency(row["latency_s"]), f"{share:.0%}")
    print_table(table)
    print(f"Latency of {text.printable(result['model'])} on {result['machine']}: {latency(result['latency_s'])}")
    if peer := result["against"]:
        if peer["ratio"]:
            print(f"{peer['name']}: {latency(peer['latency_s'])}, so autosched is {peer['ratio']:.2f}x as fast")
        if peer["error"] is None:
            print("The outputs differ in shape, or in where they are NaN or infinite.")
        else:
            print(f"The outputs differ by at most {peer['error']:.1e} of their largest value.")
    if result["untuned"]:
        print(f"{text.counted(result['untuned'], 'task')} had no record. `autosched tune` makes the network faster.")
