import numpy as np
import pytest

from autosched import networks
from support.models import Net, assert_close, by_reference
from support.plans import descriptions, evaluate_model, keys, plan_of


def tasks(net, *outputs):
    """The descriptions of the tasks, once it is sure that they compute the model."""
    model = net.model(*outputs)
    assert_close(evaluate_model(model, net.feed), by_reference(model, net.feed))
    return descriptions(model)


def conv(net, x, before, after, size=1, bias=True, **attributes):
    weights = net.normal(after, before, size, size)
    return net.Conv(x, weights, net.normal(after) if bias else None, pads=[size // 2] * 4, **attributes)


def test_a_convolution_with_scale_shift_and_relu_is_one_task():
    net = Net()
    y = conv(net, net.input((1, 128, 20, 20)), 128, 128, bias=False)
    y = net.Relu(net.Add(net.Mul(y, net.normal(128, 1, 1)), net.normal(128, 1, 1)))
    assert tasks(net, y) == ["conv 1×1 128→128 20×20 +relu"]


def test_batch_norm_residual_and_activation_join_the_deeper_convolution():
    net = Net()
    x = net.input((2, 4, 6, 6))
    y = conv(net, net.Relu(conv(net, x, 4, 8, 3)), 8, 8, 3)
    y = net.BatchNormalization(y, net.normal(8), net.normal(8), net.normal(8), np.abs(net.normal(8)))
    assert tasks(net, net.Relu(net.Add(conv(net, x, 4, 8), y))) == [
        "conv 1×1 4→8 2×6×6",
        "conv 3×3 4→8 2×6×6 +relu",
        "conv 3×3 8→8 2×6×6 +add +relu",
    ]


def test_a_product_that_is_also_used_unscaled_keeps_its_weights():
    net = Net()
    y = conv(net, net.input((1, 4, 3, 3)), 4, 4)
    assert tasks(net, net.Mul(y, net.normal(4, 1, 1)), y) == ["conv 1×1 4→4 3×3", "mul 4×3×3"]


def test_activations_are_channels_last_and_the_input_and_output_are_used_where_they_lie():
    net = Net()
    y = net.MaxPool(conv(net, net.input((1, 3, 10, 12)), 3, 8), kernel_shape=[2, 2], strides=[2, 2])
    first, pool, last = plan_of(net.model(conv(net, y, 8, 4))).calls
    assert [call.task.definition.args[0].shape for call in (first, pool, last)] == [(3, 10, 12), (10, 12, 8), (5, 6, 8)]
    assert last.task.definition.args[-1].shape == (4, 5, 6)
    assert (first.args[0].allocation.name, last.args[-1].allocation.name) == ("x0", net.nodes[-1].output[0])


def test_zero_padding_before_a_convolution_becomes_its_own():
    net = Net()
    y = net.Conv(net.Pad(net.input((1, 2, 8, 8)), [0, 0, 0, 1, 0, 0, 1, 2]), net.normal(4, 2, 3, 3), strides=[2, 2])
    assert tasks(net, y) == ["conv 3×3/2 2→4 4×5"]


def test_nested_concatenations_are_written_in_place():
    net = Net()
    first = net.Relu(conv(net, net.input((2, 3, 5, 5)), 3, 4))
    second = net.Concat(first, conv(net, first, 4, 2, 3), axis=1)
    third = net.Concat(second, conv(net, second, 6, 3, 3), axis=1)
    assert [desc.split()[0] for desc in tasks(net, conv(net, third, 9, 2))] == ["conv"] * 4


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_has_no_task_that_only_moves_or_scales(batch):
    net = Net()
    x, mask = net.input((batch, 6, 16)), net.input((batch, 1, 1, 6))
    fused = net.Gemm(net.Reshape(x, [-1, 16]), net.normal(16, 48), net.normal(48))
    q, k, v = (
        net.Transpose(net.Reshape(part, [batch, 6, 4, 4]), perm=order)
        for part, order in zip(
            net.Split(net.Reshape(fused, [batch, 6, 48]), axis=2, num_outputs=3, outputs=3),
            ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]),
        )
    )
    shares = net.Softmax(net.Add(net.MatMul(net.Mul(q, 0.25), net.Mul(k, 0.25)), mask))
    mixed = net.Transpose(net.MatMul(net.Where(net.IsNaN(shares), 0.0, shares), v), perm=[0, 2, 1, 3])
    y = net.Reshape(net.Gemm(net.Reshape(mixed, [-1, 16]), net.normal(16, 16)), [batch, 6, 16])
    assert [desc.split()[0] for desc in tasks(net, net.Add(y, x))] == ["dense", "attention", "dense"]


