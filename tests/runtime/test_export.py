import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import autosched
from autosched import AutoschedError
from autosched.backends.llvm.machine import object_code
from autosched.runtime.module import Code, EntryPoint
from autosched.runtime.native.linker import Linker
from autosched.runtime.network.image import TensorInfo
from autosched.target import Target
from support import controlled, devices
from support.models import Net, assert_close, by_reference
from support.open_networks import encoder, sentences
from support.plans import quickly_compiled
from support.small_network import small_network

pytestmark = devices.needs_linker

HOSTILE = '*/ "\\ ??/ 模型 @THREADS@\n'


def lookup():
    net = Net()
    ids = net.input(np.int64([4, -1]), ["rows"])
    return net.model(net.Softmax(net.MatMul(net.Gather(net.normal(20_000, 64), ids), net.normal(64, 20) / 8)))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("exported") / "a földer", lookup()
    with pytest.warns(UserWarning):
        autosched.compile(model, shapes=[{"rows": 2}, {"rows": 40}]).export(folder, name="lookup")
    return folder, model


def with_numpy_alone(folder, source):
    """In an interpreter that can import nothing else."""
    guard = f"import sys; sys.modules.update(autosched=None, llvmlite=None); sys.path.insert(0, {str(folder)!r})\n"
    done = subprocess.run([sys.executable, "-c", guard + source], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.long
def test_the_wrapper_runs_every_bucket_and_explains_bad_input(exported, tmp_path):
    folder, model = exported
    source = f"""
import numpy as np, lookup
net = lookup.Network(threads=3)
np.savez({str(tmp_path / "outputs")!r}, *(net.run({{"x0": np.arange(n)[::-1] * 400}})[0] for n in (2, 40)))
print([tuple(each) for each in net.inputs])
for call in (lambda: net.run({{"x0": np.int64([0, 20_000])}}), lambda: net.run({{}}), lambda: lookup.Network(-1)):
    try:
        call()
    except (ValueError, RuntimeError) as error:
        print(error)
del net
"""
    inputs, index, missing, threads = with_numpy_alone(folder, source).splitlines()
    assert inputs == str([tuple(TensorInfo("x0", (2,), "int64"))])
    assert "out of range" in index and "(40,)" in missing and "threads" in threads
    with np.load(tmp_path / "outputs.npz") as outputs:
        for rows, output in zip((2, 40), outputs.values()):
            assert_close([output], by_reference(model, {"x0": np.arange(rows)[::-1] * 400}))


@devices.needs_linux
@pytest.mark.long
def test_a_library_with_open_dimensions_takes_any_size_and_explains_those_that_it_cannot(tmp_path):
    model = encoder()
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = HOSTILE
    with pytest.warns(UserWarning):
        autosched.compile(model, typical={"length": [4, 30]}).export(tmp_path, name="encoder")
    shapes = [(2, 3), (0, 4), (9, 40), (1, 0), (1, 1)]
    np.savez(tmp_path / "inputs", *(np.stack(list(sentences(*shape).values())) for shape in shapes))
    source = f"""
import numpy as np, encoder
net = encoder.Network()
print(net.inputs[0].shape)
for shapes in ([(1, 41)] * 2, [(2, 3), (2, 4)]):
    try:
        net.run({{f"x{{n}}": np.ones(shape, np.int64) for n, shape in enumerate(shapes)}})
    except ValueError as error:
        print(error)
feeds = np.load({str(tmp_path / "inputs.npz")!r}).values()
np.savez({str(tmp_path / "outputs")!r}, *(net.run({{"x0": ids, "x1": mask}})[0] for ids, mask in feeds))
"""
    shape, long, unequal = with_numpy_alone(tmp_path, source).splitlines()
    assert shape == "(-1, -1)" and "'x0': length must be at most 40" in long and "with length as in 'x0'" in unequal
    with np.load(tmp_path / "outputs.npz") as outputs:
        for shape, output in zip(shapes, outputs.values(), strict=True):
            assert_close(
                [output], by_reference(model, sentences(*shape)) if all(shape) else [np.empty((*shape, 16), "f")]
            )
    compiler = [sys.executable, "-m", "ziglang", "cc", "example.c", "libencoder.a", "-o", "example"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    assert subprocess.check_output(["./example", "encoder.weights"], cwd=tmp_path).endswith(b" ms\n")


@devices.needs_linux
@pytest.mark.long
def test_a_library_runs_loops_and_branches_and_gives_outputs_whose_sizes_follow_the_data(tmp_path):
    (net := quickly_compiled(controlled.collector())).export(tmp_path, name="collector")
    np.savez(tmp_path / "inputs", *(feed["x"] for feed in controlled.FEEDS))
    source = f"""
import numpy as np, collector
net, feeds = collector.Network(), np.load({str(tmp_path / "inputs.npz")!r}).values()
np.savez({str(tmp_path / "outputs")!r}, *(each for x in feeds for each in net.run({{"x": x}})))
"""
    with_numpy_alone(tmp_path, source)
    with np.load(tmp_path / "outputs.npz") as outputs:
        assert_close(list(outputs.values()), [each for feed in controlled.FEEDS for each in net.run(feed)], 0)
    compiler = [sys.executable, "-m", "ziglang", "cc", "example.c", "libcollector.a", "-o", "example"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    (x := np.float32([1, -2, 3, 4])).tofile(tmp_path / "x")
    subprocess.run(["./example", "collector.weights", "1", "x", "0", "1", "2"], cwd=tmp_path, check=True)
    assert [(tmp_path / name).read_bytes() for name in "012"] == [each.tobytes() for each in net.run({"x": x})]


@pytest.mark.long
def test_damaged_weights_are_refused(exported):
    folder, _ = exported
    whole = (weights := folder / "lookup.weights").read_bytes()
    source = "import lookup\ntry: lookup.Network()\nexcept RuntimeError as error: print(error)"
    try:
        for damaged in (whole[:-64], whole + b"\0", whole[:7] + bytes([whole[7] ^ 0x80]) + whole[8:]):
            weights.write_bytes(damaged)
            assert "damaged" in with_numpy_alone(folder, source)
    finally:
        weights.write_bytes(whole)


@devices.needs_linux
@pytest.mark.long
def test_the_example_in_c_gives_the_same_outputs_whatever_the_tensors_are_called(tmp_path):
    model, feed = small_network(name=HOSTILE)
    with pytest.warns(UserWarning):
        net = autosched.compile(model)
    net.save(tmp_path / "saved")
    files = autosched.load(tmp_path / "saved").export(folder := tmp_path / "exported")
    assert sorted(files) == sorted(folder.iterdir())
    assert {each.name for each in files} == {
        *("example.c", "libnetwork.a", "libnetwork.so", "network.h", "network.py", "network.weights")
    }
    assert_close(devices.run_example(folder, net, feed, Target().hardware.triple)[0], net.run(feed), 0)
    names = with_numpy_alone(folder, "import network; print(ascii(network.Network().inputs[0].name))")
    assert names == f"{net.inputs[0].name!a}\n"


def cross(tmp_path, target):
    net = Net()
    with pytest.warns(UserWarning):
        autosched.compile(net.model(net.Tanh(net.input((100,)))), target=target).export(tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="the host's own is tested there")
@pytest.mark.long
def test_a_library_for_android_asks_only_for_its_c_library_and_has_large_pages(tmp_path):
    cross(tmp_path, devices.ANDROID)
    library = (tmp_path / "libnetwork.so").read_bytes()
    [start], [count] = struct.unpack_from("<Q", library, 32), struct.unpack_from("<H", library, 56)
    segments = [struct.unpack_from("<I44xQ", library, start + 56 * n) for n in range(count)]
    assert struct.unpack_from("<H", library, 18) == (183,)
    assert {alignment for kind, alignment in segments if kind == 1} == {16384}
    assert b"\0libc.so\0" in library and b"\0network_run\0" in library and b"_phase0" not in library


@pytest.mark.long
def test_the_libraries_for_macos_link(tmp_path):
    cross(tmp_path, "llvm -mtriple=arm64-apple-darwin -mcpu=apple-m1")
    assert struct.unpack_from("<II", (tmp_path / "libnetwork.dylib").read_bytes()) == (0xFEEDFACF, 1 << 24 | 12)


@pytest.mark.long
def test_an_object_for_windows_survives_being_spelled_out(tmp_path):
    """With constants, and a call of the stack probe. A whole DLL would take minutes of building its C library."""
    text = """define float @autosched_f(i64 %at, float %x) {
        %frame = alloca [20000 x float]
        %place = getelementptr float, ptr %frame, i64 %at
        %sum = fadd float %x, 1.5
        store volatile float %sum, ptr %place
        ret float %sum
    }"""
    code = object_code(text, Target("llvm -mtriple=x86_64-windows").hardware)
    [symbol] = Linker("x86_64-pc-windows-msvc", tmp_path).add(
        Code(code, b"", (EntryPoint("autosched_f", 1),), 0, False)
    )
    coff = (tmp_path / "batch0000_.o").read_bytes()
    assert coff[:2] == b"\x64\x86" and all(each in coff for each in (symbol.encode(), b"___chkstk_ms"))
    constant, load = (
        coff.index(struct.pack("<f", 1.5)),
        re.search(rb"\xf3\x0f[\x10\x58][\x05\x0d](....)", coff, re.DOTALL),
    )
    assert load.end() + struct.unpack("<i", load[1])[0] == constant


@devices.needs_qemu
@pytest.mark.long
def test_a_processor_without_the_instructions_is_refused(tmp_path):
    cross(tmp_path, "llvm -mcpu=x86-64-v4")
    Linker("x86_64-linux-gnu", tmp_path).cc("-s", "example.c", "libnetwork.a", "-lpthread", "-lm", "-o", "example")
    done = subprocess.run(["qemu-x86_64", "example", "network.weights"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "this processor lacks avx512" in done.stderr


def test_a_bad_name_a_bad_folder_and_a_missing_linker_are_explained(tmp_path, monkeypatch):
    net = quickly_compiled(small_network()[0])
    for name in ("My", "a-b", "1", "json", "class", "", None):
        with pytest.raises(AutoschedError, match="cannot name"):
            net.export(tmp_path, name=name)
    (tmp_path / "file").touch()
    with pytest.raises(AutoschedError, match="Cannot export to"):
        net.export(tmp_path / "file")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(AutoschedError, match="pip install 'ziglang"):
        net.export(tmp_path)


@pytest.mark.long
def test_a_quantised_network_with_half_float_outputs_is_exported(tmp_path):
    net = Net()
    codes, scale, zero = net.DynamicQuantizeLinear(net.input((3, 40), ["rows", 40]), outputs=3)
    sums = net.MatMulInteger(codes, net.random.integers(-128, 128, (40, 24), np.int8), zero)
    with pytest.warns(UserWarning):
        compiled = autosched.compile(net.model(net.Cast(net.Mul(net.Cast(sums, to=1), scale), to=10)))
    compiled.export(tmp_path, name="narrow")
    source = "import numpy as np, narrow; print(narrow.Network().run({'x0': np.eye(7, 40, dtype='f')})[0].tolist())"
    assert with_numpy_alone(tmp_path, source).strip() == str(compiled.run({"x0": np.eye(7, 40, dtype="f")})[0].tolist())
