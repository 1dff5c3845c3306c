"""The cost model that ships for CPUs, trained on generated tasks by `python -m benchmarks.prior`."""

from pathlib import Path

import numpy as np

from autosched.backends.cpu.features import NAMES
from autosched.target import Hardware
from autosched.target.families import family_of

FILE = Path(__file__).with_name("prior.model")
_PRICE_OF_IDLE_REGISTERS = 0.3
_FEWEST_PASSES = 16  # in a shorter loop, what matters is how soon a tile starts and ends


def default_penalty(features: np.ndarray, hardware: Hardware) -> np.ndarray | float:
    """[statement]: a factor on the estimate of a default schedule, which no measurement will correct.

    On a core that halves AVX-512 vectors, as Zen 4 does, a product's tile that fills under half of the registers loses
    nothing, and the prior has learnt so. On other cores of that family it does lose.
    """
    if not (family_of(hardware).prior_saw_halved_avx512 and hardware.vector_bytes == 64):
        return 1.0
    filled, reuse, passes = (features[:, NAMES.index(name)] for name in ("accumulators", "reuse", "passes"))
    return np.asarray(1 + _PRICE_OF_IDLE_REGISTERS * np.maximum(0.5 - filled, 0) * reuse * (passes >= _FEWEST_PASSES))
