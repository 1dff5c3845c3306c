"""Products, convolutions and pooling."""

from collections.abc import Sequence

from autosched.frontend.onnx.registry import Site, converts, expands
from autosched.graph import trace
from autosched.graph.ir import Edge, filled
from autosched.graph.ops import products
from autosched.graph.ops.base import add, div, mul, sub
from autosched.graph.ops.control import Step, repeat, rows_of
from autosched.graph.ops.conv import conv
from autosched.graph.ops.conv_transpose import conv_transpose
from autosched.graph.ops.elementwise import absolute, cast, equal, less, power, where
from autosched.graph.ops.movement import gather, take
from autosched.graph.ops.patches import overlap_add, places_of
from autosched.graph.ops.pool import average_pool, pool
from autosched.graph.ops.reductions import arg_extremum, mean, reduce
from autosched.graph.ops.scatter import scatter
from autosched.graph.ops.sizes import iota
from autosched.graph.ops.window import Window
from autosched.te.dim import Size, maximum, product
from autosched.te.dtype import FLOAT64

expands("Attention", "CausalConvWithState", "RotaryEmbedding")


@converts("MatMul")
def matmul(site: Site) -> Edge:
    return products.matmul(site[0], site[1])


@converts("Einsum")
def einsum(site: Site) -> Edge:
    return products.einsum(*products.parse_einsum(site.attributes["equation"], site.all))


@converts("Gemm")
def gemm(site: Site) -> Edge:
    def scaled(x: Edge, factor: float) -> Edge:
        return x if factor == 1 else mul(x, factor)

    def operand(x: Edge, swapped: bool) -> Edge:
        return x.transpose([*range(x.rank - 2), x.rank - 1, x.rank - 2]) if swapped and x.rank > 1 else x

    a, b = operand(site[0], site.attributes["transA"]), operand(site[1], site.attributes["transB"])
    alpha, beta = site.attributes["alpha"], site.attributes["beta"]
    dtype = (
        a.dtype if a.dtype.is_float or all(each % 1 == 0 and abs(each) < 2**31 for each in (alpha, beta)) else FLOAT64
    )
    result = scaled(cast(products.matmul(a, b), dtype), alpha)
    if (c := site.optional(2)) and beta:
        result = add(result, scaled(cast(c, dtype), beta).broadcast(result.shape))
    return cast(result, a.dtype)


