"""How long a user waits for the first sign of life, as the median and the longest of some runs.

python -m benchmarks.startup model.onnx
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from autosched.cli.values import count


def until_exit(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-P", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def until_progress(model: str) -> tuple[float, float]:
    """Until `tune` prints its first line, and its first line with trials and time left."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "autosched", "tune", model, "--records", Path(folder, "records.json")]
        began, times = time.perf_counter(), []
        with subprocess.Popen([*command, "--time", "1m"], stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                times.append(time.perf_counter() - began)
                if line.startswith("["):
                    process.kill()
                    return times[0], times[-1]
    raise SystemExit(f"`autosched tune {model}` showed no progress.")


def show(what: str, seconds: Sequence[float]) -> None:
    print(f"{what:<48}{statistics.median(seconds):6.2f} s{max(seconds):6.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("models", nargs="*", default=["mobilenet"], help="ONNX files or built-in networks")
    parser.add_argument("--runs", type=count, default=5)
    options = parser.parse_args()
    runs = range(options.runs)
    show("import autosched", [until_exit("-c", "import autosched") for _ in runs])
    show("autosched --help", [until_exit("-m", "autosched", "--help") for _ in runs])
    for model in options.models:
        first, status = zip(*(until_progress(model) for _ in runs))
        show(f"tune {Path(model).name}: first line", first)
        show(f"tune {Path(model).name}: trials and time left", status)


if __name__ == "__main__":
    main()