@pytest.mark.parametrize("batch", [1, 2])
def test_queries_keys_and_values_are_one_product_and_a_fully_masked_row_is_zero(batch):
    net = Net()
    x, mask = net.input((batch, 6, 16)), net.input(np.float32([0, 0, -np.inf, 0, 0, 0]).reshape(6, 1))
    q, k, v = (
        net.Transpose(net.Reshape(net.Add(net.MatMul(x, w), net.normal(w.shape[1])), [batch, 6, 2, -1]), perm=order)
        for w, order in zip([net.normal(16, n) / 4 for n in (8, 8, 12)], ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    )
    shares = net.Softmax(net.Add(net.MatMul(q, k), mask))
    with np.errstate(invalid="ignore"):
        dense, attention = tasks(net, net.MatMul(net.Where(net.IsNaN(shares), 0.0, shares), v))
    assert (dense, attention.split()[0]) == (f"dense 16→28 ×{6 * batch}", "attention")


def test_attention_whose_shares_are_an_output_keeps_them():
    net = Net()
    shares = net.Softmax(net.MatMul(net.input((2, 5, 4)), net.input((2, 4, 5))))
    y = net.MatMul(shares, net.input((2, 5, 3)))
    assert [desc.split()[0] for desc in tasks(net, y, shares)] == ["matmul", "softmax", "matmul"]


def test_a_tensor_that_a_task_reads_under_several_shapes_is_one_argument():
    net = Net()
    [call] = plan_of(net.model(net.Softmax(net.input((1, 3, 5))))).calls
    assert len(call.args) == 2


def test_squeeze_and_excitation_is_one_task_and_its_scaling_part_of_the_next_layer():
    net = Net()
    x = net.input((1, 8, 5, 5))
    gate = net.Sigmoid(conv(net, net.Relu(conv(net, net.GlobalAveragePool(x), 8, 2)), 2, 8))
    assert tasks(net, conv(net, net.Mul(x, gate), 8, 4)) == [
        "mean 8×5×5 → conv 1×1 8→2 1 +relu → conv 1×1 2→8 1 +sigmoid",
        "mul 8×5×5 → conv 1×1 8→4 5×5",
    ]


@pytest.mark.parametrize(("size", "count"), [(64, 1), (8, 3)])
def test_an_inverted_residual_is_one_task_where_its_inside_would_leave_the_cache(size, count):
    net = Net()
    x = net.input((1, 4, size, size))
    y = net.Conv(net.Relu(conv(net, x, 4, 32)), net.normal(32, 1, 3, 3), group=32, pads=[1] * 4)
    assert len(tasks(net, net.Add(conv(net, net.Relu(y), 32, 4), x))) == count


def test_keys_shared_by_several_heads_are_not_copied():
    net = Net(opset=23)
    y = net.Attention(net.input((1, 6, 5, 8)), net.input((1, 2, 5, 8)), net.input((1, 2, 5, 8)), is_causal=1)
    assert [desc.split()[0] for desc in tasks(net, y)] == ["attention"]


def test_a_decomposed_layer_norm_is_one_task_and_a_decomposed_gelu_an_epilogue():
    net = Net(opset=13)
    x = net.input((5, 16))
    centred = net.Sub(x, net.ReduceMean(x, axes=[-1]))
    spread = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-5))
    y = net.MatMul(net.Add(net.Mul(net.Div(centred, spread), net.normal(16)), net.normal(16)), net.normal(16, 8))
    y = net.Mul(net.Mul(y, net.Add(net.Erf(net.Div(y, 2**0.5)), 1.0)), 0.5)
    assert tasks(net, y) == ["layer norm 5×16", "dense 16→8 ×5 +gelu"]


