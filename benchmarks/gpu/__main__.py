"""Check autosched on a GPU, and then tune and time it beside PyTorch.

    python -m benchmarks.gpu                 # again and again, until it says that all is done
    python -m benchmarks.gpu --only product float16 --effort 3
    python -m benchmarks.gpu --train         # the GPU's prior, from the records

A call goes on where the last one stopped, and ends within its --time. A larger --effort tunes finished cases further.
It downloads nothing, and needs torch, onnxscript and transformers. Without xgboost the search does not learn.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import autosched
from autosched.cli.values import duration
from autosched.drivers import GpuError
from autosched.files import write_output
from autosched.progress.text import latency
from benchmarks.gpu import cases, checks

Entry = dict[str, Any]


@dataclass(frozen=True)
class Piece:
    group: str
    name: str
    run: Callable[[cases.Setup, cases.Budget], Entry]
    trials: int
    needs_s: float
    """For a start on its trials, and for all else."""


def pieces() -> Iterator[Piece]:
    """The most important first, as a borrowed machine may go before the end."""
    yield from (Piece("checks", name, run, 0, checks.LONGEST_S) for name, run in checks.CHECKS.items())
    yield Piece("product", cases.PRODUCT.name, partial(cases.operator, cases.PRODUCT), 96, 120)
    yield from (Piece("networks", name, partial(cases.network, name), 600, 240) for name in cases.NETWORKS)
    yield Piece("float16", cases.HALVES.name, partial(cases.operator, cases.HALVES), 64, 120)
    yield from (Piece("operators", each.name, partial(cases.operator, each), 48, 40) for each in cases.PAPER)
    yield from (Piece("search", f"{x.name}, at random", partial(cases.at_random, x), 256, 60) for x in cases.SEARCHED)


def describe(name: str, entry: Entry) -> str:
    if entry["failure"]:
        return f"{name}: FAILED. {entry['failure']}"
    if "ratio" not in entry:
        return f"{name}: {entry['summary']}"
    times = f"{latency(entry['seconds'])} against {latency(entry['peer_seconds'])} of {entry['peer']}"
    return f"{name}: {entry['ratio']:.2f}x, {times}; error {entry['error']:.1e}; {entry['trials']} trials"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--target", default="cuda", help='with "opencl", PyTorch may be timed on another device')
    parser.add_argument("--time", type=duration, default="7m30s", help="of this call (default: 7m30s)")
    parser.add_argument("--effort", type=float, default=1, help="a factor on every case's trials")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="groups or cases, as the results name them")
    parser.add_argument("--again", action="store_true", help="check and time finished cases again")
    parser.add_argument("--folder", type=Path, default=Path("benchmarks/results/gpu"), help="for results and records")
    parser.add_argument("--train", action="store_true", help="write the prior, and do nothing else")
    options = parser.parse_args()
    if options.train:
        cases.train_prior(options.folder)
        return 0
    chosen = [each for each in pieces() if not options.only or {each.group, each.name} & {*options.only}]
    if not chosen:
        parser.error(f"--only takes {', '.join(dict.fromkeys(x.group for x in pieces()))}, or a case's name")
    deadline = time.monotonic() + options.time
    try:
        setup = cases.Setup(autosched.Target(options.target), options.folder)
    except autosched.AutoschedError as error:
        raise SystemExit(str(error)) from None
    print(f"On {setup.target.hardware}.", flush=True)
    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / "results.json"
    entries: dict[str, Entry] = json.loads(path.read_text())["cases"] if path.exists() else {}

    def budgeted(piece: Piece) -> int:
        return round(options.effort * piece.trials)

    def is_done(piece: Piece) -> bool:
        entry = entries.get(piece.name)
        return bool(entry and not entry["failure"] and entry["finished"] >= budgeted(piece))

    for piece in (each for each in chosen if options.again or not is_done(each)):
        if (left := deadline - time.monotonic()) < piece.needs_s:
            print(f"{piece.name} needs {piece.needs_s:.0f} s of --time, and {max(left, 0):.0f} s are left.")
            break
        budget, is_fatal = cases.Budget(budgeted(piece), left - piece.needs_s / 2), piece.group == "checks"
        try:
            entry: Entry = {"failure": ""} | piece.run(setup, budget)
        except Exception as error:  # PyTorch's too, so that one case does not block the others
            entry, is_fatal = {"failure": traceback.format_exc()[-2000:]}, is_fatal or isinstance(error, GpuError)
        was_in_time = deadline - time.monotonic() > piece.needs_s / 2  # So its search may have run out of schedules.
        finished = max(entry.get("trials", 0), budget.trials * was_in_time)
        entries[piece.name] = entry | {"group": piece.group, "finished": finished}
        write_output(
            str(path), [json.dumps({"machine": str(setup.target.hardware), "cases": entries}, indent=1).encode()]
        )
        print(describe(piece.name, entry), flush=True)
        if entry["failure"] and is_fatal:
            break
    for group in dict.fromkeys(each.group for each in chosen):
        if ratios := [each["ratio"] for each in entries.values() if each["group"] == group and "ratio" in each]:
            print(f"{group}: a geometric mean of {statistics.geometric_mean(ratios):.2f}x, of {len(ratios)}.")
    remaining = sum(not is_done(each) for each in chosen)
    print(f"{remaining} pieces are left: run this again." if remaining else "All is done.", f"Results are in {path}.")
    return any(entries.get(each.name, {}).get("failure") for each in chosen)


if __name__ == "__main__":
    raise SystemExit(main())
