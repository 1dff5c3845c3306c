"""What one case of the operator benchmark consists of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autosched import te


class Way(NamedTuple):
    """One way in which an engine computes a case. `arrange` gives its result our layout, and is not timed."""

    name: str
    run: Callable[[], Any]
    arrange: Callable[[np.ndarray], np.ndarray] = np.asarray


Peer = Callable[..., Iterable[Way]]
"""Takes the number of threads and the case's inputs, and gives every way that is worth trying."""


@dataclass(frozen=True)
class Case:
    family: str
    shape: str
    define: Callable[[], list[te.Tensor]]
    flops: int
    peers: Mapping[str, Peer]
    lane_operations: int | None = None
    """The fewest vector instructions, times their lanes, that it needs. By default all are multiply-adds."""

    @property
    def name(self) -> str:
        return f"{self.family}-{self.shape}"


def spelled(*numbers: object) -> str:
    return "x".join(map(str, numbers))


def constant(*tensors: te.Tensor) -> dict[str, Any]:
    return {"layout_free_placeholders": list(tensors)}


def padded(x: te.Tensor, dimensions: int, width: int) -> te.Tensor:
    """Zeros around the spatial dimensions, which follow the batch."""
    if width == 0:
        return x
    spatial = range(1, dimensions + 1)

    def element(*at: Any) -> Any:
        inside = te.all(*(te.all(at[d] >= width, at[d] < x.shape[d] + width) for d in spatial))
        return te.if_then_else(inside, x[tuple(i - width if d in spatial else i for d, i in enumerate(at))], 0.0)

    return te.compute([n + 2 * width * (d in spatial) for d, n in enumerate(x.shape)], element, name="padded")
