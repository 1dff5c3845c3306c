"""Time the networks that this tree compiles beside those of another version.

    python -m benchmarks.releases OTHER/.venv/bin/python --model-folder models --threads 1 2
    python -m benchmarks.releases OTHER/.venv/bin/python --model-folder models --records tuned.json

Both get the same records, or none. Both networks are saved, loaded by this tree, and run in turns. Where their memory
comes to lie moves their times by a few percent, so they are loaded several times.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import autosched
from autosched.cli.values import duration
from autosched.measure.paired import at_least, ratios, take_turns
from benchmarks import limits, models
from benchmarks.engines import relative_error

_NETWORKS = ["resnet18", "resnet50", "mobilenet_v2", "minilm", "bert"]
_COMPILE = "import autosched, json, sys; autosched.compile(**json.loads(sys.argv[1])).save(sys.argv[2])"
_LOADS = 6


def side_by_side(files: Sequence[Path], inputs: models.Inputs, seconds: float) -> tuple[float, float]:
    """The first network's speed over the second's, and the difference of their outputs."""
    speedups = []
    for load in range(_LOADS):
        order = [load % 2, 1 - load % 2]
        nets = [autosched.load(files[side]) for side in order]
        error = relative_error(*(net.run(inputs) for net in nets))
        samplers = [partial(timeit.timeit, partial(net.run, inputs), number=1) for net in nets]
        rounds = take_turns(samplers, at_least(3, within_s=seconds / _LOADS))
        speedups.append(statistics.median(ratios(rounds, order.index(1), order.index(0))))
    return statistics.geometric_mean(speedups), error


def compare(name: str, threads: int, options: argparse.Namespace) -> float:
    """This tree's speed over the other's."""
    model = models.MODELS[name]
    settings = {
        "model": str(models.export(name, options.model_folder).resolve()),
        "target": limits.target_text(threads),
        "shapes": dict(model.shapes),
        "records": [str(each.resolve()) for each in options.records],
        "strict": bool(options.records),
    }
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch) / side for side in ("ours", "theirs")]
        for python, file in zip((sys.executable, options.python.absolute()), files, strict=True):
            subprocess.run(
                [python, "-W", "ignore", "-c", _COMPILE, json.dumps(settings), file], check=True, cwd=scratch
            )
        ratio, error = side_by_side(files, model.inputs(), options.time)
    print(f"{name} on {threads}: {ratio:.3f}x the other's speed; the outputs differ by {error:.0e}", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.releases", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("python", type=Path, help="the interpreter of an environment that has the other version")
    parser.add_argument("--models", nargs="+", choices=list(models.MODELS), default=_NETWORKS)
    parser.add_argument("--model-folder", type=Path, required=True, help="where the ONNX files are or will be")
    parser.add_argument("--records", type=Path, nargs="+", default=[], help="default: the default schedules")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--time", type=duration, default="8s", help="of the timing of one case")
    options = parser.parse_args()
    for threads in options.threads:
        mean = statistics.geometric_mean(compare(name, threads, options) for name in options.models)
        print(f"Geometric mean on {threads}: {mean:.3f}x")


if __name__ == "__main__":
    main()
