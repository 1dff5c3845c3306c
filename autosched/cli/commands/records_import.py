"""`autosched records import`"""

import json
from argparse import Namespace
from typing import Any

from autosched.cli.commands.records import check_new_file
from autosched.cli.machines import runner_of
from autosched.cli.scripts import run_script
from autosched.errors import ArgumentError
from autosched.measure.builder import LocalBuilder
from autosched.measure.measurer import Measurer
from autosched.measure.trial import RemoteRunner
from autosched.progress import text
from autosched.records.ansor import AnsorLine, unused
from autosched.records.reader import read_all
from autosched.records.record import MeasureInput, Record
from autosched.records.writer import write_records
from autosched.search.policy.ansor import starting_points
from autosched.search.policy.default import default_schedule
from autosched.target import HardwareParams, Setting, Target
from autosched.tuning.task import SearchTask
from autosched.tuning.workloads import is_registered

_UNKNOWN = "of {}, which no file given in --workloads registers"


def run(options: Namespace) -> dict[str, Any]:
    check_new_file(options)
    lines = read_all(options.files).ansor
    for script in options.workloads:
        run_script("--workloads", script)
    usable: dict[tuple[str, str], list[AnsorLine]] = {}
    for line in lines:
        if not line.useless and is_registered(line.name):
            usable.setdefault((line.name, line.args), []).append(line)
    others = (line for line in lines if line.useless or not is_registered(line.name))
    records = _measure(usable, options) if usable else []
    if records:
        write_records(options.output, records)
    return {"output": options.output, "read": len(lines), "written": len(records), "unused": unused(others, _UNKNOWN)}


def show(result: dict[str, Any]) -> None:
    outcome = f"Measured {text.counted(result['written'], 'schedule')} into {text.printable(result['output'])}"
    print(f"Read {text.counted(result['read'], 'line')}. {outcome if result['written'] else 'Nothing was written'}.")
    for reason, count in result["unused"].items():
        print(text.printable(f"Not used: {count:,} {reason}."))


def _measure(usable: dict[tuple[str, str], list[AnsorLine]], options: Namespace) -> list[Record]:
    runner = runner_of(options)
    records: list[Record] = []
    with Measurer(LocalBuilder(), runner, []) as measurer:
        target = Target.of(options.target, HardwareParams(num_cores=options.threads))
        target = target.on(runner.machine() if isinstance(runner, RemoteRunner) else None)
        for (name, args), lines in usable.items():
            try:
                task = SearchTask(name, _tuples(json.loads(args)), target=target).task
            except Exception as error:
                raise ArgumentError(f"{name}{args:.80} failed: {type(error).__name__}: {error}") from error
            starts = [default_schedule(task, target.hardware), *starting_points(lines, task, Setting(target.hardware))]
            inputs = [MeasureInput(task, target.hardware, each) for each in dict.fromkeys(starts)]
            records += zip(inputs, measurer.measure(None, inputs))
    return records


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