def test_group_norm_as_pytorch_exports_it_needs_no_change_of_layout():
    net = Net()
    y = net.Reshape(conv(net, net.input((2, 3, 4, 5)), 3, 8), [2, 2, -1])
    y = net.Reshape(net.InstanceNormalization(y, np.ones(2, np.float32), np.zeros(2, np.float32)), [2, 8, 4, 5])
    y = conv(net, net.Relu(net.Add(net.Mul(y, net.normal(8, 1, 1)), net.normal(8, 1, 1))), 8, 4)
    assert len(tasks(net, y)) == 3


def test_an_output_may_be_an_input_a_constant_or_another_output():
    net = Net()
    x = net.input((2, 3))
    y = net.Relu(x)
    assert tasks(net, net.Identity(x), net.Shape(x), y, net.Transpose(y)) == [
        "relu 2×3",
        "copy 2×3",
        "copy 2",
        "copy 3×2",
    ]


def test_repeats_are_shared_only_if_their_constants_have_the_same_shapes():
    net = Net()
    x = net.input((3,))
    shifted = [net.Concat(net.Expand(0.0, [n]), x, net.Expand(0.0, [3 - n]), axis=0) for n in (1, 2, 1)]
    assert tasks(net, *shifted) == ["concat 6", "concat 6", "copy 6"]


def test_retraining_changes_no_key_even_if_zero_biases_were_dropped_and_equal_weights_shared():
    def model(trained):
        net = Net(seed=trained)
        x = net.input((1, 4, 5, 5))
        shared = net.Identity(np.zeros((1, 4, 3, 3), np.float32))
        branches = [
            net.Conv(x, net.normal(1, 4, 3, 3), net.normal(1)) if trained else net.Conv(x, shared) for _ in range(2)
        ]
        y = net.Flatten(net.PRelu(net.Sub(*branches), net.normal(1)))
        y = net.Gemm(y, net.normal(6, 9), net.normal(6), transB=1) if trained else net.MatMul(y, net.normal(9, 6))
        return net.model(net.LayerNormalization(y, net.normal(6), net.normal(6) if trained else None))

    assert keys(model(trained=0)) == keys(model(trained=1))


@pytest.mark.parametrize(
    ("make", "calls", "distinct"),
    [
        (networks.resnet18, 23, 18),
        (networks.mobilenet_v2, 42, 24),
        (lambda: networks.mobilenet(layout="NHWC"), 25, 17),
        (lambda: networks.bert(layers=2, sequence_length=16), 16, 8),
    ],
)
def test_built_in_networks_lower_to_their_layers_and_nothing_else(make, calls, distinct):
    plan = plan_of(make())
    assert (len(plan.calls), len({call.task for call in plan.calls})) == (calls, distinct)
    assert not any("copy" in call.task.desc for call in plan.calls)


def test_a_chain_of_thousands_of_nodes_is_cut_into_tasks_of_bounded_size():
    net = Net()
    y = net.input((4,))
    for _ in range(1500):
        y = net.Tanh(y)
    plan = plan_of(net.model(y))
    assert sum(len(call.task.definition.stages) for call in plan.calls) == 1500
    assert max(len(call.task.definition.stages) for call in plan.calls) <= 48


@pytest.mark.parametrize(
    "shift",
    [
        pytest.param(lambda net, x: net.Max(x, 95.0), id="an element-wise maximum"),
        pytest.param(lambda net, x: net.ReduceMax(x), id="the maximum of all rows"),
        pytest.param(lambda net, x: net.ReduceMax(x, [0]), id="that of a column"),
        pytest.param(lambda net, x: net.ReduceMax(net.Transpose(x), [1]), id="that of another tensor"),
        pytest.param(lambda net, x: net.ReduceMax(x, [1], keepdims=0), id="that of another row"),
    ],
)
@pytest.mark.parametrize("x", [[[0, 0], [95, 95]], [[0, 95], [0, 0]], [[0, 0], [0, 95]]])
def test_a_sum_of_powers_that_only_resembles_a_softmaxs_may_be_too_small_for_its_reciprocal(shift, x):
    net = Net()
    x = net.input(np.float32(x))
    powers = net.Exp(net.Sub(x, shift(net, x)))
    with np.errstate(all="ignore"):
        assert tasks(net, net.Div(powers, net.ReduceSum(powers, [1])))
