"""Watch the memory of a tuner and of its children over a long run."""

import contextlib
from pathlib import Path
from typing import Any

import psutil

from benchmarks.robustness.tuner import Tuner

_PARTS = 10


def watch(model: str, records: Path, trials: int) -> dict[str, Any]:
    """The largest resident MiB in each tenth of the trials: of the tuner, and of its children together."""
    peaks = {"tuner_mib": [0] * _PARTS, "children_mib": [0] * _PARTS}
    records.unlink(missing_ok=True)
    with Tuner(model, records, num_measure_trials=trials, seed=0) as tuner:
        while tuner.runs_for(0.5):
            part = min(len(tuner.recorded) * _PARTS // trials, _PARTS - 1)
            with contextlib.suppress(psutil.NoSuchProcess):
                for sizes, group in zip(peaks.values(), ([tuner.process], tuner.children())):
                    sizes[part] = max(sizes[part], sum(each.memory_info().rss for each in group) >> 20)
        summary = tuner.finished()
    return {key: summary[key] for key in ("trials", "elapsed_s", "failures")} | peaks
