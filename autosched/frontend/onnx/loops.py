"""Scan and Loop, where the number of steps is known. They are unrolled, and equal steps share their tasks."""

from collections.abc import Sequence

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Site, converts, expands, normalized
from autosched.graph.conditions import require_equal
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.movement import concat
from autosched.graph.ops.quantized import widened
from autosched.te.dim import Size
from autosched.te.dtype import INT64

MOST_STEPS = 1024
FIXED = f"1 to {MOST_STEPS} steps, whose number follows from fixed shapes and constants"

expands("LinearAttention")


def steps(count: Size) -> range:
    if not 0 < int(count) <= MOST_STEPS:
        raise Unsupported(f"it takes more than {MOST_STEPS} steps" if count else "it takes no step")
    return range(int(count))


def at_step(x: Edge, axis: int, step: int) -> Edge:
    return x.slice(axis, step, 1).reshape([*x.shape[:axis], *x.shape[axis + 1 :]])


def stacked(pieces: Sequence[Edge], axis: int) -> Edge:
    axis = normalized(axis, pieces[0].rank + 1)
    return concat([widened(each).reshape([*each.shape[:axis], 1, *each.shape[axis:]]) for each in pieces], axis)


@converts("Scan", limits=f"from opset 9 on; {FIXED}", narrow=True)
def scan(site: Site) -> list[Edge]:
    if site.opset < 9:
        raise Unsupported(f"opset {site.opset} is not supported", "convert the model with onnx.version_converter")
    if not 0 < (count := site.attributes["num_scan_inputs"]) <= len(site.inputs):
        raise ValueError(f"it cannot scan {count} inputs")
    states, sources, collected = site.all[:-count], site.all[-count:], list[list[Edge]]()

    def listed(name: str, number: int) -> Sequence[int]:
        return site.attributes.get(f"scan_{name}") or [0] * number

    axes = [normalized(axis, x.rank) for x, axis in zip(sources, listed("input_axes", count), strict=True)]
    for x, axis in zip(sources, axes):
        require_equal(x.shape[axis], sources[0].shape[axes[0]], "its inputs differ in length")
    for step in (every := steps(sources[0].shape[axes[0]])):
        ways = zip(sources, axes, listed("input_directions", count), strict=True)
        results = site.attributes["body"](
            [*states, *(at_step(x, axis, every[~step if back else step]) for x, axis, back in ways)]
        )
        states, collected = results[: len(states)], [*collected, results[len(states) :]]
    number = len(collected[0])
    outputs = zip(zip(*collected), listed("output_axes", number), listed("output_directions", number), strict=True)
    return [*states, *(stacked(each[::-1] if back else each, axis) for each, axis, back in outputs)]


@converts("Loop", limits=FIXED, narrow=True)
def loop(site: Site) -> list[Edge]:
    states, collected = [site[n] for n in range(2, len(site.inputs))], []
    most, goes_on = site.known("M"), site.optional(1)
    for step in range(MOST_STEPS + 1):
        if goes_on and not goes_on.is_known:
            raise Unsupported("its number of steps depends on the data")
        if (goes_on and not goes_on.array.all()) or (most is not None and step >= site.number("M")):
            break
        condition, *results = site.attributes["body"]([constant(step, INT64), goes_on or constant(True), *states])
        goes_on, states = goes_on and condition, results[: len(states)]
        collected.append(results[len(states) :])
    steps(len(collected))
    return [*states, *(stacked(each, 0) for each in zip(*collected))]
