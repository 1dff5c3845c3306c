import platform

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.backends.build import compile_schedule
from autosched.backends.cpu.sampler import sample
from autosched.errors import ScheduleError
from autosched.schedule.schedule import Schedule
from autosched.schedule.tensorize import Tensorize
from autosched.search.policy.default import default_schedule
from autosched.search.space.derivation import derive
from autosched.target.dots import DOTS
from autosched.task import Task
from autosched.te.definition import define
from support import devices, narrow_programs
from support.models import Net
from support.narrow_programs import CPUS, ON_ARM
from support.targets import pinned


def product(x_type="uint8", w_type="int8", weight=lambda w: w, terms=64):
    x, w = te.placeholder((24, terms), x_type, "x"), te.placeholder((terms, 32), w_type, "w")
    r, total = te.reduce_axis((0, terms)), "float32" if "float" in x_type else "int32"
    attrs = {"layout_free_placeholders": [w]}
    y = te.compute((24, 32), lambda i, j: te.sum(x[i, r].astype(total) * weight(w[r, j]).astype(total), r), attrs=attrs)
    return [x, w, y]


def clamped(limit):
    return lambda w: te.min(te.max(w, -limit), limit)


def instructions(args, cpu):
    sketch = derive(Task(define(args)), pinned(f"llvm {cpu}").hardware)[0]
    return [step.instruction for step in sketch.steps if isinstance(step, Tensorize)]


def test_every_row_of_the_table_is_tested():
    assert CPUS.keys() == {name for name, dot in DOTS.items() if not dot.by_warp}  # `gpu_programs` takes the others


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", [name for name in CPUS if name not in ON_ARM])
def test_any_schedule_under_an_x86_row_is_exact_over_the_whole_range(name, seed):
    narrow_programs.check(name, seed)


@pytest.mark.long
@devices.needs_qemu
@pytest.mark.parametrize("name", ON_ARM)
def test_any_schedule_under_an_arm_row_is_exact_over_the_whole_range(name):
    with narrow_programs.emulator() as qemu:
        for seed in range(6):
            narrow_programs.check(name, seed, qemu)


@pytest.mark.parametrize(("name", "cpu"), [(name, cpu) for name, cpus in CPUS.items() for cpu in cpus])
def test_a_rows_instruction_is_in_the_assembly(name, cpu):
    types, target = DOTS[name].operands, pinned(f"llvm {cpu}")
    args = product(*types, clamped(64) if DOTS[name].largest else lambda w: w)
    sketches = derive(Task(define(args)), target.hardware)
    sketch = next(each for each in sketches if each.steps[0].instruction == name)
    schedule = sketch.schedule(sample(sketch, 1, target.hardware, np.random.default_rng(0))[0])
    assert name in autosched.build(schedule, args, target).get_source("asm")


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        (lambda w: w, "pmaddwd"),
        (clamped(65), "pmaddwd"),
        (clamped(64), "pmaddubsw"),
        (lambda w: w >> 1, "pmaddubsw"),
        (lambda w: (w & 15) - 8, "pmaddubsw"),
        (lambda w: clamped(64)(w) + 100, "pmaddwd"),  # It wraps.
    ],
)
def test_a_saturating_instruction_is_used_only_where_the_definition_proves_it_safe(weight, expected):
    assert instructions(product(weight=weight), "-mcpu=x86-64-v3") == [expected]


def test_a_stored_schedule_cannot_ask_for_an_instruction_that_would_saturate():
    task = Task(define(product()))
    with pytest.raises(ScheduleError, match="'pmaddubsw' cannot sum"):
        Schedule(task, "direct", (Tensorize("t2", "r0", "pmaddubsw"),)).state()


@pytest.mark.parametrize(
    ("types", "cpu", "expected"),
    [
        (("int8", "int8"), "-mcpu=cascadelake", ["vpdpbusd"]),
        (("uint8", "uint8"), "-mcpu=alderlake", ["vpdpbusd"]),
        (("int16", "int8"), "-mcpu=znver4", ["vpdpwssd"]),
        (("int32", "int8"), "-mcpu=znver4", []),
        (("bfloat16", "bfloat16"), "-mcpu=znver4", ["vdpbf16ps"]),
        (("float32", "bfloat16"), "-mcpu=znver4", []),
        (("bfloat16", "bfloat16"), "-mcpu=znver3", []),
        (("uint8", "int8"), "-mtriple=aarch64-linux-gnu -mcpu=cortex-a76", ["sdot"]),
        (("uint8", "int8"), "-mtriple=aarch64-linux-gnu -mcpu=cortex-a72", []),
    ],
)
def test_a_users_product_gets_the_fastest_instruction_that_its_types_allow(types, cpu, expected):
    assert instructions(product(*types), cpu) == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize("weight", [lambda w: w, clamped(64)])
def test_bytes_stay_bytes_in_the_packed_weights(weight):
    task, hardware = Task(define(product(weight=weight, terms=4096))), pinned("llvm -mcpu=x86-64-v3").hardware
    packings = compile_schedule(default_schedule(task, hardware), hardware).packings
    assert sum(each.nbytes for each in packings) < 1.6 * 4096 * 32


@pytest.mark.filterwarnings("ignore:There is no record")
def test_a_network_asks_of_an_arm_processor_only_the_dot_instructions_that_it_uses():
    net, plain = Net(), pinned("llvm -mtriple=aarch64-linux-gnu").hardware
    model = net.model(net.MatMul(net.input((4, 64)), net.normal(64, 16)))
    target = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"
    images = (autosched.compile(model, target=target, precision=each)._image for each in (None, "int8"))
    assert [plain.lacks(image.hardware) for image in images] == [[], ["dotprod"]]


def test_weights_that_a_stage_dequantises_are_not_stored_as_floats():
    def dense():
        x, w, scale = te.placeholder((2, 512)), te.placeholder((512, 64), "int8"), te.placeholder((16, 64))
        attrs, r = {"layout_free_placeholders": [w, scale]}, te.reduce_axis((0, 512))
        wide = te.compute(w.shape, lambda k, j: w[k, j] * scale[k // 32, j], attrs=attrs)
        return [x, w, scale, te.compute((2, 64), lambda i, j: te.sum(x[i, r] * wide[r, j], axis=r))]

    rng, kernel = np.random.default_rng(0), autosched.SearchTask(dense).compile()
    x, scale = (rng.standard_normal(shape, np.float32) for shape in ((2, 512), (16, 64)))
    kernel(x, w := rng.integers(-128, 128, (512, 64), np.int8), scale, y := np.empty((2, 64), np.float32))
    np.testing.assert_allclose(y, x @ (w * scale.repeat(32, 0)), atol=0.01)
    assert sum(each.nbytes for each in kernel._module.packings) < 1.5 * w.nbytes


def test_a_long_sum_can_be_blocked_although_its_epilogue_has_another_type():
    x, w, sums = product(terms=8192)
    task = Task(define([x, w, te.compute(sums.shape, lambda *at: (sums[at] >> 12).astype("uint8"))]))
    sketches = derive(task, pinned("llvm -mcpu=x86-64-v3").hardware)
    assert any(each.dot and each.can_split_reduction for sketch in sketches for each in sketch.analyses.values())
