"""`--against onnxruntime`: another engine's time and outputs beside ours."""

import importlib.util
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autosched.cli.context import ModelContext
from autosched.errors import AutoschedError, MissingExtra
from autosched.runtime.network.executor import Inputs

Peer = Callable[[], Sequence[np.ndarray]]


def check_installed(name: str | None) -> None:
    if name and importlib.util.find_spec(name) is None:
        raise MissingExtra(f"--against {name}", name)


def open_peer(context: ModelContext, inputs: Inputs) -> Peer | None:
    """A call that runs the model in ONNX Runtime. None, with a warning, if that refuses made-up inputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    threads = 0 if context.target.is_gpu else context.target.hardware.num_cores
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    model = context.model if isinstance(context.model, str) else context.model.SerializeToString()
    session = None
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, inputs)
    except Exception as error:  # Its errors have no narrower base.
        if session is None or context.feed.given is not None:
            raise AutoschedError(f"ONNX Runtime cannot run {context.name}: {error}") from error
        warnings.warn(f"ONNX Runtime refuses made-up inputs. To compare with it, give --inputs. {error}", stacklevel=1)
        return None
    return lambda: session.run(None, inputs)


def comparison(name: str, ours_s: float, theirs_s: float | None, error: float) -> dict[str, Any]:
    """The peer runs here, so it has no time to compare with one from another machine."""
    ratio = theirs_s and theirs_s / ours_s
    return {"name": name, "latency_s": theirs_s, "ratio": ratio, "error": error if math.isfinite(error) else None}


def narrowing(
    context: ModelContext, outputs: Sequence[np.ndarray], given: Sequence[np.ndarray] | None
) -> dict[str, Any]:
    """What --precision adds to a command's result."""
    if given is None:
        return {}
    error = relative_error(outputs, given)
    return {"precision": {"name": context.precision, "error": error if math.isfinite(error) else None}}


def show_narrowing(result: dict[str, Any]) -> None:
    if (precision := result.get("precision")) and precision["error"] == 0:
        print(f"In {precision['name']} the outputs are the same. Perhaps the model has no float layer to narrow.")
    elif precision:
        print(f"In {precision['name']}, against the model as given: {difference(precision).replace('The', 'the')}")


def difference(against: dict[str, Any]) -> str:
    if against["error"] is None:
        return "The outputs differ in shape, or in where they are NaN or infinite."
    return f"The outputs differ by at most {against['error']:.1e} of their largest value."


def relative_error(outputs: Sequence[Any], references: Sequence[Any]) -> float:
    """The largest difference, as a share of its output's largest value. Infinite where only one of a pair is finite."""
    worst = 0.0
    for output, reference in zip(outputs, references, strict=True):
        if isinstance(output, list) and isinstance(reference, list):  # a sequence
            worst = max(worst, relative_error(output, reference) if len(output) == len(reference) else math.inf)
            continue
        if output is None or reference is None:  # an empty optional
            worst = worst if output is reference else math.inf
            continue
        got, wanted = np.asarray(output, np.float64), np.asarray(reference, np.float64)
        finite = np.isfinite(wanted)
        if got.shape != wanted.shape or not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
            return math.inf
        difference = np.nan_to_num(np.abs(got[finite] - wanted[finite]).max(initial=0), nan=math.inf, posinf=math.inf)
        worst = max(worst, float(difference / (np.abs(wanted[finite]).max(initial=0) or 1)))
    return worst
