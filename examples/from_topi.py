"""Two operators of TVM's topi, written in te: a convolution, and a product with a block-sparse matrix."""

import numpy as np
import scipy.sparse

import autosched
from autosched import te


def conv2d_nchw(image, filters, strides, padding):
    (batch, channels, height, width), (count, _, rows, columns), (top, left) = image.shape, filters.shape, padding

    def pixel(n, c, y, x):
        inside = te.all(y >= top, y < top + height, x >= left, x < left + width)
        return te.if_then_else(inside, image[n, c, y - top, x - left], 0)

    padded = te.compute((batch, channels, height + 2 * top, width + 2 * left), pixel, name="padded")
    c, dy, dx = (te.reduce_axis((0, extent)) for extent in (channels, rows, columns))

    def element(n, f, y, x):
        return te.sum(padded[n, c, y * strides[0] + dy, x * strides[1] + dx] * filters[f, c, dy, dx], axis=[c, dy, dx])

    sides = (padded.shape[2] - rows) // strides[0] + 1, (padded.shape[3] - columns) // strides[1] + 1
    return te.compute((batch, count, *sides), element, name="conv")


def sparse_dense(x, blocks, columns, starts):
    """x @ w.T, where w is in SciPy's BSR form: its `data`, `indices` and `indptr`."""
    _, height, width = blocks.shape

    def element(i, row, within):
        block, c = te.reduce_axis((starts[row], starts[row + 1])), te.reduce_axis((0, width))
        return te.sum(blocks[block, within, c] * x[i, columns[block] * width + c], axis=[block, c])

    sums = te.compute((x.shape[0], starts.shape[0] - 1, height), element, name="sums")
    return te.compute((x.shape[0], sums.shape[1] * height), lambda i, j: sums[i, j // height, j % height], name="y")


def layers(matrix):
    image, filters = te.placeholder((1, 4, 8, 8), name="image"), te.placeholder((6, 4, 3, 3), name="filters")
    parts = [te.placeholder(array.shape, array.dtype, name) for name, array in matrix.items()]
    features = te.max(conv2d_nchw(image, filters, (2, 2), (1, 1)), 0)
    rows = te.compute((6, 16), lambda f, at: features[0, f, at // 4, at % 4], name="rows")
    return [image, filters, *parts, sparse_dense(rows, *parts)]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    w = scipy.sparse.bsr_array(np.kron(random.random((4, 8)) < 0.5, random.random((8, 2))).astype("float32"), (32, 16))
    matrix = {"blocks": w.data, "columns": w.indices, "starts": w.indptr}
    task = autosched.SearchTask(layers, (matrix,), task_inputs=matrix, desc="layers")
    task.tune(autosched.TuningOptions(16, measure_callbacks=[autosched.RecordToFile("layers.json")]))

    image, filters = (random.standard_normal(shape, np.float32) for shape in ((1, 4, 8, 8), (6, 4, 3, 3)))
    task.compile()(image, filters, *matrix.values(), y := np.empty((6, 32), "float32"))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    rows = np.einsum("cyxij,fcij->fyx", windows[:, ::2, ::2], filters).clip(0).reshape(6, 16)
    np.testing.assert_allclose(y, rows @ w.toarray().T, atol=1e-4)
    print(task.print_best("layers.json"))
