"""The loop program: a schedule with every decision spelled out, between lowering and emitting."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from autosched.lowering.loops import For, Phase, RegisterTile, Statement, Storage
from autosched.lowering.printer import Printer
from autosched.runtime.packing import Packing
from autosched.te.dim import Size, Symbol


@dataclass(frozen=True, slots=True)
class LoopProgram:
    phases: tuple[Phase, ...]
    storage: Mapping[str, Storage] = field(default_factory=dict)
    packings: tuple[Packing, ...] = ()
    workspace_bytes: Size = 0
    scratch_bytes: Size = 0
    symbols: Mapping[Symbol, int] = field(default_factory=dict)
    """The slot of the address table that holds the value of each."""
    checks_indices: bool = False

    def __str__(self) -> str:
        return Printer(self.storage).text(self.phases)

    def map_tiles(self, change: Callable[[RegisterTile], RegisterTile]) -> LoopProgram:
        """Apply a pass to each register tile, and to its interior copy, in the order of the program."""

        def visit(statement: Statement) -> Statement:
            match statement:
                case For(loop=loop, body=body):
                    return For(loop, tuple(map(visit, body)))
                case RegisterTile(interior=(test, interior)):
                    return replace(change(statement), interior=(test, change(interior)))
                case RegisterTile():
                    return change(statement)
            return statement

        return replace(self, phases=tuple(replace(each, body=tuple(map(visit, each.body))) for each in self.phases))
