import pytest

from autosched import te
from autosched.measure.roofline import arithmetic
from autosched.te.definition import define
from support.targets import pinned


@pytest.mark.parametrize(
    ("cpu", "types", "operations"),
    [
        ("znver4", ("float32", "float32", "float32"), 8192),
        ("znver4", ("uint8", "int8", "int32"), 2048),
        ("znver4", ("bfloat16", "bfloat16", "float32"), 4096),
        ("znver3", ("bfloat16", "bfloat16", "float32"), 8192),
    ],
)
def test_a_product_counts_at_the_rate_of_its_instruction(cpu, types, operations):
    x, w, r = te.placeholder((8, 64), types[0]), te.placeholder((64, 8), types[1]), te.reduce_axis((0, 64))
    y = te.compute((8, 8), lambda i, j: te.sum(x[i, r].astype(types[2]) * w[r, j].astype(types[2]), axis=r))
    assert arithmetic(define([x, w, y]), pinned(f"llvm -mcpu={cpu}").hardware) == operations
