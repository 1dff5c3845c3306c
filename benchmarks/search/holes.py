"""Look for choices that the rules drop too early: force each in turn, and see whether the search does as well.

    python -m benchmarks.search.holes --trials 24

An alternative runs one axis of one stage in vectors, with or without copies of the operands that it would have to
gather. With no trials, the default schedules are compared.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched.backends.cpu.vector_axis import packable
from autosched.schedule.analysis import analyses
from autosched.schedule.schedule import Schedule
from autosched.search.space.custom import SketchState
from autosched.te.evaluate import evaluate
from benchmarks.engines import relative_error
from benchmarks.search.retime import side_by_side, timer
from benchmarks.search.unusual import OPERATORS

_Rule = autosched.PreloadCustomSketchRule
_TOLERANCE = 1e-3  # Some of these amplify rounding errors.


def alternatives(task: autosched.SearchTask) -> Iterator[tuple[str, Any]]:
    """For the stage that has the most work in the default schedule."""
    stages = analyses(task.default_search.schedule().state().definition).values()
    heaviest = max(stages, key=lambda each: each.extents.prod())
    label = heaviest.buffer.label.removesuffix(".local").removesuffix(".parts")

    def forcing(axis: int, copies: bool) -> Any:
        def applies(_: Any, state: SketchState, stage: int) -> int:
            return _Rule.APPLY_AND_SKIP_REST if state.stages[stage].name == label else _Rule.PASS

        def apply(_: Any, state: SketchState, stage: int) -> SketchState:
            analysis = state._analysis(stage)
            for access in analysis.reads if copies else ():
                if access.strides[axis] not in (0, 1) and packable(analysis, access):
                    state = state.cache_read(stage, access.buffer.label, int(access.slope[:, axis].argmax()))
            return state.vectorize(stage, axis)

        return _Rule(applies, apply)

    sketch = autosched.SketchPolicy(task, init_search_callbacks=[forcing(0, False)]).generate_sketches()[0]
    own = next(each for each in sketch.analyses.values() if each.buffer.label == label)
    for n, axis in enumerate(own.axes):
        yield axis.name, forcing(n, False)
        if any(access.strides[n] not in (0, 1) and packable(own, access) for access in own.reads):
            yield f"{axis.name} with copies", forcing(n, True)


def best(task: autosched.SearchTask, rules: list[Any], trials: int) -> Schedule:
    policy = autosched.SketchPolicy(task, seed=0, init_search_callbacks=rules)
    if not trials:
        return policy.propose(2)[bool(rules)]
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records.json")
        options = autosched.TuningOptions(trials, verbose=0, measure_callbacks=[autosched.RecordToFile(records)])
        task.tune(options, policy)
        return task.apply_best(records)[0]


def compare(name: str, target: str, trials: int) -> dict[str, float]:
    """The seconds of the search's own choice, and then of each alternative."""
    task = autosched.SearchTask(func=OPERATORS[name], target=target)
    args, rng = task.compute_dag.args, np.random.default_rng(0)
    *inputs, output = (rng.standard_normal(arg.shape, np.float32) for arg in args)
    expected = evaluate(task.compute_dag, inputs)

    def call(rules: list[Any]) -> Callable[[], object]:
        kernel = autosched.build(best(task, rules, trials), args, task.target)
        kernel(*inputs, output)
        assert relative_error([output], expected) <= _TOLERANCE, f"{name} is wrong"
        return lambda: kernel(*inputs, output)

    calls = {"search": call([]), **{label: call([rule]) for label, rule in alternatives(task)}}
    return side_by_side({label: timer(each) for label, each in calls.items()}, rounds=9, duration_s=0.005)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.search.holes", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--operators", nargs="+", choices=OPERATORS, default=OPERATORS, metavar="NAME")
    parser.add_argument("--target", default="llvm -num-cores=1")
    parser.add_argument("--trials", type=int, default=24, help="for the search, and for each alternative")
    options = parser.parse_args()
    for name in options.operators:
        own = (seconds := compare(name, options.target, options.trials)).pop("search")
        speeds = ", ".join(f"{label} {own / seconds[label]:.2f}x" for label in sorted(seconds, key=seconds.__getitem__))
        print(f"{name:<24}{own * 1e6:>8.0f} µs; forced: {speeds}", flush=True)


if __name__ == "__main__":
    main()
