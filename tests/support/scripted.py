"""Stand-ins for searching, building and timing, with which the task scheduler's choices can be seen exactly."""

import time

from autosched import LocalBuilder, SearchTask, TaskScheduler, TuningOptions
from autosched.measure.trial import Candidate
from autosched.records.record import ErrorNo, MeasureResult
from autosched.search.policy.history import History
from support.records import product, tiled
from support.targets import pinned


def search_task(*shape, cores=1, **options):
    return SearchTask.of(
        product(*shape, **options), pinned(f"llvm -mcpu=x86-64-v3 -mtriple=x86_64-linux-gnu -num-cores={cores}")
    )


def number_of(schedule):
    """0 for a task's first schedule, 1 for its second, and so on."""
    return schedule.steps[0].sizes[0] - 1


class CountingPolicy:
    def __init__(self, task, space=10**6):
        self.task, self.space, self.observed, self.log_files = task, space, set(), []
        self.history = History()

    def propose(self, count):
        fresh = [n for n in range(min(self.space, len(self.observed) + count)) if n not in self.observed]
        return [tiled(self.task.task, n + 1) for n in fresh[:count]]

    def observe(self, inputs, results):
        numbers = {number_of(inp.state) for inp in inputs}
        assert not numbers & self.observed
        self.observed |= numbers


class NoBuilder(LocalBuilder):
    def start(self):
        pass

    def build(self, inputs, deadline):
        return [Candidate(inp, None, 0.0) for inp in inputs]


class ScriptedRunner:
    """`latency(task, number)` gives a schedule's seconds, or None for a failure."""

    def __init__(self, latency, pause=0.0):
        self.latency, self.pause = latency, pause
        self.rounds, self.trials, self.incumbents, self.closed = [], [], [], False

    def start(self):
        self.closed = False

    def accept(self, hardware):
        pass

    def run(self, candidates, best, deadline):
        self.rounds.append((candidates[0].input.task, len(candidates)))
        self.incumbents.append(best and best.seconds)
        for index, candidate in enumerate(candidates):
            time.sleep(self.pause)
            if time.monotonic() >= deadline:
                return
            task, number = candidate.input.task, number_of(candidate.input.state)
            seconds = self.latency(task, number)
            self.trials.append((task, number))
            yield index, MeasureResult((seconds,)) if seconds else MeasureResult((), ErrorNo.RUNTIME, "it is noexec")

    def close(self):
        self.closed = True


def improving(task, number):
    return task.definition.flop_ct * 1e-9 * (1 + 1 / (number + 1))


def tune(tuner, trials=None, latency=improving, *, spaces=None, policies=None, patience=None, pause=0.0, **options):
    """The summary and the runner. `tuner` is a scheduler, or a list of tasks."""
    tuner = tuner if isinstance(tuner, TaskScheduler) else TaskScheduler(tuner)
    runner = ScriptedRunner(latency, pause)
    policies = policies or [CountingPolicy(task, n) for task, n in zip(tuner.tasks, spaces or [10**6] * 1000)]
    limits = TuningOptions(trials, **{"verbose": 0, "builder": NoBuilder(), "runner": runner, **options})
    return tuner.tune(limits, policies, per_task_early_stopping=patience), runner
