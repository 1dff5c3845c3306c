"""Curves of the best latency so far, against seconds and against trials."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.runs import Outcome

_SHOWN_RANGE = 3.0


def draw(results: Mapping[str, Sequence[Outcome]], path: Path, title: str) -> None:
    """A line is the median of the seeds, and a band their range. A curve is scaled to end at its winner's new time."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    finals = [1e3 * each["latency_s"] for outcomes in results.values() for each in outcomes]
    both, highest = figure.subplots(1, 2, sharey=True), max(finals)
    for axes, (column, unit) in zip(both, ((1, "seconds"), (0, "trials"))):
        for number, (way, outcomes) in enumerate(results.items()):
            if not (complete := [each for each in outcomes if each["curve"]]):
                continue
            start, end = max(each["curve"][0][column] for each in complete), max(each[unit] for each in complete)
            x = np.geomspace(start, end, 300).clip(start, end)
            curves = np.array([_latencies(each, column, x) for each in complete])
            axes.plot(x, np.median(curves, axis=0), color=f"C{number}", lw=1.2 if number else 2.2, label=way)
            axes.fill_between(x, curves.min(axis=0), curves.max(axis=0), color=f"C{number}", alpha=0.12, lw=0)
            highest = max(highest, min(np.median(curves, axis=0)[0], _SHOWN_RANGE * min(finals)))
        axes.set(xlabel=unit, xscale="log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    both[0].set(ylabel="best latency so far, ms", ylim=(0.95 * min(finals), 1.05 * highest))
    figure.suptitle(title)
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=130)


def _latencies(outcome: Outcome, column: int, x: np.ndarray) -> np.ndarray:
    curve = np.array(outcome["curve"])
    return 1e3 * outcome["latency_s"] / curve[-1, 2] * curve[curve[:, column].searchsorted(x, "right") - 1, 2]
