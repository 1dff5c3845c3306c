"""Which task gets the next round, and how many trials. A strategy gives None when no task wants any."""

from collections.abc import Sequence

from autosched.tuning.budget import Budget
from autosched.tuning.gradient import Gradient
from autosched.tuning.task_state import TaskState

# What searching adds to every trial, whatever its task; it also keeps a record without a cost from looking free.
_SEARCH_S_PER_TRIAL = 0.02


def round_robin(states: Sequence[TaskState], budget: Budget) -> tuple[int, int] | None:
    active = [index for index, state in enumerate(states) if not state.status]
    if not active:
        return None
    chosen = min(active, key=lambda index: (states[index].rounds, len(states[index].history)))
    waiting = sum(states[index].rounds == states[chosen].rounds for index in active)
    return chosen, int(min(budget.round_size(len(active)), budget.even_share(waiting)))


def steepest(gradient: Gradient, states: Sequence[TaskState], budget: Budget) -> tuple[int, int] | None:
    active = [index for index, state in enumerate(states) if not state.status]
    if not active:
        return None
    size = budget.round_size(len(active))
    gains = gradient.gains([state.progress for state in states], size)
    if budget.bound_by_time:
        gains = [gain / (state.history.trial_s + _SEARCH_S_PER_TRIAL) for gain, state in zip(gains, states)]
    if len(active) > 1 and budget.affords_a_round_each(len(active)):
        first_round = budget.round_size(len(active), small=True)
        if untried := [i for i in active if not states[i].rounds and len(states[i].history) <= first_round]:
            active, size = untried, first_round
    return max(active, key=lambda index: (gains[index], -len(states[index].history))), size