def windows_of(
    site: Site, kernel: Sequence[Size], transposed: bool = False, image: Sequence[Size] = ()
) -> list[Window]:
    """They slide over `image`, or else over the first input's."""
    space, given, count = image or site[0].shape[2:], site.attributes, len(kernel)
    if len(space) != count or not count:
        raise ValueError(f"a kernel of shape {list(kernel)} does not fit the input")
    pads, mode = given.get("pads") or [0] * 2 * count, given.get("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no auto_pad {mode!r}")
    windows = []
    for dim, (extent, size) in enumerate(zip(space, map(int, kernel), strict=True)):
        stride, dilation = ((given.get(name) or [1] * count)[dim] for name in ("strides", "dilations"))
        extra = (given.get("output_padding") or [0] * count)[dim]
        span, total = Window(size, stride, dilation).span, None
        if transposed and (given.get("output_shape") or mode.startswith("SAME")):
            wanted = given["output_shape"][dim - count] if given.get("output_shape") else extent * stride
            total = (extent - 1) * stride + span + extra - wanted
        elif mode.startswith("SAME"):
            total = maximum(0, (extent - 1) // stride * stride + span - extent)
        if total is None:
            before, after = (0, 0) if mode == "VALID" else (pads[dim], pads[dim + count])
        else:
            before = maximum(0, total // 2 if mode == "SAME_UPPER" else total - total // 2)
            after = total - before
        ceil = bool(given.get("ceil_mode")) and mode == "NOTSET"
        windows.append(Window(size, stride, dilation, before, after - extra, ceil))
    return windows


@converts("Conv")
def convolution(site: Site) -> Edge:
    result = conv(site[0], site[1], windows_of(site, site[1].shape[2:]), site.attributes["group"])
    bias = site.optional(2)
    return add(result, bias.reshape([result.shape[1], *[1] * (result.rank - 2)])) if bias else result


@converts("ConvTranspose")
def transposed_convolution(site: Site) -> Edge:
    windows = windows_of(site, site[1].shape[2:], transposed=True)
    return conv_transpose(site[0], site[1], site.optional(2), windows, site.attributes["group"])


@converts("MaxPool")
def max_pool(site: Site) -> list[Edge]:
    x, windows = site[0], windows_of(site, site.attributes["kernel_shape"])
    largest = pool("max", x, windows)
    if not any(site.outputs[1:]):
        return [largest]
    return [largest, places_of(largest, x, windows, bool(site.attributes["storage_order"]))]


@converts("MaxUnpool")
def max_unpool(site: Site) -> Edge:
    x, windows = site[0], windows_of(site, site.attributes["kernel_shape"])
    image = [(n - 1) * w.stride + w.span - w.before - w.after for n, w in zip(x.shape[2:], windows, strict=True)]
    shape = list(map(trace.extent, site.sizes("output_shape", [*x.shape[:2], *image])))
    zeros = filled(0, [product(shape)], x.dtype)
    return scatter(zeros, [where(less(site[1], 0), zeros.size, site[1])], x).reshape(shape)


@converts("Det")
def determinant(site: Site) -> Edge:
    """By Gaussian elimination. Each step takes the largest element of its column for the pivot."""
    *outer, size, _ = site[0].shape
    x, rows = site[0].reshape([batch := product(outer), size, size]), iota(size).reshape([size, 1])
    number = rows_of(iota(size))

    def step(n: Size, states: list[Edge]) -> Step:
        (matrix, result), k = states, number(n).reshape([1])
        best = arg_extremum("max", where(less(rows, k), -1, absolute(take(matrix, k, 2))), 1)
        swap = where(equal(rows, k), best, where(equal(rows, best), k, rows))
        row = take(matrix := gather(matrix, [0, None, 2], [swap], x.shape), k, 1)
        pivot = take(row, k, 2)
        rest = sub(matrix, mul(div(take(matrix, k, 2), where(equal(pivot, 0), 1, pivot)), row))
        return Step([rest, mul(result, where(equal(best, k), pivot, sub(0, pivot)))])

    return repeat(size, [x, filled(1, [batch, 1, 1], x.dtype)], step)[0][1].reshape(outer)


@converts("Col2Im", limits="shapes that do not depend on the data")
def columns_to_image(site: Site) -> Edge:
    x, image, kernel = site[0], site.known("image_shape"), site.known("block_shape")
    windows = windows_of(site, kernel, image=image)
    counts = [each.count(extent) for each, extent in zip(windows, image, strict=True)]
    return overlap_add(x.reshape([x.shape[0], x.shape[1] // product(kernel), *kernel, *counts]), windows, image)


@converts("AveragePool")
def average(site: Site) -> Edge:
    return average_pool(
        site[0], windows_of(site, site.attributes["kernel_shape"]), site.attributes["count_include_pad"]
    )


@converts("LpPool")
def lp_pool(site: Site) -> Edge:
    p = site.attributes["p"]
    return power(pool("sum", power(absolute(site[0]), p), windows_of(site, site.attributes["kernel_shape"])), 1 / p)


@converts("GlobalAveragePool")
def global_average(site: Site) -> Edge:
    return mean(site[0], range(2, site[0].rank))


@converts("GlobalMaxPool")
def global_max(site: Site) -> Edge:
    return reduce("max", site[0], range(2, site[0].rank))


@converts("GlobalLpPool")
def global_lp(site: Site) -> Edge:
    p = site.attributes["p"]
    return power(reduce("sum", power(absolute(site[0]), p), range(2, site[0].rank)), 1 / p)
