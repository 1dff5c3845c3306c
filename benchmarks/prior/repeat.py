"""Time stored trials again, to see how much of their order is noise.

A result far below the usual one also shows that the generated code has changed since the data were collected.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autosched import LocalBuilder, LocalRunner, Target
from autosched.measure.drift import at_latest_speed
from autosched.measure.measurer import Measurer
from autosched.search.model.samples import Trials
from benchmarks.prior.evaluate import Row, print_table, scores
from cost_model.forest import Forest


def repeat(tasks: Sequence[Trials], count: int) -> None:
    host = Target().hardware
    local = [each for each in tasks if each.hardware.model == host.model and not host.lacks(each.hardware)]
    if not local:
        raise SystemExit(f"None of the data were collected on this processor, {host.model}.")
    rng, rows = np.random.default_rng(0), defaultdict[str, list[Row]](list)
    with Measurer(LocalBuilder(), LocalRunner()) as measurer:
        for each in (local[n] for n in rng.permutation(len(local))[:count]):
            # In another order, as each trial is timed against the best one before it.
            order = rng.permutation(len(each.records))
            again = at_latest_speed(measurer.measure(None, [each.records[n][0] for n in order]))
            guesses = Forest().predict(each.samples.batch), again[np.argsort(order)]
            for name in ("all", f"{each.hardware.cpu} ×{each.hardware.num_cores}"):
                rows[name].append([scores(guess, each.samples.seconds) for guess in guesses])
    print_table(rows, "analytic estimate → second measurement")
