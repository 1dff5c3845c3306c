import math

import pytest

from autosched import LocalRunner, Target
from autosched.records.record import MeasureInput, MeasureResult
from autosched.search.lane import Lane
from support.records import tiled
from support.scripted import CountingPolicy, search_task

TASK = search_task(64, 64, 64)
FLOPS = 2 * 64**3


def lane_of(trials, arithmetic_s, streamings=()):
    """Every trial takes a second."""
    lane = Lane(CountingPolicy(TASK), 1, None)
    for n in range(trials):
        lane.add(MeasureInput(TASK.task, TASK.target.hardware, tiled(TASK.task, n + 1)), MeasureResult((1.0,)))
    for seconds in streamings:
        lane.add_streaming(seconds)
    lane.set_peak(FLOPS / arithmetic_s)
    return lane


@pytest.mark.parametrize(
    ("trials", "arithmetic_s", "streamings", "status"),
    [
        pytest.param(50, 0.99, [], "at peak", id="bound by arithmetic"),
        pytest.param(50, 0.1, [1.3, 0.99, 1.0], "at peak", id="bound by memory"),
        pytest.param(50, 0.99, [2, 2, 2], "at peak", id="one bound is disproved"),
        pytest.param(20, 0.99, [], "", id="too few trials"),
        pytest.param(50, 0.1, [1.0, 1.0], "", id="too few timings"),
        pytest.param(50, 0.1, [1.0, 0.7, 1.0], "", id="two timings were in slow moments"),
        pytest.param(50, 1.2, [2, 2, 2], "", id="both bounds are disproved"),
    ],
)
def test_a_task_stops_at_either_bound_of_its_roofline(trials, arithmetic_s, streamings, status):
    assert lane_of(trials, arithmetic_s, streamings).status == status


def test_memory_is_timed_again_only_for_a_task_near_that_bound():
    assert lane_of(20, 0.1).wants_streaming and lane_of(20, 0.1, [0.9]).wants_streaming
    assert not any(each.wants_streaming for each in (lane_of(9, 0.1), lane_of(20, 0.1, [0.2]), lane_of(20, 0.1, [0])))


def test_any_amount_of_traffic_has_a_time():
    runner, hardware = LocalRunner(), Target("llvm -num-cores=1").hardware
    try:
        tiny, huge = runner.streaming_s(hardware, 0, 4), runner.streaming_s(hardware, 1 << 40, 1 << 38)
    finally:
        runner.close()
    assert 0 < tiny < huge < math.inf
