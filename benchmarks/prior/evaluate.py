"""How well the prior ranks the trials of tasks that it has never seen, and where predictions go most wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from autosched import load_records
from autosched.backends.backend import CPU
from autosched.backends.cpu import features
from autosched.progress.text import latency
from autosched.search.model.prior import prior
from autosched.search.model.samples import Trials
from benchmarks.prior import store
from benchmarks.prior.tasks import family_of, index_of
from benchmarks.prior.train import fit, rankable
from cost_model import metrics
from cost_model.forest import Forest

_TOP = 30
_SIDES = "analytic estimate → prior"
_FAST, _CLEAR = 1.25, 0.1
_LEGEND = f"""\
pairs       pairwise accuracy. Clear pairs differ by over {_CLEAR:.0%}; fast ones are within {_FAST - 1:.0%} of the best
recall      among the top {_TOP}, in tasks of {2 * _TOP} trials or more
regret      how much slower than the best trial the first pick is, or the best of the first five"""

Row = list[dict[str, float]]
"""A task's scores under two ways to predict."""


def held_out(tasks: Sequence[Trials], folds: int) -> list[Forest]:
    """For each task, a model that was trained without it and without the other tasks of its block."""
    fold_of = [index_of(each.task) * 7919 % 1009 % folds for each in tasks]  # not in step with the long searches
    forests = {fold: fit([each for each, own in zip(tasks, fold_of) if own != fold]) for fold in set(fold_of)}
    return [forests[fold] for fold in fold_of]


def scores(predicted: np.ndarray, measured: np.ndarray) -> dict[str, float]:
    """NaN where a measure does not apply. Regrets are logarithms."""
    fast, capped = measured <= _FAST * measured.min(), np.minimum(measured, 10 * measured.min())
    return {
        "pairs": metrics.pairwise_accuracy(predicted, measured),
        "clear pairs": metrics.pairwise_accuracy(predicted, measured, _CLEAR),
        "fast pairs": metrics.pairwise_accuracy(predicted[fast], measured[fast]),
        "recall": metrics.recall_at(_TOP, predicted, measured) if len(measured) >= 2 * _TOP else np.nan,
        "regret": np.log1p(metrics.regret(predicted, capped)),
        "regret of 5": np.log1p(metrics.regret(predicted, capped, 5)),
    }


def report(tasks: Sequence[Trials], forests: Sequence[Forest]) -> None:
    groups: dict[tuple[int, str], list[Row]] = defaultdict(list)
    for each, forest in zip(tasks, forests):
        both = _row(each, forest)
        for group in enumerate([family_of(each.task), f"{each.hardware.cpu} ×{each.hardware.num_cores}", "all"]):
            groups[group].append(both)
    print_table({name: rows for (_, name), rows in sorted(groups.items())}, _SIDES)


def judge(files: Sequence[Path]) -> None:
    """Each file is ranked by itself, as the times of different runs do not compare."""
    trained = {inp.task.key for inp, _ in store.load(store.FOLDER)}
    tasks = [each for file in files for each in rankable(load_records(file), str(file)) if each.task.key not in trained]
    if not tasks:
        raise SystemExit("These files have no task with enough trials, other than those of the prior's training.")
    rows = [_row(each, prior(CPU)) for each in tasks]
    print_table({f"{sum(len(each.samples) for each in tasks)} trials": rows}, _SIDES)


def _row(trials: Trials, forest: Forest) -> Row:
    return [scores(model.predict(trials.samples.batch), trials.samples.seconds) for model in (Forest(), forest)]


def print_table(groups: Mapping[str, Sequence[Row]], sides: str) -> None:
    names = list(next(iter(groups.values()))[0][0])
    print(f"Means over tasks, as {sides}:\n{'':<24}{'tasks':>6}", *(f"{name:>15}" for name in names))
    for group, rows in groups.items():
        cells = (" → ".join(_mean(name, [row[side][name] for row in rows]) for side in (0, 1)) for name in names)
        print(f"{group:<24}{len(rows):>6}", *(f"{cell:>15}" for cell in cells))
    print(f"\n{_LEGEND}")


def worst(tasks: Sequence[Trials], forests: Sequence[Forest], count: int) -> None:
    """The errors that mislead a search: first picks that are slow, and winners that were thought to be."""
    cases = []
    for each, forest in zip(tasks, forests):
        predicted, measured = forest.predict(each.samples.batch), each.samples.seconds
        pick, winner = int(np.where(np.isfinite(measured), predicted, np.inf).argmin()), int(measured.argmin())
        cases.append(
            (measured[pick] / measured[winner], predicted[winner] / predicted[pick], each, forest, pick, winner)
        )
    too_slow = sorted(cases, key=lambda case: -case[0])[:count]
    overlooked = [case for case in sorted(cases, key=lambda case: -(case[0] - 1) * (case[1] - 1)) if case[1] > 1]
    overlooked = [case for case in overlooked if not any(case is other for other in too_slow)][:count]
    for slower, doubted, each, forest, pick, winner in too_slow + overlooked:
        inp = each.records[0][0]
        print(f"\n{'=' * 8} {each.task.desc} on {inp.hardware}, {inp.weight_bytes >> 20} MB of weights")
        print(f"The first pick is {slower:.2f}× slower than the winner, which was thought {doubted:.2f}× slower.")
        _show("The first pick", each, forest, pick)
        _show("The winner", each, forest, winner)


def _show(title: str, trials: Trials, forest: Forest, n: int) -> None:
    batch = trials.samples.batch.select(np.arange(len(trials.samples)) == n)
    parts, inp = forest.corrected(batch).baseline, trials.records[n][0]
    print(f"\n{title} ({inp.state.variant}): {latency(trials.samples.seconds[n])}, predicted {latency(parts.sum())}")
    print(inp.state)
    for number, (row, part) in enumerate(zip(batch.features, parts)):
        if part > 0.1 * parts.sum():
            values = " ".join(f"{name}={value:.3g}" for name, value in zip(features.NAMES, row) if value)
            print(f"statement {number} from the end, {latency(part)}: {values}")


def _mean(name: str, values: Sequence[float]) -> str:
    if not (known := [value for value in values if not np.isnan(value)]):
        return "-"
    return f"{np.expm1(np.mean(known)):.1%}" if name.startswith("regret") else f"{np.mean(known):.3f}"
