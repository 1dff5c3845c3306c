import numpy as np
import pytest

from autosched.graph.view import View


def positions(view):
    result = np.array(view.offset)
    for extent, stride in view.digits:
        result = np.add.outer(result, np.arange(extent) * stride)
    return result.reshape(view.shape)


def random_view(random, size):
    """Some reshaping, slicing, reversing and transposing of `size` elements."""
    shape = []
    while size > 1:
        shape.append(int(random.choice([n for n in range(2, size + 1) if size % n == 0])))
        size //= shape[-1]
    whole = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    cuts = [slice(None)] * 6 + [slice(1, None), slice(None, None, 2), slice(None, None, -1), slice(None, -1)]
    part = whole[(*(cuts[random.integers(len(cuts))] for _ in shape), ...)].transpose(random.permutation(len(shape)))
    return View.strided(part.shape, [stride // part.itemsize for stride in part.strides], int(part.flat[0]))


def test_a_composed_view_shows_what_the_two_show_in_turn():
    random, composed = np.random.default_rng(0), 0
    for _ in range(2000):
        inner = random_view(random, int(random.choice([24, 36, 64, 60])))
        outer = random_view(random, positions(inner).size)
        if view := inner.compose(outer):
            composed += 1
            np.testing.assert_array_equal(positions(view), positions(inner).reshape(-1)[positions(outer)])
    assert composed > 1000


def test_merging_transposed_heads_needs_two_digits_and_can_be_undone():
    merged = View.dense((12, 128, 64)).transposed((1, 0, 2)).compose(View.dense((128, 768)))
    assert merged.dims == (((128, 64),), ((12, 8192), (64, 1)))
    assert merged.compose(merged.inverse((12, 128, 64))) == View.dense((12, 128, 64))


@pytest.mark.parametrize("view", [View.strided((3,), (1,)), View.strided((2, 2), (0, 1)), View.strided((4,), (-1,), 3)])
def test_a_slice_a_broadcast_and_a_reversal_have_no_inverse(view):
    assert view.inverse((4,)) is None
