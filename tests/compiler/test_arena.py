import itertools

import numpy as np

from autosched.compiler.arena import Lifetime, plan_arena


def test_blocks_that_are_alive_together_never_overlap():
    random = np.random.default_rng(0)
    lifetimes = {
        n: Lifetime(int(random.integers(1, 5000)), first, first + int(random.integers(8)))
        for n, first in enumerate(random.integers(60, size=150).tolist())
    }
    offsets, size = plan_arena(lifetimes)
    assert all(offset % 64 == 0 and offset + lifetimes[n].nbytes <= size for n, offset in offsets.items())
    for (m, a), (n, b) in itertools.combinations(lifetimes.items(), 2):
        if a.first <= b.last and b.first <= a.last:
            assert offsets[m] + a.nbytes <= offsets[n] or offsets[n] + b.nbytes <= offsets[m]


def test_a_chain_of_layers_needs_room_for_two():
    assert plan_arena({n: Lifetime(1024, n, n + 1) for n in range(20)})[1] == 2048
