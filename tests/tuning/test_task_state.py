import math
from types import SimpleNamespace

import pytest

from autosched import LocalRunner, Target
from autosched.records.record import MeasureInput, MeasureResult
from autosched.tuning import lower_bound
from autosched.tuning.task_state import TaskState
from support.records import tiled
from support.scripted import CountingPolicy, search_task

TASK = search_task(64, 64, 64)
FLOPS = 2 * 64**3


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(lower_bound, "_FIRST_PAUSE_S", 0)


def state_of(trials, arithmetic_s, streamings):
    """Every trial takes a second. There is a round for each of the `streamings`, and the state takes those it wants."""
    state = TaskState(CountingPolicy(TASK), 1, None)
    for n in range(trials):
        state.add(MeasureInput(TASK.task, TASK.target.hardware, tiled(TASK.task, n + 1)), MeasureResult((1.0,)))
    runner = SimpleNamespace(peak_flops=lambda _: FLOPS / arithmetic_s, streaming_s=lambda *_: streamings.pop(0))
    for _ in range(len(streamings)):
        state.measure_bounds(runner, shown=False)
    return state


@pytest.mark.parametrize(
    ("trials", "arithmetic_s", "streamings", "status"),
    [
        pytest.param(50, 0.99, [0.1], "at peak", id="bound by arithmetic"),
        pytest.param(50, 0.1, [1.3, None, 0.99, 1.0], "at peak", id="bound by memory"),
        pytest.param(50, 0.99, [2, 2, 2], "at peak", id="one bound is disproved"),
        pytest.param(20, 0.99, [0.1], "", id="too few trials"),
        pytest.param(50, 0.1, [1.0, 1.0], "", id="too few timings"),
        pytest.param(50, 0.1, [1.0, 1.0, 1.0, 0.7], "", id="the first timings were disturbed"),
        pytest.param(50, 1.2, [2, 2, 2], "", id="both bounds are disproved"),
    ],
)
def test_a_task_stops_at_either_bound_of_its_roofline(trials, arithmetic_s, streamings, status):
    assert state_of(trials, arithmetic_s, streamings).status == status


@pytest.mark.parametrize(("trials", "seconds", "probes"), [(9, 0.9, 0), (20, 0.2, 1), (20, 0.9, 8), (20, None, 8)])
def test_memory_is_timed_again_only_for_a_task_near_that_bound_and_not_for_ever(trials, seconds, probes):
    state_of(trials, 0.1, streamings := [seconds] * 20)
    assert 20 - len(streamings) == probes


def test_any_amount_of_traffic_has_a_time():
    runner, hardware = LocalRunner(), Target("llvm -num-cores=1").hardware
    try:
        tiny, huge = runner.streaming_s(hardware, 0, 4), runner.streaming_s(hardware, 1 << 40, 1 << 38)
    finally:
        runner.close()
    assert 0 < tiny < huge < math.inf
