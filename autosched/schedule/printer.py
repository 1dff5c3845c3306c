"""A state as a readable loop nest."""

from collections.abc import Iterator

import numpy as np

from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.binding import Binding, operands
from autosched.schedule.nest import REGISTER, Nest, resolve
from autosched.schedule.state import State, ceil_div
from autosched.te.printer import show


def loop_nest(state: State, *, numbers: bool = True) -> str:
    """Without `numbers` it shows a sketch: every loop that there could be, and `?` for what the search fills in."""
    nests = list(reversed(resolve(state).values()))

    def label(name: str) -> str:
        return state.definition.by_name[name].printed

    def on_gpu(nest: Nest, binding: Binding, indent: int) -> Iterator[str]:
        analysis, spatial = nest.analysis, nest.analysis.spatial
        trips = ceil_div(nest.extent, binding.tile)

        def level(kind: str, sizes: np.ndarray, axes: range) -> list[str]:
            shown = [n for n in axes if sizes[0, n] > 1 or not numbers]
            parts = [f"{analysis.axes[n].name}:{sizes[0, n] if numbers else '?'}" for n in shown]
            return [f"{kind} {', '.join(parts)}"] * bool(parts)

        outputs, terms = range(spatial), range(spatial, len(analysis.axes))
        across = range(0) if binding.across is None else range(binding.across, binding.across + 1)
        outer = level("blocks" if nest.parent is None else "in shared memory, for", trips, outputs)
        yield from ("  " * indent + line for line in outer)
        indent += len(outer)
        for child in (each for each in nests if each.parent is nest):
            yield from lines(child, indent)
        threads = level("threads", binding.counts, outputs) + level("threads that reduce", binding.counts, across)
        for line in threads + level("rounds", trips, terms):
            yield "  " * indent + line
            indent += 1
        for number, layout in binding.shared.items():
            traits = zip((", transposed", ", padded", ", twice"), (*layout[0], binding.double[0]), strict=True)
            how = "".join(text for text, chosen in traits if chosen)
            yield f"{'  ' * indent}share {show(operands(analysis)[number], label)}{how}"
        inner = level("for", binding.repeats, terms) + level("virtual threads", binding.repeats, outputs)
        for line in inner + level("registers", binding.register, range(len(analysis.axes))):
            yield "  " * indent + line
            indent += 1
        yield "  " * indent + statement(analysis)

    def statement(analysis: StageAnalysis) -> str:
        stage = state.stage(analysis.name)
        return f"{label(stage.name)}[{', '.join(axis.name for axis in stage.axes)}] = {show(stage.body, label)}"

    def lines(nest: Nest, indent: int) -> Iterator[str]:
        return on_gpu(nest, nest.binding, indent) if nest.binding else on_cpu(nest, indent)

    def on_cpu(nest: Nest, indent: int) -> Iterator[str]:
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
        yield "  " * (indent + bool(parts)) + statement(analysis)

    return "\n".join(line for nest in nests if nest.parent is None for line in lines(nest, 0))
