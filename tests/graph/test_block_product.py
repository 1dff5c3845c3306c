"""Products of weights in blocks, under each dot instruction and under none."""

import re
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from autosched.backends.build import compile_schedule, source_of
from autosched.graph.ir import Graph, placeholder
from autosched.graph.ops.block_product import block_product
from autosched.graph.ops.quantized import dequantize_blocks
from autosched.graph.passes.lower_precision import quantized_blocks
from autosched.search.policy.default import default_evolution
from autosched.search.space.derivation import derive
from autosched.target import Setting
from autosched.te.dtype import FLOAT32
from support import devices, emulated, narrow_programs, programs
from support.plans import lower
from support.targets import pinned

X86 = [f"-mcpu={name}" for name in ("x86-64", "x86-64-v3", "alderlake", "cascadelake")]
ARM = [f"-mtriple=aarch64-linux-gnu -mcpu={name}" for name in ("cortex-a53", "neoverse-n1", "neoverse-v1")]


def case(bits, block, rows, own_zeros, rng):
    """Each block of `x` is whole steps up to 127, so that quantising loses nothing. Some hold only extremes."""
    shape, most = (37, 3, block), (1 << bits) - 1
    codes, x = rng.integers(most + 1, size=shape).astype(np.uint8), rng.integers(-127, 128, (rows, 3, block))
    codes[:9], codes[9:12], x[0, 0], x[-1, 1], x[..., 5] = most, 0, 127, -127, -127
    x = np.float32(
        x * 2.0 ** rng.integers(-3, 3, (rows, 3, 1)) * (np.arange(3) < 2 + np.arange(rows)[:, None] % 2)[..., None]
    )
    zero = rng.integers(most + 1, size=shape[:2]).astype(np.uint8) if own_zeros else np.uint8([[most // 2 + 1]])
    scale = rng.standard_normal(shape[:2]).astype("bfloat16")
    source = placeholder("x", (rows, 3 * block), FLOAT32)
    y = block_product(source, dequantize_blocks(codes.reshape(37, -1), zero, scale, 1, bits))
    [call] = lower(Graph((source.source,), (("y", y),))).calls
    weights = (codes - zero[..., None].astype(float)) * scale[..., None].astype(float)
    arrays = [arg if isinstance(arg, np.ndarray) else x for arg in call.args[:-1]]
    inputs = [each.reshape(arg.shape) for each, arg in zip(arrays, call.task.definition.args)]
    return call.task, inputs, np.einsum("ibk,jbk->ij", x, weights)


@pytest.mark.parametrize("cpu", [*X86, *(pytest.param(x, marks=[pytest.mark.long, devices.needs_qemu]) for x in ARM)])
def test_every_schedule_gives_the_dequantised_product(cpu):
    rng, hardware, host = (
        np.random.default_rng(0),
        pinned(f"llvm -num-cores=2 {cpu}").hardware,
        programs.hardware_of("host"),
    )
    with narrow_programs.emulator() if cpu in ARM else nullcontext() as agent:
        run = partial(emulated.run, agent) if agent else programs.run
        for settings in ((4, 32, 7, False), (8, 32, 1, False), (4, 128, 2, True), (8, 16, 5, True), (2, 32, 3, False)):
            task, inputs, wanted = case(*settings, rng)
            for schedule in programs.random_schedules(task, hardware, rng, 2):
                module = compile_schedule(schedule, hardware if agent or not host.lacks(hardware) else host)
                [y] = run(module, inputs, rng, 0, {})
                np.testing.assert_allclose(y.reshape(wanted.shape), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("bits", [4, 8])
def test_a_blocks_scale_does_better_than_mapping_its_extreme_to_the_last_code(bits):
    blocks, middle = np.random.default_rng(0).standard_normal((3000, 32), np.float32), 1 << bits - 1
    blocks[0], blocks[1], blocks[2], blocks[3] = 0, -3, blocks[2] * 1e30, blocks[3] * 1e-30
    codes, scales = quantized_blocks(blocks, bits)
    sizes = np.abs(blocks).max(1, keepdims=True).astype(float) + 1e-300
    errors = ((codes - float(middle)) * scales[:, None].astype(float) - blocks) / sizes
    assert np.abs(errors).max() < 1.6 / middle
    assert np.mean(errors**2) < 0.97 / 12 / middle**2 * (1 + 1 / middle)


@pytest.mark.parametrize("bits", [4, 8])
def test_the_sums_of_a_tile_do_not_spill_the_words_that_they_share(bits):
    hardware = pinned("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=1").hardware
    sketch = derive(case(bits, 32, 12, False, np.random.default_rng(0))[0], hardware)[0]
    for row in default_evolution(Setting(hardware)).sample(sketch, 128).rows[:6]:
        text = source_of(sketch.schedule(row), hardware, "asm")
        products = text[text.index("vpmadd") : text.rindex("vpmadd")]
        assert 2 * len(re.findall(r"%ymm\d+, -?\d*\(%rsp\)", products)) < products.count("vpmadd")
