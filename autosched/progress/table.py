"""The table of tasks."""

import math
from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from autosched.progress import text
from autosched.progress.summary import TaskSummary


def task_table(tasks: Sequence[TaskSummary], *, current: int | None = None, max_rows: int | None = None) -> Table:
    """With too many tasks for `max_rows`, shows the current one and those that take the most time."""
    costs = [task.weight * task.latency_s if math.isfinite(task.latency_s) else 0.0 for task in tasks]
    shown = sorted(range(len(tasks)), key=lambda index: (index != current, -costs[index]))[:max_rows]
    hidden = len(tasks) - len(shown)
    table = plain_table("task", "count", "latency", "share", "GFLOPS", "roofline", "trials", "failed")
    table.caption = f"and {text.counted(hidden, 'smaller task')}" if hidden else None
    for index in sorted(shown):
        task, known = tasks[index], math.isfinite(tasks[index].latency_s)
        table.add_row(
            name_cell(f"{task.desc} ({task.status})" if task.status else task.desc),
            f"{task.weight:g}",
            text.latency(task.latency_s),
            f"{costs[index] / sum(costs):.0%}" if costs[index] else "-",
            f"{task.flop_ct / task.latency_s / 1e9:.1f}" if known else "-",
            f"{task.roofline_s / task.latency_s:.0%}" if known and task.roofline_s else "-",
            f"{task.resumed_trials + task.trials:,}",
            f"{sum(task.failures.values()) or ''}",
            style="bold cyan" if index == current else None,
        )
    return table


def plain_table(name: str, *figures: str) -> Table:
    """A column of names, which gives way on a narrow screen, and columns of figures, which do not."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    table.add_column(name)
    for figure in figures:
        table.add_column(figure, justify="right", no_wrap=True)
    return table


def name_cell(name: str) -> Text:
    return Text(text.printable(name.replace("\n", " ")), no_wrap=True, overflow="ellipsis")
