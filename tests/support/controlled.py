"""A small model with every kind of control instruction."""

import numpy as np

from support.models import parsed


def collector():
    """It doubles the positive elements of `x` until they sum to 100, and collects them after each step."""
    return parsed(
        "float[n] x",
        "float[?] all, float[?, ?] rows, float[1] sign",
        """
        zero = Constant<value = float {0}>() enough = Constant<value = float {100}>()
        yes = Constant<value = bool {1}>() most = Constant<value = int64 {20}>()
        positive = Greater(x, zero) kept = Compress(x, positive)
        last, all, rows = Loop<body = step (int64 i, bool c, float[?] h, float[?] before) =>
            (bool again, float[?] next, float[?] after, float[?] row) {
                next = Add(h, h) after = Concat<axis = 0>(before, next) row = Neg(next)
                total = ReduceSum<keepdims = 0>(next) again = Less(total, enough) }>(most, yes, kept, x)
        sum = ReduceSum(x) up = Greater(sum, zero)
        sign = If<then_branch = a () => (float[1] p) { p = Sqrt(sum) },
                  else_branch = b () => (float[1] q) { q = Add(sum, sum) }>(up)
        """,
    )


FEEDS = [{"x": np.float32(each)} for each in ([1, -2, 3], [-1, -1], [200], np.linspace(-1, 2, 300) / 64)]
