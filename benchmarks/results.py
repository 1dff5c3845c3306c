"""A benchmark's folder: its results as JSON, saved at every step, and the records of its tuning."""

from __future__ import annotations

import argparse
import json
import math
import os
import platform
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import autosched
from autosched.cli.values import count, duration

VERSION = 1
_PACKAGES = ("autosched", "llvmlite", "numpy", "torch", "onnxruntime", "openvino", "ncnn", "numba")

Entry = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser, *, time: str, rounds: int) -> None:
    parser.add_argument("--threads", type=count, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--time", type=duration, default=time, help=f"tuning of each case, in all (default: {time})")
    budget.add_argument("--trials", type=count, help="trials of each case in all, instead of --time")
    parser.add_argument("--rounds", type=count, default=rounds, help=f"turns of each engine (default: {rounds})")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=Path("benchmarks/results"), help="for results and records")
    parser.add_argument("--again", action="store_true", help="time finished cases again, keeping their tuning")
    parser.add_argument("--fresh", action="store_true", help="forget the chosen cases' tuning and results")
    parser.add_argument("--quiet", action="store_true", help="show no tuning progress")


class Results:
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.path = options.folder / f"{name}.json"
        self._records = options.folder / f"{name}-records"
        self._records.mkdir(parents=True, exist_ok=True)
        self._options = options
        self._entries: dict[str, Entry] = json.loads(self.path.read_text())["cases"] if self.path.exists() else {}

    def entry(self, case: str, threads: int) -> Entry:
        key = f"{case}.{threads}"
        if self._options.fresh or key not in self._entries:
            tuning = {"seconds": 0.0, "trials": 0, "parts": {}, "failures": {}}
            self._entries[key] = {"case": case, "threads": threads, "tuning": tuning}
            self.records(self._entries[key]).unlink(missing_ok=True)
        if self._options.again:
            self._entries[key].pop("engines", None)
        return self._entries[key]

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def records(self, entry: Entry) -> Path:
        return self._records / f"{entry['case']}.{entry['threads']}.json"

    def tune(self, entry: Entry, tasks: Sequence[autosched.SearchTask], weights: Sequence[float]) -> None:
        """Spend what is left of the case's budget. Any tuning makes its timings stale."""
        options, before = self._options, dict(entry["tuning"])
        trials = None if options.trials is None else options.trials - before["trials"]
        seconds = (
            None if options.trials is not None else options.time - max(before["seconds"], before.get("limit_s", 0))
        )
        if before.get("exhausted") or (trials or seconds or 0) <= 0:
            return
        entry.pop("engines", None)
        limits = autosched.TuningOptions(
            num_measure_trials=trials,
            time_limit_s=seconds,
            seed=options.seed,
            verbose=not options.quiet,
            measure_callbacks=[autosched.RecordToFile(self.records(entry))],
        )
        journal = _Journal(self, entry, options.time)
        tuner = autosched.TaskScheduler(tasks, weights, load_log_file=self.records(entry), callbacks=[journal])
        journal.note(tuner.tune(limits))

    def save(self) -> None:
        versions = {dist.name: dist.version for dist in metadata.distributions() if dist.name in _PACKAGES}
        machine = {"cpu": str(autosched.Target().hardware), "system": platform.platform(), "packages": versions}
        draft = self.path.with_suffix(".tmp")
        draft.write_text(json.dumps({"version": VERSION, "machine": machine, "cases": self._entries}, indent=1))
        os.replace(draft, self.path)


class _Journal:
    """Saves what tuning has spent after every round, so that a killed benchmark resumes with only the rest."""

    def __init__(self, results: Results, entry: Entry, limit_s: float) -> None:
        self._results, self._entry, self._before, self._limit_s = results, entry, entry["tuning"], limit_s

    def post_tune(self, scheduler: autosched.TaskScheduler, task_id: int) -> None:
        self.note(scheduler.summary)

    def note(self, summary: Any) -> None:
        before = self._before
        self._entry["tuning"] = {
            "seconds": before["seconds"] + summary.elapsed_s,
            "limit_s": self._limit_s if summary.stopped_by == "the time limit" else 0,
            "trials": before["trials"] + summary.trials,
            "parts": Counter(before["parts"]) + Counter(summary.seconds),
            "failures": Counter(before["failures"]) + Counter(summary.failures),
            "exhausted": all(task.status in ("exhausted", "at peak") for task in summary.tasks),
            "estimate_s": summary.latency_s if math.isfinite(summary.latency_s) else None,
        }
        self._results.save()


def describe_tuning(entry: Entry) -> str:
    tuning = entry["tuning"]
    if not (trials := tuning["trials"]):
        return "not tuned"
    parts = ", ".join(f"{name} {1e3 * spent / trials:.0f}" for name, spent in Counter(tuning["parts"]).most_common())
    failures = "".join(f"; {number} failed by {cause}" for cause, number in tuning["failures"].items())
    rate = trials / tuning["seconds"]
    return f"{trials} trials in {tuning['seconds']:.0f} s, {rate:.1f} a second; ms a trial: {parts}{failures}"
