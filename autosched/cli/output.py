"""Results on standard output."""

import math

from rich.console import Console
from rich.table import Table

from autosched.progress import text

_PIPE_WIDTH = 140


def print_table(table: Table) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    console.print(table)


def latency(seconds: float | None) -> str:
    return text.latency(math.inf if seconds is None else seconds)
