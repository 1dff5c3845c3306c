"""The few schedules of a task that may prove the fastest inside its network."""

from collections.abc import Callable, Hashable

from autosched.measure.drift import at_latest_speed
from autosched.records.record import MeasureInput
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Parallel, Prefetch, Reorder
from autosched.search.policy.history import History

_CLOSE, _CLOSE_VARIANT = 1.15, 1.35  # variants differ most in the size of their weights and workspaces
_MOST_READ = 60


def _split(schedule: Schedule) -> Hashable:
    """What decides which thread computes what, and so whose cache holds it for the next layer."""
    shared = {step.stage for step in schedule.steps if isinstance(step, Parallel)}
    orders = [step for step in schedule.steps if isinstance(step, Reorder) and step.level == 0 and step.stage in shared]
    return *orders, *(step for step in schedule.steps if isinstance(step, Parallel))


_TRAITS: tuple[tuple[float, Callable[[Schedule], Hashable]], ...] = (
    (_CLOSE_VARIANT, lambda schedule: schedule.variant),
    (_CLOSE, lambda schedule: Sketch.of(schedule)[0].steps),
    (_CLOSE, _split),
    (_CLOSE, lambda schedule: tuple(step for step in schedule.steps if isinstance(step, Prefetch))),
    (_CLOSE, lambda schedule: schedule.steps),
)


def finalists(history: History, count: int) -> list[MeasureInput]:
    """The present choice, the fastest trial, and then the fastest that differ from those in what a trial cannot see."""
    assert history.choice and history.best
    inputs, results = zip(*history.records)
    ranked = sorted(zip(inputs, at_latest_speed(results).tolist()), key=lambda each: each[1])
    by_variant = {each[0].state_json.partition(",")[0]: each for each in reversed(ranked)}  # spares parsing all
    rivals = [(inp.for_task(inp.task), seconds) for inp, seconds in (*ranked[:_MOST_READ], *by_variant.values())]
    rivals.sort(key=lambda each: each[1])
    chosen = list({inp.state: inp for inp in (history.choice[0], history.best[0])}.values())

    def add(margin: float, trait: Callable[[Schedule], Hashable]) -> None:
        known = {trait(inp.state) for inp in chosen}
        others = (inp for inp, seconds in rivals if seconds <= margin * history.latency)
        chosen.extend([inp for inp in others if trait(inp.state) not in known][:1])

    for margin, trait in (*_TRAITS, *_TRAITS):
        if len(chosen) < count:
            add(margin, trait)
    return chosen[:count]
