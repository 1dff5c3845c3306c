"""The state of a tuning run as plain data: shown while it runs, and returned when it ends."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from autosched.progress import text


@dataclass(frozen=True)
class TaskSummary:
    """`trials`, `elapsed_s` and `failures` are those of this call; the latencies include resumed records.

    `initial_latency_s` is that of the first schedule that was measured, the default one. A latency is infinite until a
    trial succeeds. `status` is "" or why the task gets no more trials: "exhausted", "at peak", "converged" or
    "failing". `roofline_s` is measured only for display, and only on this machine.
    """

    desc: str
    workload_key: str
    weight: float
    flop_ct: float
    latency_s: float
    initial_latency_s: float
    trials: int
    resumed_trials: int
    elapsed_s: float
    failures: Mapping[str, int]
    status: str
    roofline_s: float | None = None


@dataclass(frozen=True)
class Summary:
    """`latency_s` is the objective: by default each task's best time, weighted and added up.

    `seconds` says where `elapsed_s` went. `stopped_by` is "" while the run goes on. `lost_workers` counts the
    child processes that had to be replaced, by their job and the cause, whether or not a trial failed for it.
    """

    latency_s: float
    initial_latency_s: float
    trials: int
    resumed_trials: int
    elapsed_s: float
    failures: Mapping[str, int]
    seconds: Mapping[str, float]
    stopped_by: str
    tasks: tuple[TaskSummary, ...]
    lost_workers: Mapping[str, int] = field(default_factory=dict)

    @property
    def trials_per_s(self) -> float:
        return self.trials / self.elapsed_s if self.elapsed_s else 0.0

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity: an unknown latency is None."""
        return asdict(self, dict_factory=lambda items: {k: None if v == math.inf else v for k, v in items})

    def __str__(self) -> str:
        return self._account(estimate=True)

    def _account(self, *, estimate: bool) -> str:
        """Whoever goes on to measure the whole network leaves the estimate out."""
        resumed = f" (and {self.resumed_trials:,} resumed)" * bool(self.resumed_trials)
        lines = [
            f"{text.counted(self.trials, 'trial')}{resumed} in {text.clock(self.elapsed_s)}, "
            f"{self.trials_per_s:.1f} a second; stopped by {self.stopped_by}.",
        ]
        if missing := sum(not math.isfinite(task.latency_s) for task in self.tasks):
            lines.append(
                f"No latency yet: {missing} of {text.counted(len(self.tasks), 'task')} had no successful trial."
            )
        elif estimate:
            lines.append(
                f"Estimated latency: {text.latency(self.latency_s)}, from {text.latency(self.initial_latency_s)}."
            )
        shares = sorted(((spent / self.elapsed_s, part) for part, spent in self.seconds.items()), reverse=True)
        if self.trials:
            lines.append(f"Time: {', '.join(f'{part} {share:.0%}' for share, part in shares if share >= 0.005)}.")
        if self.failures:
            lines.append(f"Failed trials: {text.causes(self.failures)}.")
        if self.lost_workers:
            lines.append(f"Workers replaced: {text.causes(self.lost_workers)}.")
        return "\n".join(lines)
