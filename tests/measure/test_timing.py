"""On a simulated machine, whose speed the tests control."""

import random
import statistics

import pytest

from autosched.measure.timing import SamplingPlan, time_against, time_alone


class Machine:
    def __init__(self, slowdown=lambda now: 1):
        self.now, self.samples, self.slowdown = 0.0, 0, slowdown

    def program(self, seconds):
        def sample():
            took = seconds * self.slowdown(self.now)
            self.now += took
            self.samples += 1
            return took

        return sample

    def against_best(self, candidate, best, plan=None):
        return time_against(self.program(candidate), self.program(best), best, plan or SamplingPlan(), lambda: self.now)


def test_samples_go_to_the_close_candidates():
    samples = []
    for ratio in (40, 4, 1.8, 1.3, 1.01, 0.9):
        machine = Machine()
        assert machine.against_best(ratio * 1e-3, 1e-3).costs == pytest.approx([ratio * 1e-3])
        samples.append(machine.samples // 2)
    assert samples == [1, 2, 2, 3, 4, 11 + 7]


@pytest.mark.parametrize("slowdown", [0.5, 2])
def test_a_faster_machine_makes_no_winner_and_a_slower_one_no_loser(slowdown):
    slower, faster = (Machine(lambda now: slowdown).against_best(seconds, 1e-3) for seconds in (1.1e-3, 0.9e-3))
    assert slower.costs == pytest.approx([1.1e-3])
    assert faster.costs[0] < 1e-3
    assert slower.slowdown == pytest.approx(slowdown)


def test_a_winner_tells_its_own_gain_from_the_machines():
    winner, loser = (Machine(lambda now: 0.5).against_best(seconds, 1e-3) for seconds in (0.9e-3, 1.1e-3))
    assert (winner.costs[0], winner.drift, loser.drift) == pytest.approx((0.45e-3, 0.5, 1))


def test_lucky_timings_do_not_win_on_a_machine_that_swings_and_stalls():
    noise = random.Random(0)
    machine = Machine(lambda now: (2 if now % 0.3 < 0.1 else 1) * noise.gauss(1, 0.02) * noise.choice([1] * 9 + [3]))
    assert sum(machine.against_best(1.05e-3, 1e-3).costs[0] < 1e-3 for _ in range(500)) == 0
    assert sum(machine.against_best(0.9e-3, 1e-3).costs[0] < 1e-3 for _ in range(500)) > 450


def test_equal_schedules_do_not_ratchet_the_record_down():
    noise = random.Random(0)
    machine = Machine(lambda now: noise.lognormvariate(0, 0.08))
    assert sum(machine.against_best(1e-3, 1e-3).costs[0] < 1e-3 for _ in range(2000)) < 15
    gains = [timing.costs[0] / timing.drift for timing in (machine.against_best(0.9e-3, 1e-3) for _ in range(500))]
    assert sum(each < 1e-3 for each in gains) > 375
    assert statistics.median(each for each in gains if each < 1e-3) == pytest.approx(0.9e-3, rel=0.02)


def test_one_stall_in_a_short_confirmation_does_not_undo_a_large_gain():
    machine = Machine(lambda now: 3 if 0.2 < now < 0.22 else 1)
    assert machine.against_best(30e-3, 40e-3).costs == pytest.approx([30e-3])
    assert machine.now == pytest.approx(7 * 70e-3 + 60e-3)


def test_a_first_candidate_gets_its_median():
    machine = Machine(lambda now: 9 if now == 0 else 1)
    assert time_alone(machine.program(1e-3), SamplingPlan(), lambda: machine.now).costs == (1e-3,)


def test_repeat_is_the_number_of_costs_for_fast_and_slow_alike():
    for seconds in (0.5e-3, 20e-3):
        costs = Machine().against_best(seconds, 1e-3, SamplingPlan(repeat=4)).costs
        assert len(costs) == 4
        assert statistics.fmean(costs) == pytest.approx(seconds)


def test_repeat_is_the_number_of_costs_of_a_first_candidate_too():
    machine = Machine()
    assert len(time_alone(machine.program(1e-3), SamplingPlan(repeat=3), lambda: machine.now).costs) == 3


def test_long_runs_get_few_samples_and_keep_within_the_budget():
    patient, hurried = Machine(), Machine()
    patient.against_best(0.9, 1)
    hurried.against_best(0.9, 1, SamplingPlan(budget=4))
    assert patient.samples == 6
    assert hurried.now <= 4


def test_number_and_min_repeat_ms_set_the_length_of_a_sample():
    assert SamplingPlan().runs_per_sample(1e-5) == 100
    assert SamplingPlan(number=3).runs_per_sample(1e-5) == 3
    assert SamplingPlan(number=3, sample_seconds=0.1).runs_per_sample(1e-3) == 100
    assert SamplingPlan(number=3, sample_seconds=0.1).runs_per_sample(1) == 3


def test_only_a_long_and_clearly_slow_first_run_stands_alone():
    assert SamplingPlan().needs_no_samples(0.05, 0.01)
    assert not SamplingPlan().needs_no_samples(0.02, 0.01)
    assert not SamplingPlan().needs_no_samples(1e-4, 1e-6)
    assert not SamplingPlan().needs_no_samples(8e-3, 0.7e-3), "a first run may stall for a time slice"
    assert not SamplingPlan(repeat=3).needs_no_samples(0.05, 0.01)


def test_one_stalled_sample_does_not_condemn_a_good_candidate():
    samples = iter([8e-3, *[0.9e-3] * 20])
    assert time_against(lambda: next(samples), lambda: 1e-3, 1e-3, SamplingPlan(), lambda: 0).costs == pytest.approx(
        [0.9e-3]
    )
