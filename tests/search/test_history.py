import gc
import tracemalloc

from autosched.records.record import MeasureInput, MeasureResult
from autosched.search.policy.history import History
from support.faults import tiled
from support.scripted import search_task

TASK = search_task(4096, 8, 8)


def trial(n):
    inp = MeasureInput(TASK.task, TASK.target.hardware, tiled(TASK.task, n + 1), weight_bytes=n, count=2)
    return inp, MeasureResult((1 + n % 7 / 1000,), timestamp=n)


def fields(record):
    inp, res = record
    return inp.task, inp.hardware, inp.state, inp.weight_bytes, inp.count, res


def test_every_trial_comes_back_whole_and_in_order():
    history, trials = History(), [trial(n) for n in range(129)]
    for count, each in enumerate(trials, 1):
        assert each not in history
        history.add(*each)
        assert each in history and len(history) == count
    assert list(map(fields, history.records)) == list(map(fields, trials))


def test_a_trial_takes_little_memory():
    history, trials = History(), [trial(n) for n in range(2000)]
    tracemalloc.start()
    try:
        for each in trials:
            history.add(*each)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 200 * len(trials)
    finally:
        tracemalloc.stop()


def test_the_cost_of_a_trial_leaves_out_the_first_ones_preparations():
    history, costs = History(), []
    for n, cost in enumerate((5, 1, 2)):
        history.add(trial(n)[0], MeasureResult((1,), all_cost=cost))
        costs.append(history.trial_s)
    assert costs == [5, 1, 1.5]
