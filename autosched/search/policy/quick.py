"""A task's schedules in a few hundredths of a second, for a network that is compiled without records."""

from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Attach
from autosched.search.policy.default import default_evolution
from autosched.search.policy.population import Population
from autosched.search.space.derivation import derive_variant
from autosched.target import Setting
from autosched.task import DIRECT, PAIRED, Task

_SAMPLE, _GENERATION = 192, 128
_SKETCHES = 5
_CLOSE = 1.15
_MOST_GENERATIONS = 6
_LEAST_EFFORT_TO_PAIR = 12


def quick_search(task: Task, setting: Setting, effort: float) -> dict[Sketch, Population]:
    """Samples few sketches, and evolves the best for a generation. `effort` buys more, counted in stages rated.

    Paired products gain least for the effort, so only those of the leading variant are tried, and only if it suffices.
    """
    evolution, found = default_evolution(setting), dict[Sketch, Population]()
    names = task.safe_variants(setting.hardware)

    def sample(sketches: list[Sketch]) -> None:
        found.update({sketch: evolution.sample(sketch, _SAMPLE) for sketch in sketches})

    def leaders() -> list[Sketch]:
        first, *others = sorted(found, key=lambda sketch: found[sketch].best)
        return [first, *(each for each in others[:1] if found[each].best < _CLOSE * found[first].best)]

    def evolve(sketch: Sketch) -> None:
        found[sketch] = evolution.evolve(sketch, found[sketch], _GENERATION, 1)

    extremes = {name: _extremes(task, name, setting) for name in names if not name.endswith(PAIRED)}
    sample([own[-1] for own in extremes.values()])
    sample(extremes[leaders()[0].variant][:-1])
    evolve(leaders()[0])
    paired = f"{leaders()[0].variant}_{PAIRED}".removeprefix(f"{DIRECT}_")
    if paired in names and effort >= _LEAST_EFFORT_TO_PAIR:
        sample(sketches := _extremes(task, paired, setting))
        effort -= sum(len(each.analyses) for each in sketches)
    for _ in range(_MOST_GENERATIONS):
        for sketch in leaders():
            if (effort := effort - len(sketch.analyses)) >= 0:
                evolve(sketch)
    return found


def _extremes(task: Task, variant: str, setting: Setting) -> list[Sketch]:
    """The likeliest sketch; and of those that follow with the same stages, the least fused."""
    first, *others = derive_variant(task, variant, setting.hardware, _SKETCHES)
    alike = [first, *(each for each in others if each.skeleton.definition == first.skeleton.definition)]
    return list(dict.fromkeys([first, min(alike, key=lambda x: sum(isinstance(step, Attach) for step in x.steps))]))
