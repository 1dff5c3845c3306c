import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from autosched.frontend.errors import ModelError, UnsupportedModel
from autosched.frontend.load import graphs
from support.models import Net, assert_close, by_onnxruntime
from support.operator_manual import manual
from support.plans import descriptions, evaluate_model, interpret, plan_of


def text_model():
    net = Net()
    ids = net.input(np.zeros((1, 4), np.int64), ["batch", "length"])
    mask = net.input((1, 4), ["batch", "length"])
    return net.model(net.Mul(net.Cast(ids, to=1), mask))


def test_everything_unsupported_is_listed_at_once_with_node_names():
    net = Net()
    x = net.input((3, 4))
    spots = net.Cast(net.ImageDecoder(x), to=1)
    small = net.TfIdfVectorizer(net.Relu(spots))
    shaped = net.Col2Im(x, net.input(np.array([4, 3])), [1, 1])
    with pytest.raises(UnsupportedModel) as caught:
        plan_of(net.model(small, shaped, net.Cast(x, to=onnx.TensorProto.FLOAT8E5M2)))
    assert str(caught.value).splitlines()[1:-1] == [
        "  ImageDecoder (ImageDecoder0_0): it decodes an image file.",
        "  TfIdfVectorizer (TfIdfVectorizer3_0): it works on strings.",
        "  Col2Im (Col2Im4_0): its input `image_shape` is only known at run time; if it is fixed, give it in params=.",
        "  Cast (Cast5_0): the type float8_e5m2 is not supported.",
    ]


def test_an_unsupported_node_that_no_output_needs_is_ignored():
    net = Net()
    x = net.input((3,))
    net.ImageDecoder(x)
    assert descriptions(net.model(net.Relu(x))) == ["relu 3"]


def test_a_dimension_that_shapes_leaves_open_stays_open():
    assert [str(each.shape) for each in plan_of(text_model(), shapes={"batch": 2}).inputs] == ["(2, length)"] * 2


@pytest.mark.parametrize("shapes", [{"batch": 2, "length": 7}, {"x0": (2, 7)}, {"x1": [2, 7], "length": 7}])
def test_shapes_are_settled_by_name_or_by_any_input_that_has_the_name(shapes):
    assert [each.shape for each in plan_of(text_model(), shapes=shapes).inputs] == [(2, 7), (2, 7)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapes": {"lenght": 4}}, "no input or dimension 'lenght'"),
        ({"shapes": {"x0": (4,)}}, r"cannot be \[4\]"),
        ({"shapes": {"batch": 1, "length": 2.5}}, "whole numbers"),
        ({"shapes": {"x0": (1, 4), "x1": (1, 5)}}, r"Mul1_0 \(Mul of float32\[1, 4\], float32\[1, 5\]\)"),
        ({"shapes": "1x4"}, "must be a mapping"),
        ({"shapes": []}, "must be a mapping"),
        ({"params": {"mask": 1}}, "no such input. It has x0, x1"),
        ({"params": {"x1": np.zeros((1, 4))}}, "is float64 .* must be float32"),
    ],
)
def test_wrong_shapes_and_params_are_explained(arguments, message):
    with pytest.raises(ModelError, match=message):
        plan_of(text_model(), **arguments)


def test_a_scalar_input_takes_no_other_shape():
    net = Net()
    with pytest.raises(ModelError, match=r"is \[\], so it cannot be \[3\]"):
        plan_of(net.model(net.Relu(net.input(()))), shapes={"x0": (3,)})


def test_a_constant_beyond_any_memory_is_an_error_that_names_its_node():
    net = Net()
    with pytest.raises(ModelError, match=r"not enough memory .* OneHot0_0"):
        plan_of(net.model(net.OneHot(net.input(np.int64([1])), 1 << 57, [0.0, 1.0])))


def test_params_become_constants():
    plan = plan_of(text_model(), {"x0": [[1, 2]]}, {"x1": (1, 2)})
    assert [each.name for each in plan.inputs] == ["x1"]
    assert interpret(plan, {"x1": np.float32([[3, 4]])})[0].tolist() == [[3, 8]]


def test_a_repeated_bucket_counts_once():
    assert len(list(graphs(text_model(), None, [{"x0": (1, 4)}, {"x1": (1, 4)}, {"x0": (1, 5)}], None))) == 2


def test_local_functions_are_inlined_with_their_attributes_and_an_if_on_shapes_is_decided():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        main (float[2, 3] x) => (float[2, 3] y) {
            a = own.Leaky<slope = 0.5>(x)
            size = Size(x)
            six = Constant<value_int = 6>()
            same = Equal(size, six)
            y = If(same) <
                then_branch = yes () => (float[2, 3] r) { r = own.Leaky(a) },
                else_branch = no () => (float[2, 3] r) { r = Det(x) }
            >
        }
        <domain: "own", opset_import: ["": 20]>
        Leaky <slope: float = 0.25> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }
    """)
    x = np.float32([[-8, 1, 2], [3, -16, 0]])
    assert evaluate_model(model, {"x": x})[0].tolist() == [[-1, 1, 2], [3, -2, 0]]


def test_a_function_that_calls_itself_is_refused():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        main (float[2] x) => (float[2] y) { y = own.Again(x) }
        <domain: "own", opset_import: ["own": 1]>
        Again (p) => (q) { q = own.Again(p) }
    """)
    with pytest.raises(UnsupportedModel, match="nested"):
        plan_of(model)


