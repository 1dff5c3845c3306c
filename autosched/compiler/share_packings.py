"""Schedules under which buckets, and the sizes of an open network, share their weights.

One layer is a task of its own in each, and the fastest schedules of these may pack its weights differently. Of the
packings that they propose, the one that slows them down least is taken for all.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from autosched.backends.backend import backend_of
from autosched.compiler.weights import Fingerprints
from autosched.errors import AutoschedError
from autosched.graph.plan import ExecutionPlan
from autosched.records.record import Record
from autosched.schedule.analysis import analyses
from autosched.schedule.schedule import Schedule
from autosched.search.policy.transfer import as_wide_as
from autosched.target import Hardware
from autosched.task import Task

_WORTH_SHARING = 1 << 15  # bytes of one constant
_MOST_OPTIONS = 64  # of one task and variant are looked at, the fastest first
_MOST_PROPOSED = 16  # of a task's best, whose packings are considered for all
_BORROWED = 1.25  # the slowdown that is assumed of another task's schedule, over this task's best of the same variant
_UNSHARED = 100.0

_SharingTasks = dict[Task, frozenset[int]]
"""Tasks that read the same large constants, and which of their arguments those are."""


class Option(NamedTuple):
    slowdown: float
    schedule: Schedule


def of_records(task: Task, records: Sequence[Record]) -> Iterator[Option]:
    """`records` are usable ones, the best first."""
    trials = [res.seconds for _, res in records[:2] if not res.settled]
    for inp, res in records:
        try:
            yield Option(1 if res.settled else res.seconds / trials[0], inp.for_task(task).state)
        except AutoschedError:
            continue


def best_of_each_variant(options: Iterable[Option]) -> list[Option]:
    kept, counts = [], Counter[str]()
    for each in options:
        counts[each.schedule.variant] += 1
        kept += [each] * (counts[each.schedule.variant] <= _MOST_OPTIONS)
    return kept


def sharing_tasks(plans: Sequence[ExecutionPlan], fingerprint: Fingerprints) -> list[_SharingTasks]:
    firsts: dict[Task, dict[int, bytes]] = {}
    for call in (call for plan in plans for call in plan.calls if call.task not in firsts):
        large = [(n, arg) for n, arg in enumerate(call.args) if isinstance(arg, np.ndarray)]
        firsts[call.task] = {n: fingerprint(arg) for n, arg in large if arg.nbytes >= _WORTH_SHARING}
    readers = Counter(name for names in firsts.values() for name in set(names.values()))
    groups: dict[frozenset[bytes], _SharingTasks] = {}
    for task, names in firsts.items():
        if shared := {n: name for n, name in names.items() if readers[name] > 1}:
            groups.setdefault(frozenset(shared.values()), {})[task] = frozenset(shared)
    return [group for group in groups.values() if len(group) > 1]


def common_packing(
    group: _SharingTasks, options: dict[Task, list[Option]], measured: Collection[Task], hardware: Hardware
) -> dict[Task, Schedule]:
    @cache
    def packing(schedule: Schedule) -> frozenset[str] | None:
        try:
            packings = backend_of(hardware).lower(schedule.state(), hardware, None).packings
        except AutoschedError:  # another task's steps need not apply
            return None
        return frozenset(each.key for each in packings if group[schedule.task] & set(each.sources))

    def own(task: Task) -> Schedule:
        return next(each.schedule for each in options[task] if packing(each.schedule) is not None)

    @cache
    def streams(task: Task) -> bool:
        return any(each.streams_weights for each in analyses(own(task).state().definition).values())

    def cost(choice: dict[Task, Option]) -> float:
        """A task that streams its weights waits for memory under any packing."""
        return sum(1 if streams(task) and x.slowdown < _UNSHARED else x.slowdown for task, x in choice.items())

    def matching(task: Task, proposal: Schedule) -> Option:
        alike = [each for each in options[task] if each.schedule.variant == proposal.variant]
        least = alike[0].slowdown if alike else _BORROWED
        borrowed = Option(least * _BORROWED, Schedule(task, proposal.variant, proposal.steps))
        if hardware.gpu:  # Its tile sizes have no part in a packing, and another task's blocks may not fit.
            return next((x for x in alike if packing(x.schedule) == packing(proposal)), Option(_UNSHARED, own(task)))
        near = itertools.takewhile(lambda each: each.slowdown < least * _BORROWED**2, alike)
        # One row and many have no use for each other's tiles, or for their split among threads.
        for each in itertools.chain(near, [borrowed, *alike] if streams(task) == streams(proposal.task) else []):
            if packing(each.schedule) == packing(proposal):
                return each
        with suppress(AutoschedError):  # Its loops differ from the other's, as with one row against many.
            slowdown, changed = as_wide_as(own(task), proposal, hardware)
            if packing(changed) == packing(proposal):
                return Option(slowdown * _BORROWED, changed)
        last = (each for each in (*alike, borrowed) if packing(each.schedule) == packing(proposal))
        return next(last, Option(_UNSHARED, own(task)))

    proposers = [task for task in group if task in measured] or group
    close = (each for task in proposers for each in options[task][:_MOST_PROPOSED] if each.slowdown < _BORROWED)
    proposals = {packing(each.schedule): each.schedule for each in reversed(list(close))}
    proposals |= {packing(own(task)): own(task) for task in proposers}
    proposals.pop(None, None)
    choices = [{task: matching(task, proposal) for task in group} for proposal in proposals.values()]
    best = min(choices, key=cost)
    return {task: option.schedule for task, option in best.items()}
