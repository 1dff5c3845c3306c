"""Decision trees as plain arrays, all evaluated at once.

A tree's leaves are numbered from left to right, and a row starts with a bit for each. Every test that sends the row to
the right clears the bits of the leaves on its left, whether or not the row's path meets that test. The lowest bit that
survives is the row's leaf (Lucchese et al., QuickScorer, SIGIR 2015). So no tree is ever walked: what one feature
clears in all trees depends only on which two of its thresholds the value lies between, and is looked up in a table.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cost_model.batch import Floats

MOST_LEAVES = 32
TEST = np.dtype([("tree", "<u4"), ("feature", "<u4"), ("threshold", "<f4"), ("kept", "<u4")])
"""Unless a row's feature is below the threshold, only the leaves of the tree with a bit in `kept` stay reachable."""

_ALL = 2**MOST_LEAVES - 1
_MASKS_AT_ONCE = 40_000  # two such arrays stay in a second-level cache


@dataclass(frozen=True, slots=True)
class Nodes:
    """One tree as trainers give it: lists with an entry for each node, the root first."""

    left: Sequence[int]
    """Negative for a leaf."""
    right: Sequence[int]
    feature: Sequence[int]
    number: Sequence[float]
    """A leaf's value, or the threshold below which a row goes left."""


@dataclass(frozen=True, eq=False)
class Trees:
    tests: NDArray[np.void]
    """Of type `TEST`."""
    leaves: NDArray[np.float32]
    """[trees, MOST_LEAVES]"""

    @staticmethod
    def of(trees: Sequence[Nodes] = ()) -> Trees:
        tests: list[tuple[int, int, float, int]] = []
        leaves = np.zeros((len(trees), MOST_LEAVES), np.float32)

        def number_leaves(index: int, node: int, first: int) -> int:
            tree = trees[index]
            if tree.left[node] < 0:
                leaves[index, first] = tree.number[node]
                return first + 1
            middle = number_leaves(index, tree.left[node], first)
            tests.append((index, tree.feature[node], tree.number[node], _ALL ^ (2**middle - 2**first)))
            return number_leaves(index, tree.right[node], middle)

        for index in range(len(trees)):
            number_leaves(index, 0, 0)
        return Trees(np.array(tests, TEST), leaves)

    def __len__(self) -> int:
        return len(self.leaves)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Trees)
            and np.array_equal(self.tests, other.tests)
            and np.array_equal(self.leaves, other.leaves)
        )

    def __add__(self, other: Trees) -> Trees:
        tests = np.concatenate([self.tests, other.tests])
        tests["tree"][len(self.tests) :] += len(self)
        return Trees(tests, np.concatenate([self.leaves, other.leaves]))

    def __reduce__(self) -> tuple[type[Trees], tuple[object, ...]]:
        return Trees, (self.tests, self.leaves)  # without the tables, which are far larger

    @property
    def features(self) -> list[int]:
        """Those that some tree tests."""
        return np.unique(self.tests["feature"]).tolist()

    def renumbered(self, columns: Sequence[int]) -> Trees:
        """For matrices that have `self.features` in these columns."""
        tests = self.tests.copy()
        tests["feature"] = np.array(columns, int)[np.searchsorted(self.features, tests["feature"])]
        return Trees(tests, self.leaves)

    def scores(self, features: NDArray[np.floating]) -> Floats:
        """For each row, the sum of its leaves. NaN counts as larger than any number."""
        scores = np.zeros(len(features))
        if not (len(self) and len(features)):
            return scores
        columns = np.ascontiguousarray(features.T, np.float32)
        lookups = [(table, edges.searchsorted(columns[feature], "right")) for feature, edges, table in self._tables]
        step = max(_MASKS_AT_ONCE // len(self), 1)
        before_first_leaf = np.arange(len(self)) * MOST_LEAVES - 1
        for start in range(0, len(scores), step):
            rows = slice(start, start + step)
            reachable = np.full((len(scores[rows]), len(self)), _ALL, np.uint32)
            kept = np.empty_like(reachable)
            for table, bins in lookups:
                reachable &= table.take(bins[rows], 0, kept, "clip")  # "raise" would copy through a buffer
            leaf = before_first_leaf + np.bitwise_count(reachable ^ (reachable - np.uint32(1)))
            scores[rows] = self.leaves.take(leaf).sum(axis=1)
        return scores

    @cached_property
    def _tables(self) -> list[tuple[int, NDArray[np.float32], NDArray[np.uint32]]]:
        """A feature, its sorted thresholds, and [thresholds passed, tree] → the leaves that it leaves reachable."""
        tables = []
        for feature in self.features:
            tests = self.tests.compress(self.tests["feature"] == feature)
            edges, ranks = np.unique(tests["threshold"], return_inverse=True)
            table = np.full((len(edges) + 1, len(self)), _ALL, np.uint32)
            np.bitwise_and.at(table, (ranks + 1, tests["tree"]), tests["kept"])
            tables.append((feature, edges, np.bitwise_and.accumulate(table, axis=0)))
        return tables
