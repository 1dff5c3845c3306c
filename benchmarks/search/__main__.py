"""Measure the search itself.

    python -m benchmarks.search ablations                 each part taken out in turn (90 minutes)
    python -m benchmarks.search metaschedule --python P   beside TVM's tuner, which the interpreter P has (90 minutes)
    python -m benchmarks.search noise                     with another process loading a core in bursts (6 minutes)
    python -m benchmarks.search budgets                   a short tuning of ResNet-50 against a long one (35 minutes)

Each resumes run by run. The winners are timed again at the end, side by side.
"""

from __future__ import annotations

import argparse
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from autosched.cli.values import count, duration
from benchmarks.operators.suite import CASES
from benchmarks.search import metaschedule
from benchmarks.search.comparison import compare, summary
from benchmarks.search.runs import OutOfTime, Run, Store
from benchmarks.search.subjects import NETWORKS
from benchmarks.search.variants import ABLATIONS, FULL, NOISY, SHIPPED, variant

_FEW = ["GMM-512x512x512", "C2D-14x256x256x3x1x1", "DEP-112x32x3x1x1"]
_SIX = [*_FEW, "GRP-56x64x128x3x2x1", "TBG-128x12x64", "SFM-1024x1024"]


def ways_of(name: str, options: argparse.Namespace) -> Mapping[str, Sequence[Run]]:
    def runs(way: str, seconds: float | None, trials: int | None) -> list[Run]:
        return [Run(name, options.threads, way, seed, seconds, trials) for seed in range(options.seeds)]

    if options.command == "noise":
        return {label: runs(way, None, options.trials) for label, way in (("quiet", FULL), ("noisy", NOISY))}
    if options.command == "budgets":
        return {f"{seconds:g} s": runs(SHIPPED, seconds, None) for seconds in sorted(options.times, reverse=True)}
    others = [each if options.base == FULL else f"{options.base}+{each}" for each in options.variants]
    others = [each for each in others if name in NETWORKS or not variant(each).needs_several_tasks]
    seconds = None if options.trials else options.network_time if name in NETWORKS else options.time
    return {way: runs(way, seconds, options.trials) for way in (options.base, *others)}


def parser_of_commands() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.search", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, subjects: Sequence[str], seeds: int, rounds: int = 60) -> argparse.ArgumentParser:
        command = commands.add_parser(name, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        command.add_argument("--subjects", nargs="+", default=subjects, help="operator cases or built-in networks")
        command.add_argument("--seeds", type=count, default=seeds, help="how many")
        command.add_argument("--threads", type=count, default=2, help="for all sides")
        command.add_argument("--rounds", type=count, default=rounds, help="how often the winners take turns")
        command.add_argument("--folder", type=Path, default=Path("benchmarks/results/search"), help="for results")
        command.add_argument("--stop-after", type=duration, default=math.inf, help="start nothing after this time")
        return command

    command = add("ablations", [*_FEW, "mobilenet_v2", "bert_int8", "resnet18_open"], 3)
    command.add_argument("--variants", nargs="+", choices=ABLATIONS, default=ABLATIONS, help="beside the base")
    command.add_argument("--base", choices=[FULL, *ABLATIONS], default=FULL, help="what they are taken out of")
    command.add_argument("--time", type=duration, default="10s", help="of a run on an operator")
    command.add_argument("--network-time", type=duration, default="60s", help="of a run on a network")
    command.add_argument("--trials", type=count, help="of a run, instead of a time")
    command = add("metaschedule", _SIX, 1, 30)
    command.add_argument("--python", required=True, help="the interpreter of an environment with TVM")
    command.add_argument("--trials", type=count, default=256, help="of each side")
    add("noise", _FEW, 3).add_argument("--trials", type=count, default=128, help="of a run")
    add("budgets", ["resnet50"], 1).add_argument(
        "--times", type=duration, nargs="+", default=[180.0, 1800.0], help="a run for each"
    )
    return parser


def main() -> None:
    parser = parser_of_commands()
    options = parser.parse_args()
    networks = () if options.command == "metaschedule" else NETWORKS
    if unknown := [name for name in options.subjects if name not in (*CASES, *networks)]:
        parser.error(f"{', '.join(unknown)}: not one of {', '.join([*networks, 'the operator benchmark cases'])}")
    if options.command == "metaschedule" and not shutil.which(options.python):
        parser.error(f"--python {options.python} is not a program")
    store = Store(options.folder, options.stop_after)
    try:
        if options.command == "metaschedule":
            seeds, trials = range(options.seeds), options.trials
            runs = [Run(name, options.threads, FULL, seed, None, trials) for name in options.subjects for seed in seeds]
            done = []
            for run in runs:
                done.append(metaschedule.compare(run, Path(options.python), store, options.rounds))
                print(metaschedule.table(done), flush=True)
        else:
            subjects = options.subjects
            print(
                summary([compare(options.command, ways_of(each, options), store, options.rounds) for each in subjects])
            )
    except OutOfTime:
        print("Stopped as asked. The same command goes on from here.")
    print(f"Results and plots are in {store.folder}.")


if __name__ == "__main__":
    main()
