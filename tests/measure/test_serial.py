"""Bad moments, on a machine whose timings are scripted."""

import math
from unittest.mock import Mock

import pytest

from autosched.measure.noise import NoiseMonitor
from autosched.measure.runner import LocalRunner
from autosched.measure.trial import Incumbent
from autosched.records.record import MeasureResult

GOOD, BAD = 1.0, 2.0


def final(*timings):
    """A candidate's seconds, and how many of its (seconds, pace) were used. The best takes 1 s in good moments."""
    runner, script = LocalRunner(), iter([(1.5, GOOD)] * 8 + list(timings))

    def trial(*_):
        seconds, pace = next(script)
        return MeasureResult((seconds,)), pace

    runner._trial = trial
    results = dict(runner.run([Mock()] * 9, Incumbent(Mock(), 1.0), math.inf))
    assert len(results) == 9
    return results[8].seconds, len(timings) - len(list(script))


@pytest.mark.parametrize(
    ("timings", "seconds", "used"),
    [
        pytest.param([(0.9, GOOD), (5, GOOD)], 0.9, 1, id="a win in a good moment stands"),
        pytest.param([(0.7, BAD), (0.7, BAD), (1.2, GOOD)], 1.2, 3, id="one that needs a bad moment does not"),
        pytest.param([(0.7, BAD)] * 9, 1.001, 4, id="not even if no good moment comes"),
        pytest.param([(0.4, BAD), (5, GOOD)], 0.4, 1, id="one that beats the best's good time does"),
        pytest.param([(1.2, BAD), (0.9, GOOD)], 0.9, 2, id="a disturbed candidate gets a second chance"),
        pytest.param([(1.2, BAD)] * 9, 1.2, 2, id="but no third"),
        pytest.param([(3, BAD)] * 9, 3, 1, id="and a slow one none"),
    ],
)
def test_a_bad_moment_makes_no_winner(timings, seconds, used):
    assert final(*timings) == (pytest.approx(seconds), used)


@pytest.mark.parametrize(
    ("method", "news"),
    [("turn_to", ("another", 1.0)), ("turn_to", ("task", 0.45)), ("follow", (MeasureResult((0.45,), drift=0.5),))],
)
def test_neither_another_task_nor_a_new_best_makes_an_ordinary_moment_look_bad(method, news):
    moments = NoiseMonitor()
    moments.turn_to("task", 1.0)
    for _ in range(8):  # beside a best schedule that was recorded in a bad moment
        moments.timings_wanted(MeasureResult((1.5,)), 1.0, 0.5)
    getattr(moments, method)(*news)
    assert moments.timings_wanted(MeasureResult((0.9,)), 1.0, GOOD) == 1
