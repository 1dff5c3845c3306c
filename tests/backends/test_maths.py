import shutil
import subprocess
import sys

import numpy as np
import pytest

from autosched import te
from autosched.backends.build import build
from autosched.backends.llvm.machine import assembly, object_code
from autosched.runtime.loader import undefined_symbols
from autosched.search.policy.default import default_schedule
from autosched.target import Target, why_not_runnable
from autosched.task import Task
from autosched.te.definition import define
from support.maths import BINARY, REFERENCES, arguments, compiled, source, ulps

# As in docs/expressions.md. The functions that are missing are exact.
BOUNDS = {
    "float32": {"exp": 2.5, "log": 1, "tanh": 3, "sigmoid": 4, "erf": 8, "sin": 2.5, "cos": 2.5, "power": 1},
    "float64": {"exp": 1.5, "log": 1, "tanh": 3, "sigmoid": 3, "erf": 2, "sin": 3, "cos": 3, "power": 2},
}
HERE = Target().hardware
BASELINE = Target("llvm -mcpu=x86-64").hardware if HERE.arch == "x86_64" else HERE
NEON = Target("llvm -mtriple=aarch64-linux-gnu").hardware
every_function = pytest.mark.parametrize(("kind", "dtype"), [(kind, dtype) for kind in REFERENCES for dtype in BOUNDS])


def assert_within_bound(kind, got, *args):
    errors = ulps(kind, got, *args)
    worst = errors.argmax()
    bound = BOUNDS[got.dtype.name].get(kind, 0)
    if bound and np.finfo(np.longdouble).nmant == np.finfo(got.dtype).nmant:
        bound += 2  # the reference is no more precise than what it judges
    assert errors[worst] <= bound, f"{kind}{tuple(each[worst] for each in args)} gave {got[worst]!r}"


@every_function
def test_errors_stay_within_the_stated_bounds_and_special_values_are_right(kind, dtype):
    args = arguments(kind, dtype, 3000)
    for hardware, lanes in [(HERE, 1), (HERE, 3), (HERE, 8), (HERE, 16), (BASELINE, 1), (BASELINE, 4)]:
        assert why_not_runnable(hardware) is None
        assert_within_bound(kind, compiled(kind, dtype, lanes, hardware)(*args), *args)


@every_function
def test_no_instruction_set_needs_a_library(kind, dtype):
    for hardware in [NEON, *(Target(f"llvm -mcpu={cpu}").hardware for cpu in ("x86-64", "sandybridge", "x86-64-v4"))]:
        for lanes in (1, hardware.vector_bytes // np.dtype(dtype).itemsize):
            assert undefined_symbols(object_code(source(kind, dtype, lanes, hardware), hardware)) == []


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("hardware", [HERE, BASELINE], ids=["here", "baseline"])
def test_saturating_functions_reach_their_limits_exactly_and_never_pass_them(dtype, hardware):
    x = np.linspace(-50, 50, 400_001, dtype=dtype)
    for kind, low in [("tanh", -1), ("erf", -1), ("sigmoid", 0)]:
        run = compiled(kind, dtype, 8, hardware)
        assert low <= run(x).min() and run(x).max() <= 1
        assert run(np.array([-np.inf, -1000, 0, 100, np.inf], dtype)).tolist() == [low, low, (low + 1) / 2, 1, 1]
    assert compiled("exp", dtype, 4, hardware)(np.array([0, -np.inf, -1e4], dtype)).tolist() == [1, 0, 0]
    assert compiled("cos", dtype, 4, hardware)(np.zeros(1, dtype)) == 1
    assert np.abs(compiled("sin", dtype, 4, hardware)(x)).max() <= 1


@pytest.mark.parametrize("dtype", BOUNDS)
def test_powers_of_two_are_exact(dtype):
    exponents = np.arange(-140, 128, dtype=dtype)
    powers = np.ldexp(np.ones_like(exponents), exponents.astype(int))  # NumPy's exp2 is not exact on every processor
    assert np.array_equal(compiled("power", dtype, 4, HERE)(np.full_like(exponents, 2), exponents), powers)


@pytest.mark.parametrize("kind", ["exp", "sigmoid", "tanh", "erf"])
@pytest.mark.parametrize(("cpu", "lanes"), [("x86-64-v3", 8), ("x86-64-v4", 16)])
def test_activations_are_a_few_vector_instructions(kind, cpu, lanes):
    hardware = Target(f"llvm -mcpu={cpu}").hardware
    lines = assembly(source(kind, "float32", lanes, hardware), hardware).splitlines()
    opcodes = [line.split()[0] for line in lines if line.startswith("\tv")]
    arithmetic = [each for each in opcodes if not any(word in each for word in ("mov", "broadcast", "zero", "xor"))]
    assert len(arithmetic) <= 17, arithmetic


@pytest.mark.parametrize("kind", BOUNDS["float32"])
def test_functions_work_in_a_kernel_with_a_tail(kind):
    args = [each[:1003] for each in arguments(kind, "float32", 200)]
    inputs = [te.placeholder(each.shape) for each in args]
    out = te.compute(args[0].shape, lambda i: getattr(te, kind)(*(each[i] for each in inputs)))
    got = np.empty_like(args[0])
    build(default_schedule(Task(define([*inputs, out])), HERE), [*inputs, out])(*args, got)
    assert_within_bound(kind, got, *args)


_FILTER = """
static long call(long number, long file, char *data, long size) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = file, x1 __asm__("x1") = (long)data;
    register long x2 __asm__("x2") = size;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}
static char x[1 << 20], y[1 << 20], out[1 << 20];
#define RUN(name, count, bytes) { \\
    void name(char *, char *, char *, long); \\
    call(63, 0, x, bytes); call(63, 0, y, bytes); name(x, y, out, count); call(64, 1, out, bytes); }
void _start(void) { CALLS call(93, 0, 0, 0); }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="qemu-user runs on Linux only")
@pytest.mark.long
def test_neon_code_links_freestanding_and_keeps_the_bounds(tmp_path):
    pytest.importorskip("ziglang")
    if not shutil.which("qemu-aarch64"):
        pytest.skip("needs qemu-aarch64")
    cases, calls = [], []
    with open(tmp_path / "in", "wb") as inputs:
        for kind in REFERENCES:
            for dtype in BOUNDS:
                args = [each[: len(each) // 4 * 4] for each in arguments(kind, dtype, 500)]
                text = source(kind, dtype, 16 // args[0].itemsize, NEON).replace("@apply", f"@{kind}_{dtype}")
                (tmp_path / f"{kind}_{dtype}.o").write_bytes(object_code(text, NEON))
                inputs.write(args[0].tobytes() + args[kind in BINARY].tobytes())
                calls.append(f"RUN({kind}_{dtype}, {len(args[0])}, {args[0].nbytes})")
                cases.append((kind, args))
    (tmp_path / "main.c").write_text(_FILTER.replace("CALLS", " ".join(calls)))
    link = [sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-none", "-O1", "-nostdlib", "-static"]
    subprocess.run([*link, "main.c", *tmp_path.glob("*.o"), "-o", "main"], cwd=tmp_path, check=True)
    with open(tmp_path / "in", "rb") as inputs, open(tmp_path / "out", "w+b") as outputs:
        subprocess.run(["qemu-aarch64", tmp_path / "main"], stdin=inputs, stdout=outputs, check=True)
        outputs.seek(0)
        for kind, args in cases:
            assert_within_bound(kind, np.frombuffer(outputs.read(args[0].nbytes), args[0].dtype), *args)
