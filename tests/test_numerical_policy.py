"""Values that an optimisation would get wrong on zeros, flat data, masks and extremes, though never on random data."""

import itertools

import numpy as np
import onnx
import pytest

import autosched
from autosched import te
from autosched.backends.build import compile_schedule
from autosched.backends.cpu.sampler import sample
from autosched.compiler.link import link
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.search.space.derivation import derive
from autosched.target import Target
from support.models import Net, assert_close, by_reference
from support.plans import evaluate_model, plan_of, quickly_compiled
from support.programs import random_schedules

pytestmark = pytest.mark.filterwarnings("ignore:There is no record")
LOWEST = np.finfo(np.float32).min
TARGET = Target("llvm -num-cores=1")


def run(net, *outputs, **settings):
    return autosched.compile(net.model(*outputs), target=TARGET, **settings).run(net.feed)


def quickly(net, output):
    return quickly_compiled(net.model(output)).run(net.feed)[0]


def under_random_schedules(model, feed, count):
    plan, random = plan_of(model), np.random.default_rng(0)
    schedules = {call.task: random_schedules(call.task, TARGET.hardware, random, count) for call in plan.calls}
    for _ in range(count):
        modules = {task: compile_schedule(next(each), TARGET.hardware) for task, each in schedules.items()}
        yield link([plan], modules, TARGET.hardware).run(feed)


def variants(net, *outputs, **settings):
    tasks, _ = autosched.extract_tasks(net.model(*outputs), **settings)
    return {name for each in tasks for name in each.task.variants}


def conv3(net, x, weights):
    return net.Conv(x, np.float32(weights), pads=[1] * 4)


# One rounding for each value


@pytest.mark.parametrize("value", [-1e12, LOWEST])
def test_the_softmax_of_a_scaled_and_fully_masked_row_is_uniform(value):
    net = Net()
    [y] = run(net, net.Softmax(net.Mul(net.input(np.full((2, 64), value, np.float32)), 0.1118034)))
    np.testing.assert_array_equal(y, 1 / 64)


@pytest.mark.parametrize("square_is_an_output", [False, True])
def test_the_difference_of_equal_squares_is_zero(square_is_an_output):
    net = Net()
    values = net.normal(256)
    a, b = (net.Mul(x, x) for x in (net.input(values), net.input(values)))
    root, *_ = run(net, net.Sqrt(net.Sub(a, b)), *[b] * square_is_an_output)
    np.testing.assert_array_equal(root, 0)


def test_element_wise_arithmetic_in_a_definition_rounds_as_numpy_does():
    def formula(a, b, c):
        return (a * b - c) * (a * a + b * c) + 0.3

    def definition():
        operands = [te.placeholder((256,)) for _ in range(3)]
        return [*operands, te.compute((256,), lambda i: formula(*(each[i] for each in operands)))]

    operands, y = Net().normal(3, 256), np.empty(256, np.float32)
    autosched.SearchTask(definition).compile()(*operands, y)
    np.testing.assert_array_equal(y, formula(*operands))


# Fast algorithms


def test_the_root_of_a_local_energy_is_that_of_epsilon_where_the_window_is_empty():
    net, image = Net(), np.zeros((1, 16, 24, 24), np.float32)
    image[0, :, [3, 10, 17], [5, 13, 20]] = 100
    x = net.input(image)
    y = net.Sqrt(net.Add(conv3(net, net.Mul(x, x), net.random.random((16, 16, 3, 3))), 1e-8))
    np.testing.assert_allclose(run(net, y)[0], by_reference(net.model(y), net.feed)[0], rtol=1e-5)


@pytest.mark.parametrize(
    "reader",
    [
        pytest.param(lambda net, y: net.Sqrt(net.Relu(y)), id="root"),
        pytest.param(lambda net, y: net.Log(net.MaxPool(net.Abs(y), kernel_shape=[2, 2])), id="logarithm"),
        pytest.param(lambda net, y: net.Div(net.input((24,)), net.Transpose(y, perm=[0, 1, 3, 2])), id="divisor"),
        pytest.param(lambda net, y: net.Div(y, net.input((24,))), id="dividend"),
        pytest.param(lambda net, y: net.Greater(y, 0.0), id="comparison"),
        pytest.param(lambda net, y: net.Sign(y), id="sign"),
        pytest.param(lambda net, y: net.Sqrt(net.ReduceSum(net.Relu(y), [1])), id="root of a sum over channels"),
        pytest.param(lambda net, y: net.ArgMax(net.Conv(y, net.normal(4, 16, 1, 1)), axis=1), id="head without bias"),
        pytest.param(lambda net, y: net.Cast(net.Mul(y, 255.0), to=onnx.TensorProto.UINT8), id="cast"),
    ],
)
def test_winograd_is_not_offered_where_its_result_is_read_by_a(reader):
    net = Net()
    assert not variants(net, reader(net, conv3(net, net.input((1, 16, 24, 24)), net.normal(16, 16, 3, 3))))


