"""Disturbances, on a machine whose timings are scripted."""

import math
from unittest.mock import Mock

import pytest

from autosched.measure.noise import NoiseMonitor
from autosched.measure.runner import LocalRunner
from autosched.measure.trial import Incumbent
from autosched.records.record import MeasureResult

QUIET, DISTURBED = 1.0, 2.0


def final(*timings):
    """A candidate's seconds, and how many of its (seconds, slowdown) were used. The best takes 1 s when undisturbed."""
    runner, script = LocalRunner(), iter([(1.5, QUIET)] * 8 + list(timings))

    def trial(*_):
        seconds, slowdown = next(script)
        return MeasureResult((seconds,)), slowdown

    runner._trial = trial
    results = dict(runner.run([Mock()] * 9, Incumbent(Mock(), 1.0), math.inf))
    assert len(results) == 9
    return results[8].seconds, len(timings) - len(list(script))


@pytest.mark.parametrize(
    ("timings", "seconds", "used"),
    [
        pytest.param([(0.9, QUIET), (5, QUIET)], 0.9, 1, id="an undisturbed win stands"),
        pytest.param(
            [(0.7, DISTURBED), (0.7, DISTURBED), (1.2, QUIET)], 1.2, 3, id="one that needs a disturbance does not"
        ),
        pytest.param([(0.7, DISTURBED)] * 9, 1.001, 4, id="not even if the disturbance lasts"),
        pytest.param([(0.4, DISTURBED), (5, QUIET)], 0.4, 1, id="one that beats the best's usual time does"),
        pytest.param([(1.2, DISTURBED), (0.9, QUIET)], 0.9, 2, id="a disturbed candidate gets a second chance"),
        pytest.param([(1.2, DISTURBED)] * 9, 1.2, 2, id="but no third"),
        pytest.param([(3, DISTURBED)] * 9, 3, 1, id="and a slow one none"),
    ],
)
def test_a_disturbance_makes_no_winner(timings, seconds, used):
    assert final(*timings) == (pytest.approx(seconds), used)


@pytest.mark.parametrize(("task", "seconds"), [("first", 1.001), ("second", 0.7)])
def test_a_spell_that_covers_a_whole_round_is_known_by_the_tasks_own_earlier_rounds(task, seconds):
    runner = LocalRunner()

    def last_of_a_round(key, timing, slowdown):
        runner._trial = lambda *_: (MeasureResult((timing,)), slowdown)
        candidates = [Mock(**{"input.task.key": key})] * (8 if timing > 1 else 1)
        return list(runner.run(candidates, Incumbent(Mock(), 1.0), math.inf))[-1][1].seconds

    last_of_a_round("first", 1.5, QUIET)
    last_of_a_round("another", 1.5, DISTURBED)
    assert last_of_a_round(task, 0.7, DISTURBED) == pytest.approx(seconds)


@pytest.mark.parametrize(("method", "news"), [("watch", (0.45,)), ("new_best", (MeasureResult((0.45,), drift=0.5),))])
def test_a_new_best_does_not_make_the_usual_speed_look_disturbed(method, news):
    monitor = NoiseMonitor()
    monitor.watch(1.0)
    for _ in range(8):  # beside a best schedule that was recorded during a disturbance
        monitor.timings_wanted(MeasureResult((1.5,)), 1.0, 0.5)
    getattr(monitor, method)(*news)
    assert monitor.timings_wanted(MeasureResult((0.9,)), 1.0, QUIET) == 1
