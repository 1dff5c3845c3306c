"""What the rules and the estimate make of well-known operators, and what NVIDIA's compiler makes of that."""

import re

import numpy as np
import pytest

import autosched
from autosched.backends.backend import GPU
from autosched.backends.build import compile_schedule
from autosched.backends.gpu.lowering.lower import lower_state
from autosched.errors import ScheduleError
from autosched.schedule.gpu_steps import Bind, ReduceAcross, Share
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Tile
from autosched.search.policy.default import default_schedule
from autosched.target import Setting, Target
from autosched.task import Task
from autosched.te.definition import define
from benchmarks.gpu.spills import spilled_bytes
from benchmarks.operators.products import of_halves, of_two_inputs
from benchmarks.operators.suite import CASES
from support.gpus import needs_nvrtc

H100 = "cuda -arch=sm_90"


def task_of(case):
    return Task(define(case.define()))


def default(case, target=H100):
    return default_schedule(task_of(case), Target(target).hardware)


def kernel_of(case):
    schedule = default(case)
    return autosched.build(schedule, schedule.task.definition.args, H100)


def square(*steps, tile=(64, 64, 4), terms=(16, 4)):
    task = task_of(of_two_inputs(1024, "NN"))
    tiles = [Tile("t2", "i0", tile), Tile("t2", "i1", tile), Tile("t2", "r0", terms)]
    return Schedule(task, "direct", (*steps, *tiles))


def estimated(schedule, feature="cycles"):
    sketch, row = Sketch.of(schedule)
    matrix = GPU.features(sketch.nests(np.array([row])), Setting(Target(H100).hardware))
    return GPU.feature(matrix, feature).item()


def test_a_softmax_is_one_kernel_whose_threads_share_each_row():
    schedule = default(CASES["SFM-1024x1024"])
    assert len(lower_state(schedule.state()).kernels) == 1
    assert [step.threads[0] >= 8 for step in schedule.steps if isinstance(step, ReduceAcross)] == [True, True]


def test_a_long_sum_with_one_result_is_spread_over_the_cores():
    first, *_ = lower_state(default(CASES["NRM-4096x1024"]).state()).kernels
    assert first.block.extent >= 64


def test_the_estimate_knows_coalescing_reuse_and_bank_conflicts():
    plain = {"tile": (16, 16, 1), "terms": (4, 4)}
    along_rows, along_columns = (estimated(square(Bind("t2", axis), **plain)) for axis in ("i0", "i1"))
    shared = estimated(square(Share("t2", 0, (1, 1)), Share("t2", 1, (0, 0)), Bind("t2", "i1")))
    assert along_rows > 1.5 * along_columns > 4 * shared
    # Threads along the rows of the first operand, which lie 32 words apart unless they are padded by one.
    layouts = [square(Share("t2", 0, (0, pad)), Bind("t2", "i0"), tile=(32, 32, 1), terms=(32, 1)) for pad in (0, 2)]
    assert [estimated(each, "shared_wavefronts") for each in layouts] == [32, 1]


def test_a_block_that_is_too_large_is_refused_with_the_limits():
    with pytest.raises(ScheduleError, match=r"4096 threads .* allows 1024"):
        compile_schedule(square(Bind("t2", "i1"), tile=(64, 64, 1)), Target(H100).hardware)


def test_a_schedule_is_refused_on_the_other_kind_of_processor():
    on_gpu, on_cpu = square(Bind("t2", "i1")), square()
    for schedule, target in ((on_gpu, "llvm"), (on_cpu, H100)):
        with pytest.raises(ScheduleError, match="Name the target that it was tuned for"):
            autosched.build(schedule, schedule.task.definition.args, target)


@needs_nvrtc
def test_a_large_product_moves_vectors_through_shared_memory():
    kernel = kernel_of(of_two_inputs(4096, "NN"))
    ptx = kernel.get_source("ptx")
    assert all(re.search(rf"{access}\S*\.v4", ptx) for access in ("ld.global", "ld.shared", "st.global"))
    assert not re.search(r"ld\.global(\.nc)?\.[fb]32", ptx) and ptx.count("fma.rn.f32") >= 128
    assert "__global__" in kernel.get_source() == kernel.get_source("cuda")
    with pytest.raises(autosched.AutoschedError, match='"cuda" or "ptx", not'):
        kernel.get_source("ll")


@needs_nvrtc
def test_half_floats_go_to_the_tensor_cores_where_there_are_any():
    assert "mma.sync.aligned.m16n8k16" in kernel_of(of_halves(1024)).get_source("ptx")
    assert not default(of_halves(1024), "cuda -arch=sm_75").instructions


@pytest.mark.long
@needs_nvrtc
@pytest.mark.parametrize("generation", ["sm_80", "sm_90"])
def test_default_schedules_spill_no_registers(generation):
    for case in {each.family: each for each in CASES.values()}.values():
        assert not spilled_bytes(autosched.SearchTask(case.define, target=f"cuda -arch={generation}")), case.name
