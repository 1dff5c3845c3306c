"""`autosched records`"""

import os
from argparse import Namespace
from collections import Counter
from typing import Any

from autosched.cli.output import latency, print_table
from autosched.files import check_output
from autosched.progress import text
from autosched.progress.table import name_cell, plain_table
from autosched.records.best import fastest
from autosched.records.errors import RecordError
from autosched.records.format import trial_line
from autosched.records.machine import by_task_and_machine
from autosched.records.paths import path_of
from autosched.records.reader import load_all
from autosched.records.record import Record
from autosched.records.writer import write_records


def run(options: Namespace) -> dict[str, Any]:
    if options.action != "show":
        check_new_file(options)
    records = load_all(options.files)
    groups = [group for machines in by_task_and_machine(records).values() for group in machines.values()]
    if options.action == "show":
        return {"tasks": [_overview(group) for group in groups]}
    if options.action == "best":
        kept = [best for group in groups if (best := fastest(group))]
    else:
        kept = list({trial_line(*record): record for record in records}.values())
    write_records(options.output, kept)
    return {"output": options.output, "read": len(records), "written": len(kept)}


def check_new_file(options: Namespace) -> None:
    """Not even another record file is replaced without --force: it may hold hours of measurements."""
    path = path_of(options.output)
    if os.path.isfile(path) and os.path.getsize(path) and not options.force:
        raise RecordError(f"{path} exists already. Name a new file, or replace it with --force.")
    check_output(path, None)


def _overview(records: list[Record]) -> dict[str, Any]:
    inp, best = records[0][0], fastest(records)
    return {
        "desc": inp.task.desc,
        "workload_key": inp.task.key,
        "machine": str(inp.hardware),
        "trials": sum(not res.settled for _, res in records),
        "failures": Counter(res.error_no.cause for _, res in records if res.error_no),
        "latency_s": best[1].seconds if best else None,
    }


def show(result: dict[str, Any]) -> None:
    if "output" in result:
        share = f"{result['written']:,} of {text.counted(result['read'], 'record')}"
        print(f"Wrote {share} to {text.printable(result['output'])}.")
        return
    if not result["tasks"]:
        print("No records.")
    for machine in dict.fromkeys(row["machine"] for row in result["tasks"]):
        table = plain_table("task", "trials", "best", "failed")
        for row in result["tasks"]:
            if row["machine"] == machine:
                name = name_cell(row["desc"] or row["workload_key"])
                table.add_row(name, f"{row['trials']:,}", latency(row["latency_s"]), text.causes(row["failures"]))
        print(text.printable(machine))
        print_table(table)
