"""How much of a run is left, and how large its rounds should be."""

import bisect
import math
import time

from autosched.measure.trial import RemoteRunner
from autosched.tuning.options import TuningOptions

# Below the first, searching takes longer than measuring; above the second, the model learns too seldom.
SMALLEST_ROUND, LARGEST_ROUND = 8, 32
# Trials of each machine in a round. A fleet stands still between rounds.
_FEWEST_PER_MACHINE, _MOST_PER_MACHINE = 4, 16
_ROUNDS_PER_TASK, _FEWEST_ROUNDS = 3, 6
# The time of a trial that is assumed at first, and how many trials that guess counts for.
_GUESSED_TRIAL_S, _GUESS_WEIGHT = 0.08, 50
# With no limit, a run ends once its latest trials, a third of all but no fewer than these, have gained this little.
_PLATEAU_TRIALS, _PLATEAU_TRIALS_PER_TASK, _PLATEAU_GAIN = 100, 20, 0.01
_RESUMING_SHARE = 0.25


class Budget:
    """The clock starts when the budget is made."""

    def __init__(self, options: TuningOptions, tasks: int) -> None:
        self._started = time.monotonic()
        self.deadline = math.inf if options.time_limit_s is None else self._started + options.time_limit_s
        self.spent = 0
        self._fleet = options.runner if isinstance(options.runner, RemoteRunner) else None
        self._round = options.num_measures_per_round
        self._trials = math.inf if options.num_measure_trials is None else options.num_measure_trials
        self._patience = options.early_stopping
        open_ended = self._trials == self.deadline == math.inf and self._patience is None
        self._plateau_trials = max(_PLATEAU_TRIALS, _PLATEAU_TRIALS_PER_TASK * tasks) if open_ended else math.inf
        self._improvements: list[tuple[int, float]] = []
        """The trials spent, and the objective that they had reached."""

    def note(self, objective: float) -> None:
        if objective < (self._improvements[-1][1] if self._improvements else math.inf):
            self._improvements.append((self.spent, objective))

    def resuming_s(self, tasks: int) -> float:
        """The time for replaying one task's records, when so many tasks are left."""
        return (self._started + _RESUMING_SHARE * (self.deadline - self._started) - time.monotonic()) / tasks

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def limit_reached(self) -> str:
        if self._improvements and self.spent - self._improvements[-1][0] >= (self._patience or math.inf):
            return "early stopping"
        if self._is_on_plateau:
            return "the end of its gains"
        if self.spent >= self._trials:
            return "the trial limit"
        return "the time limit" if time.monotonic() >= self.deadline else ""

    @property
    def _is_on_plateau(self) -> bool:
        since = self.spent - max(self._plateau_trials, self.spent / 3)
        if not (earlier := bisect.bisect(self._improvements, (since, math.inf))):
            return False
        before, now = self._improvements[earlier - 1][1], self._improvements[-1][1]
        return before - now <= _PLATEAU_GAIN * abs(now)

    @property
    def left_s(self) -> float:
        trial_s = self.elapsed_s / self.spent if self.spent >= SMALLEST_ROUND else self._trial_s
        return max(0.0, min(self.deadline - time.monotonic(), (self._trials - self.spent) * trial_s))

    @property
    def bound_by_time(self) -> bool:
        return self._expected_trials < self._trials

    def affords_a_round_each(self, tasks: int) -> bool:
        """Whether a small round for every task still leaves most trials to the tasks that matter."""
        return 3 * self.round_size(tasks, small=True) * tasks <= self._expected_trials

    def round_size(self, tasks: int, *, small: bool = False) -> int:
        fitting = self._expected_trials / max(_ROUNDS_PER_TASK * tasks, _FEWEST_ROUNDS)
        width = self._fleet.width if self._fleet else 1
        least, most = max(SMALLEST_ROUND, _FEWEST_PER_MACHINE * width), max(LARGEST_ROUND, _MOST_PER_MACHINE * width)
        size = self._round or (least if small else min(max(fitting, least), most) // width * width)
        return int(max(1, min(size, self._trials - self.spent)))

    def even_share(self, tasks: int) -> float:
        """What is left for each of `tasks`, rounded up."""
        return math.ceil((self._trials - self.spent) / tasks) if self._trials < math.inf else math.inf

    @property
    def _trial_s(self) -> float:
        return (self.elapsed_s + _GUESSED_TRIAL_S * _GUESS_WEIGHT) / (self.spent + _GUESS_WEIGHT)

    @property
    def _expected_trials(self) -> float:
        return min(self._trials, (self.deadline - self._started) / self._trial_s)
