"""Make the cost model that ships with the package.

    python -m benchmarks.prior collect --time 5m
    python -m benchmarks.prior train
    python -m benchmarks.prior evaluate
    python -m benchmarks.prior judge RECORDS...

Collect and train in turns: each collection searches under the latest prior, and so measures what that one gets wrong.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from autosched.backends.cpu import prior
from autosched.cli.values import count, duration
from benchmarks.models import MODELS
from benchmarks.prior import evaluate, store, train
from benchmarks.prior.collect import collect
from benchmarks.prior.repeat import repeat
from benchmarks.prior.replay import replay
from benchmarks.prior.tasks import FAMILIES, family_of
from cost_model.forest import Forest

_FOLDS = 4


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.prior", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--data", type=Path, default=store.FOLDER, help="the folder of records")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("collect", parents=[shared], help="measure further tasks on this machine")
    command.add_argument("--time", type=duration, default="5m")
    command.add_argument("--families", nargs="+", default=(), choices=[each.__name__ for each in FAMILIES])
    command = commands.add_parser("train", parents=[shared], help="write the prior")
    command.add_argument("--output", type=Path, default=prior.FILE)
    command.add_argument("--models", type=Path, help="a folder of the network benchmark's models, to check against too")
    command = commands.add_parser("evaluate", parents=[shared], help="rank the trials of tasks that were held out")
    command.add_argument("--folds", type=count, default=_FOLDS, help="how many parts are held out in turn")
    command.add_argument("--worst", type=count, metavar="N", help="show the largest errors of both kinds")
    command.add_argument("--analytic", action="store_true", help="train nothing: judge the analytic estimate alone")
    command.add_argument("--families", nargs="+", help="report on these only")
    commands.add_parser("replay", parents=[shared], help="judge what learning during a run adds to the prior")
    command = commands.add_parser("repeat", parents=[shared], help="time stored trials again, to see their noise")
    command.add_argument("--tasks", type=count, default=20, help="how many (default: 20)")
    command = commands.add_parser("judge", help="rank the trials in record files, by the shipped prior")
    command.add_argument("records", type=Path, nargs="+", help="of tasks that it was not trained on")
    options = parser.parse_args()
    if options.command == "collect":
        collect(options.data, options.time, options.families)
    elif options.command == "train":
        files = [path for path in options.models.glob("*.onnx") if path.stem in MODELS] if options.models else []
        train.train(options.data, files, options.output)
    elif options.command == "judge":
        evaluate.judge(options.records)
    elif options.command == "repeat":
        repeat(train.load(options.data), options.tasks)
    elif options.command == "replay":
        tasks = train.load(options.data)
        replay(tasks, evaluate.held_out(tasks, _FOLDS))
    else:
        tasks = train.load(options.data)
        forests = [Forest()] * len(tasks) if options.analytic else evaluate.held_out(tasks, max(options.folds, 2))
        chosen = [n for n, each in enumerate(tasks) if not options.families or family_of(each.task) in options.families]
        if not chosen:
            parser.error(f"the families are {', '.join(sorted({family_of(each.task) for each in tasks}))}")
        tasks, forests = [tasks[n] for n in chosen], [forests[n] for n in chosen]
        evaluate.report(tasks, forests)
        if options.worst:
            evaluate.worst(tasks, forests, options.worst)


if __name__ == "__main__":
    main()
