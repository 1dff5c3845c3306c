import pickle

import numpy as np
import pytest

from cost_model.trees import MOST_LEAVES, Nodes, Trees


def random_tree(rng, leaves):
    left, right, feature, number = [-1], [-1], [0], [rng.normal()]
    for _ in range(leaves - 1):
        node = rng.choice([n for n, child in enumerate(left) if child < 0])
        left[node], right[node], feature[node], number[node] = len(left), len(left) + 1, *rng.integers(0, 6, 2)
        for part, new in ((left, [-1, -1]), (right, [-1, -1]), (feature, [0, 0]), (number, rng.normal(size=2))):
            part.extend(new)
    return Nodes(left, right, feature, number)


def walk(tree, row):
    node = 0
    while tree.left[node] >= 0:
        node = tree.left[node] if row[tree.feature[node]] < tree.number[node] else tree.right[node]
    return tree.number[node]


def test_scores_are_the_sums_of_the_leaves_that_a_walk_reaches(monkeypatch):
    monkeypatch.setattr("cost_model.trees._MASKS_AT_ONCE", 1000)
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, leaves) for leaves in range(1, MOST_LEAVES + 1)]
    rows = rng.choice([-np.inf, 0, 1, 1.5, 2, 3, 4, 5, np.inf, np.nan], (200, 6))
    expected = [sum(walk(tree, row) for tree in trees) for row in rows]
    assert (Trees.of(trees[:9]) + Trees.of(trees[9:])).scores(rows) == pytest.approx(expected, abs=1e-5)


def test_a_rows_score_does_not_depend_on_its_batch():
    rng = np.random.default_rng(1)
    trees, rows = Trees.of([random_tree(rng, 8) for _ in range(50)]), rng.uniform(0, 6, (30, 6))
    assert trees.scores(rows).tolist() == [trees.scores(row[None])[0] for row in rows]
    assert pickle.loads(pickle.dumps(trees)) == trees


def test_no_trees_score_nothing():
    assert Trees.of().scores(np.ones((2, 3))).tolist() == [0, 0]
