"""Add up a long sum in blocks of blocks, so that its error grows only with the logarithm of its length."""

import math
from dataclasses import replace

from autosched.lowering.loops import RegisterTile
from autosched.schedule.analysis import SHORT_CHAIN

_MOST_OPEN_TRIPS = 1 << 20  # that blocks are made for. Beyond, the error grows with the number of the largest blocks


def block_sums(tile: RegisterTile) -> RegisterTile:
    """for r in range(4096): acc += x[r]   →   for r in range(4096): acc += x[r]  # summed in blocks of 1024, 32"""
    longest, part = tile.nest.analysis.longest_chain, tile.accumulate
    if not (longest and part):
        return tile
    unrolled = math.prod(span.width for span in part.spans if span.element is not tile.vector)
    room, loops = max(longest // unrolled, 1), []
    for loop in reversed(part.loops):
        count, size = _MOST_OPEN_TRIPS if loop.var.is_open else loop.trips, 1
        while count > room:
            blocks = -(-count // room)
            size *= -(-count // blocks)
            loop, count, room = replace(loop, blocks=(size, *loop.blocks)), blocks, SHORT_CHAIN
        room //= count
        loops.append(loop)
    return replace(tile, accumulate=replace(part, loops=tuple(reversed(loops))))