@pytest.mark.parametrize(
    "weights",
    [
        pytest.param(np.abs(Net().normal(16, 16, 3, 3)), id="of one sign"),
        pytest.param(
            np.maximum(Net().normal(16, 16, 3, 3), np.c_[[0] + [-9] * 15][..., None, None]), id="in one filter"
        ),
        pytest.param(np.tile(np.outer([1, 2, 1], [-0.1, 0, 0.1]), (16, 16, 1, 1)), id="of Sobel's filter"),
    ],
)
def test_winograd_is_not_offered_for_weights(weights):
    net = Net()
    assert not variants(net, conv3(net, net.input((1, 16, 24, 24)), weights))


@pytest.mark.parametrize(
    "reader",
    [
        pytest.param(lambda net, y: net.LeakyRelu(net.Gelu(net.Mish(net.Div(y, 3.0)))), id="activations"),
        pytest.param(lambda net, y: net.InstanceNormalization(y, *net.normal(2, 16)), id="a norm"),
        pytest.param(lambda net, y: net.LogSoftmax(y, axis=1), id="a softmax"),
        pytest.param(lambda net, y: net.ArgMax(net.Conv(y, net.normal(4, 16, 1, 1), net.normal(4))), id="a head"),
    ],
)
def test_winograd_is_offered_for_learned_weights_before(reader):
    net = Net()
    y = reader(net, conv3(net, net.input((1, 16, 24, 24)), net.normal(16, 16, 3, 3)))
    assert "winograd4" in variants(net, y)


def test_equal_layers_share_no_fast_algorithm_that_one_of_them_must_do_without():
    net = Net()
    signed, positive = (
        conv3(net, net.input((1, 16, 24, 24)), f(net.normal(16, 16, 3, 3))) for f in (np.asarray, np.abs)
    )
    assert not variants(net, signed, positive)


def convolution_of_one_nan():
    net = Net()
    image = net.normal(1, 16, 24, 24)
    image[0, 3, 8, 8] = np.nan
    return net, conv3(net, net.input(image), net.normal(16, 16, 3, 3))


def test_with_exact_a_nan_spoils_only_the_windows_that_hold_it():
    net, y = convolution_of_one_nan()
    assert not variants(net, y, exact=True)
    assert np.isnan(run(net, y, exact=True)[0]).sum() == 144


def test_with_exact_the_best_record_of_the_direct_algorithm_is_used(tmp_path):
    net, y = convolution_of_one_nan()
    [task], _ = autosched.extract_tasks(net.model(y), target=TARGET)
    sketches = {each.variant: each for each in derive(task.task, TARGET.hardware)}

    def save(variant, seconds):
        [row] = sample(sketches[variant], 1, TARGET.hardware, np.random.default_rng(0))
        measured = MeasureInput(task.task, TARGET.hardware, sketches[variant].schedule(row))
        autosched.save_records(tmp_path / "records.json", [measured], [MeasureResult((seconds,))])

    def spoilt(**settings):
        return np.isnan(run(net, y, records=tmp_path / "records.json", strict=True, **settings)[0]).sum()

    save("winograd4", 1e-4)
    with pytest.warns(match="exact=True"), pytest.raises(autosched.AutoschedError, match="no record"):
        spoilt(exact=True)
    save("direct", 1e-3)
    assert spoilt() > spoilt(exact=True) == 144


# NaN


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "padding"), [(3, 2, 1, 0), (3, 2, 1, 1), (4, 3, 1, 1), (3, 2, 2, 1), (2, 3, 1, 0)]
)
def test_a_nan_in_a_transposed_convolution_spoils_only_what_the_kernel_reaches(kernel, stride, dilation, padding):
    net = Net()
    image = net.normal(1, 2, 5, 5)
    image[0, 1, 2, 2] = np.nan
    settings = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [padding] * 4}
    y = quickly(net, net.ConvTranspose(net.input(image), net.normal(2, 3, kernel, kernel), **settings))
    reached = [2 * stride + tap * dilation - padding for tap in range(kernel)]
    assert np.argwhere(np.isnan(y[0])).tolist() == list(map(list, itertools.product(range(3), reached, reached)))


def test_the_guard_of_a_masked_row_hides_no_nan_among_attentions_values():
    net = Net()
    values, mask = net.normal(4, 8), np.float32([0, -np.inf, 0, 0]).reshape(4, 1)
    values[2, 5] = np.nan
    shares = net.Softmax(net.Add(net.MatMul(net.input((4, 8)), net.input((8, 4))), net.input(mask)))
    y = quickly(net, net.MatMul(net.Where(net.IsNaN(shares), 0.0, shares), net.input(values)))
    assert np.isnan(y[:, 5]).all()
    np.testing.assert_array_equal(np.delete(y[1], 5), 0)


