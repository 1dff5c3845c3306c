"""Every construct against NumPy, through the evaluator and through generated code."""

import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.special

from autosched import te
from autosched.errors import ArgumentError, DefinitionError
from autosched.te import ir
from autosched.te.definition import Definition, define
from autosched.te.evaluate import evaluate
from support.kernels import run_compiled

FLOATS, INTEGERS = ("float32", "float64"), ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
NUMBERS = (*FLOATS, *INTEGERS)
DTYPES = (*NUMBERS, "bool")
RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((5, 19), "float32"), RNG.standard_normal((19, 3), "float32")


@pytest.fixture(params=[evaluate, run_compiled], ids=["evaluated", "compiled"])
def run(request):
    def run(function, *arrays):
        inputs = [te.placeholder(array.shape, array.dtype, f"in{n}") for n, array in enumerate(arrays)]
        outputs = function(*inputs)
        definition = define([*inputs, *(outputs if isinstance(outputs, tuple | list) else [outputs])])
        assert Definition.from_json(definition.to_json()).key == definition.key
        results = request.param(definition, arrays)
        return results if isinstance(outputs, tuple | list) else results[0]

    return run


def same(got, wanted):
    wanted = np.asarray(wanted)
    if wanted.dtype.kind == "f":
        tolerance = 10 * np.finfo(wanted.dtype).resolution
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


def samples(dtype):
    if dtype in FLOATS:
        return np.array([0, -0.0, 1, -1, 0.5, 1.5, -2.5, 7, -3.25, 100, np.inf, -np.inf, np.nan], dtype)
    if dtype == "bool":
        return np.array([False, True])
    return np.array([0, 1, -1, 2, 7, -7, 100, np.iinfo(dtype).min, np.iinfo(dtype).max]).astype(dtype)


