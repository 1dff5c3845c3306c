"""Operators whose sizes, axes or places come from the data, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import autosched
from autosched.errors import ArgumentError
from support.models import Net, assert_close, by_onnxruntime, parsed
from support.plans import quickly_compiled

RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 4, 5), np.float32)


def ints(*values):
    return np.array(values, np.int64)


def compiled(op, first, outputs=1, opened=(), **attributes):
    """With an input for each array, and all the dimensions of some of them open."""
    net = Net()
    names = [
        x if x is None else net.input(x, [f"d{n}_{k}" for k in range(x.ndim)] if n in opened else None)
        for n, x in enumerate(first)
    ]
    results = getattr(net, op)(*names, outputs=outputs, **attributes)
    model = net.model(*np.ravel(results))
    return model, quickly_compiled(model), lambda *given: dict(zip(net.feed, (x for x in given if x is not None)))


def matches(op, cases, **settings):
    model, net, feed = compiled(op, cases[0], **settings)
    for case in cases:
        assert_close(net.run(feed(*case)), by_onnxruntime(model, feed(*case)))


AXES = [ints(*each) for each in ((0, 1), (2, 0), (-1, 1))]
SETTINGS = {
    "ReduceMean": ([(X, each) for each in AXES], {"keepdims": 0}),
    "ReduceMax": ([(X, ints(n)) for n in (0, 1, -1)], {}),
    "CumSum": ([(X, np.array(n)) for n in (0, 1, -1)], {"exclusive": 1, "reverse": 1}),
    "Unsqueeze": ([(X, each) for each in (*AXES, ints(4, 3))], {}),
    "Squeeze": ([(X.reshape(1, 12, 1, 5), ints(n)) for n in (0, -2)], {}),
    "Reshape": ([(X, ints(*each)) for each in ((2, 3, 10), (0, -1, 2), (-1, 1, 0), (60, 1, 1))], {}),
    "Expand": ([(X[:, :1], ints(*each)) for each in ((1, 1, 1, 1), (2, 3, 7, 5), (0, 1, 2, 1))], {}),
    "Tile": ([(X, ints(*each)) for each in ((1, 2, 3), (1, 1, 1), (2, 0, 1))], {}),
    "Split": ([(X, ints(*each)) for each in ((1, 4), (0, 5), (5, 0))], {"axis": 2, "outputs": 2}),
    "ConstantOfShape": ([(ints(*each),) for each in ((2, 3), (0, 1), (1, 300))], {}),
    "Range": (
        [tuple(np.float32(each)[n, ...] for n in range(3)) for each in ((0, 5, 1), (3, -1, -0.5), (2, 2, 1))],
        {},
    ),
    "OneHot": ([(ints(0, -1, 4), np.array(n), np.float32([2, 7])) for n in (5, 1, 40)], {}),
    "TopK": ([(np.round(X), ints(n)) for n in (1, 0, 4)], {"axis": 1, "outputs": 2}),
}


@pytest.mark.parametrize("op", SETTINGS)
def test_one_network_serves_every_setting(op):
    matches(op, SETTINGS[op][0], **SETTINGS[op][1])


def test_a_slice_takes_any_bounds_axes_and_steps():
    places = (-(2**63), -6, -2, 0, 1, 4, 5, 2**62)
    cases = itertools.product(places, places, (0, -1), (1, 2, -1, -3, 2**31, -(2**31)))
    matches("Slice", [(X, *map(ints, each)) for each in cases])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_padding_may_add_and_cut(mode):
    pads = [((1, 2, 0, 1), (1, 2)), ((0, 0, 0, 0), (0, 1)), ((-1, 2, 1, -2), (0, -1))]
    matches("Pad", [(X, ints(*each), None, ints(*axes)) for each, axes in pads], mode=mode)


@pytest.mark.parametrize("settings", [{}, {"mode": "linear"}, {"mode": "cubic", "antialias": 1}], ids=str)
def test_an_image_is_resized_by_scales_that_the_data_give(settings):
    scales = (1, 1, 2, 2), (1, 1, 0.75, 0.6), (1, 1, 1, 1.5)
    matches("Resize", [(X[None], None, np.float32(each)) for each in scales], **settings)


@pytest.mark.parametrize(
    ("op", "good", "bad", "cause"),
    [
        ("Reshape", (X, ints(6, 10)), ints(7, 10), "cannot reshape"),
        ("Reshape", (X, ints(6, 10)), ints(-2, -30), "negative"),
        ("Expand", (X, ints(3, 4, 5)), ints(3, 2, 5), "cannot expand"),
        ("ReduceSum", (X, ints(0)), ints(3), "axis"),
        ("Squeeze", (X[:1], ints(0)), ints(1), "cannot reshape"),
        ("Tile", (X, ints(1, 1, 1)), ints(2**62, 2**40, 2**30), "memory|too large"),
        ("Range", (np.array(0), np.array(4), np.array(1)), np.array(0), "zero"),
    ],
)
def test_a_setting_that_makes_no_sense_is_an_error_and_the_next_run_works(op, good, bad, cause):
    model, net, feed = compiled(op, good)
    with pytest.raises(ArgumentError, match=cause):
        net.run(feed(*good[:-1], bad))
    assert_close(net.run(feed(*good)), by_onnxruntime(model, feed(*good)))


def test_the_elements_that_are_not_zero_are_found_whether_none_or_all():
    cases = np.round(X), 0 * X, np.ones((1, 70, 3), "f"), np.float32([[[np.nan, -0.0]]]), X[:0]
    matches("NonZero", [(each,) for each in cases], opened=[0])


@pytest.mark.parametrize("settings", [{}, {"sorted": 0}, {"axis": 0}, {"axis": 1, "sorted": 0}], ids=str)
def test_unique_elements_come_with_their_places_and_counts(settings):
    cases = RNG.integers(2, size=(9, 3)), np.zeros((4, 4), np.int64), RNG.integers(-9, 9, (1, 50))
    matches("Unique", [(each,) for each in cases], outputs=4, opened=[0], **settings)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_keeps_the_same_boxes(centred):
    def case(count, most, overlap, least):
        boxes, scores = RNG.integers(1, 9, (2, count, 4)), RNG.integers(0, 20, (2, 3, count)) / 20
        return boxes.astype("f"), scores.astype("f"), ints(most), np.float32([overlap]), np.float32([least])

    cases = (60, 5, 0.3, 0.5), (200, 2**63 - 1, 0.5, 0), (9, 9, 0.5, 2), (9, 0, 0.5, 0), (1, 3, 0, -1), (40, 40, 0, 0.9)
    matches("NonMaxSuppression", [case(*each) for each in cases], opened=[0, 1], center_point_box=centred)


@pytest.mark.parametrize("mode", ["reflect", "edge"])
def test_an_empty_batch_is_padded_along_its_other_axes(mode):
    matches("Pad", [(x, ints(0, 1, 2, 0, 0, 1)) for x in (X, X[:0])], opened=[0], mode=mode)


REST = {
    "split": "parts = Concat<axis = 0>(cut, left) gone, rest = Split<axis = 1>(x, parts)",
    "slice": "rest = Slice(x, cut, n, one)",
    "pad": "less = Neg(cut) pads = Concat<axis = 0>(zero, less, zero, zero) rest = Pad(x, pads)",
    "reshape": "part = Slice(x, cut, n, one) shape = Concat<axis = 0>(zero, left) rest = Reshape(part, shape)",
}


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("how", REST)
def test_an_extent_may_be_a_difference_of_open_sizes(how, times):
    numbers = {"zero": 0, "one": 1, "back": -1, "first": -9, "times": times}
    nodes = "".join(f"{name} = Constant<value = int64[1] {{{n}}}>() " for name, n in numbers.items())
    nodes += f"""n = Shape<start = 1>(x) m = Shape(z) cut = Mul(m, times) left = Sub(n, cut) {REST[how]}
        a = Softmax<axis = 0>(rest) b = Slice(a, back, first, zero, back)"""
    model, feed = parsed("float[3, n] x, float[m] z", "a, b", nodes), {"x": X.reshape(3, 20), "z": X[0, 0]}
    assert_close(quickly_compiled(model).run(feed), by_onnxruntime(model, feed))


@pytest.mark.filterwarnings("ignore:There is no record")
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_window_slides_over_a_difference_of_open_sizes(op):
    net = Net()
    rest = net.Slice(net.input(X.reshape(1, 3, 20), [1, 3, "n"]), net.Shape(net.input((5,), ["m"])), [2**40], [2])
    model = net.model(getattr(net, op)(rest, net.normal(3, 3, 5), pads=[0, 0] if op == "Conv" else [3, 3]))
    assert_close(autosched.compile(model, typical={"n": 20, "m": 5}).run(net.feed), by_onnxruntime(model, net.feed))


def test_a_first_column_is_broadcast_along_an_open_dimension():
    net = Net()
    x = net.input(X[0], [4, "n"])
    model = net.model(net.Mul(net.Slice(x, [0], [1], [1]), x))
    assert_close(quickly_compiled(model).run(net.feed), by_onnxruntime(model, net.feed))


def test_suppression_takes_as_many_steps_as_it_keeps_boxes():
    apart = (np.arange(300, dtype="f")[:, None] + np.float32([0, 0, 1, 1]))[None]
    alike = np.tile(apart[:, :2], (1, 100_000, 1))  # A step for each would take minutes.
    cases = [(apart, most) for most in (128, 129, 256, 299, 2**63 - 1)] + [(alike, 2**63 - 1), (apart[:, :0], 500)]
    cases = [(boxes, RNG.random((1, 2, boxes.shape[1]), "f"), ints(most), np.float32([0.5])) for boxes, most in cases]
    matches("NonMaxSuppression", cases, opened=[0, 1])


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_a_scatter_combines_all_that_meet(reduction):
    indices = [RNG.integers(-3, 3, (n, 2)) for n in (20, 1, 0)]
    cases = [(X, each, RNG.standard_normal((len(each), 5), np.float32)) for each in indices]
    for case in cases:
        matches("ScatterND", [case], reduction=reduction)
    matches(
        "ScatterElements",
        [(X, RNG.integers(-4, 4, (2, 9, 3)), X.repeat(3, 1)[:2, :9, :3].copy())],
        axis=1,
        reduction=reduction,
    )


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("index", [(3, 0), (0, 4), (0, -5), (2**62, 0), (-(2**63), 1)], ids=str)
def test_a_scatter_outside_its_tensor_is_an_error(index, reduction):
    _, net, feed = compiled("ScatterND", case := (X.copy(), ints(index), X[0, :1]), reduction=reduction)
    with pytest.raises(ArgumentError, match="out of range"):
        net.run(feed(*case))
    assert np.array_equal(case[0], X)


def test_a_determinant_needs_its_pivots():
    matrices = np.float32([[[0, 1, 0], [0, 0, 2], [3, 0, 0]], np.ones((3, 3)), np.zeros((3, 3)), X[:, :3, 0]])
    matches("Det", [(matrices,)])


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_each_region_has_as_many_samples_as_its_size_needs(mode):
    boxes = np.float32([[0, 0, 19, 19], [2, 3, 4, 4], [5, 1, 6, 17]])
    cases = [(RNG.random((1, 2, 20, 20), np.float32), each, ints(0, 0, 0)) for each in (boxes, boxes / 4)]
    matches("RoiAlign", cases, mode=mode, output_height=2, output_width=3)