# Divisions and scales


def box(net, x):
    return net.Div(net.Conv(x, np.ones((1, 1, 3, 3), np.float32)), 9.0)


@pytest.mark.parametrize(
    "blur",
    [
        box,
        pytest.param(lambda net, x: box(net, box(net, x)), id="twice"),
        pytest.param(lambda net, x: net.AveragePool(x, kernel_shape=[11, 11]), id="pool"),
        pytest.param(lambda net, x: net.AveragePool(x, kernel_shape=[11, 11], pads=[5] * 4), id="padded pool"),
        pytest.param(lambda net, x: net.Div(net.MatMul(x, np.ones((12, 2), np.float32)), 12.0), id="product"),
    ],
)
def test_the_mean_of_a_flat_patch_is_cast_to_its_own_level(blur):
    net, levels = Net(), np.arange(256).reshape(-1, 1, 1, 1)
    x = net.input(np.broadcast_to(levels, (256, 1, 12, 12)).astype(np.float32))
    y = quickly(net, net.Cast(blur(net, x), to=onnx.TensorProto.UINT8))
    np.testing.assert_array_equal(y, np.broadcast_to(levels, y.shape))


@pytest.mark.parametrize("blur", [box, lambda net, x: net.AveragePool(x, kernel_shape=[11, 11])], ids=["box", "pool"])
def test_the_local_deviation_of_a_flat_patch_is_zero(blur):
    net = Net()
    x = net.input(np.broadcast_to(np.arange(256).reshape(-1, 1, 1, 1), (256, 1, 12, 12)).astype(np.float32))
    mean = blur(net, x)
    np.testing.assert_array_equal(quickly(net, net.Sqrt(net.Sub(blur(net, net.Mul(x, x)), net.Mul(mean, mean)))), 0)


def test_a_vector_along_an_axis_is_normalised_to_one_where_a_comparison_can_tell():
    net = Net()
    x = net.input(np.float32(np.arange(1, 257)[:, None] * [1, 0]))
    y = quickly(net, net.Equal(net.Div(x, net.Sqrt(net.ReduceSum(net.Mul(x, x), [1]))), 1.0))
    assert y[:, 0].all()


@pytest.mark.parametrize(("size", "scale"), [(1e20, 1e-20), (1e-25, 1e25), (1e20, 1e-2)])
def test_scales_stay_before_a_product_that_would_leave_the_range_without_them(size, scale):
    net = Net()
    y = net.MatMul(*(net.Mul(net.input(net.normal(4, 4) * np.float32(size)), scale) for _ in range(2)))
    assert_close([quickly(net, y)], by_reference(net.model(y), net.feed))


@pytest.mark.parametrize(("size", "scale"), [(1e30, 1e-25), (1e-30, 1e25)])
def test_a_scale_stays_out_of_weights_that_it_would_take_out_of_range(size, scale):
    net = Net()
    y = net.Mul(net.MatMul(net.input(net.normal(4, 4) * np.float32(size)), net.normal(4, 4) * np.float32(scale)), scale)
    np.testing.assert_allclose(quickly(net, y), by_reference(net.model(y), net.feed)[0], rtol=1e-4)


# Long sums


@pytest.mark.parametrize("schedules", [0, pytest.param(40, marks=pytest.mark.long)], ids=["default", "sampled"])
def test_the_instance_norm_of_a_nearly_flat_image_keeps_five_digits(schedules):
    net, image = Net(), np.full((1, 3, 256, 256), 0.9, np.float32)
    image[:, :, 100:108, 100:108] = net.random.random((3, 8, 8))
    weights = net.normal(16, 3, 1, 1)
    y = net.InstanceNormalization(net.Conv(net.input(image), weights), np.float32([1] * 16), np.float32([0] * 16))
    mixed = np.einsum("nchw,fc->nfhw", image.astype(float), weights[:, :, 0, 0])
    right = (mixed - mixed.mean((2, 3), keepdims=True)) / np.sqrt(mixed.var((2, 3), keepdims=True) + 1e-5)
    for outputs in under_random_schedules(net.model(y), net.feed, schedules) if schedules else [run(net, y)]:
        assert_close(outputs, [np.float32(right)], 1e-5)


