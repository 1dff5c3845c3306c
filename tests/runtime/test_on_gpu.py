"""Kernels and networks as a user runs and tunes them on a GPU. The last test runs CUDA's again, on fibres."""

import dataclasses
import gc
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autosched
from autosched import AutoschedError, te
from autosched.backends.build import compile_schedule
from autosched.backends.gpu import code, nvrtc
from autosched.cli.main import main
from autosched.runtime.device_arrays import DeviceArray
from autosched.target.gpus import device_for
from autosched.te.definition import define
from autosched.te.dtype import FLOAT32, named
from autosched.te.evaluate import evaluate
from benchmarks.machines import servers
from support import controlled, fibres, gpu_programs, gpus
from support.devices import needs_dask
from support.models import Net, assert_close, by_onnxruntime
from support.small_network import small_network

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:There is no record", "ignore:Assuming")]
ON_FIBRES = "FIBRES" in os.environ
RNG = np.random.default_rng(0)


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    if ON_FIBRES:
        fibres.use()
    return gpus.require(request.param)


@pytest.fixture
def cuda():
    if ON_FIBRES:
        fibres.use()
    return gpus.require("cuda")


def options(trials, log, build=None, **others):
    builder = autosched.LocalBuilder(build_func=build or (fibres.build if ON_FIBRES else "default"))
    return autosched.TuningOptions(
        trials, verbose=0, seed=0, builder=builder, measure_callbacks=[autosched.RecordToFile(log)], **others
    )


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def pointwise_convolution():
    x, w = te.placeholder((1, 128, 20, 20), name="x"), te.placeholder((128, 128, 1, 1), name="w")
    scale, shift, c = (
        te.placeholder((128,), name="scale"),
        te.placeholder((128,), name="shift"),
        te.reduce_axis((0, 128)),
    )
    y = te.compute(x.shape, lambda n, o, i, j: te.sum(x[n, c, i, j] * w[o, c, 0, 0], axis=c))
    return [x, w, scale, shift, te.compute(x.shape, lambda n, o, i, j: te.max(y[n, o, i, j] * scale[o] + shift[o], 0))]


def dense():
    x, w, r = (
        te.placeholder((te.var("rows"), 24), name="x"),
        te.placeholder((24, 16), name="w"),
        te.reduce_axis((0, 24)),
    )
    attrs = {"layout_free_placeholders": [w]}
    return [x, w, te.compute((x.shape[0], 16), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), attrs=attrs)]


def encoder():
    """Open sizes, a lookup, slices and a concatenation that no vector is aligned with, attention and a norm."""
    net = Net()
    x = net.Gather(net.normal(50, 12), net.input(RNG.integers(50, size=(2, 9)), ["batch", "length"]))
    q, k, v = (net.MatMul(x, net.normal(12, width) / 3) for width in (7, 7, 13))
    mixed = net.MatMul(net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), axis=-1), v)
    joined = net.Concat(net.Relu(q), mixed, net.MatMul(x, net.normal(12, 12)), axis=-1)
    return net.model(net.LayerNormalization(joined, net.normal(32), net.normal(32)))


def on_device(array, target, skipped=0):
    """As another library would offer it."""
    device = device_for(autosched.Target(target).hardware)
    room = DeviceArray.empty(device, (array.size + skipped,), named(array.dtype.name))
    own = dataclasses.replace(
        room, address=room.address + skipped * array.itemsize, shape=array.shape, strides=array.strides
    )
    device.upload(own.address, array)
    methods = {name: staticmethod(getattr(own, name)) for name in ("__dlpack__", "__dlpack_device__")}
    return type("Foreign", (), methods | {"own": own})()


def test_an_operator_is_tuned_resumed_and_right(target, tmp_path):
    task, log = autosched.SearchTask(pointwise_convolution, target=target), tmp_path / "log"
    first = task.tune(options(3, log))
    second = autosched.TaskScheduler([task], load_log_file=log).tune(options(2, log))
    assert (first.failures, second.failures) == ({}, {})
    assert len({inp.state_json for inp, _ in autosched.load_records(log)}) == 5
    x, w, scale, shift, out = (normal(*arg.shape) for arg in task.compute_dag.args)
    task.compile(log)(x, w, scale, shift, out)
    wanted = np.einsum("ncij,oc->noij", x, w[:, :, 0, 0]) * scale[:, None, None] + shift[:, None, None]
    assert_close([out], [np.maximum(wanted, 0)])
    assert "threads" in task.print_best(log) and "kernel of" in str(autosched.lower(*task.apply_best(log)))
    assert {json.loads(line)["autosched"] for line in log.read_text().splitlines() if "machine" in line} == {2}


