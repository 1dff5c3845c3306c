"""Random predictions, against which a learned model is compared."""

import numpy as np

from cost_model.batch import Batch, Floats


def predict(generator: np.random.Generator, batch: Batch) -> Floats:
    """Positive "seconds" that rank the programs at random."""
    return 1.0 + generator.random(batch.programs)