@pytest.mark.parametrize(
    ("shape", "total", "tolerance"),
    [
        pytest.param((1 << 20,), lambda net, x: net.ReduceSum(x), 2e-6, id="all"),
        pytest.param((100_003, 5), lambda net, x: net.ReduceSum(x, [0]), 2e-6, id="columns"),
        pytest.param(
            (3, 300, 301), lambda net, x: net.ReduceSum(net.Slice(x, [1], [301], [2]), [1, 2]), 2e-6, id="2-d"
        ),
        pytest.param(
            (4, 100_000), lambda net, x: net.MatMul(x, np.ones((100_000, 16), np.float32)), 2e-5, id="product"
        ),
    ],
)
def test_a_long_sum_of_equal_terms_keeps_its_digits_under_any_schedule(shape, total, tolerance):
    net = Net()
    model = net.model(total(net, net.input(np.full(shape, 0.9, np.float32))))
    [terms] = by_reference(model, {"x0": np.ones(shape, np.float32)})
    for [y] in under_random_schedules(model, net.feed, 6):
        np.testing.assert_allclose(y, terms * float(np.float32(0.9)), rtol=tolerance)


def test_a_long_sum_keeps_its_digits_without_any_step():
    def definition():
        x, r = te.placeholder((1 << 20,)), te.reduce_axis((0, 1 << 20))
        return [x, te.compute((), lambda: te.sum(x[r], axis=r))]

    task, total = autosched.SearchTask(definition), np.empty((), np.float32)
    autosched.build(Schedule(task.task, "direct", ()), task.compute_dag.args)(np.full(1 << 20, 0.1, np.float32), total)
    assert total == pytest.approx(104857.6, rel=2e-6)


# Integers and the corners of operators


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        (np.full((256, 256), 40_000, np.int32), 40_000),
        (np.int32([-(2**31), -(2**31), -(2**31) + 1]), -(2**31) + 1),
        (np.int64([2**63 - 1, 2**63 - 1, 2**63 - 3]), 2**63 - 2),
        (np.int64([-(2**63), -(2**63), -(2**63) + 1]), -(2**63) + 1),
    ],
)
def test_the_mean_of_integers_is_right_where_their_sum_overflows(values, mean):
    net = Net()
    y = quickly(net, net.ReduceMean(net.input(values)))
    assert (y.item(), y.dtype) == (mean, values.dtype)


@pytest.mark.parametrize("constant_exponent", [False, True])
def test_a_power_of_integers_is_exact(constant_exponent):
    net, exponents = Net(), np.int64([39, 21, 62, 0, -3, -2, 2**62 + 1])
    x = net.input(np.int64([3, -7, 2, 0, -1, 5, -1]))
    y = quickly(net, net.Pow(x, exponents if constant_exponent else net.input(exponents)))
    assert y.tolist() == [4052555153018976267, -558545864083284007, 2**62, 1, -1, 0, -1]


def test_gemm_of_integers_is_exact_with_whole_factors():
    net = Net()
    y = net.Gemm(net.input(np.int64([[2**60 + 1]])), np.int64([[1]]), np.int64([[1]]), alpha=2.0, beta=3.0)
    assert quickly(net, y).item() == 2**61 + 5


@pytest.mark.parametrize("exponent", [0.5, -0.5])
def test_a_power_of_a_half_differs_from_a_root_at_minus_infinity_and_minus_zero(exponent):
    net = Net()
    y = quickly(net, net.Pow(net.input(np.float32([-np.inf, -0.0, 4, -4])), exponent))
    np.testing.assert_array_equal(y, [np.inf, 0, 2, np.nan] if exponent > 0 else [0, np.inf, 0.5, np.nan])


def test_an_empty_auto_pad_keeps_ceil_mode():
    net = Net()
    y = net.MaxPool(net.input(np.float32([[range(5)]])), kernel_shape=[2], strides=[2], ceil_mode=1, auto_pad="")
    assert evaluate_model(net.model(y), net.feed)[0].tolist() == [[[1, 3, 4]]]


def test_the_erf_of_integers_has_their_type():
    net = Net(opset=9)
    y = quickly(net, net.Erf(net.input(np.int32([-9, -1, 0, 1, 9]))))
    assert (y.dtype, y.tolist()) == (np.int32, [-1, 0, 0, 0, 1])


def test_a_linear_resize_blends_only_the_axes_that_it_resizes():
    net = Net(opset=11)
    planes = np.float32([[1, 2], [3, 4]])[:, :, None, None]
    settings = {"mode": "linear", "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    y = net.Resize(net.input(np.tile(planes, (2, 2))), np.float32([]), [1.0, 1.0, 2.0, 2.0], **settings)
    np.testing.assert_array_equal(evaluate_model(net.model(y), net.feed)[0], np.tile(planes, (4, 4)))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_resize_keeps_the_level_of_flat_integers(mode):
    net, levels = Net(), np.int32([*range(-128, 128), 2**30 + 1]).reshape(-1, 1, 1, 1)
    y = net.Resize(net.input(np.tile(levels, (3, 3))), None, [1.0, 1.0, 3.0, 7.0], mode=mode)
    np.testing.assert_array_equal(evaluate_model(net.model(y), net.feed)[0], np.tile(levels, (9, 21)))
