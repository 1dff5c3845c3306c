import subprocess
import sys

import pytest

import autosched


@pytest.mark.parametrize("name", autosched.__all__)
def test_every_public_name_resolves_and_is_documented(name):
    assert getattr(autosched, name).__doc__


def test_a_private_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Measurer'"):
        autosched.Measurer  # noqa: B018


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    script = "import sys, autosched.cli.main; print({'numpy', 'onnx', 'llvmlite', 'rich', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
