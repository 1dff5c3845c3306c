import itertools

import pytest

from autosched.runtime import timings


def test_a_machine_that_changes_its_speed_between_two_turns_does_not_change_their_ratio(monkeypatch):
    paces = itertools.chain([1] * 9, itertools.repeat(2))  # in the middle of the fifth round of nine
    monkeypatch.setattr(timings, "time_calls", lambda call, _: timings.Timings((call() * next(paces),)))
    slow, fast = timings.in_turns([lambda: 3.0, lambda: 2.0])
    assert slow / fast == pytest.approx(1.5)
