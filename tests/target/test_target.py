import pickle
import sys

import pytest
from hypothesis import given, settings, strategies as st

from autosched.target import Hardware, HardwareParams, Target, TargetError, why_not_runnable
from autosched.target.cores import usable_cores
from autosched.target.cpus import CPUS
from support.children import run_script


def test_llvm_is_this_machine():
    import llvmlite.binding as llvm

    hardware = Target("llvm").hardware
    assert hardware.cpu == llvm.get_host_cpu_name()
    assert hardware.num_cores == usable_cores()
    assert hardware.l1_bytes <= hardware.l2_bytes <= hardware.l3_bytes
    assert why_not_runnable(hardware) is None
    assert Target("llvm").kind.name == "llvm"


def test_the_host_is_asked_for_once_on_first_need_and_not_in_this_process():
    source = """
launches = []
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and "bootstrap" in str(args) and launches.append(1))
from autosched.target import Target
target = Target("llvm")
Target("llvm -mcpu=haswell").hardware
print(len(launches))
target.hardware, Target("llvm -num-cores=1").hardware
print(len(launches), "llvmlite" in sys.modules)
"""
    assert run_script(source).split() == ["0", "1", "False"]


@pytest.mark.parametrize(
    ("options", "isa", "vector_bytes", "registers", "has_fma"),
    [
        ("-mcpu=x86-64", "sse", 16, 16, False),
        ("-mcpu=x86-64-v2", "sse", 16, 16, False),
        ("-mcpu=sandybridge", "avx", 32, 16, False),
        ("-mcpu=x86-64-v3", "avx2", 32, 16, True),
        ("-mcpu=x86-64-v4", "avx512", 64, 32, True),
        ("-mcpu=znver5 -mattr=-avx512f", "avx2", 32, 16, True),
        ("-mcpu=znver5 -mattr=-avx", "sse", 16, 16, False),
        ("-mcpu=x86-64 -mattr=+avx2", "avx2", 32, 16, False),
        ("-mcpu=x86-64 -mattr=+avx512vl", "avx512", 64, 32, True),
        ("-mcpu=cortex-a72", "neon", 16, 32, True),
        ("-device=arm_cpu", "neon", 16, 32, True),
    ],
)
def test_the_vector_unit_follows_from_cpu_and_attributes(options, isa, vector_bytes, registers, has_fma):
    found = Target(f"llvm {options}").hardware
    assert (found.isa, found.vector_bytes, found.vector_registers, found.has_fma) == (
        isa,
        vector_bytes,
        registers,
        has_fma,
    )


def test_llvm_knows_every_named_cpu_and_gives_it_the_vectors_that_the_table_claims(capfd):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    source = "define <16 x i32> @f(<16 x i32> %a, <16 x i32> %b) { %c = add <16 x i32> %a, %b \n ret <16 x i32> %c }"
    for name in CPUS:
        hardware = Target(f"llvm -mcpu={name}").hardware
        target = llvm.Target.from_triple(hardware.triple)
        bare, full = (
            target.create_target_machine(name, features).emit_assembly(llvm.parse_assembly(source))
            for features in ("", hardware.features)
        )
        assert bare == full, name
        assert {"avx512": "zmm", "avx2": "ymm", "avx": "ymm", "sse": "xmm", "neon": ".4s"}[hardware.isa] in bare, name
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("given", "normal"),
    [
        ("arm64-linux-android", "aarch64-unknown-linux-android"),
        ("aarch64-linux-android24", "aarch64-unknown-linux-android"),
        ("aarch64-linux-gnu", "aarch64-unknown-linux-gnu"),
        ("aarch64-alpine-linux-musl", "aarch64-unknown-linux-musl"),
        ("arm64-apple-macosx14.0", "aarch64-apple-darwin"),
        ("AMD64-pc-windows-msvc", "x86_64-pc-windows-msvc"),
    ],
)
def test_triples_are_normalised(given, normal):
    assert Target(f"llvm -mtriple={given}").hardware.triple == normal


def test_the_host_target_supplies_what_the_text_leaves_out():
    target = Target("llvm -device=arm_cpu", "llvm -mtriple=arm64-linux-android")
    assert target.is_cross
    assert target.num_cores is None
    assert (target.hardware.triple, target.hardware.isa) == ("aarch64-unknown-linux-android", "neon")
    assert "aarch64-unknown-linux-android" in why_not_runnable(target.hardware)