def test_a_cost_model_learns_from_a_gpus_records_and_serves_no_cpu(target, tmp_path):
    task, model = autosched.SearchTask(dense, target=target, typical={"rows": 9}), autosched.XGBModel()
    task.tune(options(2, tmp_path / "log"))
    model.update_from_file(tmp_path / "log")
    model.save(tmp_path / "model")
    assert autosched.TaskScheduler([task], load_model_file=tmp_path / "model").tune(options(1, tmp_path / "log")).trials
    on_cpu = autosched.TaskScheduler([autosched.SearchTask(pointwise_convolution)], load_model_file=tmp_path / "model")
    with pytest.raises(AutoschedError, match="for a GPU, not for a CPU"):
        on_cpu.tune(autosched.TuningOptions(1, verbose=0))


def test_a_kernel_takes_any_size_and_bound_weights_on_any_thread(target):
    kernel, w = autosched.SearchTask(dense, target=target, typical={"rows": 20}).compile(), normal(24, 16)
    bound = kernel.bind(w=w)

    def call(x):
        kernel(x, w, first := np.empty((len(x), 16), np.float32))
        bound(x, second := np.empty_like(first))
        assert_close([first, second], [x @ w] * 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, [normal(rows, 24) for rows in (0, 1, 7, 20, 131) * 3]))
    with pytest.raises(AutoschedError, match="must have"):
        bound(normal(3, 24), normal(4, 16))


_EDGES = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 3, -7, 1e-40, 6e-8, 65520, 1e10, -1e10, 3e38, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_operations_have_numpys_meaning_at_the_edges(target, dtype):
    if "float" in dtype:
        values = np.array(_EDGES, dtype)
        unary = [te.exp, te.log, te.sqrt, te.tanh, te.erf, te.sigmoid, te.floor, te.ceil, te.round, te.trunc]
        unary += [lambda a, to=to: a.astype(to).astype("float32") for to in ("float16", "bfloat16")]
        binary = [lambda a, b: a / b, te.power, lambda a, b: a * a - b * b]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.array([0, 1, 2, 3, 7, 100, high, high - 1, low, low + 1, *([-1, -2, -7] if low else [])], dtype)
        unary, binary = (
            [lambda a: ~a, lambda a: a // 4, lambda a: a % 3, lambda a: a.astype("float32")],
            [lambda a, b: a ^ b],
        )
    unary += [
        te.abs,
        lambda a: -a,
        *(lambda a, to=to: a.astype(to) for to in ("int8", "uint16", "int32", "uint64", "bool")),
    ]
    binary += [
        te.min,
        te.max,
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: a < b,
        lambda a, b: a // b,
        lambda a, b: a % b,
    ]
    x, n = te.placeholder(values.shape, dtype), len(values)
    results = [te.compute((n,), (lambda f: lambda i: f(x[i]))(each)) for each in unary]
    results += [te.compute((n, n), (lambda f: lambda i, j: f(x[i], x[j]))(each)) for each in binary]
    outputs = [np.empty(each.shape, each.dtype) for each in results]
    autosched.SearchTask(lambda: [x, *results], target=target).compile()(values, *outputs)
    for number, (ours, wanted) in enumerate(zip(outputs, evaluate(define([x, *results]), [values]))):
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, wanted, rtol=2e-6, atol=1e-37, err_msg=f"output {number}")
        else:
            np.testing.assert_array_equal(ours, wanted, f"output {number}")


def test_a_long_sum_of_equal_terms_loses_nothing(target):
    x, r = te.placeholder((3, 1 << 20)), te.reduce_axis((0, 1 << 20))
    kernel = autosched.SearchTask(
        lambda: [x, te.compute((3,), lambda i: te.sum(x[i, r], axis=r))], target=target
    ).compile()
    kernel(np.full(x.shape, 0.1, np.float32), out := np.empty(3, np.float32))
    np.testing.assert_allclose(out, np.float32(0.1) * 2.0**20, rtol=2e-6)


