"""Quantised and half-precision files. ONNX Runtime is exact here, as the weights of its products have 7 bits."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import autosched
from autosched.errors import ArgumentError
from autosched.frontend.errors import ModelError
from support.models import Net, assert_close, by_onnxruntime, by_reference
from support.plans import descriptions, interpret, keys, plan_of, quickly_compiled

MS = "com.microsoft"


def codes(net, *shape, dtype=np.uint8, largest=None):
    low, high = (-largest, largest) if largest else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return net.random.integers(low, high + 1, shape).astype(dtype)


def scales(net, *shape, size=0.01):
    return net.random.uniform(0.5 * size, 1.5 * size, shape).astype(np.float32)


def model_of(net, *outputs):
    model = net.model(*outputs)
    model.opset_import.append(onnx.helper.make_opsetid(MS, 1))
    return model


def assert_same_codes(model, feed, oracle=by_onnxruntime, step=1.0):
    """A value within rounding of a tie may land on the other side."""
    for actual, expected in zip(quickly_compiled(model).run(feed), oracle(model, feed), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert len(np.unique(expected)) > min(10, expected.size // 4)
        steps = np.abs(actual.astype(float) - expected) / step
        assert steps.max() <= 1.01
        assert np.mean(steps > 0.01) <= 0.01


def unoptimised(model, feed):
    return by_onnxruntime(model, feed, optimise=False)


def requantized(net, x, dtype, scale=0.05, zero=3):
    zero = dtype(zero + 120 * (dtype == np.uint8))
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, zero), scale, zero)


def qdq_conv(net, x, ins, outs, kernel=3, largest=63, group=1, **attributes):
    size = 1 / 40 / np.sqrt(ins // group * kernel**2)
    scale = scales(net, outs, size=size)
    weights = codes(net, outs, ins // group, kernel, kernel, dtype=np.int8, largest=largest)
    bias = net.DequantizeLinear(codes(net, outs, dtype=np.int32, largest=999), scale * np.float32(0.05), axis=0)
    return net.Conv(
        x, net.DequantizeLinear(weights, scale, axis=0), bias, pads=[kernel // 2] * 4, group=group, **attributes
    )


def residual_block(dtype, seed=0, shape=(1, 3, 13, 11), declared=None):
    net = Net(21, seed)
    x = requantized(net, net.input(shape, declared), dtype)
    x = requantized(net, net.Relu(qdq_conv(net, x, 3, 16)), dtype)
    x = requantized(net, net.MaxPool(x, kernel_shape=[2, 2]), dtype)
    y = requantized(net, qdq_conv(net, x, 16, 16, group=16), dtype)
    y = requantized(net, qdq_conv(net, y, 16, 16, 1), dtype)
    return net, requantized(net, net.Add(x, y), dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_qdq_network_keeps_its_activations_in_bytes_and_fuses_every_conversion(dtype):
    net, y = residual_block(dtype)
    assert_same_codes(net.model(y), net.feed, unoptimised, 0.05)
    calls = plan_of(net.model(y)).calls
    assert {call.task.definition.args[-1].dtype for call in calls[:-1]} == {"uint8"}
    assert len(calls) <= 5


@pytest.mark.long
def test_tuning_a_quantised_network_rejects_no_right_candidate(tmp_path):
    net, y = residual_block(np.uint8)
    options = autosched.TuningOptions(40, verbose=0, measure_callbacks=[autosched.RecordToFile(tmp_path / "records")])
    assert autosched.TaskScheduler(*autosched.extract_tasks(net.model(y))).tune(options).failures == {}
    tuned = autosched.compile(net.model(y), records=tmp_path / "records", strict=True)
    np.testing.assert_array_equal(tuned.run(net.feed)[0], quickly_compiled(net.model(y)).run(net.feed)[0])


def test_calibrating_and_training_again_keeps_the_keys():
    assert len({tuple(keys(net.model(y))) for net, y in (residual_block(np.uint8, seed) for seed in range(2))}) == 1


def test_a_quantised_network_runs_at_any_size_and_loads_again(tmp_path):
    net, y = residual_block(np.int8, declared=["n", 3, "h", "w"])
    with pytest.warns(match="no record"):
        autosched.compile(net.model(y), typical={"n": 1, "h": 12, "w": 12}).save(tmp_path / "net")
    for shape in [(1, 3, 2, 2), (2, 3, 17, 5)]:
        feed = {"x0": net.normal(*shape)}
        [actual], [expected] = autosched.load(tmp_path / "net").run(feed), unoptimised(net.model(y), feed)
        assert np.mean(np.abs(actual - expected) > 1e-6) <= 0.01


@pytest.mark.parametrize("w_type", [np.int8, np.uint8])
@pytest.mark.parametrize("x_type", [np.int8, np.uint8])
@pytest.mark.parametrize("extreme", [False, True])
def test_integer_products_are_exact_over_the_whole_range_with_any_zero_points(x_type, w_type, extreme):
    net = Net()
    x, w, zeros = codes(net, 2, 9, 70, dtype=x_type), codes(net, 70, 19, dtype=w_type), codes(net, 19, dtype=w_type)
    if extreme:
        x[:], w[:, ::2], w[:, 1::2], zeros[:] = np.iinfo(x_type).max, np.iinfo(w_type).max, np.iinfo(w_type).min, 0
    model = net.model(net.MatMulInteger(net.input(x), w, net.input(np.array(7, x_type)), zeros))
    [actual] = quickly_compiled(model).run(net.feed)
    np.testing.assert_array_equal(actual, (x.astype(np.int32) - 7) @ (w.astype(np.int32) - zeros))
    assert any(each.startswith("int8 dense") for each in descriptions(model))


@pytest.mark.parametrize(("ins", "outs", "group"), [(5, 7, 1), (12, 6, 3), (6, 6, 6), (4, 8, 4)])
@pytest.mark.parametrize("known", [False, True])
def test_an_integer_convolution_is_padded_with_its_zero_point(ins, outs, group, known):
    net, zero = Net(), np.array(201, np.uint8)
    x, w = net.input(codes(net, 2, ins, 7, 6)), codes(net, outs, ins // group, 3, 2)
    y = net.ConvInteger(
        x, w, zero if known else net.input(zero), np.uint8(31), group=group, pads=[1, 2, 2, 0], strides=[2, 1]
    )
    assert_close(quickly_compiled(net.model(y)).run(net.feed), by_reference(net.model(y), net.feed))


@pytest.mark.parametrize(
    ("channels", "largest", "variants"), [(16, 127, 2), (228, 64, 2), (229, 64, 1), (1900, 127, 0)]
)
def test_winograd_on_bytes_is_exact_and_offered_only_where_no_sum_can_overflow(channels, largest, variants):
    net = Net()
    x, w = codes(net, 1, channels, 12, 11), codes(net, 16, channels, 3, 3, dtype=np.int8, largest=largest)
    x[..., :5, :], w[:2] = 255, np.reshape([largest, -largest], (2, 1, 1, 1))
    x[..., 7::2, ::2], x[..., 8::2, 1::2] = 255, 0
    plan = plan_of(net.model(net.ConvInteger(net.input(x), w, np.uint8(9), pads=[1] * 4)))
    [task] = (call.task for call in plan.calls if "conv" in call.task.desc)
    assert len(task.variants) == variants
    for variant in task.variants:
        np.testing.assert_array_equal(interpret(plan, net.feed, variant)[0], interpret(plan, net.feed)[0])


@pytest.mark.parametrize("make", [np.ones, np.zeros, lambda shape: -np.arange(np.prod(shape)).reshape(shape) % 7.3 - 9])
def test_a_dynamically_quantised_layer_matches(make):
    net = Net()
    x, scale, zero = net.DynamicQuantizeLinear(net.input(make((5, 40)).astype(np.float32)), outputs=3)
    sums = net.MatMulInteger(x, codes(net, 40, 24, dtype=np.int8, largest=63), zero)
    y = net.Add(net.Mul(net.Cast(sums, to=TensorProto.FLOAT), net.Mul(scale, scales(net, 24))), net.normal(24))
    assert_close(quickly_compiled(net.model(y)).run(net.feed), by_onnxruntime(net.model(y), net.feed), 1e-6)


def test_the_keys_of_a_dynamically_quantised_layer_outlive_its_weights():
    def layer(seed):
        net = Net(seed=seed)
        x, scale, zero = net.DynamicQuantizeLinear(net.input((5, 40)), outputs=3)
        sums = net.Cast(net.MatMulInteger(x, codes(net, 40, 24, dtype=np.int8), zero), to=TensorProto.FLOAT)
        return net.model(net.Mul(sums, net.Mul(scale, scales(net))))

    assert keys(layer(0)) == keys(layer(1))


def test_an_integer_product_of_two_inputs_is_scaled_and_shifted():
    net = Net()
    sums = net.MatMulInteger(net.input(codes(net, 3, 8)), net.input(codes(net, 8, 4)), np.uint8(3), np.uint8(5))
    model = net.model(net.Add(net.Mul(net.Cast(sums, to=TensorProto.FLOAT), 0.5), net.normal(4)))
    assert_close(quickly_compiled(model).run(net.feed), by_reference(model, net.feed), 1e-6)


def _operand(net, *shape):
    return net.input(codes(net, *shape)), scales(net, size=0.02), codes(net)


def _weights(net, *shape, channels):
    return codes(net, *shape, dtype=np.int8, largest=63), scales(net, channels, size=0.002), np.zeros(channels, np.int8)


OUT, IMAGE, BIAS = (np.float32(0.04), np.uint8(100)), (2, 8, 5, 6), np.arange(9, dtype=np.int32) * 999
OPERATORS = {
    "conv": lambda net: net.QLinearConv(
        *_operand(net, *IMAGE), *_weights(net, 9, 8, 3, 3, channels=9), *OUT, BIAS, pads=[1] * 4
    ),
    "matmul": lambda net: net.QLinearMatMul(*_operand(net, 3, 7, 20), *_weights(net, 20, 9, channels=9), *OUT),
    "gemm": lambda net: net.QGemm(
        *_operand(net, 17, 20), *_weights(net, 9, 20, channels=9), BIAS, *OUT, transB=1, alpha=0.7, domain=MS
    ),
    "add": lambda net: net.QLinearAdd(*_operand(net, *IMAGE), *_operand(net, 6), *OUT, domain=MS),
    "mul": lambda net: net.QLinearMul(*_operand(net, *IMAGE), *_operand(net, 5, 1), *OUT, domain=MS),
    "sigmoid": lambda net: net.QLinearSigmoid(*_operand(net, *IMAGE), *OUT, domain=MS),
    "leaky": lambda net: net.QLinearLeakyRelu(*_operand(net, *IMAGE), *OUT, alpha=0.2, domain=MS),
    "softmax": lambda net: net.QLinearSoftmax(*_operand(net, *IMAGE), 1 / 256, np.uint8(0), opset=13, domain=MS),
    "pool": lambda net: net.QLinearAveragePool(
        *_operand(net, *IMAGE), *OUT, kernel_shape=[3, 2], pads=[1] * 4, domain=MS
    ),
    "global": lambda net: net.QLinearGlobalAveragePool(*_operand(net, 9, 2, 3, 40), *OUT, channels_last=1, domain=MS),
    "concat": lambda net: net.QLinearConcat(*OUT, *_operand(net, *IMAGE), *_operand(net, *IMAGE), axis=1, domain=MS),
    "where": lambda net: net.QLinearWhere(
        net.input(codes(net, 30) > 99), *_operand(net, 9, 30), *_operand(net, 9, 30), *OUT, domain=MS
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", OPERATORS)
def test_the_operator_form_matches_onnx_runtime(name):
    net = Net()
    assert_same_codes(model_of(net, OPERATORS[name](net)), net.feed)


def test_the_fused_dynamic_products_match_onnx_runtime():
    net, (w, scale, zeros) = Net(), _weights(Net(), 20, 9, channels=9)
    x, x_scale, x_zero = _operand(net, 7, 20)
    first = net.DynamicQuantizeMatMul(net.input((7, 20)), w, scale, zeros, net.normal(9), domain=MS)
    model = model_of(net, first, net.MatMulIntegerToFloat(x, w, x_scale, scale, x_zero, zeros, domain=MS))
    assert_close(quickly_compiled(model).run(net.feed), by_onnxruntime(model, net.feed), 1e-5)


def stored_bytes(model):
    return quickly_compiled(model)._image.weights.nbytes


@pytest.mark.parametrize(
    ("bits", "terms", "rows", "zeros"),
    [(4, 256, 1, None), (4, 200, 9, "packed"), (4, 256, 3, "floats"), (8, 256, 5, "packed"), (2, 256, 2, None)],
)
def test_weights_of_a_few_bits_match_and_stay_packed(bits, terms, rows, zeros):
    net, blocks = Net(), -(-terms // 32)
    zero = {"packed": codes(net, 96, -(-blocks * bits // 8)), "floats": scales(net, 96, blocks, size=5)}.get(zeros)
    scale = scales(net, 96, blocks) * net.random.integers(-1, 2, (96, blocks)).astype(np.float32)
    inputs = net.input((rows, terms)), codes(net, 96, blocks, 4 * bits), scale, zero, None, net.normal(96)
    model = model_of(net, net.MatMulNBits(*inputs, K=terms, N=96, bits=bits, block_size=32, domain=MS))
    assert_close(quickly_compiled(model).run(net.feed), by_onnxruntime(model, net.feed), 1e-5)
    assert stored_bytes(model) < 96 * 256 * (bits + 4) / 8


@pytest.mark.parametrize("width", [64, 48])
@pytest.mark.parametrize("packed", [False, True])
def test_only_the_rows_that_are_looked_up_are_dequantised(packed, width):
    net, int4 = Net(21), onnx.helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    table = codes(net, 500, width // 2) if packed else codes(net, 500, width, dtype=np.int8, largest=7).astype(int4)
    y = net.GatherBlockQuantized(
        table, net.input(np.int64([[3, 499, -1, 0]])), scales(net, 500, 2), block_size=32, domain=MS
    )
    assert_close(quickly_compiled(model_of(net, y)).run(net.feed), by_onnxruntime(model_of(net, y), net.feed), 1e-6)
    assert stored_bytes(model_of(net, y)) < 500 * 64


@pytest.mark.parametrize(("terms", "block"), [(256, 0), (256, 32), (250, 32)])
def test_dequantised_weights_of_a_float_product_stay_narrow(terms, block, tmp_path):
    net, int4 = Net(21), onnx.helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    scale = scales(net, 8, 96) if block else scales(net, 96)
    weights = codes(net, terms, 96, dtype=np.int8, largest=7).astype(int4)
    model = net.model(
        net.MatMul(net.input((3, terms)), net.DequantizeLinear(weights, scale, axis=1 - bool(block), block_size=block))
    )
    expected = by_reference(model, net.feed)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert_close(quickly_compiled(tmp_path / "model.onnx").run(net.feed), expected, 1e-5)
    assert stored_bytes(tmp_path / "model.onnx") < 256 * 96 * (0.8 if block else 1.2)


@pytest.mark.parametrize(
    ("scale", "message"),
    [
        (np.float32(0), "its scale `x_scale` holds 0, but a scale must be finite and not zero"),
        (np.float32([1, np.nan, 1]), "holds nan"),
        (np.float32([1, 2]), r"`x_scale` has the shape \[2\], but needs one element, or \[3\] along axis 1"),
        (np.ones((3, 2), np.float32), r"`x_scale` has the shape \[3, 2\], which does not fit \[2, 3\]"),
    ],
)
def test_a_scale_of_zero_or_of_the_wrong_shape_is_named(scale, message):
    net = Net()
    with pytest.raises(ModelError, match=f"DequantizeLinear0_0.*{message}"):
        plan_of(net.model(net.DequantizeLinear(net.input(codes(net, 2, 3)), scale)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_file_of_half_floats_is_computed_in_float32_and_keeps_its_weights_narrow(dtype):
    net = Net()
    table, weights, shift = (net.normal(*shape).astype(dtype) for shape in ((300, 128), (128, 192), (192,)))
    rows, x = net.Gather(table, net.input(np.int64([5, 0, 299]))), net.input(net.normal(3, 128).astype(dtype))
    model = net.model(net.Relu(net.Mul(net.MatMul(net.Add(rows, x), weights), shift)))
    model.graph.output[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    [actual] = quickly_compiled(model).run(net.feed)
    wide = [each.astype(np.float64) for each in (table[[5, 0, 299]], net.feed["x1"], weights, shift)]
    expected = np.maximum((wide[0] + wide[1]) @ wide[2] * wide[3], 0).astype(dtype)
    assert actual.dtype == dtype
    assert np.mean(actual != expected) < 0.01
    assert stored_bytes(model) < 1.1 * (table.nbytes + weights.nbytes)


def small_network():
    net = Net()
    y = net.Relu(net.Conv(net.input((2, 16, 4, 4)), net.normal(32, 16, 3, 3), net.normal(32), pads=[1] * 4))
    y = net.Relu(net.Add(net.MatMul(net.Flatten(y), net.normal(512, 256)), net.normal(256)))
    return net, net.model(net.MatMul(y, net.normal(256, 40)))


@pytest.mark.filterwarnings("ignore:There is no record")
@pytest.mark.parametrize(
    ("precision", "error", "size"), [("bfloat16", 0.01, 0.6), ("int8", 0.04, 0.4), ("int4", 0.3, 0.25)]
)
def test_precision_narrows_a_float_model(precision, error, size):
    net, model = small_network()
    narrow, [expected] = autosched.compile(model, precision=precision), by_reference(model, net.feed)
    assert error / 10 < np.linalg.norm(narrow.run(net.feed)[0] - expected) / np.linalg.norm(expected) < error
    assert narrow._image.weights.nbytes < size * stored_bytes(model)
    [zeros], [bias] = (run({"x0": 0 * net.feed["x0"]}) for run in (narrow.run, lambda feed: by_reference(model, feed)))
    assert np.linalg.norm(zeros - bias) / np.linalg.norm(bias) < error


@pytest.mark.filterwarnings("ignore:There is no record")
@pytest.mark.parametrize(("precision", "steps"), [("int8", 64), ("int4", 8)])
def test_a_narrowed_weight_is_within_a_step_of_its_value(precision, steps):
    net = Net()
    weights = net.normal(64, 48) * np.float32(10.0 ** (np.arange(48) % 5 - 2))
    weights[:, 7] = 0
    model = net.model(net.MatMul(net.input(np.eye(64, dtype=np.float32)), weights))
    [narrowed] = autosched.compile(model, precision=precision).run(net.feed)
    step = np.abs(weights).max(axis=0) / steps
    assert (np.abs(narrowed - weights) <= 1.01 * step).all()
    assert (np.abs(narrowed - weights).mean(axis=0) <= 0.33 * step).all()


@pytest.mark.filterwarnings("ignore:There is no record", "ignore:invalid value")
def test_an_infinity_keeps_its_sign_in_int8():
    net, x = Net(), np.ones((2, 64), np.float32)
    x[:, 2] = np.inf, -np.inf
    model = net.model(net.MatMul(net.input(x), np.sign(net.normal(64, 6))))
    np.testing.assert_array_equal(
        autosched.compile(model, precision="int8").run(net.feed), by_reference(model, net.feed)
    )


@pytest.mark.parametrize("precision", ["bfloat16", "int8", "int4"])
def test_a_depthwise_layer_is_not_narrowed_however_large_its_window(precision):
    net = Net()
    model = net.model(net.Conv(net.input((1, 4, 8, 8)), net.normal(4, 1, 7, 7), group=4, pads=[3] * 4))
    assert [task.workload_key for task in autosched.extract_tasks(model, precision=precision)[0]] == [
        task.workload_key for task in autosched.extract_tasks(model)[0]
    ]


def test_an_unknown_precision_is_refused():
    with pytest.raises(ArgumentError, match="one of bfloat16, int8, int4, or None; not 'fp8'"):
        autosched.extract_tasks(small_network()[1], precision="fp8")
