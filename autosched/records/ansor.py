"""Lines that TVM's `auto_scheduler` wrote. Their times mean nothing here, but their tile sizes are a place to start."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from autosched.records.format import DamagedLine

_SPATIAL, _REDUCTION = 3, 1  # inner lengths of a split, in Ansor's S S R S R S
_MOST = 1 << 40

GPU = "for a GPU"
HASHED = "of a network's task, named by a hash from which its definition cannot be recovered"
FAILED = "of a failed trial"


class Split(NamedTuple):
    extent: int
    sizes: tuple[int, ...]
    """In elements, the outermost first: three for a spatial axis, one for a reduction's."""


class AnsorLine(NamedTuple):
    name: str
    args: str
    """As JSON."""
    tilings: tuple[tuple[Split, ...], ...]
    """Of each stage that was tiled on several levels."""
    seconds: float
    useless: str
    """Why, if it is."""


def parse(fields: dict[str, Any]) -> AnsorLine:
    try:
        (key, target, *_), (_, steps) = fields["i"]
        costs, error_no, *_ = fields["r"]
        name, *args = json.loads(key)
        seconds = sum(map(float, costs)) / len(costs) if costs else math.inf
        reasons = {
            GPU: target.split()[0] != "llvm",
            HASHED: bool(re.fullmatch("[0-9a-f]{32}", name)),
            FAILED: bool(error_no) or not 0 < seconds < math.inf,
        }
        useless = next((reason for reason, holds in reasons.items() if holds), "")
        return AnsorLine(name, spelled(args), () if useless else _tilings(steps), seconds, useless)
    except (TypeError, ValueError, AttributeError, IndexError, KeyError, OverflowError, RecursionError):
        raise DamagedLine("a damaged line of TVM's auto_scheduler") from None


def spelled(args: Sequence[Any]) -> str:
    try:
        return json.dumps(args)
    except (TypeError, ValueError):  # which no log can hold
        return ""


def _tilings(steps: Iterable[Sequence[Any]]) -> tuple[tuple[Split, ...], ...]:
    stages: dict[int, list[Split]] = {}
    for kind, *rest in steps:
        if kind == "SP" and len(rest[3]) in (_SPATIAL, _REDUCTION):
            lengths = [max(1, int(each)) for each in rest[3]]
            sizes = tuple(min(math.prod(lengths[n:]), _MOST) for n in range(len(lengths)))
            stages.setdefault(int(rest[0]), []).append(Split(int(rest[2]), sizes))
    return tuple(tuple(splits) for splits in stages.values() if len(splits[0].sizes) == _SPATIAL)


def unused(lines: Iterable[AnsorLine], otherwise: str) -> dict[str, int]:
    """Counts by reason. `{}` in `otherwise` stands for a workload's name."""
    return dict(Counter(line.useless or otherwise.format(f"{line.name!r:.60}") for line in lines))


def explained(counts: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in counts.items())
