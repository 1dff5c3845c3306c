import warnings

import numpy as np
import pytest

import autosched
from autosched import AutoschedError
from autosched.compiler import jobs
from autosched.errors import ScheduleError
from support.models import Net, assert_close, by_reference

TWO = "llvm -num-cores=2"


def classifier(seed, biases=True):
    net = Net(seed=seed)
    y = net.Conv(net.input((1, 3, 10, 10)), net.normal(8, 3, 3, 3), net.normal(8) if biases else None)
    y = net.Gemm(net.Flatten(net.Relu(y)), net.normal(512, 10), net.normal(10) if biases else None)
    return net.model(y), net.feed


def tune(path, trials, model, **options):
    limits = autosched.TuningOptions(trials, verbose=0, seed=0, measure_callbacks=[autosched.RecordToFile(path)])
    assert not autosched.TaskScheduler(*autosched.extract_tasks(model, target=TWO, **options)).tune(limits).failures
    return path


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return tune(tmp_path_factory.mktemp("tuned") / "records.json", 12, classifier(0, biases=False)[0])


def test_records_of_random_weights_cover_the_trained_network(records):
    model, feed = classifier(1)
    with warnings.catch_warnings(action="error"):
        named = autosched.compile(model, target=TWO, records=records, strict=True)
        with autosched.ApplyHistoryBest(records):
            applied = autosched.compile(model, target=TWO)
    for net in (named, applied):
        assert net.untuned == []
        assert_close(net.run(feed), by_reference(model, feed))


@pytest.mark.filterwarnings("ignore:There is no record")
def test_a_default_schedule_that_the_emitter_refuses_gives_way_to_the_next(monkeypatch):
    net, build, first = Net(), jobs.compile_schedule, {}
    model, feed = net.model(net.MatMul(net.input((24, 40)), net.normal(40, 96))), net.feed

    def refusing(schedule, *others):
        if first.setdefault(schedule.task, schedule) == schedule:
            raise ScheduleError("too long")
        return build(schedule, *others)

    monkeypatch.setattr(jobs, "compile_schedule", refusing)
    assert_close(autosched.compile(model, target=TWO, cache=False).run(feed), by_reference(model, feed))
    assert first


def test_records_for_two_cores_are_used_for_one_with_a_notice(records):
    model, feed = classifier(1)
    with pytest.warns(UserWarning, match=r"using records made for 2 cores \(the target has 1\)"):
        net = autosched.compile(model, target="llvm -num-cores=1", records=records)
    assert net.untuned == []
    assert_close(net.run(feed), by_reference(model, feed))


def test_tasks_without_a_record_are_listed_or_with_strict_an_error():
    model, feed = classifier(0)
    with pytest.raises(AutoschedError, match=r"no record of the task 'conv 3×3 3→8 8×8 \+relu' and"):
        autosched.compile(model, target=TWO, strict=True)
    with pytest.warns(UserWarning, match="default schedule"):
        net = autosched.compile(model, target=TWO)
    assert net.untuned == [task.desc for task in autosched.extract_tasks(model, target=TWO)[0]]
    assert_close(net.run(feed), by_reference(model, feed))


@pytest.mark.filterwarnings("ignore:There is no record", "ignore:.*has no record")
@pytest.mark.parametrize("tuned", [[], [24], [3, 24, 64]])
def test_buckets_are_each_right_and_hold_one_copy_of_the_weights(tmp_path, tuned):
    net, weight_bytes = Net(), 4 * 2 * 96 * 192
    y = net.Relu(net.MatMul(net.input((1, 96), ["rows", 96]), net.normal(96, 192)))
    model = net.model(net.MatMul(y, net.normal(192, 96)))
    records = [tune(tmp_path / "r.json", 10 * len(tuned), model, shapes=[{"rows": n} for n in tuned])] if tuned else []
    compiled = autosched.compile(model, target=TWO, records=records, shapes=[{"rows": n} for n in (3, 24, 64)])
    assert compiled.buckets == [{"x0": (n, 96)} for n in (3, 24, 64)]
    assert weight_bytes < compiled._image.weights.nbytes < 1.2 * weight_bytes
    for rows in (64, 3, 24):
        feed = {"x0": net.normal(rows, 96)}
        assert_close(compiled.run(feed), by_reference(model, feed))
    with pytest.raises(AutoschedError, match=r"(?s)not compiled for .*\[4, 96\].*\[3, 96\].*\[24, 96\].*\[64, 96\]"):
        compiled.run({"x0": np.zeros((4, 96), np.float32)})
