"""Several ways to tune one subject, each over several seeds. The first way is the one that the others are held to."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from autosched.progress.text import latency
from benchmarks.search import plots
from benchmarks.search.retime import side_by_side, timer
from benchmarks.search.runs import Outcome, Run, Store
from benchmarks.search.subjects import subject

_TURN_S = 0.003


def compare(title: str, ways: Mapping[str, Sequence[Run]], store: Store, rounds: int) -> dict[str, list[Outcome]]:
    """Each outcome also has `latency_s`, its winner's time beside the others'."""
    # Seed by seed, so that a slow hour of the machine does not fall on one way.
    runs = sorted((run for each in ways.values() for run in each), key=lambda run: run.seed)
    outcomes, first = {run: store.outcome(run) for run in runs}, runs[0]
    path = store.folder / f"{title}.{first.subject}.{first.threads}.json"
    saved: dict[str, Any] = store.read(path) or {}
    if saved.get("rounds") != rounds or saved["latency_s"].keys() != set(map(str, runs)):
        tuned = subject(first.subject, first.threads)
        timers = {str(run): timer(tuned.winner(store.records(run))) for run in runs}
        saved = {"latency_s": side_by_side(timers, rounds, _TURN_S)}
        store.write(path, saved | {"rounds": rounds})
    results = {
        way: [outcomes[run] | {"latency_s": saved["latency_s"][str(run)]} for run in each] for way, each in ways.items()
    }
    heading = f"{first.subject} on {first.threads} thread{'s' * (first.threads > 1)}"
    print(f"\n{heading}\n{table(results)}", flush=True)
    plots.draw(results, path.with_suffix(".png"), heading)
    return results


def table(results: Mapping[str, Sequence[Outcome]]) -> str:
    """A way is slower or faster only if the means are further apart than the seeds of either are."""
    times = {way: [each["latency_s"] for each in outcomes] for way, outcomes in results.items()}
    standard = next(iter(times.values()))
    lines = [f"  {'':<16}{'latency':>10}{'ratio':>7}{'spread':>8}{'trials':>8}{'a second':>10}"]
    for way, outcomes in results.items():
        mean, trials = statistics.fmean(times[way]), statistics.fmean(each["trials"] for each in outcomes)
        gap, spread = mean - statistics.fmean(standard), max(times[way]) - min(times[way])
        is_clear = len(standard) > 1 and abs(gap) > max(spread, max(standard) - min(standard))
        verdict = ("slower" if gap > 0 else "faster") if is_clear else "within the spread" * (len(standard) > 1)
        rate = trials / statistics.fmean(each["seconds"] for each in outcomes)
        lines.append(
            f"  {way:<16}{latency(mean):>10}{mean / (mean - gap):>7.3f}{spread / mean:>8.1%}{trials:>8.0f}{rate:>10.1f}"
            f"  {verdict * (times[way] is not standard)}".rstrip()
        )
    return "\n".join(lines)


def summary(comparisons: Sequence[Mapping[str, Sequence[Outcome]]]) -> str:
    ratios: dict[str, list[float]] = {}
    for results in comparisons:
        means = {way: statistics.fmean(each["latency_s"] for each in outcomes) for way, outcomes in results.items()}
        for way, mean in list(means.items())[1:]:
            ratios.setdefault(way, []).append(mean / next(iter(means.values())))
    lines = [f"\nLatency over that of {next(iter(comparisons[0]))}: the geometric mean over subjects, and the largest"]
    lines += [f"  {way:<16}{statistics.geometric_mean(each):>7.3f}{max(each):>7.3f}" for way, each in ratios.items()]
    return "\n".join(lines)
