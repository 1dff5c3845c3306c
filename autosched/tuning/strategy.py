"""Which task gets the next round, and how many trials. A strategy gives None when no task wants any."""

from collections.abc import Sequence

from autosched.tuning.budget import Budget
from autosched.tuning.gradient import Gradient
from autosched.tuning.task_state import TaskState

# What searching adds to every trial, whatever its task; it also keeps a record without a cost from looking free.
_SEARCH_S_PER_TRIAL = 0.02


def round_robin(lanes: Sequence[TaskState], budget: Budget) -> tuple[int, int] | None:
    active = [index for index, lane in enumerate(lanes) if not lane.status]
    if not active:
        return None
    chosen = min(active, key=lambda index: (lanes[index].rounds, len(lanes[index].history)))
    waiting = sum(lanes[index].rounds == lanes[chosen].rounds for index in active)
    return chosen, int(min(budget.round_size(len(active)), budget.even_share(waiting)))


def steepest(gradient: Gradient, lanes: Sequence[TaskState], budget: Budget) -> tuple[int, int] | None:
    active = [index for index, lane in enumerate(lanes) if not lane.status]
    if not active:
        return None
    size = budget.round_size(len(active))
    gains = gradient.gains([lane.contender for lane in lanes], size)
    if budget.bound_by_time:
        gains = [gain / (lane.history.trial_s + _SEARCH_S_PER_TRIAL) for gain, lane in zip(gains, lanes)]
    if len(active) > 1 and budget.affords_a_round_each(len(active)):
        first_round = budget.round_size(len(active), small=True)
        if untried := [i for i in active if not lanes[i].rounds and len(lanes[i].history) <= first_round]:
            active, size = untried, first_round
    return max(active, key=lambda index: (gains[index], -len(lanes[index].history))), size
