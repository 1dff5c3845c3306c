import math

from cost_model.metrics import pairwise_accuracy, recall_at, regret


def test_pairwise_accuracy_counts_ordered_pairs_and_half_of_the_ties():
    assert pairwise_accuracy([1, 2, 3], [5, 6, math.inf]) == 1
    assert pairwise_accuracy([2, 1, 3], [5, 6, 7]) == 2 / 3
    assert pairwise_accuracy([1, 1, 1], [5, 6, 7]) == 0.5
    assert pairwise_accuracy([2, 1, 3], [5, 5.2, 7], margin=0.1) == 1
    assert math.isnan(pairwise_accuracy([1, 2], [5, 5]))


def test_recall_is_the_overlap_of_the_top_k():
    assert recall_at(2, [1, 3, 2, 4], [1, 2, 3, 4]) == 0.5
    assert recall_at(30, [2, 1], [1, 2]) == 1


def test_regret_is_the_loss_from_trusting_the_first_picks():
    assert regret([2, 1, 3], [4, 5, 6]) == 0.25
    assert regret([2, 1, 3], [4, 5, 6], k=2) == 0
    assert regret([2, 1], [4, math.inf]) == math.inf
