"""A report's plots, as SVG. No name from a model enters them: tasks go by their numbers in the table."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from autosched.cli.commands.report.figures import RecordedRun

_BLUE, _RED, _GREY = "#2563eb", "#dc2626", "#6b7280"


def svg(draw: Callable[[Any, RecordedRun], None], run: RecordedRun) -> bytes:
    figure = Figure(figsize=(5.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes, run)
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()


def latency(axes: Any, run: RecordedRun) -> None:
    seconds, latencies = run.progress()
    axes.step(seconds, 1e3 * np.array(latencies), where="post", color=_BLUE)
    axes.set(
        xlabel="seconds of tuning",
        ylabel="sum of the best trials, ms",
        xlim=0,
        ylim=(0, 1.1e3 * max(latencies, default=1)),
    )


def trials(axes: Any, run: RecordedRun) -> None:
    numbers = range(1, len(run.tasks) + 1)
    failed = [sum(bool(res.error_no) for _, res in task.trials) for task in run.tasks]
    axes.bar(numbers, [len(task.trials) for task in run.tasks], color=_BLUE)
    if any(failed):
        axes.bar(numbers, failed, color=_RED, label="failed")
        axes.legend(frameon=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="task, by its share of the latency", ylabel="trials", xlim=(0.3, len(numbers) + 0.7))


def roofline(axes: Any, run: RecordedRun) -> None:
    for number, task in enumerate(run.tasks, 1):
        if task.best and task.flop_ct:
            point = task.flop_ct / task.moved_bytes, task.flop_ct / task.best[1].seconds / 1e9
            axes.plot(*point, "o", color=_BLUE, markersize=4)
            axes.annotate(str(number), point, (3, 3), textcoords="offset points", fontsize=7)
            if task.roofline_s:
                bound = task.flop_ct / task.roofline_s / 1e9
                axes.plot(point[0], bound, "_", color=_RED, markersize=9)
                axes.plot([point[0]] * 2, [point[1], bound], color=_GREY, linewidth=0.5)
    if run.peak_flops:
        axes.axhline(run.peak_flops / 1e9, color=_RED, linewidth=0.8, linestyle=":", label="FMA peak")
        axes.plot([], [], "_", color=_RED, markersize=9, label="a task's own roofline")
        axes.legend(frameon=False, loc="lower right")
    _logarithmic(axes, "operations a byte", "GFLOPS")


def predictions(axes: Any, run: RecordedRun) -> None:
    predicted, measured = run.predictions()
    axes.scatter(predicted, measured, s=8, color=_BLUE, alpha=0.3, linewidths=0)
    ends = [min(measured.min(initial=1), 0.5), max(measured.max(initial=1), 2)]
    axes.plot(ends, ends, color=_GREY, linewidth=0.8)
    _logarithmic(axes, "predicted time ÷ its task's median", "measured time ÷ its task's median")


def _logarithmic(axes: Any, x: str, y: str) -> None:
    if not axes.has_data():
        axes.set(xlim=(1, 10), ylim=(1, 10))
    axes.set(xscale="log", yscale="log", xlabel=x, ylabel=y)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
