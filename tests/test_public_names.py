import subprocess
import sys
from pathlib import Path

import pytest

import autosched
from autosched.cli.parser import make_parser
from support.surface import flags, surface


@pytest.mark.parametrize("name", autosched.__all__)
def test_every_public_name_resolves_and_is_documented(name):
    assert getattr(autosched, name).__doc__


def test_a_private_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Measurer'"):
        autosched.Measurer  # noqa: B018


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    script = "import sys, autosched.cli.main; print({'numpy', 'onnx', 'llvmlite', 'rich', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_names_signatures_and_flags_are_those_that_were_promised():
    """A line may be added to the file, or gain an optional argument at its end. Any other change breaks programs."""
    assert list(surface()) == Path(__file__).with_name("public_surface.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("command", sorted({line.split(" -")[0] for line in flags(make_parser()) if " -" in line}))
def test_every_commands_help_shows_an_example(command, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args([*command.split()[1:], "--help"])
    assert f"example:\n  {command}" in capsys.readouterr().out


def test_a_users_own_cost_model_py_is_named_as_the_cause(tmp_path):
    (tmp_path / "cost_model.py").touch()
    command = [sys.executable, "-c", "import autosched; autosched.TaskScheduler"]
    assert "cost_model.py hides" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
