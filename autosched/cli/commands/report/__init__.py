"""`autosched report`"""

import importlib.util
import os
import sys
from argparse import Namespace
from typing import Any

from autosched.errors import MissingExtra
from autosched.files import check_output, checked_path, is_standard_output, is_stream, write_output, write_stream
from autosched.progress.text import printable
from autosched.records.errors import RecordError
from autosched.records.reader import load_all


def run(options: Namespace) -> dict[str, Any]:
    if importlib.util.find_spec("matplotlib") is None:
        raise MissingExtra("The report", "report")
    from autosched.cli.commands.report.figures import by_machine
    from autosched.cli.commands.report.page import is_report, page

    output, records = checked_path(options.output, "a report"), load_all(options.files)
    if not (runs := by_machine(records)):
        raise RecordError(f"{', '.join(options.files)} has no trials to report on. Tune first.")
    if os.path.isfile(output) and any(os.path.samefile(output, each) for each in options.files):
        raise RecordError(f"The report would overwrite the records {output}. Name another file.")
    data = page(", ".join(map(os.path.basename, options.files)), runs).encode()
    if is_stream(output):
        write_stream(output, data)
    else:
        check_output(output, None if options.force else is_report)
        write_output(output, [data])
    return {"output": options.output, "machines": len(runs), "trials": sum(each.trials for each in runs)}


def show(result: dict[str, Any]) -> None:
    line = printable(f"Wrote a report on {result['trials']:,} trials to {result['output']}.")
    print(line, file=sys.stderr if is_standard_output(result["output"]) else sys.stdout)
