"""A seeded sample of what `python -m support.gpu_programs` runs, and proof that its tools see a race."""

import pytest

from support import gpu_programs, gpus

WITHOUT_A_BARRIER = """
import sys
from autosched.backends.gpu.lowering import reduction
from autosched.backends.gpu.lowering.program import If
from autosched.lowering.guards import TRUE
from support import fibres, gpu_programs

fibres.use()
for seed in range(3):
    gpu_programs.check(seed, sys.argv[1], narrow=True)
print("right with all barriers", flush=True)
print("removed", file=sys.stderr, flush=True)
reduction.Barrier = lambda: If(TRUE, ())
for seed in range(3):
    gpu_programs.check(seed, sys.argv[1], narrow=True)
"""
CHECKED = [pytest.param("fibres", marks=gpus.needs_fibres), pytest.param("oclgrind", marks=gpus.needs_oclgrind)]


@pytest.mark.long
@pytest.mark.parametrize("seeds", [range(20), range(20, 40)], ids=str)
@pytest.mark.parametrize("kind", ["opencl", "cuda"])
def test_any_schedule_of_any_definition_equals_the_evaluator(kind, seeds):
    for seed in seeds:
        gpu_programs.check(seed, gpus.require(kind))


@pytest.mark.long
@pytest.mark.parametrize("way", CHECKED)
def test_small_programs_have_no_race_and_no_stray_access(way, tmp_path):
    child = gpu_programs.in_child(way, "-m", "support.gpu_programs", 0, 50, way, "inside", folder=tmp_path)
    assert (child.returncode, child.stderr) == (0, ""), child.stdout
    assert all(step in child.stdout for step in ("Attach", "ReduceAcross", "Share"))


@pytest.mark.long
@gpus.needs_fibres
def test_tensor_cores_get_their_fragments_as_the_manual_lays_them_out(tmp_path):
    child = gpu_programs.in_child(
        "fibres", "-m", "support.gpu_programs", 0, 24, "fibres", "narrow", "inside", folder=tmp_path
    )
    assert (child.returncode, child.stderr) == (0, ""), child.stdout
    assert "Tensorize" in child.stdout


@pytest.mark.long
@pytest.mark.parametrize("way", CHECKED)
def test_a_missing_barrier_is_caught(way, tmp_path):
    child = gpu_programs.in_child(way, "-c", WITHOUT_A_BARRIER, way, folder=tmp_path)
    assert "right with all barriers" in child.stdout and child.stderr.startswith("removed")
    assert ("data race" if way == "oclgrind" else "the order of the threads matters") in child.stderr