def test_missing_instructions_are_named():
    old, new = (Target(f"llvm -mcpu={name}").hardware for name in ("haswell", "skylake-avx512"))
    assert "avx512f" in old.lacks(new)
    assert new.lacks(old) == []


def test_hardware_params_override_the_text_and_leave_the_original_alone():
    original = Target("llvm -mcpu=x86-64-v4 -num-cores=8")
    hardware = Target.of(original, HardwareParams(num_cores=3, vector_unit_bytes=32, cache_line_bytes=128)).hardware
    assert (hardware.num_cores, hardware.vector_bytes, hardware.cache_line_bytes) == (3, 32, 128)
    assert original.hardware.num_cores == 8
    with pytest.raises(TargetError, match="avx2 has vectors of 32 bytes"):
        _ = Target.of("llvm -mcpu=haswell", HardwareParams(vector_unit_bytes=64)).hardware


@pytest.mark.parametrize("arguments", [{"num_cores": 0}, {"num_cores": True}, {"vector_unit_bytes": 24}])
def test_bad_hardware_params_are_refused(arguments):
    with pytest.raises(TargetError, match=next(iter(arguments))):
        HardwareParams(**arguments)


def test_equal_targets_may_be_spelt_differently_and_survive_printing_and_pickling():
    target = Target("llvm -keys=cpu -mcpu=haswell -num-cores 4")
    assert (
        target
        == Target("llvm  -num-cores=4 -mcpu=haswell")
        == Target(str(target))
        == pickle.loads(pickle.dumps(target))
    )
    assert target != Target("llvm -mcpu=haswell")
    assert Target.of(None) == Target("llvm -mcpu=native")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vulkan", 'Use "llvm" .* "cuda" or "opencl"'),
        ("cuda -arch=sm_35", "from sm_75 on"),
        ("cuda -arch=hopper", "such as sm_80"),
        ("cuda -mcpu=x86-64", "The options are -arch=, -device="),
        ("opencl -arch=sm_90", "The options are -device="),
        ("opencl -device=RTX 4090", "in quotes"),
        ("opencl -device='RTX", "not closed"),
        ("", "not supported"),
        (7, "not int"),
        ("llvm -mcpu=skylak", "Did you mean skylake"),
        ("llvm -cores=2", "-num-cores="),
        ("llvm -num-cores=0", "from 1 to"),
        ("llvm -mcpu=", "no value"),
        ("llvm -mattr=avx2", "with signs"),
        ("llvm -num-cores=1 -num-cores=2", "twice"),
        ("llvm -mtriple=armv7-linux-gnueabihf", "x86_64 or aarch64"),
        ("llvm -mtriple=aarch64-none-elf", "no supported system"),
        ("llvm -mcpu=haswell -mtriple=aarch64-linux-gnu", "contradicts"),
    ],
)
def test_a_bad_target_is_refused_with_the_way_out(text, message):
    with pytest.raises(TargetError, match=message):
        Target(text)


WORDS = [
    "llvm",
    " ",
    " -",
    "=",
    ",",
    "+",
    "-",
    "mcpu",
    "mattr",
    "mtriple",
    "num-cores",
    "device",
    "avx",
    "arm64",
    "linux",
]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=10))
def test_any_text_is_a_target_or_a_target_error(words):
    try:
        target = Target("llvm -" + "".join(words))
    except TargetError:
        return
    assert Target(str(target)).hardware == target.hardware


def test_hardware_survives_json_and_damage_is_refused():
    data = Target("llvm -mcpu=apple-m1").hardware.to_json()
    assert Hardware.from_json(data) == Target("llvm -mcpu=apple-m1").hardware
    for damaged in ([], {}, data | {"num_cores": 0}, data | {"cpu": 1}, data | {"isa": "avx2"}, data | {"has_fma": 1}):
        with pytest.raises(TargetError):
            Hardware.from_json(damaged)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity masks")
def test_an_affinity_mask_is_respected():
    source = """
import psutil
from autosched.target import Target
psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
print(Target().hardware.num_cores)
"""
    assert run_script(source) == "1\n"
