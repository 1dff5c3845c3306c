"""`autosched report`"""

import importlib.util
import os
from argparse import Namespace
from typing import Any

from autosched.errors import AutoschedError, MissingExtra
from autosched.progress.text import printable
from autosched.records.errors import RecordError
from autosched.records.reader import load_all


def run(options: Namespace) -> dict[str, Any]:
    if importlib.util.find_spec("matplotlib") is None:
        raise MissingExtra("The report", "report")
    from autosched.cli.report.figures import by_machine
    from autosched.cli.report.page import page

    records = load_all(options.files)
    if not (runs := by_machine(records)):
        raise RecordError(f"{', '.join(options.files)} has no trials to report on. Tune first.")
    if os.path.exists(options.output) and any(os.path.samefile(options.output, each) for each in options.files):
        raise RecordError(f"The report would overwrite the records {options.output}. Name another file.")
    text = page(", ".join(map(os.path.basename, options.files)), runs)
    try:
        with open(options.output, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise AutoschedError(f"Cannot write the report to {options.output}: {error.strerror}.") from error
    return {"output": options.output, "machines": len(runs), "trials": sum(each.trials for each in runs)}


def show(result: dict[str, Any]) -> None:
    print(printable(f"Wrote a report on {result['trials']:,} trials to {result['output']}."))
