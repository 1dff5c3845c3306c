"""`autosched tasks`"""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from autosched.cli.context import ModelContext
from autosched.cli.output import latency, print_table
from autosched.measure.runner import LocalRunner
from autosched.progress.table import name_cell, plain_table
from autosched.records.best import best_schedules, completed
from autosched.records.machine import Machine
from autosched.target import Hardware, why_not_runnable
from autosched.target.cores import usable_cpus
from autosched.tuning.task import SearchTask


def run(options: Namespace) -> dict[str, Any]:
    context = ModelContext(options)
    tasks, weights = context.tasks()
    context.target = completed(context.target, context.known_records, [task.task for task in tasks])
    hardware = context.target.hardware
    best = best_schedules(context.known_records, [task.task for task in tasks], hardware, inherit=True)
    times = {key: res.seconds for key, (inp, res) in best.items() if Machine.of(inp.hardware) == Machine.of(hardware)}
    timed = [task for task in tasks if task.workload_key in times and not context.target.has_machine]
    peak, rooflines = _rooflines(timed, hardware)
    rows: list[dict[str, Any]] = [
        {
            "desc": task.desc,
            "workload_key": task.workload_key,
            "count": weight,
            "flop_ct": task.compute_dag.flop_ct,
            "latency_s": times.get(task.workload_key),
            "roofline_s": rooflines.get(task.workload_key),
        }
        for task, weight in zip(tasks, weights)
    ]
    total = sum(row["count"] * row["latency_s"] for row in rows) if len(times) == len(tasks) else None
    return context.describe() | {"latency_s": total, "peak_gflops": peak and peak / 1e9, "tasks": rows}


def _rooflines(tasks: Sequence[SearchTask], hardware: Hardware) -> tuple[float | None, dict[str, float | None]]:
    """The FMA peak, and each task's least time: that of its arithmetic at the peak, or of moving its arguments."""
    if not tasks or why_not_runnable(hardware) or hardware.num_cores > usable_cpus():
        return None, {}
    with closing(LocalRunner()) as runner:
        bounds = {task.workload_key: runner.roofline_s(hardware, task.compute_dag) for task in tasks}
        return runner.peak_flops(hardware), bounds


def show(result: dict[str, Any]) -> None:
    table = plain_table("task", "count", "MFLOP", "best", "GFLOPS", "of roofline")
    for row in result["tasks"]:
        seconds = row["latency_s"]
        table.add_row(
            name_cell(row["desc"]),
            f"{row['count']:g}",
            f"{row['flop_ct'] / 1e6:.1f}",
            latency(seconds),
            f"{row['flop_ct'] / seconds / 1e9:.1f}" if seconds else "-",
            f"{row['roofline_s'] / seconds:.0%}" if row["roofline_s"] else "-",
        )
    print_table(table)
    if missing := sum(row["latency_s"] is None for row in result["tasks"]):
        print(f"Tasks with no time yet on {result['machine']}: {missing}. `autosched tune` measures them.")
    else:
        print(f"Estimated latency on {result['machine']}: {latency(result['latency_s'])}.")
    if result["peak_gflops"]:
        print(f"FMA peak: {result['peak_gflops']:.0f} GFLOPS. Winograd's saved operations can take a task past 100%.")
