"""Small definitions that the compiler's tests share."""

import numpy as np

from autosched import te
from autosched.te.definition import define


def matmul(m, n, k, constant=True, dtype="float32"):
    x, w = te.placeholder((m, k), dtype, "x"), te.placeholder((k, n), dtype, "w")
    r = te.reduce_axis((0, k))
    y = te.compute((m, n), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), "y")
    return define([x, w, y], constants=[w] * constant)


def padded(x, before, height, width):
    _, h, w, c = x.shape

    def element(n, i, j, k):
        inside = te.all(i >= before, i < h + before, j >= before, j < w + before)
        return te.if_then_else(inside, x[n, i - before, j - before, k], 0)

    return te.compute((x.shape[0], height, width, c), element, "pad")


def _bias_relu(y, b):
    return te.compute(y.shape, lambda *i: te.max(y[i] + b[i[-1]], 0), "out")


def _conv_arguments(size, cin, cout, kernel):
    shapes = {"x": (1, size, size, cin), "w": (kernel, kernel, cin, cout), "b": (cout,)}
    return [te.placeholder(shape, name=name) for name, shape in shapes.items()]


def conv(size, cin, cout, kernel=3, stride=1):
    x, w, b = _conv_arguments(size, cin, cout, kernel)
    extent = size + kernel // 2 * 2
    p = padded(x, kernel // 2, extent, extent) if kernel > 1 else x
    u, v, c = (te.reduce_axis((0, n)) for n in (kernel, kernel, cin))
    out = (extent - kernel) // stride + 1
    y = te.compute(
        (1, out, out, cout),
        lambda n, i, j, o: te.sum(p[n, i * stride + u, j * stride + v, c] * w[u, v, c, o], axis=[u, v, c]),
        "conv",
    )
    return define([x, w, b, _bias_relu(y, b)], constants=[w, b])


def winograd(size, cin, cout):
    """`conv(size, cin, cout)` by F(4,3), with the matrices of Lavin and Gray."""
    x, w, b = _conv_arguments(size, cin, cout, 3)
    bt = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
    bt += [[0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
    g = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
    at = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
    bt, g, at = (te.table(values, "float32") for values in (bt, g, at))
    t = -(-size // 4)
    p = padded(x, 1, 4 * t + 2, 4 * t + 2)

    def summed(name, shape, extent, term):
        r = te.reduce_axis((0, extent))
        return te.compute(shape, lambda *i: te.sum(term(r, *i), axis=r), name)

    d = summed("d", (6, 6, t, t, cin), 6, lambda r, a, e, i, j, c: bt[a, r] * p[0, 4 * i + r, 4 * j + e, c])
    v = summed("v", (6, 6, t, t, cin), 6, lambda r, a, e, i, j, c: bt[e, r] * d[a, r, i, j, c])
    h = summed("h", (6, 3, cin, cout), 3, lambda r, a, e, c, o: g[a, r] * w[r, e, c, o])
    u = summed("u", (6, 6, cin, cout), 3, lambda r, a, e, c, o: g[e, r] * h[a, r, c, o])
    m = summed("m", (6, 6, t, t, cout), cin, lambda r, a, e, i, j, o: v[a, e, i, j, r] * u[a, e, r, o])
    s = summed("s", (4, 6, t, t, cout), 6, lambda r, a, e, i, j, o: at[a, r] * m[r, e, i, j, o])
    y = summed("y", (1, size, size, cout), 6, lambda r, n, i, j, o: at[j % 4, r] * s[i % 4, r, i // 4, j // 4, o])
    return define([x, w, b, _bias_relu(y, b)], constants=[w, b])


def softmax(rows, columns):
    x = te.placeholder((rows, columns), name="x")
    r, s = te.reduce_axis((0, columns)), te.reduce_axis((0, columns))
    top = te.compute((rows,), lambda i: te.max(x[i, r], axis=r), "top")
    e = te.compute((rows, columns), lambda i, j: te.exp(x[i, j] - top[i]), "e")
    total = te.compute((rows,), lambda i: te.sum(e[i, s], axis=s), "total")
    return define([x, te.compute((rows, columns), lambda i, j: e[i, j] / total[i], "out")])


def norm(rows, columns):
    x = te.placeholder((rows, columns), name="x")
    r, s = te.reduce_axis((0, rows)), te.reduce_axis((0, columns))
    total = te.compute((), lambda: te.sum(x[r, s] * x[r, s], axis=[r, s]), "total")
    return define([x, te.compute((), lambda: te.sqrt(total[()]), "out")])


def random_inputs(definition, seed=0):
    rng = np.random.default_rng(seed)
    limits = definition.index_limits()
    arrays = []
    for n, arg in enumerate(definition.args):
        if arg.role == "output":
            continue
        if arg.dtype.is_float:
            values = rng.standard_normal(arg.shape)
        else:
            values = rng.integers(0 if n in limits else -9, limits.get(n, 9), arg.shape)
        arrays.append(np.asarray(values > 0 if arg.dtype == "bool" else values).astype(arg.dtype))
    return arrays
