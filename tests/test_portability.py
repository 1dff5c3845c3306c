"""What differs between systems. `.ci/wine` runs this file under a Windows Python too."""

import ctypes
import itertools
import os
import re
import struct
import subprocess
import sys
import warnings

import pytest

import autosched
from autosched.backends.build import compile_schedule
from autosched.backends.llvm.machine import object_code
from autosched.runtime.loader import load, undefined_symbols
from autosched.search.policy.default import default_schedule
from autosched.target import Target
from autosched.task import Task
from support import definitions, faults
from support.kernels import kernel_of
from support.models import assert_close, by_reference
from support.small_network import small_network

DEFINITIONS = [definitions.conv(14, 17, 24), definitions.softmax(9, 100), definitions.winograd(8, 8, 16)]


@pytest.mark.long
def test_a_network_is_tuned_through_a_crash_and_a_timeout_then_resumed_saved_and_run(tmp_path):
    (model, feed), log, builds = small_network(), tmp_path / "records ü.json", itertools.count()

    def build(schedule, hardware):
        fault = {4: faults.SEGFAULT, 6: faults.NEVER_RETURNS}.get(next(builds), "")
        return faults.with_fault(schedule, hardware, fault)

    def tune(trials, **options):
        options = autosched.TuningOptions(trials, measure_callbacks=[autosched.RecordToFile(log)], **options)
        return autosched.TaskScheduler(*autosched.extract_tasks(model), load_log_file=log).tune(options)

    first = tune(12, builder=autosched.LocalBuilder(n_parallel=1, build_func=build), runner=autosched.LocalRunner(6))
    assert first.failures == {"runtime": 1, "run_timeout": 1}
    assert first.lost_workers["runner timed out"] == 1
    with warnings.catch_warnings(action="error"):  # such as that the cost model's trainer does not work
        second = tune(20)
    assert (second.resumed_trials, second.trials, second.failures) == (12, 20, {})
    autosched.compile(model, records=log, strict=True).save(tmp_path / "network")
    assert_close(autosched.load(tmp_path / "network").run(feed), by_reference(model, feed))


def test_a_frame_of_many_pages_has_its_stack_probe():
    text = """define i64 @deep(i64 %at) {
        %frame = alloca [20000 x i64]
        %place = getelementptr i64, ptr %frame, i64 %at
        store volatile i64 42, ptr %place
        %back = load volatile i64, ptr %place
        ret i64 %back
    }"""
    assert undefined_symbols(object_code(text, Target("llvm -mtriple=x86_64-windows").hardware)) == ["__chkstk"]
    library = load(object_code(text, Target().hardware))
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.address("deep"))(0) == 42


def objects(target):
    hardware = Target(target).hardware
    modules = [compile_schedule(default_schedule(Task(each), hardware), hardware).executable for each in DEFINITIONS]
    return [modules[0].dispatcher, *(module.code for module in modules)]


def test_code_for_windows_follows_its_calling_convention_in_objects_that_the_loader_takes():
    target = "llvm -mtriple=x86_64-windows -mcpu=x86-64-v3 -num-cores=2"
    for code in objects(target):
        assert code[:4] == b"\x7fELF" and struct.unpack_from("<H", code, 18) == (62,)
        assert set(undefined_symbols(code)) <= {"__chkstk"}
    text = kernel_of(DEFINITIONS[0], target).get_source("asm")
    assert re.search(r"\(%rcx\)", text), "the first argument comes in rcx"
    assert re.search(r"vmov[au]ps\s+%xmm6, \d*\(%rsp\)", text), "xmm6 belongs to the caller"


def mach_o_symbols(code):
    """Each external symbol's name, and whether the object defines it."""
    position = 32
    while struct.unpack_from("<I", code, position) != (2,):  # LC_SYMTAB
        position += struct.unpack_from("<I", code, position + 4)[0]
    table, count, names = struct.unpack_from("<3I", code, position + 8)
    entries = struct.iter_unpack("<IB11x", code[table : table + 16 * count])
    return {code[names + at :].partition(b"\0")[0].decode(): bool(kind & 0x0E) for at, kind in entries if kind & 1}


@pytest.mark.parametrize(("options", "cpu"), [("arm64-apple-darwin -mcpu=apple-m1", 12), ("x86_64-apple-darwin", 7)])
def test_code_for_macos_is_mach_o_that_needs_no_library(options, cpu):
    target = f"llvm -num-cores=2 -mtriple={options}"
    for code in objects(target):
        assert struct.unpack_from("<II", code) == (0xFEEDFACF, 1 << 24 | cpu)
        symbols = mach_o_symbols(code)
        assert symbols and all(defined and name.startswith("_autosched_") for name, defined in symbols.items())
    assert not re.search(r"\b[xw]18\b", kernel_of(DEFINITIONS[0], target).get_source("asm")), "Apple reserves x18"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.long
def test_names_stay_text_on_any_console_and_reach_no_file_name_or_code(tmp_path, encoding):
    name = '\x1b[2J\x07 模型 [/red] "}\n@x = global i8 0 ; ../%s{0}'
    model, feed = small_network(tmp_path / "模型.onnx", name)
    for command in (["tune", "模型.onnx", "--trials", "3"], ["records", "show", "模型.autosched.json"]):
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        done = subprocess.run(
            [sys.executable, "-m", "autosched", *command], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert not re.search(rb"[\x1b\x07]|Traceback", done.stdout + done.stderr)
    assert {path.name for path in tmp_path.iterdir()} == {"模型.onnx", "模型.autosched.json"}
    network = autosched.compile(model, records=tmp_path / "模型.autosched.json", strict=True)
    assert_close(network.run(feed), by_reference(model, feed))
    assert "global" not in autosched.extract_tasks(model)[0][0].compile(tmp_path / "模型.autosched.json").get_source()
