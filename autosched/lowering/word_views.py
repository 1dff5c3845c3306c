"""Give the memory that is read in words a second name, under which the words are its elements."""

from dataclasses import replace

from autosched.lowering.program import LoopProgram
from autosched.te import ir
from autosched.te.words import in_words


def view_as_words(program: LoopProgram) -> LoopProgram:
    """x: uint8[16, 64]; dot(x[i, 4 * r], ...)   →   x.int32: int32[16, 16] in its place; dot(x.int32[i, r], ...)"""
    storage, viewed = dict(program.storage), dict[str, str]()

    def rule(node: ir.Expr) -> ir.Expr:
        if not isinstance(node, ir.Load) or (own := storage[node.buffer]).buffer.dtype == node.dtype:
            return node
        (buffer, load), name = in_words(own.buffer, node), f"{node.buffer}.{node.dtype}"
        storage[name] = replace(own, buffer=replace(buffer, name=name, label=f"{buffer.label}.{node.dtype}"))
        viewed[name] = node.buffer
        return ir.Load(name, load.indices, load.dtype)

    program = program.map_tiles(lambda tile: tile.map(lambda expr: ir.rewrite(expr, rule)))
    phases = tuple(
        replace(phase, writes=phase.writes.union(name for name, source in viewed.items() if source in phase.writes))
        for phase in program.phases
    )
    return replace(program, phases=phases, storage=storage)
