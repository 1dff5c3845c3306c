"""A short search on each generated task, wide at first and then as narrow as a real one."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import numpy as np

from autosched import LocalBuilder, LocalRunner, RecordToFile, SearchTask, SketchPolicy, XGBModel
from autosched.backends.backend import CPU
from autosched.measure.measurer import Measurer
from autosched.progress.text import latency
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.search.model.prior import prior
from autosched.search.policy.evolution import Evolution
from autosched.target import Setting
from benchmarks.prior import store
from benchmarks.prior.tasks import tasks_at
from cost_model import Batch

_ROUNDS = ((14, 0.25), (12, 0.03))
"""Trials, and the noise on the predictions that choose them. A model must also see what it would never pick."""
_LONG_ROUNDS = ((32, 0.25), (24, 0.1), (24, 0.0))
_LONG_EVERY = 12
"""Recall among the top 30 needs some tasks with many more trials than that."""
_UNGUIDED_SHARE = 0.4


class _Blurred(XGBModel):
    noise = 0.0

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self._rng = np.random.default_rng(seed)

    def predict(self, batch: Batch, task_key: str | None = None) -> np.ndarray:
        return super().predict(batch, task_key) * self._rng.lognormal(0, self.noise, batch.programs)


def collect(folder: Path, seconds: float, families: Collection[str] = ()) -> None:
    """Goes on from the last draw in `folder`, and starts no task after `seconds`."""
    store.pack(folder)
    first, started, trials = store.next_index(folder), time.monotonic(), 0
    measurer = Measurer(LocalBuilder(timeout=5), LocalRunner(timeout=5), [RecordToFile(store.journal(folder))])
    try:
        with measurer, closing(_Blurred(first)) as model:
            for index in itertools.takewhile(lambda _: time.monotonic() < started + seconds, itertools.count(first)):
                for task in tasks_at(index, families):
                    began = time.monotonic()
                    results = _search(task, index, model, measurer)
                    trials += len(results)
                    print(f"{_describe(task, results)} in {time.monotonic() - began:.1f} s", flush=True)
    finally:
        store.pack(folder)
    parts = ", ".join(f"{name} {spent:.0f} s" for name, spent in measurer.stopwatch.seconds.items())
    print(f"{trials} trials in {time.monotonic() - started:.0f} s ({parts}).")


def _search(task: SearchTask, index: int, model: _Blurred, measurer: Measurer) -> list[MeasureResult]:
    policy, results = SketchPolicy(task, model, seed=index, verbose=0), []
    for count, model.noise in _ROUNDS if index % _LONG_EVERY else _LONG_ROUNDS:
        schedules = policy.propose(count)
        if not results:
            schedules += _unguided(policy, round(count * _UNGUIDED_SHARE), np.random.default_rng(index))
        hardware = task.target.hardware
        inputs = [MeasureInput(task.task, hardware, each, task.weight_bytes) for each in dict.fromkeys(schedules)]
        if inputs:
            results += (measured := measurer.measure(policy, inputs))
            policy.observe(inputs, measured)
    return results


def _unguided(policy: SketchPolicy, count: int, rng: np.random.Generator) -> list[Schedule]:
    """Schedules from the better half of a random sample: the worst take long, and are easy to predict."""
    setting = Setting(policy.task.target.hardware, policy.task.weight_bytes)
    evolution, sketches, schedules = Evolution(setting, prior(CPU).predict, rng), policy.generate_sketches(), []
    for n, wanted in Counter(rng.integers(len(sketches), size=count).tolist()).items():
        rows = evolution.sample(sketches[n], 16 * wanted).rows
        schedules += map(sketches[n].schedule, rng.permutation(rows[: len(rows) // 2 + 1])[:wanted])
    return schedules


def _describe(task: SearchTask, results: list[MeasureResult]) -> str:
    hardware, best = task.target.hardware, min(res.seconds for res in results)
    failures = Counter(res.error_no.cause for res in results if res.error_no)
    return (
        f"{task.desc:<27} {hardware.isa:>6} ×{hardware.num_cores} {task.weight_bytes >> 20:>4} MB "
        f"{latency(best):>9} {task.compute_dag.flop_ct / best / 1e9:>4.0f} GFLOPS, "
        f"first {results[0].seconds / best:.2f}×, {len(results)} trials"
        + "".join(f", {number} FAILED by {cause}" for cause, number in failures.items())
    )
