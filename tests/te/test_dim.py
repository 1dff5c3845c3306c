import contextlib
import itertools
import operator
import pickle

import pytest
from hypothesis import given, settings, strategies as st

from autosched.te import dim
from autosched.te.dim import OpenSize, Symbol, exact_quotient, interval, maximum, minimum, never_negative, value
from autosched.te.serial import decode_size, encode_size

SYMBOLS = Symbol("m", 7), Symbol("n", 9, least=2, most=40)
M, N = (each.dim for each in SYMBOLS)
POINTS = [{"m": m, "n": n} for m, n in itertools.product((0, 1, 2, 3, 5, 8, 13, 64), (2, 3, 4, 7, 16, 40))]

_PAIRS = [(each, each) for each in (operator.add, operator.sub, operator.mul)]
_PAIRS += [(minimum, min), (maximum, max), (dim.floordiv, operator.floordiv)]
_leaves = st.one_of(
    st.integers(-9, 9).map(lambda n: (n, lambda at: n)),
    st.sampled_from(SYMBOLS).map(lambda symbol: (symbol.dim, lambda at: at[symbol.name])),
)


def _combined(pair, a, b):
    return pair[0](a[0], b[0]), lambda at: pair[1](a[1](at), b[1](at))


formulas = st.recursive(_leaves, lambda each: st.builds(_combined, st.sampled_from(_PAIRS), each, each), max_leaves=7)
"""A size, and the same arithmetic on Python's numbers."""


@settings(max_examples=400, derandomize=True, deadline=None)
@given(formulas)
def test_simplifying_storing_and_proving_keep_to_the_values_of_a_formula(formula):
    size, plain = formula
    values, (low, high) = [value(size, at) for at in POINTS], interval(size)
    for at, each in zip(POINTS, values):
        with contextlib.suppress(ZeroDivisionError):
            assert each == plain(at)
    assert [value(decode_size(encode_size(size, SYMBOLS), SYMBOLS), at) for at in POINTS] == values
    assert low <= min(values) and max(values) <= high
    assert min(values) >= 0 or not never_negative(size)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((M + 2 - 3) // 2 + 1, (M - 1) // 2 + 1),
        (-(-M // 4), (M + 3) // 4),
        (M // 2 // 2, M // 4),
        ((6 * M + 3) // 3, 2 * M + 1),
        (minimum(N, 40), N),
        (exact_quotient((M + 1) * (N - 1) * 64, 8 * (N - 1)), 8 * M + 8),
        (pickle.loads(pickle.dumps(M * N + 1)), 1 + N * M),
    ],
)
def test_the_ways_in_which_models_spell_one_size_are_equal(a, b):
    assert a == b and hash(a) == hash(b)


def test_a_strided_read_is_shown_to_stay_inside_also_deep_in_a_network():
    before, after = (M + 15) // 16, (M + 31) // 32
    assert never_negative(before - 1 - 2 * (after - 1))
    assert not never_negative(before - 2 - 2 * (after - 1))


def test_an_order_that_depends_on_the_run_is_refused():
    assert N > 1 and N <= 40 and not M < 0
    with pytest.raises(OpenSize):
        _ = N > 2
    with pytest.raises(OpenSize):
        range(N)
