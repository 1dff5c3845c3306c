"""What release 0.1.0 wrote after a short tuning of `released_model` keeps working."""

import numpy as np
import pytest

import autosched
from autosched.records.best import best_schedules
from autosched.records.outdated import predecessors
from autosched.search.model.samples import comparable
from autosched.search.policy.transfer import adapted
from autosched.target import Target
from cost_model.metrics import pairwise_accuracy
from support.models import assert_close, by_reference
from support.records import write
from support.released import SAMPLES, TARGET, corrected_model, released_model

RECORDS = SAMPLES / "tuned.jsonl"

needs_x86_linux = pytest.mark.skipif(Target(TARGET).is_cross, reason="the samples are for x86-64 Linux")
pytestmark = pytest.mark.filterwarnings("ignore:.*using records made for")


@pytest.fixture(scope="module")
def case():
    model, feed = released_model()
    return model, feed, by_reference(model, feed)


@pytest.mark.filterwarnings("error")
def test_every_record_still_applies_to_a_task_of_the_model(case):
    tasks = {each.workload_key: each.task for each in autosched.extract_tasks(case[0], target=TARGET)[0]}
    records = autosched.load_records(RECORDS)
    assert len(records) == 39
    # The transposed convolution now leaves out its missing taps. It has its predecessor's records.
    [(corrected, former)] = predecessors(list(tasks.values()), (inp.task for inp, _ in records)).items()
    assert corrected.desc == former.desc == "deconv 3×3/2 16→4 26×26"
    for inp, _ in records:
        inp.for_task((tasks | {former.key: former})[inp.task.key]).check()


@needs_x86_linux
@pytest.mark.parametrize("variant", ["winograd6", "direct"])
def test_the_records_compile_the_whole_model_and_it_is_right(case, variant, tmp_path):
    model, feed, expected = case
    records = autosched.load_records(RECORDS)
    kept = [(inp, res) for inp, res in records if inp.state.variant == variant or not inp.task.desc.startswith("conv")]
    net = autosched.compile(model, target=TARGET, records=write(tmp_path / "kept.json", kept), strict=True)
    assert_close(net.run(feed), expected)


@needs_x86_linux
def test_the_records_of_formulas_that_were_corrected_give_their_successors_their_schedules():
    (model, feed), path = corrected_model(), SAMPLES / "corrected.jsonl"
    net = autosched.compile(model, target=TARGET, records=path, strict=True)
    assert_close(net.run(feed), by_reference(model, feed))
    tasks, hardware = [each.task for each in autosched.extract_tasks(model, target=TARGET)[0]], Target(TARGET).hardware
    best = best_schedules(path, tasks, hardware, inherit=True)
    assert len(tasks) == 3
    assert all(best[task.key][0].task != task and adapted(best[task.key][0].state, task, hardware) for task in tasks)


@needs_x86_linux
def test_the_network_loads_and_is_right(case):
    _, feed, expected = case
    assert_close(autosched.load(SAMPLES / "tuned.network").run(feed), expected)


def test_the_cost_model_loads_and_ranks_the_trials_that_it_was_trained_on():
    model = autosched.XGBModel()
    model.load(SAMPLES / "tuned.model")
    groups = [each.samples for each in comparable(autosched.load_records(RECORDS), "the sample")]
    predicted = np.concatenate([model.predict(each.batch) for each in groups])
    assert pairwise_accuracy(predicted, np.concatenate([each.seconds for each in groups])) > 0.8
