import functools
import math

import numpy as np
import pytest

from autosched import te
from autosched.errors import DefinitionError
from autosched.te.definition import define

x, m = te.placeholder((8,), name="x"), te.placeholder((4, 8), name="m")
k, flags = te.placeholder((8,), "int8", "k"), te.placeholder((8,), "bool", "flags")
r = te.reduce_axis((0, 8), "r")


def defined(function, shape=(8,)):
    return define([x, m, k, flags, te.compute(shape, function, "out")])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda i: x[i + 1], r"out reads x\[i0 \+ 1\], but x has shape \(8,\) and index 0 reaches 8"),
        (lambda i: x[-1], "reaches -1"),
        (lambda i: m[i, 0], r"m\[i0, 0\].*index 0 reaches 4"),
        (lambda i: te.sum(x[i + r], r), r"x\[i0 \+ r0\].*reaches 8"),
        (lambda i: x[i * i], "reaches 9"),
        (lambda i: te.if_then_else(i > 0, x[i - 2], 0), "reaches -1"),
        (lambda i: te.if_then_else(i > 0, 0, x[i - 1]), "reaches -1"),
        (lambda i: te.if_then_else(te.any(i > 0, flags[i]), x[i - 1], 0), "reaches -1"),
        (lambda i: x[k[i + 1]], r"k\[i0 \+ 1\]"),
        (lambda i: m[i], "m has 2 dimensions but was given 1"),
        (lambda i: m[i] == 0, "m has 2 dimensions but was given 1"),
        (lambda i: te.if_then_else(x == 0, 1, 2), "x has 1 dimensions but was given 0"),
        (lambda i: x[i, i], "x has 1 dimensions but was given 2"),
        (lambda i: x[x[i]], "index of x is float32"),
        (lambda i: x[i / 2], "Use // to round down"),
        (lambda i: x[1:], "cannot be part of"),
        (lambda i, j: x[i], "has 1 dimensions, so its function"),
        (lambda i: None, "None cannot be part of"),
        (lambda i: x[i] if i > 0 else 0, "te.if_then_else"),
        (lambda i: 0 <= i < 4, "te.all"),
        (lambda i: max(x[i], 0), "te.max"),
        (lambda i: math.exp(x[i]), "te's functions"),
        (lambda i: [1, 2][i], "te.table"),
        (lambda i: x[i] * np.ones(2), "te.table"),
        (lambda i: x[r], "uses the axis r without reducing"),
        (lambda i: te.sum(x[r], r) + 1, "whole body"),
        (lambda i: te.sum(x[i], i), "come from te.reduce_axis"),
        (lambda i: te.sum(x[r], [r, r]), "distinct"),
        (lambda i: te.max(x[i]), "either two values"),
        (lambda i: te.max(x[i], 0, where=i > 0), "either two values"),
        (lambda i: te.comm_reducer(lambda a, b: a + x[0], lambda t: 0)(x[r], r), "arguments alone"),
        (lambda i: te.comm_reducer(lambda a, b: a + b, lambda t: te.exp(1.0))(x[r], r), "must be a constant"),
        (lambda i: k[i] + 300, "300 does not fit int8"),
        (lambda i: x[i] * 10**400, "fits no type"),
        (lambda i: k[i] ** k[i], "floating-point"),
        (lambda i: x[i] & 1, "bool or integer"),
        (lambda i: ~x[i], "no meaning for float32"),
        (lambda i: flags[i] - flags[i], "no meaning for bool"),
        (lambda i: x[i].astype("complex64"), "complex64 is not supported"),
        (lambda i: x[i].astype(None), "None is not supported"),
        (lambda i: te.const("1", "int8"), "must be a number"),
        (lambda i: sum(x[i] for _ in range(5000)), "nested more than 200 deep"),
    ],
)
def test_a_bad_element_is_named_with_the_way_out(function, message):
    with pytest.raises(DefinitionError, match=message):
        defined(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda i: te.if_then_else(i == 7, 0, x[i + 1]),
        lambda i: te.if_then_else(~te.any(i < 1, i > 6), x[i - 1] + x[i + 1], 0),
        lambda i: te.if_then_else(te.all(i % 2 == 0, flags[i]), x[i + 1], 0),
        lambda i: te.if_then_else(i * i < 8, x[i * i], 0),
        lambda i: te.sum(x[i - r], r, where=r <= i),
        lambda i: x[te.if_then_else(i < 7, i + 1, 0)],
    ],
)
def test_a_read_that_its_guard_keeps_inside_is_accepted(function):
    assert defined(function).stages


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: te.placeholder((2.5,)), "whole numbers"),
        (lambda: te.placeholder((None, 3)), "whole numbers"),
        (lambda: te.placeholder((0, 3)), "between 1 and"),
        (lambda: te.placeholder((1 << 21, 1 << 20)), r"2\*\*40"),
        (lambda: te.placeholder((1,) * 33), "at most 32"),
        (lambda: te.compute((1,) * 32, lambda *i: te.sum(x[r], r)), "more than 32 axes"),
        (lambda: te.placeholder((2,), "complex64"), "not supported"),
        (lambda: te.placeholder((2,), "3,,"), "not supported"),
        (lambda: te.reduce_axis(8), r"such as \(0, 64\)"),
        (lambda: te.reduce_axis((3, 3)), "is empty"),
        (lambda: te.table([[1], [1, 2]]), "differ in length"),
        (lambda: te.table(["a"], "float32"), "real numbers"),
        (lambda: te.table([1, 300], "int8"), "300, which does not fit int8"),
        (lambda: te.table(np.zeros(5000)), "Make it a placeholder"),
        (lambda: te.compute(8, lambda i: x[i], attrs=[x]), "must be a dict"),
        (lambda: te.compute(8, lambda i: x[i], attrs={"layout_free_placeholders": x}), "Put it in brackets"),
        (lambda: define(x), "a list of its placeholders"),
        (lambda: define([x]), "None of the arguments is computed"),
        (lambda: define([x, x, te.compute(8, lambda i: x[i])]), "twice"),
        (lambda: define([te.compute(8, lambda i: x[i])]), "placeholder x is read but"),
    ],
)
def test_a_bad_tensor_is_named_with_the_way_out(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()


def test_a_huge_definition_is_refused():
    def total(terms):
        while len(terms) > 1:
            terms = [a + b for a, b in zip(terms[::2], terms[1::2])]
        return terms[0]

    with pytest.raises(DefinitionError, match="more than 50,000 operations"):
        defined(lambda i: total([te.const(n, "float32") for n in range(1 << 15)]))


def test_a_read_under_countless_combinations_of_conditions_is_refused():
    def element(i):
        read = te.if_then_else(i > 0, x[i - 1], 0)
        return functools.reduce(lambda y, n: te.if_then_else(i < n, y, y + 1), range(50), read)

    with pytest.raises(DefinitionError, match="too many combinations"):
        defined(element)


def test_a_read_too_large_to_try_point_by_point_is_refused():
    with pytest.raises(DefinitionError, match="cannot be shown"):
        defined(lambda i: x[i * i], (1 << 39,))
