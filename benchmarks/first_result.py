"""From the start of a fresh process to a model's first result: untuned, from the cache, and on ONNX Runtime.

python -m benchmarks.first_result FOLDER resnet50 minilm minilm_open
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from autosched.cli.values import count
from benchmarks import models

_PROGRAM = """
import json, sys, numpy
path, inputs, shapes = sys.argv[1], dict(numpy.load(sys.argv[2])), json.loads(sys.argv[3])
{}
print(flush=True)
"""
_OURS = _PROGRAM.format("import autosched; autosched.compile(path, shapes=shapes).run(inputs)")
_PEER = _PROGRAM.format("import onnxruntime; onnxruntime.InferenceSession(path).run(None, inputs)")


def until_result(program: str, arguments: list[str], cache: Path) -> float:
    command, began = [sys.executable, "-W", "ignore", "-c", program, *arguments], time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | {"AUTOSCHED_CACHE_DIR": str(cache)}, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout and child.stdout.readline(), "it gave no result"
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.first_result", None, __doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the ONNX files are or will be")
    parser.add_argument("models", nargs="+", choices=(known := models.MODELS | models.OPEN), metavar="MODEL")
    parser.add_argument("--runs", type=count, default=5)
    options = parser.parse_args()
    for name in options.models:
        path = models.file_of(name, options.folder)
        runs = []
        for _ in range(options.runs):
            with tempfile.TemporaryDirectory() as scratch:
                np.savez(inputs := Path(scratch, "inputs.npz"), **known[name].inputs())
                arguments = [str(path), str(inputs), json.dumps(known[name].shapes)]
                runs.append([until_result(each, arguments, Path(scratch)) for each in (_OURS, _PEER, _OURS, _PEER)])
        untuned, _, cached, peer = zip(*runs)
        print(
            f"{name:<14} untuned {statistics.median(untuned):.2f} s ({min(untuned):.2f} to {max(untuned):.2f}), "
            f"from the cache {statistics.median(cached):.2f} s, ONNX Runtime {statistics.median(peer):.2f} s, "
            f"ratio {np.median(np.divide(cached, peer)):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
