"""A name may hold anything. Nothing that is shown to a person passes its control characters on."""

import logging

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.records.record import MeasureInput, MeasureResult
from autosched.search.policy.default import default_schedule
from support.records import write
from support.scripted import tune

CONTROLS = "\x1b[2J\x9b\r\x07\u202e"
NAME, SHOWN = f"größe{CONTROLS}\nforged", "größe?[2J?????forged"


def product(name):
    x, w = te.placeholder((8, 8), name=name), te.placeholder((8, 8), name=f"w{name}")
    r = te.reduce_axis((0, 8), name=name)
    attrs = {"layout_free_placeholders": [w]}
    return [x, w, te.compute((8, 8), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), name=f"y{name}", attrs=attrs)]


def is_text(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture(scope="module")
def task():
    return autosched.SearchTask(product, (NAME,), target="llvm -num-cores=1")


@pytest.fixture(scope="module")
def log(task, tmp_path_factory):
    inp = MeasureInput(task.task, task.target.hardware, default_schedule(task.task, task.target.hardware))
    return write(tmp_path_factory.mktemp("names") / "records.json", [(inp, MeasureResult((1.0,)))])


PRINTERS = {
    "print_best": lambda task, log: task.print_best(log),
    "compute_dag": lambda task, log: task.compute_dag,
    "lower": lambda task, log: autosched.lower(*task.apply_best(log)),
    "sketch": lambda task, log: autosched.SketchPolicy(task).generate_sketches()[0],
    "desc": lambda task, log: task.desc,
    "repr": lambda task, log: repr(task),
    "recorded definition": lambda task, log: autosched.load_records(log)[0][0].task.definition,
}


@pytest.mark.parametrize("printer", PRINTERS)
def test_a_printer_shows_a_name_on_one_line_and_without_its_control_characters(task, log, printer):
    text = str(PRINTERS[printer](task, log))
    assert is_text(text) and SHOWN in text and "\nforged" not in text


def test_the_name_as_given_still_binds_and_reaches_neither_messages_nor_generated_code(task, log):
    ones = np.ones((8, 8), np.float32)
    kernel = task.compile(log)
    kernel.bind(**{f"w{NAME}": ones})(ones, out := np.empty_like(ones))
    assert (out == 8).all()
    assert "forged" not in kernel.get_source("ll") + kernel.get_source("asm")
    for mistake in (
        lambda: kernel(ones[:1], ones, out),
        lambda: product(NAME)[0][0, 0, 0],
        lambda: te.placeholder((0,), name=NAME),
        lambda: autosched.SearchTask(product, (NAME,), task_inputs={"x": ones}),
    ):
        with pytest.raises(autosched.AutoschedError, match="größe") as caught:
            mistake()
        assert is_text(str(caught.value))


def test_a_run_shows_a_name_as_text_in_its_log_its_summary_and_its_error(task, caplog, capsys):
    tuner = autosched.TaskScheduler([task])
    with caplog.at_level(logging.DEBUG, "autosched"), pytest.raises(autosched.AutoschedError) as caught:
        tune(tuner, 20, lambda *_: None, verbose=1)
    for text in (caplog.text, capsys.readouterr().err, str(caught.value), tuner.summary.tasks[0].desc):
        assert is_text(text) and SHOWN in text