def test_functions_that_multiply_into_too_many_nodes_are_refused_before_any_is_imported():
    doubling = "".join(
        f'<domain: "own", opset_import: ["own": 1]> F{n} (p) => (q) {{ r = own.F{n + 1}(p) q = own.F{n + 1}(r) }}'
        for n in range(40)
    )
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        main (float[2] x) => (float[2] y) {{ ill = Softmax<axis = 5>(x) y = own.F0(ill) }}
        {doubling}
    """)
    with pytest.raises(UnsupportedModel, match="more than 1000000 nodes"):
        plan_of(model)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (lambda net, x: net.CumSum(net.IsNaN(x), 0), "`x` cannot be bool"),
        (lambda net, x: net.ReduceSum(net.IsNaN(x)), "`data` cannot be bool"),
        (lambda net, x: net.MatMul(x, np.ones((3, 3))), "`B` must be float32 too, not float64"),
        (lambda net, x: net.Pad(x, [0, 1, 0, 1], np.ones(())), "`constant_value` must be float32 too"),
    ],
)
def test_types_that_an_operator_does_not_take_are_an_error(operator, message):
    net = Net()
    with pytest.raises(ModelError, match=message):
        plan_of(net.model(operator(net, net.input((2, 3)))))


def test_an_old_batch_norm_in_training_mode_is_refused_even_if_its_statistics_are_unused():
    net = Net(opset=12)
    y, *_ = net.BatchNormalization(net.input((2, 3)), *np.ones((4, 3), np.float32), outputs=5)
    with pytest.raises(UnsupportedModel, match="training mode"):
        plan_of(net.model(y))


@pytest.mark.parametrize("opset", [9, 10, 11, 12, 13, 18])
def test_operators_mean_what_they_meant_at_the_models_opset(opset):
    net = Net(opset)
    x = net.input((2, 3, 4, 2))
    clipped = net.Clip(x, max=0.5) if opset < 11 else net.Clip(x, None, 0.5)
    scales = np.float32([1, 1, 1.5, 2])
    if opset < 11:
        resized = (net.Upsample if opset == 9 else net.Resize)(x, scales, mode="linear")
    else:
        resized = net.Resize(x, np.float32([]), scales, mode="linear")
    model = net.model(net.Softmax(x), net.LogSoftmax(x, axis=2), net.Hardmax(x), clipped, resized)
    assert_close(evaluate_model(model, net.feed), by_onnxruntime(model, net.feed))


def test_half_precision_weights_may_be_cast_up():
    net = Net()
    model = net.model(net.Add(net.input(np.float32([1, 2])), net.Cast(np.float16([0.5, 4]), to=1)))
    assert evaluate_model(model, net.feed)[0].tolist() == [1.5, 6]


def test_a_small_model_that_would_compute_a_huge_constant_is_refused_at_once():
    net = Net()
    square = net.Add(net.normal(55_000, 1), net.normal(1, 55_000))
    with pytest.raises(ModelError, match="constant of more than"):
        plan_of(net.model(net.Add(net.input((1,)), square)))


def set_external(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())


@pytest.fixture
def saved(tmp_path):
    net = Net()
    model = net.model(net.MatMul(net.input((2, 64)), net.normal(64, 64)))
    expected = evaluate_model(model, net.feed)
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "net.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    assert_close(evaluate_model(path, net.feed), expected)
    return path


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "Cannot read the model"),
        (lambda path: path.write_text("hello"), "not an ONNX model"),
        (lambda path: path.write_bytes(b""), "not an ONNX model"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"x0", b"x\xff")), "not UTF-8"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: os.truncate(path, 1 << 31), "less than 2 GiB"),
        (lambda path: path.with_name("weights.bin").write_text("version https://git-lfs.github.com"), "git lfs pull"),
        (lambda path: set_external(path, "length", "16"), "16384 bytes, but is said to take 16"),
        (lambda path: set_external(path, "location", "w" * 300), "the weights of|is missing"),
        (lambda path: path.with_name("weights.bin").unlink(), "weights.bin, which is missing"),
        (lambda path: path.with_name("weights.bin").write_bytes(b"0" * 100), "weights.bin.* is cut short"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(saved, damage, message):
    damage(saved)
    with pytest.raises(ModelError, match=message):
        plan_of(saved)


def test_external_weights_may_not_leave_the_models_folder(saved):
    saved.with_name("weights.bin").rename(saved.parent.parent / "weights.bin")
    set_external(saved, "location", "../weights.bin")
    with pytest.raises(ModelError, match="outside its folder"):
        plan_of(saved)


def test_a_proto_without_its_external_weights_asks_for_the_path(saved):
    with pytest.raises(ModelError, match="Pass the model's path"):
        plan_of(onnx.load(saved, load_external_data=False))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (helper.make_node("Relu", ["nowhere"], ["y"]), "tensor nowhere, which the node y reads, is missing"),
        (helper.make_node("Relu", ["x0"], ["y"], alpha=1.0), "no attribute alpha"),
        (helper.make_node("Concat", ["x0"], ["y"]), "lacks the attribute axis"),
        (helper.make_node("Softmax", ["x0"], ["y"], name="\x1b[2J", axis=5), r"node \?\[2J .* no axis 5"),
    ],
)
def test_an_ill_formed_node_is_named(node, message):
    net = Net()
    net.input((2, 3))
    net.nodes.append(node)
    with pytest.raises(ModelError, match=message):
        plan_of(net.model("y"))


def test_the_manuals_table_of_operators_is_the_generated_one():
    assert (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8") == manual()
