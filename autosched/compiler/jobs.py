"""The work on tasks that share weights, or on a single one: choosing their schedules, and building them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from autosched.backends.build import compile_schedule
from autosched.compiler.share_packings import Option, common_packing
from autosched.process.collector import collector_paused
from autosched.runtime.module import Module
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import Step
from autosched.schedule.steps import Tile
from autosched.search.policy.default import successive_halving
from autosched.search.policy.population import Population
from autosched.search.policy.quick import quick_search
from autosched.target import Setting
from autosched.target.dots import needing_only
from autosched.task import Task

_MOST_OPTIONS = 12


@dataclass(frozen=True)
class Request:
    task: Task
    setting: Setting
    options: Sequence[Option]
    """The best first. Without any, they are searched for with `effort`."""
    effort: float
    is_measured: bool
    shared: frozenset[int]
    """The positions of the constants that the others read too."""
    alignments: Mapping[str, int]


class Built(NamedTuple):
    """Without its task, which would be slow to send back."""

    variant: str
    steps: tuple[Step, ...]
    module: Module


@collector_paused()
def run(requests: Sequence[Request]) -> list[Built]:
    hardware = requests[0].setting.hardware
    most = _MOST_OPTIONS if requests[1:] else 1
    options = {each.task: list(each.options or islice(options_of(_search(each)), most)) for each in requests}
    chosen = {task: own[0].schedule for task, own in options.items()}
    if requests[1:]:
        measured = [each.task for each in requests if each.is_measured]
        chosen = common_packing({each.task: each.shared for each in requests}, options, measured, hardware)

    def built(schedule: Schedule, alignments: Mapping[str, int]) -> Built:
        module = compile_schedule(schedule, needing_only(hardware, schedule.instructions), None, alignments)
        return Built(schedule.variant, schedule.steps, module)

    return [built(chosen[each.task], each.alignments) for each in requests]


def _search(request: Request) -> dict[Sketch, Population]:
    """Few of a GPU's candidates fit it, so there no search is quick."""
    task, setting = request.task, request.setting
    return successive_halving(task, setting) if setting.hardware.gpu else quick_search(task, setting, request.effort)


def options_of(found: Mapping[Sketch, Population]) -> Iterator[Option]:
    """The best first. Of a sketch's rows that are as wide along their vectors, and so pack alike, only the best."""
    rows = []
    for sketch, population in found.items():
        columns = [
            where.stop - 1
            for step, where in sketch.holes
            if isinstance(step, Tile)
            and step.axis == sketch.skeleton.plan(step.stage).vector
            and any(access.packed for access in sketch.analyses[step.stage].reads)
        ]
        firsts = {row[columns].tobytes(): n for n, row in reversed(list(enumerate(population.rows)))}
        rows += [(population.seconds[n], sketch, population.rows[n]) for n in firsts.values()]
    rows.sort(key=lambda each: each[0])
    return (Option(float(seconds / rows[0][0]), sketch.schedule(row)) for seconds, sketch, row in rows)
