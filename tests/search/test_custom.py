import numpy as np
import pytest

from autosched import AutoschedError, PreloadCustomSketchRule, RandomModel, SearchTask, SketchPolicy
from autosched.backends.build import compile_schedule
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.nest import resolve
from autosched.schedule.steps import Vectorize
from autosched.search.policy.default import default_schedule
from autosched.target import Target
from autosched.task import Task
from autosched.te.evaluate import evaluate
from support import programs
from support.definitions import matmul, random_inputs, softmax
from support.targets import pinned

PASS, APPLY, ONLY = range(3)
AVX2 = pinned("llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 -num-cores=1")


def policy_with(definition, apply, verdict=ONLY, where=lambda stage: stage.is_output, target=AVX2):
    def condition(policy, state, stage_id):
        return verdict if where(state.stages[stage_id]) else PASS

    rule = PreloadCustomSketchRule(condition, lambda policy, state, stage_id: apply(state, stage_id), "mine")
    task = SearchTask.of(Task(definition), target)
    return SketchPolicy(task, RandomModel(seed=0), seed=0, init_search_callbacks=[rule])


def searched(policy, rounds=3):
    """All that it proposes after the default schedule."""
    task, hardware, rng, found = policy.task.task, policy.task.target.hardware, np.random.default_rng(0), []
    for count in (1, *[8] * rounds):
        found += (schedules := policy.propose(count))
        results = [MeasureResult([rng.uniform(1, 2)]) for _ in schedules]
        policy.observe([MeasureInput(task, hardware, each) for each in schedules], results)
    assert found[0] == default_schedule(task, hardware)
    return found[1:]


def test_a_template_confines_every_trial_and_its_knobs_are_searched():
    def template(state, n):
        return state.vectorize(n, 1).tile(n, 0, [[16, 32], None, [2, 4]]).tile(n, 2, [32, 1]).reorder(n, [1, 0, 2])

    nests = [next(iter(resolve(each.state()).values())) for each in searched(policy_with(matmul(64, 64, 64), template))]
    assert {tuple(nest.tiles[0, ::2, 0]) for nest in nests} == {(16, 2), (16, 4), (32, 2), (32, 4)}
    assert {(nest.vector, *nest.tiles[0, 1:, 2]) for nest in nests} == {(1, 32, 1)}
    assert all(nest.order[0, :2].tolist() == [1, 0] for nest in nests)


@pytest.mark.parametrize(("verdict", "axes"), [(PASS, {1}), (APPLY, {0, 1}), (ONLY, {0})])
def test_the_verdict_decides_whether_the_built_in_sketches_stay(verdict, axes):
    sketches = policy_with(matmul(64, 64, 64), lambda state, n: state.vectorize(n, 0), verdict).generate_sketches()
    outputs = [
        (each.analyses[step.stage], step) for each in sketches for step in each.steps if isinstance(step, Vectorize)
    ]
    assert {analysis.position(step.axis) for analysis, step in outputs if analysis.reduction} == axes


@pytest.mark.parametrize(
    ("definition", "apply", "where", "text"),
    [
        (matmul(20, 24, 12), lambda s, n: s.cache_write(n).cache_read(n, "x", 0), lambda _: True, "x.packed"),
        (softmax(9, 40), lambda s, n: s.compute_root(n), lambda _: True, None),
        (softmax(9, 40), lambda s, n: s.compute_at(n, len(s.stages) - 1), lambda each: not each.is_output, "allocate"),
    ],
)
def test_what_a_rule_asks_for_is_done_and_computes_the_definition(definition, apply, where, text):
    policy = policy_with(definition, apply, where=where, target=Target("llvm -num-cores=1"))
    inputs = random_inputs(definition, 0)
    for schedule in searched(policy, 1)[:3]:
        assert text in str(schedule) if text else "allocate" not in str(schedule)
        module = compile_schedule(schedule, policy.task.target.hardware)
        outputs = programs.run(module, inputs, np.random.default_rng(0))
        np.testing.assert_allclose(outputs[0], evaluate(definition, inputs)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda s, n: None, "mine must give a state"),
        (lambda s, n: s.vectorize(n, 3), "no axis 3"),
        (lambda s, n: s.vectorize(7, 0), "no stage 7"),
        (lambda s, n: s.tile(n, 2, [1, 2, 3]), "takes 2 sizes"),
        (lambda s, n: s.tile(n, 2, [0, 1]), "positive whole number"),
        (lambda s, n: s.reorder(n, [0, 1]), "each of the stage's axes once"),
        (lambda s, n: s.cache_read(n, "w"), "always packed"),
        (lambda s, n: s.compute_at(n, n), "cannot be computed inside"),
    ],
)
def test_a_mistake_in_a_rule_is_named(apply, message):
    with pytest.raises(AutoschedError, match=message):
        policy_with(matmul(8, 8, 8), apply).generate_sketches()
