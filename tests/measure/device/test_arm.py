"""Code for 64-bit ARM, under qemu."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from autosched.target import Target
from support import devices, emulated
from support.definitions import matmul
from support.kernels import kernel_of

pytestmark = pytest.mark.long


@devices.needs_linker
@devices.needs_qemu
def test_random_programs_equal_the_evaluator():
    assert emulated.failures(range(12)) == []


def test_a_products_inner_loop_is_fmla_on_a_full_register_tile_without_spills():
    text = kernel_of(matmul(512, 512, 512), devices.ANDROID).get_source("asm")
    loop = max(re.split(r"\n\.LBB\w+:", text), key=lambda block: block.count("fmla"))
    loop = loop[: loop.index("\n", loop.rindex("fmla"))]
    counts = Counter(re.findall(r"^\s+([a-z]\w*)", loop, re.MULTILINE))
    assert len(set(re.findall(r"fmla\s+(v\d+)\.4s", loop))) >= 16
    assert counts["fmla"] > counts.total() / 2 and not {"str", "stp", "stur"} & counts.keys()
    assert "[sp" not in loop and not re.search(r"\b[xw]18\b", text), "Android reserves x18"


def test_ansors_way_to_name_a_phone_works_as_written():
    hardware = Target("llvm -device=arm_cpu", "llvm -mtriple=arm64-linux-android").hardware
    assert (hardware.triple, hardware.isa) == ("aarch64-unknown-linux-android", "neon")


@devices.needs_linker
@devices.needs_qemu
@devices.needs_sshd
@devices.needs_dask
def test_mobilenet_is_tuned_for_android_through_a_tracker_and_ssh_and_its_export_is_right_there():
    pytest.importorskip("torch", reason="imports torch first")
    command = [sys.executable, "-m", "support.android", "32", "ssh"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 and "largest error" in done.stdout, done.stderr
