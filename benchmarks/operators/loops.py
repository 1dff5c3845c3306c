"""The invented operators as a careful user of Numba would write them: unit strides innermost, on row views."""

import numpy as np
from numba import prange

Array = np.ndarray


def min_plus(a: Array, b: Array, out: Array) -> None:
    for i in prange(a.shape[0]):
        row = out[i]
        row[:] = np.inf
        for k in range(a.shape[1]):
            left, right = a[i, k], b[k]
            for j in range(len(row)):
                row[j] = min(row[j], left + right[j])


def l1_distances(x: Array, points_by_column: Array, out: Array) -> None:
    for i in prange(x.shape[0]):
        row = out[i]
        row[:] = 0
        for k in range(x.shape[1]):
            left, right = x[i, k], points_by_column[k]
            for j in range(len(row)):
                row[j] += abs(left - right[j])


def stencil(x: Array, out: Array) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            row, middle = out[i, j], x[i + 1, j + 1]
            above, below, front, back = x[i, j + 1], x[i + 2, j + 1], x[i + 1, j], x[i + 1, j + 2]
            for k in range(len(row)):
                around = above[k + 1] + below[k + 1] + front[k + 1] + back[k + 1] + middle[k] + middle[k + 2]
                row[k] = np.float32(0.4) * middle[k + 1] + np.float32(0.1) * around


def gaussian_sum(x: Array, points_by_column: Array, w: Array, out: Array) -> None:
    for i in prange(len(x)):
        total = np.float32(0)
        for j in range(len(w)):
            a = x[i, 0] - points_by_column[0, j]
            b = x[i, 1] - points_by_column[1, j]
            c = x[i, 2] - points_by_column[2, j]
            total += w[j] * np.exp(-(a * a + b * b + c * c))
        out[i] = total


def dilation(x: Array, w: Array, out: Array) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            pixel = out[i, j]
            pixel[:] = -np.inf
            for r in range(w.shape[0]):
                for s in range(w.shape[1]):
                    source, tap = x[i + r, j + s], w[r, s]
                    for c in range(len(pixel)):
                        pixel[c] = max(pixel[c], source[c] + tap[c])


def cost_volume(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.shape[2]):
        for r in range(out.shape[0]):
            for s in range(out.shape[1]):
                row = out[r, s, i]
                row[:] = 0
                for c in range(len(a)):
                    left, right = a[c, i], b[c, i + r, s:]
                    for j in range(len(row)):
                        row[j] += left[j] * right[j]
