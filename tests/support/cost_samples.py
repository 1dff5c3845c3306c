"""Made-up programs whose true times follow a known law."""

import numpy as np

from cost_model import Batch


def programs(count, seed=0, statements=3, width=12, scale=1e-3):
    """A batch and its seconds. The baseline misses a cliff in feature 0 and a slope in feature 1."""
    rng = np.random.default_rng(seed)
    features = rng.random((count * statements, width))
    baseline = scale * rng.uniform(0.7, 1.4, count * statements)
    batch = Batch(features, rng.permutation(np.arange(count * statements) % count), baseline, count)
    return batch, batch.total(baseline * np.where(features[:, 0] > 0.6, 6, 1) * np.exp(features[:, 1]))


def estimate(batch):
    """The analytic estimate alone."""
    return batch.total(batch.baseline)
