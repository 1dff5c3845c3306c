"""The work on tasks that share weights, or on a single one: choosing their schedules, and building them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from autosched.backends.build import compile_schedule
from autosched.compiler.share_packings import Option, common_packing
from autosched.errors import ScheduleError
from autosched.process.collector import collector_paused
from autosched.runtime.module import Module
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
    offers = {each.task: _offers(each) for each in requests}
    options = {each.task: list(islice(offers[each.task], len(each.options) or most)) for each in requests}
    chosen = {task: own[0].schedule for task, own in options.items()}
    if requests[1:]:
        measured = [each.task for each in requests if each.is_measured]
        chosen = common_packing({each.task: each.shared for each in requests}, options, measured, hardware)

    def built(request: Request) -> Built:
        """The estimate only guesses at the length of a schedule's code, so the emitter may refuse its favourite."""
        others = (each.schedule for each in chain(options[request.task], offers[request.task]))
        for schedule in chain([chosen[request.task]], others):
            try:
                needed = needing_only(hardware, schedule.instructions)
                module = compile_schedule(schedule, needed, None, request.alignments)
                return Built(schedule.variant, schedule.steps, module)
            except ScheduleError as error:
                refusal = error
        raise refusal

    return list(map(built, requests))


def _offers(request: Request) -> Iterator[Option]:
    yield from request.options
    if not request.is_measured:
        yield from options_of(_search(request))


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
