"""If, Scan and Loop."""

from collections.abc import Callable, Sequence

from autosched.frontend.errors import ModelError, Unsupported, UnsupportedModel
from autosched.frontend.onnx.registry import Site, converts, expands, normalized
from autosched.frontend.onnx.shape_arithmetic import known_sizes
from autosched.frontend.onnx.values import Value, admitting, portable, rebuilt, tensors
from autosched.graph.conditions import require, require_equal
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.control import Step, joined, recorded, repeat, rows_of
from autosched.graph.ops.movement import concat
from autosched.graph.ops.quantized import widened
from autosched.graph.ops.sizes import scalar
from autosched.graph.trace import is_read
from autosched.runtime.network.control import FARTHEST
from autosched.te.dim import Size, hint

expands("LinearAttention")


def at_step(x: Edge, axis: int, step: int) -> Edge:
    return x.slice(axis, step, 1).reshape([*x.shape[:axis], *x.shape[axis + 1 :]])


def stacked(pieces: Sequence[Edge], axis: int) -> Edge:
    axis = normalized(axis, pieces[0].rank + 1)
    return concat([widened(each).reshape([*each.shape[:axis], 1, *each.shape[axis:]]) for each in pieces], axis)


def backwards(x: Edge) -> Edge:
    """Along the first dimension."""
    return x.slice(0, x.shape[0] - 1, x.shape[0], -1)


@converts("If", limits="branches whose results differ in rank, only if the condition follows from shapes")
def branch(site: Site) -> list[Value]:
    """A branch that does not fit the shapes is an error only in the runs that take it."""
    bodies, condition = [site.attributes[f"{each}_branch"] for each in ("else", "then")], site.truth(site[0])

    def only(n: int, reason: str) -> list[Value]:
        require(condition - 1 if n else -condition, reason)
        return list(bodies[n]([]))

    if isinstance(condition, int):
        return only(condition, "")
    arms = []
    for n, taken in enumerate((1 - condition, condition)):
        try:
            arms.append(recorded(taken, lambda n=n: list(map(portable, bodies[n]([])))))  # type: ignore[misc]
        except UnsupportedModel:
            raise
        except ModelError as error:
            return only(1 - n, f"the branch that it takes is ill-formed ({error})")
    blocks, (a, b) = zip(*arms)
    a, b = list(map(admitting, a, b)), list(map(admitting, b, a))
    if [x.dtype for x in tensors(a)] != [x.dtype for x in tensors(b)]:
        raise ValueError("its branches give results of different types")
    if [x.rank for x in tensors(a)] != [x.rank for x in tensors(b)]:
        if is_read(condition):
            raise Unsupported("its branches give results of different ranks", "give what decides it in params=")
        return only(hint(condition), "its result would have another rank than at most sizes")
    edges = iter(joined(blocks[::-1], [tensors(b), tensors(a)]))
    return [rebuilt(each, edges) for each in a]


class _Wider(Exception):
    """Record the loop again, with states in these forms."""


def looped(
    most: Size | None,
    states: Sequence[Value],
    body: Callable[[Size, list[Value]], tuple[Sequence[Value], Sequence[Value], Edge | Size]],
    begins: Size = 1,
) -> list[Value]:
    """`repeat`, for states of any kind: the last ones, and then the stacked rows."""
    firsts = list(map(portable, states))

    def like_firsts(edges: Sequence[Edge]) -> list[Value]:
        rest = iter(edges)
        return [rebuilt(each, rest) for each in firsts]

    def step(n: Size, edges: list[Edge]) -> Step:
        new, rows, goes_on = body(n, like_firsts(edges))
        if len(new := list(map(portable, new))) != len(firsts) or not all(isinstance(each, Edge) for each in rows):
            raise ValueError("its body must give each state, and then only tensors")
        if (wider := list(map(admitting, firsts, new))) != firsts:
            raise _Wider(*wider)
        return Step(tensors(list(map(admitting, new, firsts))), tensors(list(map(portable, rows))), goes_on)

    while True:
        try:
            lasts, rows = repeat(most, tensors(firsts), step, begins)
            return [*like_firsts(lasts), *rows]
        except _Wider as error:
            firsts = list(error.args)


@converts("Scan", limits="from opset 9 on", narrow=True)
def scan(site: Site) -> list[Value]:
    if site.opset < 9:
        raise Unsupported(f"opset {site.opset} is not supported", "convert the model with onnx.version_converter")
    if not 0 < (count := site.attributes["num_scan_inputs"]) <= len(site.inputs):
        raise ValueError(f"it cannot scan {count} inputs")
    states, sources = site.all[:-count], []

    def settings(side: str, edges: Sequence[Edge]) -> list[tuple[Edge, list[int], int]]:
        """Each with its axes, the scanned one first, and its direction."""
        axes, ways = (site.attributes.get(f"scan_{side}_{x}") or [0] * len(edges) for x in ("axes", "directions"))
        orders = [sorted(range(x.rank), key=normalized(n, x.rank).__ne__) for x, n in zip(edges, axes, strict=True)]
        return list(zip(edges, orders, ways, strict=True))

    for x, order, is_back in settings("input", site.all[-count:]):
        sources.append(backwards(x.transpose(order)) if is_back else x.transpose(order))
        require_equal(sources[-1].shape[0], sources[0].shape[0], "its inputs differ in length")
    readers = list(map(rows_of, sources))

    def step(n: Size, olds: list[Value]) -> tuple[list[Value], list[Value], int]:
        results = site.attributes["body"]([*olds, *(row(n) for row in readers)])
        return results[: len(states)], results[len(states) :], 1

    results = looped(sources[0].shape[0], states, step)
    return results[: len(states)] + [
        (backwards(x) if is_back else x).transpose([order.index(n) for n in range(x.rank)])
        for x, order, is_back in settings("output", tensors(results[len(states) :]))
    ]


@converts("Loop", narrow=True)
def loop(site: Site) -> list[Value]:
    """As in ONNX Runtime, the body can end it even if it has no condition to begin with."""
    states, most = [each or site[n] for n, each in enumerate(site.values[2:], 2)], site.size("M", None)

    def step(n: Size, olds: list[Value]) -> tuple[list[Value], list[Value], Edge | Size]:
        condition, *results = site.attributes["body"]([scalar(n), constant(True), *olds])
        if not isinstance(condition, Edge):
            raise ValueError("its body must give a condition first")
        known = known_sizes(condition := condition.reshape(()))
        return results[: len(states)], results[len(states) :], condition if known is None else known.item()

    return looped(None if most == FARTHEST else most, states, step, site.truth(site[1]) if site.optional(1) else 1)
