"""A state as a readable loop nest."""

from collections.abc import Iterator

from autosched.schedule.nest import REGISTER, Nest, resolve
from autosched.schedule.state import State
from autosched.te.printer import show


def loop_nest(state: State, *, numbers: bool = True) -> str:
    """Without `numbers` it shows a sketch: every loop that there could be, and `?` for what the search fills in."""
    nests = list(reversed(resolve(state).values()))

    def label(name: str) -> str:
        return state.definition.by_name[name].printed

    def lines(nest: Nest, indent: int) -> Iterator[str]:
        analysis, tiles = nest.analysis, nest.tiles[0]
        if nest.parent is not None:
            region = ", ".join(str(size) if numbers else "?" for size in nest.extent[0, : analysis.spatial])
            yield f"{'  ' * indent}allocate {label(analysis.name)}[{region}]"
        for loop in range(len(nest.levels) + 1):
            for child in nests:
                if child.parent is nest and child.depth[0] == loop:
                    yield from lines(child, indent)
            if loop < len(nest.levels) and (nest.trips[0, loop] > 1 or not numbers):
                n, size = nest.order[0, loop], nest.steps_by[loop]
                passes = f"{nest.trips[0, loop]} x {tiles[size, n]}" if numbers else "?"
                kind = "parallel" if loop < nest.parallel[0] else "for"
                yield f"{'  ' * indent}{kind} {analysis.axes[n].name}.{size} ({passes})"
                indent += 1
        parts = [
            f"{axis.name}:{tiles[REGISTER, n] if numbers else '?'}"
            + f" in vectors of {nest.lanes}" * (n == nest.vector)
            for n, axis in enumerate(analysis.axes)
            if tiles[REGISTER, n] > 1 or not numbers
        ]
        parts += ["borders split"] * bool(nest.borders[0]) + [f"prefetch {nest.prefetch[0]}"] * bool(nest.prefetch[0])
        if parts:
            yield f"{'  ' * indent}registers {', '.join(parts)}"
        axes = ", ".join(axis.name for axis in analysis.stage.axes)
        yield f"{'  ' * (indent + bool(parts))}{label(analysis.name)}[{axes}] = {show(analysis.stage.body, label)}"

    return "\n".join(line for nest in nests if nest.parent is None for line in lines(nest, 0))