def check_elementwise(run, functions, *arrays):
    """Each function is a pair of te's and NumPy's, or one for both."""
    pairs = [each if isinstance(each, tuple) else (each, each) for each in functions]

    def outputs(*inputs):
        return te.compute(arrays[0].shape, lambda i: [ours(*(x[i] for x in inputs)) for ours, _ in pairs])

    with np.errstate(all="ignore"):
        for got, (_, numpys) in zip(run(outputs, *arrays), pairs, strict=True):
            same(got, numpys(*arrays))


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_on_two_values_are_numpys(run, dtype):
    functions = [operator.add, operator.mul, (te.max, np.maximum), (te.min, np.minimum)]
    functions += [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
    functions += [(te.all, np.logical_and), (te.any, np.logical_or)]
    functions += [(lambda a, b: te.if_then_else(a, a, b), lambda a, b: np.where(a, a, b))]
    if dtype != "bool":
        functions += [
            operator.sub,
            operator.floordiv,
            operator.mod,
            (te.indexdiv, np.floor_divide),
            (te.indexmod, np.mod),
        ]
    if dtype in FLOATS:
        functions += [operator.truediv, operator.pow, (te.power, np.power)]
    else:
        functions += [operator.and_, operator.or_, operator.xor]
    check_elementwise(run, functions, *(each.ravel() for each in np.meshgrid(samples(dtype), samples(dtype))))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_functions_of_one_value_are_numpys(run, dtype):
    functions = [operator.neg, operator.pos, abs, (te.abs, np.abs), (te.isnan, np.isnan), lambda x: x**3]
    functions += [lambda x: 3 - x, lambda x: 100 // x, lambda x: x % 7, lambda x: x // 3, lambda x: 2 < x]  # noqa: SIM300
    if dtype in FLOATS:
        names = ["exp", "log", "sqrt", "tanh", "sin", "cos", "floor", "ceil", "round", "trunc"]
        functions += [(getattr(te, name), getattr(np, name)) for name in names]
        functions += [(te.erf, scipy.special.erf), (te.sigmoid, scipy.special.expit)]
        functions += [(te.rsqrt, lambda x: 1 / np.sqrt(x)), lambda x: 2**x, lambda x: x**-2, lambda x: x * 10**20]
    else:
        functions += [operator.invert, (te.floor, np.copy), (te.sqrt, lambda x: np.sqrt(x.astype("float32")))]
    check_elementwise(run, functions, samples(dtype))


@pytest.mark.parametrize("source", DTYPES)
def test_casts_are_numpys_and_saturate_where_numpy_leaves_them_open(run, source):
    def saturated(x, dtype):
        if source in FLOATS and dtype in INTEGERS:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            return np.array([0 if v != v else int(max(low, min(high, v))) for v in x.tolist()], dtype)
        return x.astype(dtype)

    x = np.append(samples(source), np.array([300, -300, 2.0**31, 2.0**63] if source in FLOATS else [], source))
    check_elementwise(run, [(lambda x, t=t: x.astype(t), lambda x, t=t: saturated(x, t)) for t in DTYPES], x)


def test_types_follow_the_manual():
    f32, f64, i8, u8, i64, flag = (
        te.placeholder((), dtype)[()] for dtype in ("float32", "float64", "int8", "uint8", "int64", "bool")
    )
    i = te.reduce_axis((0, 4))
    cases = {
        "float32": [f32 * 0.1, f32 + i64, i8 * 0.5, i * 0.5, f32 + i, np.float64(2) * f32, te.const(1.0), te.exp(i)],
        "float64": [f32 + f64, f64 * 0.1, te.const(1, "float64") * i],
        "int8": [i8 + 1, i8 * flag, te.sum(i8, i)],
        "int16": [i8 + u8],
        "int32": [i8 + i, flag + 1, te.sum(flag, i)],
        "int64": [i + 1, i // 2, i8 + i64, te.const(1)],
        "bool": [i < 2, flag + flag, ~flag, te.all(), te.any(f32, i)],
    }
    for dtype, values in cases.items():
        assert [value.dtype for value in values] == [dtype] * len(values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sum_max_and_min_reduce_over_any_axes(run, dtype):
    x = X > 1 if dtype == "bool" else (X * 20).astype("int64").astype(dtype)

    def outputs(x):
        r, s = te.reduce_axis((0, 5)), te.reduce_axis((2, 19))
        return [
            te.compute((5,), lambda i: te.sum(x[i, s], axis=s)),
            te.compute((19,), lambda j: te.max(x[r, j], r)),
            te.compute((), lambda: te.min(x[r, s], [r, s])),
            te.compute((5,), lambda i: te.max(x[i, s], axis=s, where=s % 3 == 0)),
        ]

    wanted = x[:, 2:].sum(1, "int32" if dtype == "bool" else dtype), x.max(0), x[:, 2:].min(), x[:, 3::3].max(1)
    for pair in zip(run(outputs, x), wanted, strict=True):
        same(*pair)


def test_a_nan_wins_every_maximum(run):
    r = te.reduce_axis((0, 3))
    assert np.isnan(run(lambda x: te.compute((), lambda: te.max(x[r], r)), np.array([1, np.nan, 2], "float32")))
    same(run(lambda x: te.compute(2, lambda i: te.max(x[i], 0)), np.array([np.nan, -1])), [np.nan, 0])


def test_reducers_of_ones_own_fold_one_value_or_several(run):
    def first_largest(a, b):
        left = te.any(a[1] > b[1], te.all(a[1] == b[1], a[0] < b[0]))
        return te.if_then_else(left, a[0], b[0]), te.if_then_else(left, a[1], b[1])

    product = te.comm_reducer(lambda a, b: a * b, lambda dtype: te.const(1, dtype))
    argmax = te.comm_reducer(first_largest, lambda position, value: (te.max_value(position), te.min_value(value)))

    def outputs(x):
        r = te.reduce_axis((0, 19))
        return [
            te.compute(5, lambda i: product(x[i, r], r)),
            *te.compute(5, lambda i: argmax((r, te.round(x[i, r])), r)),
        ]

    for pair in zip(run(outputs, X), (X.prod(1), X.round().argmax(1), X.round().max(1)), strict=True):
        same(*pair)


def test_a_product_may_index_in_any_style(run):
    r = te.reduce_axis((0, 19))
    same(run(lambda x, w: te.compute((5, 3), lambda i, j: te.sum(x[i][r] * w(r, j), r), tag="any"), X, W), X @ W)


def test_indices_round_down_and_may_be_guarded(run):
    def outputs(x):
        return [
            te.compute(95, lambda i: x[i // 19, i % 19]),
            te.compute(19, lambda j: x[(j - 3) // 7 + 1, (j - 3) % 19]),
            te.compute(23, lambda j: te.if_then_else(te.all(j >= 2, j < 21), x[0, j - 2], -1)),
            te.compute(23, lambda j: x[4, te.min(te.max(j - 2, 0), 18)]),
            te.compute(5, lambda i: x[i, i * i]),
        ]

    j = np.arange(19)
    wanted = X.ravel(), X[(j - 3) // 7 + 1, (j - 3) % 19], np.pad(X[0], 2, constant_values=-1), np.pad(X[4], 2, "edge")
    for pair in zip(run(outputs, X), (*wanted, X[j[:5], j[:5] ** 2]), strict=True):
        same(*pair)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_value_may_be_an_index_and_is_checked_where_it_is_used(run, dtype):
    def gather(x, k):
        return te.compute((3, 19), lambda i, j: x[k[i], j])

    def guarded(x, k):
        return te.compute((3, 19), lambda i, j: te.if_then_else(k[i] < 5, x[k[i], j], 0))

    same(run(gather, X, np.array([4, 0, 4], dtype)), X[[4, 0, 4]])
    same(run(guarded, X, np.array([4, 99, 1], dtype)), np.stack([X[4], 0 * X[0], X[1]]))
    for outside in (5, -1):
        with pytest.raises(ArgumentError, match="out of range"):
            run(gather, X, np.array([0, outside, 0]).astype(dtype))


def test_a_tensor_of_rank_zero_is_a_value_also_in_comparisons(run):
    def outputs(a, b):
        assert a in [b, a] and a not in [b, None]
        return te.compute((), lambda: (a * b, a == b, a != b, a == 2, 2 != b, a == b[()]))  # noqa: SIM300

    assert [each.item() for each in run(outputs, np.array(2.0), np.array(2.0))] == [4, True, False, True, False, True]


def test_a_tables_zero_removes_its_term_and_any_other_zero_does_not(run):
    x, weights = np.array([np.inf, 2, np.nan], "float32"), [[0, 3, 0], [1, 1, 0]]

    def product(x, w):
        r = te.reduce_axis((0, 3))
        return te.compute(2, lambda i: te.sum(w[i, r] * x[r], r))

    assert run(lambda x: product(x, te.table(weights, "float32")), x).tolist() == [6, np.inf]
    assert np.isnan(run(product, x, np.array(weights, "float32"))).all()


@pytest.mark.parametrize("run", [evaluate], indirect=True)
def test_a_padding_branchs_zero_removes_its_term_in_the_evaluator(run):
    def convolved(x, w):
        r = te.reduce_axis((0, 2))
        return te.compute(3, lambda i: te.sum(te.if_then_else(i + r >= 1, x[i + r - 1], 0) * w[r], r))

    assert run(convolved, np.ones(3, "float32"), np.array([np.inf, 2], "float32")).tolist() == [2, np.inf, np.inf]


def test_an_output_may_feed_another_and_an_input_may_go_unread(run):
    def outputs(x, unused):
        doubled = te.compute(x.shape, lambda *i: x[i] * 2)
        return [te.compute((19, 5), lambda j, i: doubled[i, j] + i), doubled]

    for pair in zip(run(outputs, X, W), (X.T * 2 + np.arange(5, dtype="float32"), X * 2), strict=True):
        same(*pair)


def test_shared_subexpressions_cost_their_number_and_not_their_paths(run):
    def squared_often(x, i):
        y = x[i]
        for _ in range(60):
            y = y * y
        for n in range(40):
            y = te.if_then_else(i < n, y, y + 1)
        return y

    same(run(lambda x: te.compute(3, lambda i: squared_often(x, i)), np.array([1, -1, 0.5])), [2.0, 3, 3])


def test_an_expression_of_the_greatest_depth_works(run):
    def deep(x, i):
        y = x[i]
        while y.expr.depth < ir.MAX_DEPTH:
            y = y + 1
        return y

    same(run(lambda x: te.compute(3, lambda i: deep(x, i)), np.zeros(3)), np.full(3, ir.MAX_DEPTH - 2.0))


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    with pytest.warns(UserWarning, match="default schedule"):
        exec("\n".join(blocks), names)
    same(names["distances"], np.abs(names["a"][:, None] - names["b"]).sum(2))
    assert define([names["x"], names["padded"], names["position"], names["largest"]]).stages


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("shift", [operator.lshift, operator.rshift])
def test_shifts_are_numpys_for_every_count(run, shift, dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.min + 1, -77, -1, 0, 1, 77, info.max]).astype(dtype)
    counts = np.array([*range(-1, info.bits + 2), info.min, info.max]).astype(dtype)
    fixed = [0, 4, info.bits - 2, info.bits - 1, info.bits, 127]

    def shifted(x, n):
        by_data = te.compute((len(values), len(counts)), lambda i, j: shift(x[i], n[j]))
        return by_data, *te.compute(x.shape, lambda i: [shift(x[i], each) for each in fixed])

    wanted = [shift(values[:, None], counts), *(shift(values, each) for each in fixed)]
    for got, each in zip(run(shifted, values, counts), wanted, strict=True):
        same(got, each)


def test_axes_are_shifted_and_shift_as_when_nibbles_are_unpacked(run):
    def unpacked(x):
        return te.compute((10,), lambda i: ((x[i >> 1] >> ((i & 1) << 2)) & 15, 1 << i))

    nibbles, powers = run(unpacked, np.frombuffer(bytes.fromhex("1032547698"), np.int8))
    assert nibbles.tolist() == list(range(10)) and powers.tolist() == [2**n for n in range(10)]


def test_pythons_rounding_and_divmod_work_on_values(run):
    def rounded(x):
        return te.compute(
            x.shape, lambda i: [*(f(x[i]) for f in (round, math.floor, math.ceil, math.trunc)), *divmod(x[i], 2)]
        )

    x = np.float32([-2.5, -0.5, 1.5, 3.25])
    for got, wanted in zip(
        run(rounded, x), [np.rint(x), np.floor(x), np.ceil(x), np.trunc(x), *divmod(x, 2)], strict=True
    ):
        same(got, wanted)


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", BINARY.split())
def test_a_numpy_scalar_on_the_left_is_a_python_number(name):
    number = np.float32(3) if name in ("truediv", "pow") else np.int32(3)
    x = te.placeholder((4,), number.dtype)
    assert getattr(operator, name)(number, x[0]).expr is getattr(operator, name)(3, x[0]).expr


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: x[0, 0] >> 1, "integer operands"),
        (lambda x: x[0] << 1, "2 dimensions but was given 1"),
        (lambda x: x @ x, "element by element"),
        (lambda x: pow(x[0, 0], 2, 5), "modulus"),
        (lambda x: round(x[0, 0], 2), "no digits"),
        (lambda x: x[0, 0][0], "no more indices"),
        (lambda x: max(x[0, 0]), "not a list"),
        (lambda x: next(iter(x[0])), "not a list"),
        (len, "shape"),
        (lambda x: bool(x[0]), "no truth value"),
        (lambda x: operator.setitem(x, 0, 1), "assigned"),
        (lambda x: np.exp(x[0, 0]), "NumPy's exp"),
        (lambda x: np.ones(3) * x[0, 0], "te.table"),
    ],
)
def test_an_operator_without_a_meaning_says_what_to_write(use, message):
    with pytest.raises(DefinitionError, match=message):
        use(te.placeholder((4, 4)))
