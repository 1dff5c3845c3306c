"""Models as converters and optimisers really write them, and shapes as people really give them."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import threading

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import autosched
from autosched.frontend.errors import ModelError, UnsupportedModel
from autosched.frontend.load import graphs
from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model, keys, plan_of


def parse(text, opset=20):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}')


def input_shapes(declared, shapes):
    model = parse(f"main (float{declared} x) => (y) {{ y = Relu(x) }}")
    return [graph.inputs[0].shape for graph in graphs(model, None, shapes, None)]


@pytest.mark.parametrize("sizes", [[8, 16], (8, 16), range(8, 17, 8), np.array([8, 16]), [np.int32(8), np.int64(16)]])
def test_several_sizes_of_a_dimension_are_buckets(sizes):
    assert input_shapes("[b, n]", {"b": 2, "n": sizes}) == [(2, 8), (2, 16)]


@pytest.mark.parametrize(
    ("declared", "shapes", "expected"),
    [
        ("[b, n]", {"x": [8, 16]}, [(8, 16)]),
        ("[b, n]", {"x": np.array([8, 16])}, [(8, 16)]),
        ("[b, n]", {"x": [(1, 8), [1, 16]]}, [(1, 8), (1, 16)]),
        ("[b, n]", {"b": [1, 2], "n": [8, 16]}, [(1, 8), (2, 16)]),
        ("[b, n]", {"b": [1], "n": [0, 16]}, [(1, 0), (1, 16)]),
        ("[b, n]", [{"b": 1, "n": [8, 16]}, {"x": (4, 4)}], [(1, 8), (1, 16), (4, 4)]),
        ("[n]", {"x": [8, 16]}, [(8,), (16,)]),
        ("[1, x]", {"x": [8, 16]}, [(1, 8), (1, 16)]),
    ],
)
def test_a_list_is_a_shape_where_it_can_be_one_and_else_buckets(declared, shapes, expected):
    assert input_shapes(declared, shapes) == expected


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"b": [1, 2], "n": [8, 16, 32]}, "'b' has 2 and 'n' has 3"),
        ({"b": 1, "n": []}, "'n' has 0"),
        ({"b": 1, "n": [(1, 8)]}, "'n' is a dimension"),
        ({"b": 1, "n": [8, -1]}, "whole numbers"),
        ({"x": [1, 2, 3]}, "a size for each of its dimensions"),
    ],
)
def test_sizes_that_make_no_buckets_are_explained(shapes, message):
    with pytest.raises(ModelError, match=message):
        input_shapes("[b, n]", shapes)


@pytest.mark.filterwarnings("ignore:.*default schedule")
def test_a_cache_that_starts_empty_runs_in_every_bucket(tmp_path):
    model = parse("""main (float[past, 4] cache, float[1, 4] x) => (y, present, same) {
        present = Concat<axis = 0>(cache, x)
        y = Neg(present)
        same = Relu(cache)
    }""")
    autosched.compile(model, shapes={"past": [0, 2]}).save(tmp_path / "net")
    net = autosched.load(tmp_path / "net")
    for past in (0, 2):
        feed = {"cache": np.ones((past, 4), "float32"), "x": np.float32([[1, 2, 3, 4]])}
        assert_close(net.run(feed), by_onnxruntime(model, feed))


@pytest.mark.parametrize("seed", range(4))
def test_nodes_in_any_order_give_the_same_tasks_and_values(seed):
    net = Net()
    x = net.input((3, 4))
    hidden = net.Relu(net.MatMul(x, net.normal(4, 4)))
    outputs = net.Softmax(net.Add(hidden, x)), net.Reshape(hidden, net.Shape(net.Transpose(x)))
    tidy = net.model(*outputs)
    np.random.default_rng(seed).shuffle(net.nodes)
    assert keys(net.model(*outputs)) == keys(tidy)
    assert_close(evaluate_model(net.model(*outputs), net.feed), by_onnxruntime(tidy, net.feed))


def test_nodes_are_sorted_in_functions_and_branches_and_before_the_branch_that_reads_them():
    model = parse("""
        main (float[2] x) => (y) {
            y = If(yes) <
                then_branch = a () => (r) { r = Neg(s) s = Add(late, x) },
                else_branch = b () => (r) { r = Identity(x) }
            >
            late = own.Thrice(x)
            yes = Constant<value = bool {1}>()
        }
        <domain: "own", opset_import: ["": 20]>
        Thrice (p) => (q) { q = Add(twice, p) twice = Add(p, p) }
    """)
    assert evaluate_model(model, {"x": np.float32([1, 2])})[0].tolist() == [-4, -8]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(a) a = Add(x, b) b = Neg(a)", "cycle, (a → b → a|b → a → b)"),
        ("y = Add(x, y)", "cycle, y → y"),
        ("y = Relu(a) a = Add(x, lost)", "tensor lost, which the node a reads, is missing"),
        ("z = Relu(x)", "tensor y, which it has as an output, is missing"),
        ("y = Relu(a) a = Neg(x) a = Abs(x)", "more than one node computes the tensor a"),
    ],
)
def test_a_graph_that_has_no_order_says_why(nodes, message):
    with pytest.raises(ModelError, match=message):
        plan_of(parse(f"main (float[2] x) => (y) {{ {nodes} }}"))


def sparse(values, indices, dims=(2, 3)):
    parts = numpy_helper.from_array(np.float32(values), "w"), numpy_helper.from_array(np.int64(indices))
    return helper.make_sparse_tensor(*parts, dims)


def with_sparse_weight(tensor, place="main"):
    model = parse("""main (float[2, 3] x) => (y) {
        yes = Constant<value = bool {1}>()
        y = If(yes) <then_branch = a () => (r) { r = Add(x, w) }, else_branch = b () => (r) { r = Neg(x) }>
    }""")
    if place == "node":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=tensor))
    else:
        (model.graph if place == "main" else model.graph.node[1].attribute[0].g).sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("place", ["main", "branch", "node"])
@pytest.mark.parametrize(
    ("values", "indices", "dense"),
    [
        ([5, 7], [1, 5], [[0, 5, 0], [0, 0, 7]]),
        ([5, 7], [[0, 1], [1, 2]], [[0, 5, 0], [0, 0, 7]]),
        ([], [], [[0, 0, 0], [0, 0, 0]]),
    ],
)
def test_sparse_weights_are_read(values, indices, dense, place):
    [y] = evaluate_model(with_sparse_weight(sparse(values, indices), place), {"x": np.zeros((2, 3), "float32")})
    assert y.tolist() == dense


@pytest.mark.parametrize(
    "tensor",
    [sparse([1], [6]), sparse([1], [-1]), sparse([1], [[0, 3]]), sparse([1], [0, 1]), sparse([1], [0], [1 << 40])],
)
def test_a_sparse_weight_that_cannot_be_made_dense_is_named(tensor):
    with pytest.raises(ModelError, match="sparse tensor w"):
        plan_of(with_sparse_weight(tensor))


@pytest.mark.parametrize("shape", [(3, 4, 5), (3,)])
def test_a_batch_norm_that_is_not_spatial_has_parameters_for_each_element_or_channel(shape):
    net = Net(opset=8)
    x, parameters = net.input((2, 3, 4, 5)), np.abs(net.normal(4, *shape))
    model = net.model(net.BatchNormalization(x, *parameters, spatial=0))
    gamma, beta, centre, variance = parameters.reshape(4, *shape, *[1] * (3 - len(shape)))
    assert_close(evaluate_model(model, net.feed), [(net.feed[x] - centre) / np.sqrt(variance + 1e-5) * gamma + beta])


@pytest.mark.parametrize(
    ("dtype", "ends"),
    [
        ("int16", (-30_000, 30_000, 7)),
        ("int16", (32_767, -32_768, -1000)),
        ("int32", (-(2**31), 2**31 - 1, 2**29)),
        ("int64", (-(2**63), 2**63 - 1, 2**61 + 1)),
        ("int64", (0, 2**60 + 1, 2**58)),
        ("int16", (30_000, -30_000, 1)),
    ],
)
def test_a_range_may_span_its_whole_type(dtype, ends):
    net = Net()
    [values] = evaluate_model(net.model(net.Range(*np.array(ends, dtype))), {})
    assert (values.dtype, values.tolist()) == (dtype, list(range(*ends)))


@pytest.mark.parametrize("opset", [11, 12, 16])
@pytest.mark.parametrize("operator", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_the_norms_of_onnxruntimes_optimiser_run_before_their_opset(operator, opset):
    net = Net(opset)
    weights = net.normal(2 if operator == "LayerNormalization" else 1, 8)
    model = net.model(getattr(net, operator)(net.input((2, 3, 8)), *weights, axis=-1, epsilon=1e-3, stash_type=1))
    assert_close(evaluate_model(model, net.feed), by_onnxruntime(model, net.feed))


def refusal(nodes, inputs="float[1, 2, 4, 4] x"):
    with pytest.raises(UnsupportedModel) as caught:
        plan_of(parse(f"main ({inputs}) => (y) {{ {nodes} }}"))
    _, *lines, advice = str(caught.value).splitlines()
    return [line.split()[0] for line in lines], advice


@pytest.mark.parametrize(
    ("nodes", "refused"),
    [
        ("r = own.Op(x) a = Relu(r) y = ImageDecoder(a)", ["own.Op", "ImageDecoder"]),
        ("r = own.Op(x) y = Dropout(r, r, r)", ["own.Op", "Dropout"]),
        ("r = own.Op(x) y = Cast<to = 19>(r)", ["own.Op", "Cast"]),
        ("r = own.Op(x) y = Col2Im(x, r, r)", ["own.Op", "Col2Im"]),
        ("r = own.Op(x) s = Shape(r) t = Abs(s) y = Col2Im(x, t, t)", ["own.Op"]),
        ("c = Constant<value_ints = [1]>() r = own.Op(c) y = Col2Im(x, r, r)", ["own.Op"]),
    ],
)
def test_a_refused_node_hides_no_other_and_causes_none(nodes, refused):
    assert refusal(nodes)[0] == refused


@pytest.mark.parametrize(
    ("nodes", "helps"),
    [
        ("a = Relu(x) y = own.Op(a)", True),
        ("a = Relu(x) r = own.Op(x) y = Add(a, r)", True),
        ("r = own.Op(x) y = Relu(r)", False),
        ("a = Transpose(x) y = own.Op(a)", False),
        ("a = Relu(x) y = Col2Im(a, shape, shape)", False),
    ],
)
def test_cutting_is_advised_where_it_leaves_something_and_nothing_else_helps(nodes, helps):
    assert ("Cut the model" in refusal(nodes, "float[4] x, int64[2] shape")[1]) == helps


def test_a_tensor_of_rank_40_is_refused_by_name():
    ones = ", ".join(["1"] * 39)
    assert refusal("y = Relu(x)", f"float[{ones}, 3] x")[0] == ["input"]
    assert refusal("y = Identity(x)", f"float[{ones}, {ones}] x")[0] == ["input"]
    assert refusal(f"s = Constant<value_ints = [{ones}, 32]>() y = Reshape(x, s)")[0] == ["Reshape"]


RELU = parse("main (float[2] x) => (y) { y = Relu(x) }")


def tarred(data):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        (entry := tarfile.TarInfo("model.onnx")).size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


OTHER_FORMATS = {
    "gzip": gzip.compress(RELU.SerializeToString()),
    "bzip2": bz2.compress(RELU.SerializeToString()),
    "xz": lzma.compress(RELU.SerializeToString()),
    "tar archive": tarred(RELU.SerializeToString()),
    "zip archive": b"PK\x03\x04" + bytes(60),
    "pickle": pickle.dumps({"weight": 1}),
    "safetensors": struct.pack("<Q", 19) + b'{"__metadata__":{}}',
    "GGUF": b"GGUF" + struct.pack("<IQQ", 3, 0, 0),
    "TFLite": struct.pack("<I", 28) + b"TFL3" + bytes(40),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    "web page": b"\n<!DOCTYPE html>\n<html>",
    "ONNX as text": str(RELU).encode(),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_a_file_of_another_format_is_named_by_its_content(name, tmp_path):
    (tmp_path / "model.onnx").write_bytes(OTHER_FORMATS[name])
    with pytest.raises(ModelError, match=f"it is .*{name}"):
        autosched.extract_tasks(tmp_path / "model.onnx")


def test_a_file_that_onnxruntime_saved_in_its_own_format_is_named(tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="it writes the file")
    options = runtime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "model.ort"), 3
    runtime.InferenceSession(RELU.SerializeToString(), options)
    with pytest.raises(ModelError, match="ONNX Runtime's ORT format"):
        autosched.extract_tasks(tmp_path / "model.ort")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_model_may_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[RELU.SerializeToString()], daemon=True).start()
    assert keys(pipe) == keys(RELU)


@pytest.mark.long
@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="needs /dev/stdin")
def test_a_command_that_needs_the_model_twice_takes_it_from_a_pipe(tmp_path):
    command = [sys.executable, "-m", "autosched", "tune", "/dev/stdin", "--trials", "2"]
    done = subprocess.run(command, input=RELU.SerializeToString(), cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
