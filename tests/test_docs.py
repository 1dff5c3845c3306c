"""The examples and the docs' code, with small budgets and small models under the names that they use."""

import re
import runpy
import shlex
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import autosched
from autosched.cli.parser import make_parser
from autosched.errors import EXTRAS
from support.decoders import decoder
from support.models import Net

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUNING_EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "generate")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def small(shape, declared=None):
    net = Net()
    model = net.model(net.Relu(net.input(shape, declared)))
    model.graph.input[0].name = model.graph.node[0].input[0] = "input"
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    onnx.save(model := small((1, 3, 224, 224)), folder / "model.onnx")
    onnx.save(small((1, 4), ["batch_size", "sequence_length"]), folder / "minilm.onnx")
    onnx.save(decoder(), folder / "decoder.onnx")
    files = [autosched.RecordToFile(folder / name) for name in ("model.autosched.json", "resnet18.json")]
    autosched.TaskScheduler(*autosched.extract_tasks(model)).tune(autosched.TuningOptions(2, measure_callbacks=files))
    (folder / "minilm.autosched.json").touch()
    return folder


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    checked = autosched.TuningOptions.__post_init__

    def shorten(options):
        checked(options)
        options.num_measure_trials, options.time_limit_s = min(options.num_measure_trials or 3, 3), None

    monkeypatch.setattr(autosched.TuningOptions, "__post_init__", shorten)
    monkeypatch.setattr(autosched.networks, "mobilenet", lambda: small((1, 3, 224, 224)))


@pytest.mark.parametrize("example", TUNING_EXAMPLES, ids=lambda path: path.name)
@pytest.mark.long
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    [log] = tmp_path.iterdir()
    assert capsys.readouterr().out and not any(res.error_no for _, res in autosched.load_records(log))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda path: path.name)
@pytest.mark.long
def test_a_pages_python_runs(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    tasks, weights = autosched.extract_tasks("model.onnx")
    names = {"autosched": autosched, "image": np.ones((1, 3, 224, 224), np.float32), "tasks": tasks, "weights": weights}
    with warnings.catch_warnings(action="ignore"):  # of default schedules
        if page.name == "export.md":
            pytest.importorskip("ziglang")
            autosched.compile("model.onnx").export("build", name="classifier")
            monkeypatch.syspath_prepend("build")
        for block in blocks(page, "python"):
            exec(block, names)
    sys.modules.pop("classifier", None)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_commands_parse_and_its_links_lead_somewhere(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("autosched "):
            make_parser().parse_args(shlex.split(line, comments=True)[1:])
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / (file or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in autosched.__all__ if f"`{name}`" not in page] == []


def test_the_advice_on_a_missing_extra_names_what_the_package_declares():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    assert {extra: tuple(declared[extra]) for extra in EXTRAS} == EXTRAS
