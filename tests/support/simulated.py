"""The real search on a made-up machine, whose times are a fixed function of the schedule."""

import zlib

from autosched import TaskScheduler, TuningOptions
from autosched.records.record import ErrorNo, MeasureResult
from support.scripted import NoBuilder


class SimulatedRunner:
    """One schedule in sixteen fails."""

    def __init__(self):
        self.trials = []

    def start(self):
        pass

    close = start

    def accept(self, hardware):
        pass

    def run(self, candidates, best, deadline):
        for index, candidate in enumerate(candidates):
            task, state = candidate.input.task, candidate.input.state_json
            self.trials.append((task.key, state))
            luck = zlib.crc32(state.encode()) / 2**32
            seconds = task.definition.flop_ct * 2e-11 * (1 + luck)
            yield index, MeasureResult((seconds,)) if luck < 15 / 16 else MeasureResult((), ErrorNo.RUN_TIMEOUT)


def candidates(tasks, trials, seed, policy="default", strategy="gradient"):
    """All that a tuning run measures, in order."""
    runner = SimulatedRunner()
    options = TuningOptions(trials, verbose=0, builder=NoBuilder(), runner=runner, seed=seed)
    TaskScheduler(tasks, strategy=strategy).tune(options, policy)
    return runner.trials
