from dataclasses import replace

import numpy as np
import pytest

from autosched import te
from autosched.backends.cpu import features
from autosched.backends.cpu.sampler import sample
from autosched.schedule.residues import SplitAxis
from autosched.schedule.rewrites import CacheRead, CacheWrite, Inline, RFactor
from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Attach, Tile, Vectorize
from autosched.search.model.prior import batch_of_schedules
from autosched.search.policy.default import default_schedule
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.mutation import crossover, mutate
from autosched.search.policy.transfer import transferred
from autosched.search.space.derivation import derive
from autosched.target import Setting
from autosched.task import Task
from autosched.te.definition import define
from support.cost_samples import estimate
from support.definitions import conv, matmul, norm, softmax, winograd
from support.targets import pinned

AVX2, AVX512 = (pinned(f"llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v{n} -num-cores=2").hardware for n in (3, 4))


def upsampled():
    x, w, r = te.placeholder((34, 16)), te.placeholder((2, 3, 16)), te.reduce_axis((0, 3))
    y = te.compute((64, 16), lambda i, c: te.sum(x[i // 2 + r, c] * w[i % 2, r, c], axis=r))
    return define([x, w, y], constants=[w])


@pytest.mark.parametrize(
    ("definition", "wanted"),
    [
        (conv(14, 32, 32), {Inline, Attach, Tile, Vectorize}),
        (matmul(64, 1024, 64, constant=False), {CacheRead, CacheWrite}),
        (norm(512, 512), {RFactor}),
        (upsampled(), {SplitAxis}),
    ],
)
def test_rules_apply_where_the_structure_calls_for_them(definition, wanted):
    assert wanted <= {type(step) for sketch in derive(Task(definition), AVX2) for step in sketch.steps}


def test_the_copy_of_a_transposed_left_factor_has_its_terms_side_by_side():
    a, b, r = te.placeholder((256, 64)), te.placeholder((256, 128)), te.reduce_axis((0, 256))
    y = te.compute((64, 128), lambda i, j: te.sum(a[r, i] * b[r, j], axis=r))
    sketches = derive(Task(define([a, b, y], constants=[b])), AVX2)
    assert (64, 256) in {buffer.shape for sketch in sketches for buffer in sketch.skeleton.definition.buffers}


def test_names_change_no_sketch():
    def product(*names):
        x, w = te.placeholder((8, 16), name=names[0]), te.placeholder((16, 24), name=names[1])
        r = te.reduce_axis((0, 16), names[2])
        return Task(define([x, w, te.compute((8, 24), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), names[3])]))

    ours, theirs = derive(product(*"xwry"), AVX2), derive(product("conv2d", "pad", "k", "relu"), AVX2)
    assert [each.steps for each in ours] == [each.steps for each in theirs]
    assert all("conv2d" in str(each) for each in theirs)


def test_a_schedule_and_its_row_give_each_other_and_the_same_features():
    setting = Setting(AVX2)
    for sketch in derive(Task(winograd(8, 16, 16)), AVX2):
        population = Evolution(setting, estimate, np.random.default_rng(0)).sample(sketch, 5)
        schedules = [sketch.schedule(row) for row in population.rows]
        assert [Sketch.of(each) for each in schedules] == [(sketch, row) for row in population.rows.tolist()]
        expected = population.features.reshape(-1, len(features.NAMES))
        np.testing.assert_array_equal(batch_of_schedules(schedules, setting).features, expected)


def test_mutation_reaches_every_hole_and_crossover_mixes_whole_stages():
    rng, sketch = np.random.default_rng(0), derive(Task(softmax(64, 256)), AVX2)[0]
    parent = sketch.canonical(sketch.nests(sample(sketch, 1, AVX2, rng)))
    assert (mutate(sketch, parent.repeat(2000, axis=0), AVX2, rng) != parent).any(axis=0).all()
    children = crossover(sketch, *np.indices((2, 200, sketch.width))[0], rng)
    assert len(np.unique(children, axis=0)) == 2 ** len(sketch.analyses)


def test_evolution_beats_sampling_as_many():
    evolution = Evolution(Setting(AVX2), estimate, np.random.default_rng(0))
    ratios = [
        evolution.evolve(sketch, evolution.sample(sketch, 128), 128, 5).best / evolution.sample(sketch, 6 * 128).best
        for sketch in derive(Task(winograd(56, 64, 64)), AVX2) * 2
    ]
    assert np.mean(ratios) < 0.98


@pytest.mark.parametrize("hardware", [AVX2, AVX512], ids=["avx2", "avx512"])
@pytest.mark.parametrize(
    ("cpu", "l1_kib", "l2_kib"),
    [("znver3", 32, 512), ("znver5", 48, 1024), ("cascadelake", 32, 1024), ("sapphirerapids", 48, 2048)],
)
def test_the_default_schedule_is_vectorised_parallel_and_fits_the_registers(hardware, cpu, l1_kib, l2_kib):
    hardware = replace(hardware, cpu=cpu, l1_bytes=l1_kib << 10, l2_bytes=l2_kib << 10)
    schedule = default_schedule(Task(matmul(200, 384, 256)), hardware)
    values = batch_of_schedules([schedule], Setting(hardware)).features[0]
    found = dict(zip(features.NAMES, values))
    assert found["lanes"] == 1 and found["chunks"] >= 1
    assert 0.35 < found["accumulators"] < found["registers"] <= 1


def test_a_register_tile_keeps_its_number_of_vectors_on_another_shape_and_processor():
    source, row = Sketch.of(default_schedule(Task(matmul(96, 96, 64)), AVX2))
    target = derive(Task(matmul(192, 768, 32)), AVX512)[0]
    rows = transferred(source, np.array([row]), target, AVX512, np.random.default_rng(0))
    ours, theirs = source.nests(np.array([row]))["t2"], target.nests(rows)["t2"]
    assert (theirs.tiles[0, 2, :2] == ours.tiles[0, 2, :2] * [1, 2]).all()
