"""Under a trial budget, the same seed and the same measurements give the same candidates."""

import pytest

from autosched.search.policy import default
from support.children import run_script
from support.scripted import search_task

SOURCE = """
from support.scripted import search_task
from support.simulated import candidates
tasks = [search_task(96, 80, 72, cores=2), search_task(40, 200, 64, cores=2)]
for seed in {seeds}:
    print(candidates(tasks, 56, seed, {policy!r}))
"""


@pytest.mark.parametrize("policy", ["sketch.xgb", "sketch.random"])
@pytest.mark.long
def test_a_seed_gives_the_same_candidates_in_any_process_and_after_any_other_run(policy, monkeypatch):
    def runs(hash_seed, *seeds):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)  # The order of sets must not matter.
        return run_script(SOURCE.format(seeds=seeds, policy=policy)).splitlines()

    (other, first), [again] = runs("1", 8, 7), runs("2", 7)
    assert first.count('"variant"') == 56
    assert first == again
    assert first != other


def test_default_schedules_found_by_children_are_those_found_here(monkeypatch):
    monkeypatch.setattr(default, "usable_cpus", lambda: 2)
    tasks = [search_task(24 + n, 40, 16) for n in range(default.FEWEST_TO_SPREAD)]
    hardware = tasks[0].target.hardware
    here = [default.default_schedule(each.task, hardware) for each in tasks]
    done = list(default.precompute_defaults([each.default_search for each in tasks]))
    monkeypatch.delattr(default, "successive_halving")
    assert set(done) == {each.task for each in tasks}
    assert [each.default_search.schedule() for each in tasks] == here
