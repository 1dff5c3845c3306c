import itertools

import pytest

from autosched.measure import paired
from autosched.runtime import timings


def test_a_machine_that_changes_its_speed_between_two_turns_does_not_change_their_ratio(monkeypatch):
    slowdowns = itertools.chain([1] * 9, itertools.repeat(2))  # in the middle of the fifth round of nine
    monkeypatch.setattr(timings, "time_calls", lambda call, _: timings.Timings((call() * next(slowdowns),)))
    slow, fast = paired.typical(paired.calls_in_turns([lambda: 3.0, lambda: 2.0]))
    assert slow / fast == pytest.approx(1.5)


def test_a_turn_begins_only_once_the_threads_of_the_last_have_stopped_spinning(monkeypatch):
    spinning, used, met = 0, 0.0, []

    def call():
        nonlocal spinning
        met.append(spinning)
        spinning = 3
        return 1.0

    def sleep(seconds):
        nonlocal spinning, used
        spinning, used = max(0, spinning - 1), used + seconds * bool(spinning)

    monkeypatch.setattr(timings, "time_calls", lambda call, _: timings.Timings((call(),)))
    monkeypatch.setattr(paired.time, "sleep", sleep)
    monkeypatch.setattr(paired.time, "process_time", lambda: used)
    paired.calls_in_turns([call, call])
    assert set(met) == {0}


@pytest.mark.parametrize(("within_s", "rounds"), [(0, 2), (17, 5), (1000, 9)])
def test_rounds_beyond_the_fewest_are_taken_while_another_fits(within_s, rounds):
    spent = []

    def sampler(seconds):
        return lambda: spent.append(seconds) or seconds

    goes_on = paired.at_least(2, most=9, within_s=within_s)
    assert paired.take_turns([sampler(1), sampler(2)], goes_on, lambda: sum(spent)) == [[1, 2]] * rounds
