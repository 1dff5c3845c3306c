"""Charts of speed against the fastest peer, and of time against length."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.results import Entry


def draw(entries: Sequence[Entry], path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    cases = list(dict.fromkeys(entry["case"] for entry in entries))
    thread_counts = sorted({entry["threads"] for entry in entries})
    height = 0.8 / len(thread_counts)
    figure = Figure(figsize=(8, 1.6 + 0.2 * len(cases) * len(thread_counts)), layout="constrained")
    axes = figure.subplots()
    for row, threads in enumerate(thread_counts):
        chosen = [entry for entry in entries if entry["threads"] == threads]
        places = [cases.index(entry["case"]) + (row + 0.5) * height - 0.4 for entry in chosen]
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(places, [entry["ratio"] for entry in chosen], height, label=label)
        axes.bar_label(bars, [f"{entry['ratio']:.2f}× {entry['fastest_peer']}" for entry in chosen], padding=3, size=7)
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(cases)), cases, size=8)
    axes.set(xlabel="speed ÷ the fastest peer's (more is better)", title=title, ylim=(len(cases) - 0.5, -0.5))
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(thread_counts), frameon=False)
    figure.savefig(path, dpi=130)


def draw_lengths(entries: Sequence[Entry], path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    whole, by_token = figure.subplots(1, 2)
    for entry in entries:
        times = dict(enumerate((1e3 * each for each in entry["lengths"]), 1))
        label = f"{entry['case']}, {entry['threads']} thread{'s' * (entry['threads'] > 1)}"
        whole.plot(list(times), list(times.values()), linewidth=1, label=label)
        by_token.loglog(list(times), [each / length for length, each in times.items()], linewidth=1)
    whole.set(xlabel="length", ylabel="ms", title=title)
    by_token.set(xlabel="length", ylabel="ms a token")
    whole.legend(frameon=False)
    figure.savefig(path, dpi=110)
