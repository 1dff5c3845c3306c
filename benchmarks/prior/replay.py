"""What learning during a run adds to the prior, judged by replaying the records of held-out tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autosched.search.model.cost_models import LEAST_SAMPLES, OWN, SHARED
from autosched.search.model.samples import Trials
from benchmarks.prior.evaluate import Row, print_table, scores
from cost_model.forest import Forest
from cost_model.samples import Samples

_KNOWN = (LEAST_SAMPLES, 64)
_LEAST_UNKNOWN = 12
_OTHER_TASKS = 20


def replay(tasks: Sequence[Trials], forests: Sequence[Forest]) -> None:
    """Trials are split at random. In their real order, the later ones are those that a model liked, and most alike."""
    from cost_model import boosted

    rng, rows = np.random.default_rng(0), defaultdict[str, list[Row]](list)
    corrected = [
        Samples(forest.corrected(each.samples.batch), each.samples.seconds) for each, forest in zip(tasks, forests)
    ]

    def judge(name: str, learnt: Forest, unknown: Samples) -> None:
        rows[name].append([scores(model.predict(unknown.batch), unknown.seconds) for model in (Forest(), learnt)])

    for samples in corrected:
        order = rng.permutation(len(samples))
        for known in _KNOWN:
            if len(samples) >= known + _LEAST_UNKNOWN:
                own = boosted.train([samples.select(order < known)], OWN)
                judge(f"{known} of its own trials", own, samples.select(order >= known))
    for forest in {id(forest): forest for forest in forests}.values():
        fold = [samples for samples, its in zip(corrected, forests) if its is forest]
        count = min(_OTHER_TASKS, len(fold) // 2)
        for others, rest in ((fold[:count], fold[count:]), (fold[len(fold) - count :], fold[:count])):
            shared = boosted.train(others, SHARED)
            for samples in rest:
                judge(f"up to {_OTHER_TASKS} other tasks", shared, samples)
    print_table(rows, "prior → after learning from")
