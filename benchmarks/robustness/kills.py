"""Kill or interrupt the tuner itself at a random moment, and resume."""

import random
import signal
import time
from pathlib import Path
from typing import Any

from benchmarks.robustness.tuner import Tuner, trials_in


def kill_once(model: str, records: Path, rng: random.Random, interrupt: signal.Signals | None = None) -> dict[str, Any]:
    """One kill in four comes as it starts and resumes; the others within two seconds of its first new trial."""
    before = trials_in(records)
    with Tuner(model, records, num_measure_trials=10**6) as tuner:
        if rng.random() < 0.75:
            while not tuner.recorded and tuner.runs_for(0.01):
                pass
        if not tuner.runs_for(rng.uniform(0, 2)):
            tuner.finished()
            raise RuntimeError(f"{model} has nothing left to tune. Take a larger model.")
        tuner.children()
        sent = time.monotonic()
        if interrupt:
            tuner.process.send_signal(interrupt)
            tuner.runs_for(60)
    ended_s = time.monotonic() - sent
    after = trials_in(records)
    return {
        "reported": len(tuner.recorded),
        "lost_records": len({*before, *tuner.recorded} - set(after)),
        "measured_again": len(after) - len(set(after)),
        "leftovers": tuner.leftovers(),
        "ended_s": round(ended_s, 2),
    }
