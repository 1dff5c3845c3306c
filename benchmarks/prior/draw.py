"""Random sizes for generated tasks.

Widths are those of real layers, powers of two included, as their strides are what collides in caches. What keeps a
task apart from every benchmark is its other size: an image's side or a matrix's rows are never ones that they use.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from autosched.target import Hardware

T = TypeVar("T")

SIDES = (5, 6, 9, 10, 11, 12, 13, 15, 18, 19, 20, 22, 24, 26, 30, 33, 36, 38, 40, 48, 52, 60, 72, 80, 96, 120, 160, 192)
ROWS = (3, 6, 12, 20, 24, 40, 48, 50, 72, 77, 80, 96, 112, 144, 160, 192, 203, 240, 288, 320, 384, 448, 640, 896, 1536)
_WIDTHS = (16, 24, 32, 32, 48, 64, 64, 80, 96, 128, 128, 144, 192, 256, 256, 320, 384, 512, 512, 640, 768, 960, 1024)
_WIDE = (1280, 1536, 2048, 3072, 4096)
_AWKWARD_SHARE = 0.15
_SHORTEST_S, _LONGEST_S = 25e-6, 3e-3


def rough_seconds(hardware: Hardware, flops: float, nbytes: float) -> float:
    """Good to a factor of two or three, which is enough to choose sizes by."""
    flops_per_cycle = hardware.vector_bytes / 4 * (4 if hardware.has_fma else 2)
    return max(flops / flops_per_cycle, nbytes / 10) / (2.5e9 * hardware.num_cores)


class Draw:
    """Aims at one running time, which is drawn too."""

    def __init__(self, rng: np.random.Generator, hardware: Hardware) -> None:
        self.rng, self._hardware = rng, hardware
        self.quantized = False
        """Whether layers are in QDQ form, or dynamically quantised."""
        self._seconds = math.exp(rng.uniform(math.log(_SHORTEST_S), math.log(_LONGEST_S)))

    def one_of(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def width(self, least: int = 16, most: int = 1024) -> int:
        """A number of channels."""
        width = self.one_of(*(each for each in _WIDTHS + _WIDE if least <= each <= most))
        return int(width * self.rng.uniform(0.7, 1.1)) if self.chance(_AWKWARD_SHARE) else width

    def side(self, flops: float, floats: float, dimensions: int = 2) -> int:
        """Of an image, each of whose points costs so many operations and moves so many numbers."""
        return self._fitting(SIDES, flops, floats, dimensions)

    def rows(self, flops: float, floats: float, dimensions: int = 1) -> int:
        return self._fitting(ROWS, flops, floats, dimensions)

    def _fitting(self, sizes: Sequence[int], flops: float, floats: float, dimensions: int) -> int:
        ideal = (self._seconds / rough_seconds(self._hardware, flops, 4 * floats)) ** (1 / dimensions)
        return self.one_of(*sorted(sizes, key=lambda size: abs(math.log(size / ideal)))[:2])
