import math

import numpy as np
import pytest

from cost_model import Batch
from cost_model.samples import Samples


def single_statements(count):
    return Batch(np.arange(count)[:, None], np.arange(count), np.ones(count), count)


def test_concatenating_and_selecting_keep_statements_with_their_programs():
    first = Batch(np.zeros((3, 2)), [1, 0, 1], [1, 2, 4], 2)
    both = Batch.concatenate([first, Batch.concatenate([]), Batch(np.ones((1, 2)), [0], [8], 1)])
    assert both.total(both.baseline).tolist() == [2, 5, 8]
    rest = both.select(np.array([False, True, True]))
    assert rest.total(rest.baseline).tolist() == [5, 8]


@pytest.mark.parametrize(("program", "baseline"), [([0], [0]), ([0], [math.nan]), ([1], [1]), ([0, 0], [1, 1])])
def test_an_inconsistent_batch_is_refused(program, baseline):
    with pytest.raises(ValueError):
        Batch(np.zeros((1, 2)), program, baseline, 1)


def test_thinning_keeps_the_fastest_and_a_spread_of_the_rest():
    thin = Samples.of(single_statements(100), np.arange(100, 0, -1)).thinned(6)
    assert sorted(thin.seconds) == [1, 2, 3, 4, 52, 100]
    assert (100 - thin.batch.features[:, 0]).tolist() == thin.seconds.tolist()
