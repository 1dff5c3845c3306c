"""Making a run's summary from its tasks' states."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from autosched.progress.summary import Summary, TaskSummary
from autosched.tuning.gradient import Objective
from autosched.tuning.task_state import TaskState


def summarize(
    states: Sequence[TaskState],
    objective: Objective,
    elapsed_s: float,
    seconds: Mapping[str, float],
    lost_workers: Mapping[str, int],
    stopped_by: str,
) -> Summary:
    def total(latencies: Sequence[float]) -> float:
        return objective(latencies) if all(map(math.isfinite, latencies)) else math.inf

    # No time goes to "settle", but programs may read that key.
    tasks = tuple(map(_task_summary, states))
    return Summary(
        latency_s=total([task.latency_s for task in tasks]),
        initial_latency_s=total([task.initial_latency_s for task in tasks]),
        trials=sum(task.trials for task in tasks),
        resumed_trials=sum(task.resumed_trials for task in tasks),
        elapsed_s=elapsed_s,
        failures=dict(sum((state.failures for state in states), Counter[str]())),
        seconds={"settle": 0.0, **seconds, "other": max(0.0, elapsed_s - sum(seconds.values()))},
        stopped_by=stopped_by,
        tasks=tasks,
        lost_workers=dict(lost_workers),
    )


def _task_summary(state: TaskState) -> TaskSummary:
    history = state.history
    latency, initial = history.latency, history.first_latency
    if (chosen := history.chosen) and chosen[1].settled:
        # The first schedule was timed against the best trial, so its time is scaled along with that one's.
        latency, initial = chosen[1].seconds, chosen[1].seconds * (initial / latency if history.best else 1.0)
    return TaskSummary(
        desc=state.name,
        workload_key=state.task.workload_key,
        weight=state.weight,
        flop_ct=state.task.compute_dag.flop_ct,
        latency_s=latency,
        initial_latency_s=initial,
        trials=state.trials,
        resumed_trials=len(history) - state.trials,
        elapsed_s=state.elapsed_s,
        failures=dict(state.failures),
        status=state.status,
        roofline_s=state.roofline_s,
    )
