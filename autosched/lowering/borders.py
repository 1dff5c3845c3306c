"""Give a tile a second copy, without padding conditions, for where it is away from every border."""

from dataclasses import replace

from autosched.lowering.guards import assuming, at_least_zero, conjunction, guard, padding_tests, slack
from autosched.lowering.loops import RegisterTile
from autosched.te import ir
from autosched.te.affine import Linear, linear, of_size


def split_borders(tile: RegisterTile) -> RegisterTile:
    """Tests that already bound a loop are gone from the tile, and need not hold.

    y[i] = masked(0 <= i - 1, x[i - 1], 0)   →   if 0 <= first i of the tile - 1: y[i] = x[i - 1]
                                                 else: y[i] = masked(0 <= i - 1, x[i - 1], 0)
    """
    if not tile.nest.borders[0] or tile.nest.analysis.sweep:
        return tile
    analysis, left = tile.nest.analysis, {node for expr in tile.expressions for node in ir.walk(expr)}
    tests = [test for test in padding_tests(guard(analysis.stage.body, analysis.definition.by_name)) if test in left]
    interior = conjunction(at_least_zero(_least(tile, slack(test))) for test in tests)
    return replace(tile, interior=(interior, assuming(tile, tests))) if tests else tile


def _least(tile: RegisterTile, form: Linear) -> Linear:
    """The form's minimum over the points of the tile, and all through its reduction."""
    spans, least = {span.axis: span for span in tile.spans}, Linear((), form.offset)
    for axis, coefficient in form.terms:
        if not isinstance(axis, ir.Axis):
            least += linear(axis) * coefficient
            continue
        if span := spans.get(axis):
            least += (span.position - linear(span.element)) * coefficient
        least += of_size((span.size if span else axis.extent) - 1) * min(0, coefficient)
    return least
