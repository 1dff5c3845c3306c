"""Tune while the tuner's children are killed and stopped at random, and compare with a quiet run."""

import contextlib
import functools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

import autosched
from autosched.runtime.network import made_up_inputs
from benchmarks.robustness.tuner import Tuner, model_of, trials_in
from benchmarks.search.retime import side_by_side, timer


def tune(
    model: str, records: Path, interval: float | None, seed: int, *, patient: bool = False, **limits: float
) -> dict[str, Any]:
    """One child is hit about every `interval` seconds, or none.

    If `patient`, a blow waits for a trial since the last: on a busy machine, children may start slower than they fall.
    """
    rng, blows, trials = random.Random(seed), 0, -1
    records.unlink(missing_ok=True)
    with Tuner(model, records, seed=seed, **limits) as tuner:
        while tuner.runs_for(rng.uniform(0.5, 1.5) * (interval or 2)):
            if (children := tuner.children()) and interval and not (patient and len(tuner.recorded) == trials):
                trials = len(tuner.recorded)
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim = rng.choice(children)
                    rng.choice([victim.kill, victim.terminate, victim.suspend])()
                    blows += 1
        summary = tuner.finished()
    return {key: summary[key] for key in ("trials", "failures", "lost_workers")} | {
        "blows": blows,
        "lost_records": len(set(tuner.recorded) - set(trials_in(records))),
        "leftovers": tuner.leftovers(),
    }


def latencies(model: str, records: Sequence[Path]) -> list[float]:
    """Of the network under each file's records. They take turns."""
    networks = [autosched.compile(model_of(model), records=each, strict=True) for each in records]
    inputs = made_up_inputs(networks[0])
    timers = {str(n): timer(functools.partial(network.run, inputs)) for n, network in enumerate(networks)}
    return list(side_by_side(timers, rounds=200, duration_s=0.02).values())
