import numpy as np
import pytest

from autosched.backends.build import compile_schedule
from autosched.measure import loaded
from autosched.measure.check.fixture import Fixture
from autosched.measure.loaded import Job, LoadedHere
from autosched.measure.neighbours import neighbours
from autosched.measure.ring import Ring
from autosched.measure.timing import SamplingPlan
from autosched.search.policy.default import default_schedule
from autosched.target import Setting, Target
from autosched.task import Task
from support.definitions import matmul


@pytest.mark.parametrize("ring", [None, Ring(1 << 20)])
@pytest.mark.parametrize("rows", [1, 37])
@pytest.mark.parametrize(("cores", "weight_bytes", "expected"), [(2, 1 << 20, 1), (1, 1 << 20, 0), (2, 0, 0)])
def test_only_a_networks_task_on_several_cores_has_neighbours_and_they_change_nothing(
    monkeypatch, ring, rows, cores, weight_bytes, expected
):
    made = []
    monkeypatch.setattr(loaded, "neighbours", lambda blocks, *rest: made.append(blocks) or neighbours(blocks, *rest))
    task, hardware = Task(matmul(rows, 24, 7)), Target(f"llvm -num-cores={cores}").hardware
    job = Job(compile_schedule(default_schedule(task, hardware), hardware), "direct", Setting(hardware, weight_bytes))
    candidate = LoadedHere(job, Fixture.of(task), ring)
    assert 0 < candidate.sample(SamplingPlan(number=5, sample_seconds=0)) < np.inf
    candidate.check()
    assert [[nbytes for _, nbytes in blocks] for blocks in made] == [[rows * 7 * 4, rows * 24 * 4]] * expected
