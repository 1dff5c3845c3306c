from collections import Counter

import numpy as np
import psutil
import pytest

from autosched.backends.backend import CPU
from autosched.search.model import prior
from autosched.search.policy import evolution
from benchmarks.search import comparison, metaschedule, plots, retime
from benchmarks.search.runs import OutOfTime, Run, Store
from benchmarks.search.variants import VARIANTS, variant
from cost_model.forest import Forest
from support.scripted import search_task
from support.simulated import candidates


def outcome(latency, curve=(), trials=100, seconds=10):
    return {"latency_s": latency, "trials": trials, "seconds": seconds, "curve": list(curve) or [(1, 1.0, latency)]}


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("full", set()),
        ("no-crossover", {"crossover"}),
        ("no-evolution", {"crossover", "mutate"}),
        ("random-model", {"predict"}),
        ("random-sampling", {"crossover", "mutate", "predict"}),
        ("random-model+no-crossover", {"crossover", "predict"}),
    ],
)
def test_an_ablation_takes_out_its_part_and_no_other(name, absent, monkeypatch):
    calls = Counter()

    def spy(owner, attribute, part):
        real = getattr(owner, attribute)
        monkeypatch.setattr(owner, attribute, lambda *args, **more: calls.update([part]) or real(*args, **more))

    spy(evolution, "graft", "crossover")
    crossover = evolution.crossover
    monkeypatch.setattr(
        evolution,
        "crossover",
        lambda s, rows, *rest: calls.update(["crossover"] * len(rows)) or crossover(s, rows, *rest),
    )
    spy(evolution, "mutate", "mutate")
    spy(Forest, "predict", "predict")
    with variant(name).applied(0):
        assert len(candidates([search_task(48, 40, 56)], 12, 0, variant(name).policy)) == 12
    assert {"crossover", "mutate", "predict"} - calls.keys() == absent


def test_joined_variants_keep_the_policy_of_one_and_the_strategy_of_the_other():
    joined = variant("random-model+round-robin")
    assert (joined.policy, joined.strategy, joined.needs_several_tasks) == ("sketch.random", "round-robin", True)


def test_without_the_prior_the_model_starts_untrained_and_afterwards_it_is_back():
    before = prior.prior(CPU)
    with VARIANTS["no-prior"].applied(0):
        assert prior.prior(CPU) == Forest()
    assert prior.prior(CPU) == before


def test_the_noisy_neighbour_lives_as_long_as_the_run():
    def spawned():
        return [each for each in psutil.Process().children() if "spawn_main" in " ".join(each.cmdline())]

    with VARIANTS["noisy"].applied(0):
        assert len(spawned()) == 1
    assert not spawned()


def test_a_difference_counts_only_beyond_the_spread_of_both_ways():
    times = {"full": (1.0, 1.02), "worse": (1.1, 1.12), "erratic": (1.0, 1.3), "close": (1.02, 1.02)}
    lines = comparison.table({way: list(map(outcome, each)) for way, each in times.items()}).splitlines()
    assert [line.split("10.0")[-1].strip() for line in lines[1:]] == ["", "slower", *["within the spread"] * 2]


def test_the_peers_speed_is_reached_at_the_first_trial_that_is_as_fast():
    ours = outcome(1.0, [(1, 2.0, 4.0), (20, 5.0, 2.0), (90, 9.0, 1.0)])
    line = metaschedule.table([{"case": "x", "ours": ours, "theirs": outcome(2.0, seconds=80)}]).splitlines()[-1]
    assert line.split()[1:4] == ["10.0", "1.25", "8.0"]
    assert line.split()[-5:] == ["2.00", "20", "1/16", "1.00", "0.50"]


def test_a_finished_run_is_not_repeated_and_none_starts_after_the_time_is_up(tmp_path):
    store, done = Store(tmp_path, stop_after=-1), Run("GMM-128x128x128", 1, "full", 0, trials=8)
    store.write(store.file(done, "json"), outcome(1.0))
    assert store.outcome(done)["latency_s"] == 1.0
    with pytest.raises(OutOfTime):
        store.outcome(Run("GMM-128x128x128", 1, "full", 0, trials=9))


def test_curves_of_different_lengths_are_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    longer = outcome(1.0, [(3, 2.0, 4.0), (20, 5.0, 2.0)], trials=200)
    plots.draw({"full": [outcome(1.1), longer], "unfinished": [outcome(2) | {"curve": []}]}, tmp_path / "a.png", "")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_winners_a_percent_apart_are_told_apart_on_a_machine_that_keeps_changing_its_speed():
    rng, true = np.random.default_rng(0), 1.01 ** np.arange(12)
    slowdowns = iter(np.repeat(rng.choice([1, 1.8], 100), 15) * rng.lognormal(0, 0.01, 1500))
    timers = {str(n): lambda _, seconds=seconds: seconds * next(slowdowns) for n, seconds in enumerate(true)}
    found = np.array(list(retime.side_by_side(timers, 100, 0).values()))
    assert found / found.mean() == pytest.approx(true / true.mean(), rel=0.004)
