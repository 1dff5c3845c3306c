"""Ask for a reduction's largest constant before it is needed. In a large network it comes from memory."""

from collections.abc import Sequence

from autosched.lowering.loops import Fetch, Loop
from autosched.schedule.nest import FAR, NEAR
from autosched.te import ir
from autosched.te.affine import Linear, linear

_NEAR_BYTES = 1024
_LEAST_ITERATIONS_AHEAD = 4


def fetches(
    mode: int,
    buffer: str,
    address: Linear,
    itemsize: int,
    outer: Sequence[tuple[Loop, int]],
    inner: Sequence[tuple[Loop, int]],
) -> list[Fetch]:
    """`address` is that of a register tile's first element. Each loop comes with its number of passes."""
    width = address.coefficient(inner[-1][0].var) if inner else 0
    if width <= 0:
        return []
    found = []
    if mode & NEAR:
        ahead = max(_NEAR_BYTES // itemsize, _LEAST_ITERATIONS_AHEAD * width)
        found.append(Fetch(buffer, (address + Linear((), ahead)).expr(), width, near=True))
    if mode & FAR:
        found.append(_next_block(buffer, address, width, outer, inner))
    return found


def _next_block(
    buffer: str, address: Linear, width: int, outer: Sequence[tuple[Loop, int]], inner: Sequence[tuple[Loop, int]]
) -> Fetch:
    """The register tiles that share one block of the constant each fetch a slice of the next, at an even pace."""
    loops = [loop for loop, _ in outer]
    block = _restarted(address.expr(), [loop for loop, _ in inner])
    moving = [n for n, loop in enumerate(loops) if loop.var in _restarted(block, loops[n + 1 :]).free]
    count = moving[-1] + 1 if moving else 0
    tile, tiles = _position(outer[count:])
    iteration, iterations = _position(inner)
    following: ir.Expr = ir.op("add", block, ir.index(iterations * width))
    for n, loop in enumerate(loops[:count]):
        advanced = ir.op("add", loop.var, ir.index(loop.step))
        candidate = ir.substitute(_restarted(block, loops[n + 1 :]), {loop.var: advanced})
        following = ir.op("select", ir.op("lt", advanced, loop.stop), candidate, following)
    share = -(-width // tiles)
    return Fetch(buffer, (linear(following) + (tile * iterations + iteration) * share).expr(), share, near=False)


def _restarted(expr: ir.Expr, loops: Sequence[Loop]) -> ir.Expr:
    for loop in reversed(loops):
        expr = ir.substitute(expr, {loop.var: loop.start})
    return expr


def _position(loops: Sequence[tuple[Loop, int]]) -> tuple[Linear, int]:
    """The number of the current pass through nested loops, and how many passes there are."""
    position, total = Linear(), 1
    for loop, passes in loops:
        own = ir.op("floordiv", ir.op("sub", loop.var, loop.start), ir.index(loop.step))
        position, total = position * passes + linear(own), total * passes
    return position, total
