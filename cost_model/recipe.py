"""How trees are grown."""

import math
from dataclasses import dataclass

from cost_model.trees import MOST_LEAVES


@dataclass(frozen=True, slots=True)
class Recipe:
    """Weights are counted in programs that are as fast as their task's best."""

    trees: int = 40
    leaves: int = 16
    rate: float = 0.3
    least_gain: float = 0.002
    """A split must explain this much weighted squared error. Noise of 2% is 0.0004 for each program."""
    shrinkage: float = 1.0
    """A leaf is fitted as if it also held this weight of programs with no error."""
    least_weight: float = 0.3
    feature_share: float = 0.8
    """Of the features, drawn anew for each tree."""
    bins: int = 48
    centring: float = 0.9
    """The share of a task's common error that is forgiven."""
    focus: float = 1.0
    """How much more its fast programs count than its slow ones."""
    outlier: float = math.inf
    """The error, in logarithms, beyond which a program pulls no harder."""

    def __post_init__(self) -> None:
        if not 2 <= self.leaves <= MOST_LEAVES:
            raise ValueError(f"a tree has 2 to {MOST_LEAVES} leaves")
