"""Turn a padding condition that is the same for a whole tile into a bound of a reduction's loop."""

from dataclasses import replace

from autosched.lowering.guards import assuming, slack, term_tests
from autosched.lowering.loops import RegisterTile
from autosched.te import ir
from autosched.te.affine import Linear, linear


def narrow_loops(tile: RegisterTile) -> RegisterTile:
    """A test that removes its term narrows the innermost loop that it uses.

    for r in range(3): acc += masked(0 <= i + r - 1, ...)   →   for r in range(max(0, 1 - i), 3): acc += ...
    """
    if (part := tile.accumulate) is None:
        return tile
    spans, loops, holding = tile.span_of, list(part.loops), []
    for test in dict.fromkeys(term_tests(part.reduce)):
        used = [n for n, loop in enumerate(loops) if any(spans[axis].counter is loop.var for axis in test.free)]
        if not used or any(spans[axis].width > 1 for axis in test.free):
            continue
        form = linear(ir.substitute(slack(test).expr(), {axis: spans[axis].position.expr() for axis in test.free}))
        loop = replace(loops[used[-1]], may_be_empty=True)
        rate = form.coefficient(loop.var)
        room = linear(ir.op("floordiv", (form - linear(loop.var) * rate).expr(), ir.index(abs(rate))))
        if rate > 0:
            loops[used[-1]] = replace(loop, start=ir.op("max", loop.start, (room * -1).expr()))
        else:
            loops[used[-1]] = replace(loop, stop=ir.op("min", loop.stop, (room + Linear((), 1)).expr()))
        holding.append(test)
    return assuming(replace(tile, accumulate=replace(part, loops=tuple(loops))), holding)