def test_an_open_network_is_tuned_saved_and_right_at_any_size(target, tmp_path):
    model, settings = encoder(), {"target": target, "typical": {"batch": 1, "length": 9}}
    tasks, weights = autosched.extract_tasks(model, **settings)
    assert autosched.TaskScheduler(tasks, weights).tune(options(len(tasks), tmp_path / "log")).failures == {}
    autosched.compile(model, target=target, records=tmp_path / "log", strict=True).save(tmp_path / "net")
    net = pickle.loads(pickle.dumps(autosched.load(tmp_path / "net")))
    for shape in ((1, 9), (3, 37), (1, 1), (1, 9)):
        feed = {"x0": RNG.integers(50, size=shape)}
        assert_close(net.run(feed), by_onnxruntime(model, feed))
    assert net.run({"x0": np.zeros((0, 5), np.int64)})[0].shape == (0, 5, 32)
    with pytest.raises(AutoschedError, match="out of range"):
        net.run({"x0": np.full((1, 9), 50)})
    assert_close(net.run(feed), by_onnxruntime(model, feed))
    assert all(each.seconds > 0 for each in net.profile(feed, runs=1))
    with pytest.raises(AutoschedError, match="for a GPU cannot be exported"):
        net.export(tmp_path / "library")


def test_sizes_and_steps_follow_the_data(target, tmp_path):
    autosched.compile(model := controlled.collector(), target=target).save(tmp_path / "net")
    net = autosched.load(tmp_path / "net")
    for feed in controlled.FEEDS:
        assert_close(net.run(feed), by_onnxruntime(model, feed))


def test_arrays_on_the_device_pass_by_dlpack_without_a_copy(cuda, monkeypatch):
    net = Net()
    model = net.model(net.Relu(net.MatMul(net.input((5, 24)), w := net.normal(24, 16))))
    compiled, x = autosched.compile(model, target=cuda), net.feed["x0"]
    given, out, shifted = on_device(x, cuda), on_device(normal(5, 16), cuda), on_device(x, cuda, skipped=1)
    with monkeypatch.context() as patch:
        for method in ("upload", "download", "copy"):
            patch.delattr(type(given.own.device), method)
            patch.setattr(type(given.own.device).__base__, method, None)
        [result] = compiled.run({"x0": given})
        compiled.run({"x0": given}, out=[out])
    del given
    gc.collect()
    assert_close(map(np.asarray, [result, out.own, *compiled.run({"x0": shifted})]), [np.maximum(x @ w, 0)] * 3)
    autosched.SearchTask(dense, target=cuda).compile().bind(w=on_device(w, cuda))(
        shifted, out := on_device(normal(5, 16), cuda, 3)
    )
    assert_close([np.asarray(out.own)], [x @ w])
    with pytest.raises(AutoschedError, match="overlaps"):
        compiled.run({"x0": shifted}, out=[dataclasses.replace(result, address=shifted.own.address)])
    with pytest.raises(AutoschedError, match="on a GPU, and the code is for a CPU"):
        autosched.compile(model).run({"x0": shifted.own})
    with pytest.raises(BufferError, match="where it lies"):
        result.__dlpack__(copy=True)
    with pytest.raises(AutoschedError, match="not enough free memory"):
        DeviceArray.empty(result.device, (1 << 40,), FLOAT32)


@pytest.mark.filterwarnings("ignore:This process.*fork")
def test_a_fork_is_told_that_it_cannot_use_the_gpu(target):
    net = Net()
    compiled = autosched.compile(net.model(net.Relu(net.input((5, 24)))), target=target)

    def run_in_the_child():
        with pytest.raises(AutoschedError, match="after a fork"):
            compiled.run(net.feed)

    compiled.run(net.feed)
    (child := multiprocessing.get_context("fork").Process(target=run_in_the_child, daemon=True)).start()
    child.join(30)
    assert child.exitcode == 0


