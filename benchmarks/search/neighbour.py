"""Another process, which loads a core and the caches in bursts."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_SHORTEST_S, _LONGEST_S = 0.01, 2.0


@contextmanager
def neighbour(seed: int) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=_load, args=(seed,), daemon=True)
    process.start()
    try:
        yield
        assert process.is_alive(), "the neighbour ended early"
    finally:
        process.kill()
        process.join()


def _load(seed: int) -> None:
    """Busy half of the time, in spells from as short as one trial's timing to as long as a round."""
    rng, memory, parent = np.random.default_rng(seed), np.ones(1 << 21), multiprocessing.parent_process()
    while parent and parent.is_alive():
        busy, idle = np.exp(rng.uniform(np.log(_SHORTEST_S), np.log(_LONGEST_S), 2))
        end = time.monotonic() + busy
        while time.monotonic() < end:
            np.sqrt(memory, out=memory)
        time.sleep(idle)
