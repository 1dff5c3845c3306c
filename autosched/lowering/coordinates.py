"""Write each tile in the variables of its loops, and index an attached stage from the origin of its region."""

from autosched.lowering.loops import RegisterTile, tiles_in
from autosched.lowering.program import LoopProgram
from autosched.te import ir
from autosched.te.affine import fold_division, linear


def use_loop_variables(program: LoopProgram) -> LoopProgram:
    """y[i] = t[i + 1]   →   y[4 * y.i.0 + y.i.3] = t[4 * y.i.0 + y.i.3 + 1 - t.i.origin]"""
    regions = {tile.target.buffer: tile.spans for phase in program.phases for tile in tiles_in(phase.body)}

    def rule(node: ir.Expr) -> ir.Expr:
        if not isinstance(node, ir.Load):
            return fold_division(node)
        forms = [linear(index) for index in node.indices]
        for dim, span in enumerate(regions.get(node.buffer, ())):
            forms[dim] -= linear(span.origin)
        return ir.with_children(node, tuple(form.expr() for form in forms))

    def change(tile: RegisterTile) -> RegisterTile:
        positions = {axis: span.position.expr() for axis, span in tile.span_of.items()}
        return tile.map(lambda expr: ir.rewrite(ir.substitute(expr, positions), rule))

    return program.map_tiles(change)
