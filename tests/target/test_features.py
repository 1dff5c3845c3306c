"""Code uses the features that its target names, and a machine is asked for exactly those."""

import dataclasses
import re
import subprocess

import numpy as np
import pytest

import autosched
from autosched import AutoschedError
from autosched.backends.cpu.dispatcher import dispatcher_source
from autosched.backends.llvm.machine import assembly
from autosched.target import Target, machine
from autosched.target.cpus import CPUS
from support import devices
from support.models import Net, assert_close, by_reference
from support.plans import quickly_compiled

SVE, LSE = r"\b(ptrue|z\d+\.[bhsd])", r"\b(cas|ldadd|swp)a?l?\b"
# NEON has no product of 64-bit lanes, so LLVM takes SVE's where it may.
PRODUCT = "define <2 x i64> @f(<2 x i64> %a, <2 x i64> %b) { %c = mul <2 x i64> %a, %b \n ret <2 x i64> %c }"
ARM_LINUX = "llvm -mtriple=aarch64-linux-musl -num-cores=2"


def extensions_used(options):
    hardware = Target(f"{ARM_LINUX} {options}").hardware
    text = assembly(PRODUCT, hardware) + assembly(dispatcher_source(hardware), hardware)
    return [name for name, pattern in (("lse", LSE), ("sve", SVE)) if re.search(pattern, text)]


def test_the_name_of_an_arm_processor_brings_no_instructions_beyond_neon():
    used = {name: extensions_used(f"-mcpu={name}") for name, cpu in CPUS.items() if cpu.arch == "aarch64"}
    assert "cortex-a710" in used and not any(used.values()), used


@pytest.mark.parametrize(
    ("attributes", "used", "checked"),
    [
        ("+lse", ["lse"], ["lse"]),
        ("+v8.2a,+dotprod", ["lse"], ["dotprod", "lse"]),
        ("+sve2", ["sve"], ["sve", "sve2"]),
        ("+sve2,+lse,-sve", ["lse"], ["lse"]),
    ],
)
def test_what_mattr_adds_on_arm_is_used_and_checked(attributes, used, checked):
    assert extensions_used(f"-mattr={attributes}") == used
    assert Target(ARM_LINUX).hardware.lacks(Target(f"{ARM_LINUX} -mattr={attributes}").hardware) == checked


def test_a_processors_name_still_tunes_the_code_and_stays_text():
    def text(**changes):
        hardware = dataclasses.replace(Target(f"{ARM_LINUX} -mcpu=generic").hardware, **changes)
        return assembly(dispatcher_source(hardware), hardware)

    assert text(cpu="cortex-a57") != text() == text(cpu='x" }\n')


def test_a_setting_of_llvms_is_passed_on_and_asked_of_no_machine():
    plain, set_ = (Target(f"llvm -mcpu=x86-64-v3 {each}").hardware for each in ("", "-mattr=+slow-unaligned-mem-32"))
    load = "define <8 x float> @f(ptr %p) { %x = load <8 x float>, ptr %p, align 4 \n ret <8 x float> %x }"
    assert assembly(load, plain) != assembly(load, set_)
    assert plain.lacks(set_) == []


def test_features_that_no_kernel_needs_are_not_asked_for_on_loading_or_measuring(tmp_path, monkeypatch):
    cpu, features = machine.llvm_cpu()
    net = Net()
    model = net.model(net.Relu(net.input((40,))))
    with monkeypatch.context() as host:
        host.setattr(machine, "llvm_cpu", lambda: (cpu, f"{features},+pku,+sgx,+mwaitx,+rdpru,+amx-tile"))
        hardware = Target().hardware
        quickly_compiled(model).save(tmp_path / "net")
    monkeypatch.setattr(machine, "llvm_cpu", lambda: (cpu, f"{features},-pku,-sgx,-mwaitx,-rdpru,-amx-tile"))
    assert_close(autosched.load(tmp_path / "net").run(net.feed), by_reference(model, net.feed))
    autosched.LocalRunner().accept(hardware)  # as a fleet's worker does


def exported(folder, options):
    net = Net()
    ids = net.input(np.arange(1 << 16))
    model = net.model(net.Mul(ids, ids))
    with pytest.warns(UserWarning):
        (network := autosched.compile(model, target=f"{ARM_LINUX} {options}")).export(folder)
    return network, net.feed


@pytest.mark.long
@devices.needs_linker
@devices.needs_qemu
@pytest.mark.parametrize(
    ("options", "lacking"),
    [("-mcpu=cortex-a76", None), ("-mcpu=cortex-x2", None), ("-mattr=+lse", "lse"), ("-mattr=+sve2", "sve")],
)
def test_an_exported_library_runs_on_an_a72_or_names_what_that_lacks(options, lacking, tmp_path):
    network, feed = exported(tmp_path, options)
    a72 = [*devices.QEMU, "-cpu", "cortex-a72"]
    [squares], _ = devices.run_example(tmp_path, network, feed, "aarch64-linux-musl", devices.QEMU if lacking else a72)
    assert (squares == feed["x0"] ** 2).all()
    if lacking:
        done = subprocess.run([*a72, "example", "network.weights"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1 and f"this processor lacks {lacking}" in done.stderr


@pytest.mark.long
@devices.needs_linker
@devices.needs_qemu
def test_an_arm_device_is_asked_for_what_the_code_uses():
    old, new = (autosched.DeviceRunner("local", launcher=[*devices.QEMU, "-cpu", cpu]) for cpu in ("cortex-a72", "max"))
    hardware = Target(f"{ARM_LINUX} -mattr=+lse,+sve").hardware
    hardware = dataclasses.replace(hardware, num_cores=1)
    try:
        new.accept(hardware)
        with pytest.raises(AutoschedError, match="lacks lse, sve"):
            old.accept(hardware)
    finally:
        old.close()
        new.close()
