"""One tuning run, in a fresh process so that it inherits no cache, and the file that keeps its outcome."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import autosched
from autosched.records.record import MeasureInput, MeasureResult
from autosched.search.policy import default
from benchmarks.engines import Engine
from benchmarks.search.subjects import subject
from benchmarks.search.variants import variant

VERSION = 1

Outcome = dict[str, Any]
"""`trials`, `seconds`, and the `curve`: [trials, seconds, latency] at every improvement."""


class OutOfTime(Exception):
    """The benchmark was asked to stop by now."""


@dataclass(frozen=True)
class Run:
    subject: str
    threads: int
    variant: str
    seed: int
    seconds: float | None = None
    trials: int | None = None

    @property
    def budget(self) -> str:
        return f"{self.trials}-trials" if self.trials else f"{self.seconds:g}s"

    def __str__(self) -> str:
        return f"{self.subject}.{self.threads}.{self.variant}.{self.budget}.{self.seed}"


class Store:
    """A run's outcome is written once it is complete, so a benchmark that is killed loses only one run."""

    def __init__(self, folder: Path, stop_after: float = math.inf) -> None:
        self.folder, self._deadline = folder, time.monotonic() + stop_after
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    def file(self, run: Run, kind: str) -> Path:
        return self.folder / "runs" / f"{run}.{kind}"

    def records(self, run: Run) -> Path:
        return self.file(run, "records.json")

    def read(self, path: Path) -> Any:
        """What was written, or None if it is yet to be made and there is still time for that."""
        if path.exists():
            return json.loads(path.read_text())
        if time.monotonic() > self._deadline:
            raise OutOfTime
        return None

    def write(self, path: Path, content: dict[str, Any]) -> None:
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps({"version": VERSION, "cpu": str(autosched.Target().hardware), **content}))
        os.replace(draft, path)

    def outcome(self, run: Run) -> Outcome:
        if (outcome := self.read(self.file(run, "json"))) is None:
            self.records(run).unlink(missing_ok=True)
            with Engine(run.threads) as engine:
                outcome = engine.call(_tune, run, self.records(run))
            self.write(self.file(run, "json"), outcome)
            print(f"{run}: {outcome['trials']} trials in {outcome['seconds']:.0f} s", flush=True)
        return outcome


class _Curve:
    def __init__(self, tasks: Sequence[autosched.SearchTask], weights: Sequence[int]) -> None:
        self._weights = {task.workload_key: weight for task, weight in zip(tasks, weights)}
        self._best: dict[str, float] = {}
        self._trials, self._started = 0, time.monotonic()
        self.points: list[tuple[int, float, float]] = []

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        for inp, res in zip(inputs, results):
            self._trials += 1
            if res.seconds < self._best.get(inp.task.key, math.inf):
                self._best[inp.task.key] = res.seconds
                if len(self._best) == len(self._weights):
                    latency = sum(weight * self._best[key] for key, weight in self._weights.items())
                    self.points.append((self._trials, time.monotonic() - self._started, latency))


def _tune(run: Run, records: Path) -> Outcome:
    (tasks, weights), way = subject(run.subject, run.threads).tasks(), variant(run.variant)
    # A default schedule has a fixed seed. With one task, its luck would be counted once for each of our seeds.
    with way.applied(run.seed), patch.object(default, "SEED", run.seed if len(tasks) == 1 else default.SEED):
        curve = _Curve(tasks, weights)
        options = autosched.TuningOptions(
            run.trials,
            verbose=0,
            measure_callbacks=[autosched.RecordToFile(records), curve],
            time_limit_s=run.seconds,
            seed=run.seed,
        )
        summary = autosched.TaskScheduler(tasks, weights, strategy=way.strategy).tune(options, way.policy)
    return {
        "trials": summary.trials,
        "seconds": summary.elapsed_s,
        "parts": dict(summary.seconds),
        "failures": dict(summary.failures),
        "curve": curve.points,
    }