def test_pytorchs_tensors_go_in_and_come_out(cuda):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("the code is for a GPU that PyTorch sees")
    net = Net()
    compiled, x = autosched.compile(net.model(net.Relu(net.input((5, 24)))), target=cuda), torch.randn(5, 24).cuda()
    assert torch.equal(torch.from_dlpack(compiled.run({"x0": x * 2})[0]), (x * 2).relu())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("g0[(i64)1 << 37] = 1;", "runtime"), ("while (!*(GLOBAL volatile i32 *)g0) {}", "run_timeout")],
    ids=["illegal access", "hang"],
)
def test_a_kernel_that_faults_or_hangs_costs_one_trial(target, fault, cause, tmp_path):
    def build(schedule, hardware):
        if os.environ.get("FIBRES"):
            fibres.use()
        module = compile_schedule(schedule, hardware)
        if schedule.steps[-1].sizes != spoilt:
            return module
        text = code.sources(code.lower(schedule.state(), hardware), hardware)[hardware.arch]()
        text = f"{text.rstrip().removesuffix('}')}{fault}\n}}"
        loadable = nvrtc.compile_cuda(text, hardware.cpu).cubin if hardware.arch == "cuda" else text.encode()
        return dataclasses.replace(module, executable=dataclasses.replace(module.executable, code=loadable))

    task = autosched.SearchTask(dense, target=target, typical={"rows": 20})
    default, policy = task.default_search.schedule(), autosched.SketchPolicy(task)
    spoilt, last = (2, 2), default.steps[-1]
    schedules = [
        dataclasses.replace(default, steps=(*default.steps[:-1], last.with_numbers((n, n)))) for n in (1, 2, 4)
    ]
    policy.propose = lambda count: [schedules.pop(0) for _ in schedules[:count]]
    task.tune(options(3, tmp_path / "log", build, runner=autosched.LocalRunner(timeout=6)), policy)
    assert [res.error_no.cause for _, res in autosched.load_records(tmp_path / "log")] == [
        "no_error",
        cause,
        "no_error",
    ]


def test_the_commands_work_with_torch_imported_first(tmp_path):
    pytest.importorskip("torch")
    gpus.require("opencl")
    small_network(tmp_path / "net.onnx")
    program = "import sys, torch; from autosched.cli.main import main; sys.exit(main(sys.argv[1:]))"

    def command(line):
        arguments = [sys.executable, "-c", program, *line.split(), "--json"]
        return json.loads(subprocess.run(arguments, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)

    tuned = command("tune net.onnx --target opencl --trials 6 --against onnxruntime")
    assert (tuned["tuning"]["failures"], tuned["untuned"]) == ({}, 0) and tuned["against"]["error"] < 1e-4
    assert command("bench net.onnx --target opencl")["untuned"] == 0
    assert command("tasks net.onnx --target opencl")["latency_s"] > 0
    command("report net.autosched.json")
    assert "opencl" in (tmp_path / "report.html").read_text(encoding="utf-8")


@needs_dask
def test_a_fleets_worker_lends_its_gpu(tmp_path, capsys):
    gpus.require("opencl")
    small_network(tmp_path / "net.onnx")
    with servers.tracker() as port, servers.worker(port, "card", "--target", "opencl"):
        flags = f"{tmp_path}/net.onnx --records {tmp_path}/log --tracker 127.0.0.1:{port} --key card"
        assert main(f"tune {flags} --target opencl --trials 5 --json".split()) == 0
        tuned = json.loads(capsys.readouterr().out)
        assert main(f"tune {flags} --trials 1".split()) == 2
    assert "The target is 'llvm', and the machine is" in capsys.readouterr().err
    assert (tuned["tuning"]["failures"], tuned["untuned"]) == ({}, 0) and "(opencl)" in tuned["machine"]


@gpus.needs_fibres
def test_the_same_holds_through_nvidias_bindings_on_fibres(tmp_path):
    chosen = "(cuda or dlpack) and not opencl and not pytorchs"
    child = gpu_programs.in_child(
        "fibres", "-m", "pytest", __file__, "-qx", "-k", chosen, "-p", "no:cacheprovider", folder=tmp_path
    )
    assert child.returncode == 0 and "skipped" not in child.stdout, child.stdout[-4000:]
