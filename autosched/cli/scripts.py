"""Running a Python file that a flag names."""

import os
import runpy
import sys
from contextlib import redirect_stdout
from typing import Any

from autosched.errors import ArgumentError


def run_script(flag: str, path: str) -> dict[str, Any]:
    """Gives its globals."""
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(path)
    except Exception as error:  # It is the user's own program.
        raise ArgumentError(f"{flag} {path} failed: {type(error).__name__}: {error}") from error
