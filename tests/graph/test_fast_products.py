"""Paired products and Strassen's method."""

import numpy as np
import pytest

import autosched
from autosched.records.record import MeasureInput
from autosched.search.policy.default import default_evolution, default_schedule
from autosched.search.space.derivation import derive
from autosched.target import Setting
from autosched.te.evaluate import evaluate
from support import programs
from support.models import Net, assert_close, by_onnxruntime
from support.plans import interpret, plan_of
from support.targets import pinned

pytestmark = pytest.mark.filterwarnings("ignore:There is no record", "ignore:Assuming")
ZEN, WIDE_ZEN, INTEL, WIDE_INTEL = (
    pinned(f"llvm -num-cores=1 -mcpu={cpu}").hardware for cpu in ("znver3", "znver5", "skylake", "skylake-avx512")
)


def dense(rows, terms, columns, declared=None, after=lambda net, y: net.Relu(y)):
    net = Net()
    weights = net.normal(terms, columns) * np.exp2(net.random.integers(-4, 4, columns), dtype=np.float32)
    return net, net.model(
        after(net, net.Add(net.MatMul(net.input((rows, terms), declared), weights), net.normal(columns)))
    )


def convolution(channels, kernel, **attributes):
    net = Net()
    x, weights = net.input((1, channels, 9, 7)), net.normal(50, channels, kernel, kernel)
    return net, net.model(net.Conv(x, weights, net.normal(50), pads=[kernel // 2] * 4, **attributes))


CASES = {
    "in threes": (lambda: dense(13, 57, 50), "paired"),
    "in fours": (lambda: dense(7, 1100, 67), "paired"),
    "any rows": (lambda: dense(9, 48, 64, ["rows", 48]), "paired"),
    "strided window": (lambda: convolution(5, 3, strides=[2, 2]), "paired"),
    "inside Winograd's method": (lambda: convolution(32, 3), "winograd2_paired"),
    "odd rows": (lambda: dense(97, 512, 514), "strassen"),
    "both": (lambda: dense(96, 516, 512), "strassen_paired"),
}


def task_of(model, **settings):
    return autosched.extract_tasks(model, **settings)[0][-1].task


@pytest.mark.parametrize("case", CASES)
def test_a_fast_product_is_the_plain_one_under_any_schedule(case):
    (net, model), variant = CASES[case][0](), CASES[case][1]
    plan = plan_of(model, shapes={name: x.shape for name, x in net.feed.items()})
    assert variant in plan.calls[0].task.variants
    assert_close(interpret(plan, net.feed, variant), by_onnxruntime(model, net.feed), 1e-5)
    for seed, target in enumerate(each for each in ("host", "avx2") if not programs.obstacle(each)):
        programs.check(task_of(model).variant(variant), seed, target, count=2)


@pytest.mark.parametrize("variant", ["paired", "strassen", "strassen_paired"])
def test_each_row_and_column_of_a_fast_product_keeps_its_own_digits(variant):
    definition, rng = task_of(dense(97, 768, 256, after=lambda _, y: y)[1]).variant(variant), np.random.default_rng(0)
    x, weights = rng.standard_normal((97, 768), np.float32), rng.standard_normal((768, 256), np.float32)
    x[:4] *= np.float32([[0], [1e-15], [1], [1e15]])
    x[4, [4, 5]], x[5] = 1e4, 7  # two outliers that are one pair, and a flat row
    weights *= np.logspace(-8, 8, 256, dtype=np.float32)
    weights[:, 5] = 0
    [found] = evaluate(definition, [x, weights, np.zeros(256, np.float32)])
    x, weights = x.astype(float), weights.astype(float)
    assert (abs(found - x @ weights) <= 1e-6 * np.outer(*(np.linalg.norm(a, axis=1) for a in (x, weights.T)))).all()


def test_fast_products_are_offered_only_within_the_numerical_policy():
    assert task_of(model := dense(96, 512, 512)[1]).variants
    assert not task_of(model, exact=True).variants
    assert not task_of(model, precision="bfloat16").variants
    assert not task_of(dense(96, 512, 512, after=lambda net, y: net.Floor(y))[1]).variants


def test_tied_weights_stay_as_they_are():
    net, table = Net(), np.random.default_rng(0).standard_normal((64, 48), np.float32)
    model = net.model(net.MatMul(net.Gather(table, net.input(np.arange(8))), table.T.copy()))
    assert not any(call.task.variants for call in plan_of(model).calls)


def test_pairs_need_adders_and_strassen_a_measurement():
    task = task_of(dense(128, 768, 1024)[1])
    assert {each.variant for each in derive(task, INTEL)} == {"direct", "strassen"}
    assert {each.variant for each in derive(task, ZEN)} == {"direct", "strassen", "paired", "strassen_paired"}
    record = MeasureInput(task, WIDE_ZEN, schedule := default_schedule(task, WIDE_ZEN))
    assert schedule.variant == "paired" and record.suits(WIDE_ZEN) and not record.suits(WIDE_INTEL)
    assert default_schedule(task, ZEN).variant == "direct"


@pytest.mark.parametrize("terms", [256, 768, 4096])
def test_strassens_method_is_rated_near_the_plain_product_however_far_apart_its_halves_lie(terms):
    evolution, best = default_evolution(Setting(ZEN)), {}
    for sketch in derive(task_of(dense(128, terms, 768)[1]), INTEL)[::-1]:
        best[sketch.variant] = evolution.evolve(sketch, evolution.sample(sketch, 128), 128, 2).best
    assert best["strassen"] < 1.2 * best["direct"]
