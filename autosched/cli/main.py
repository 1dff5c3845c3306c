"""Running a command. Each is a module whose `run` gives a result as JSON data, and whose `show` prints that as text."""

import importlib
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from autosched.cli.parser import make_parser
from autosched.errors import AutoschedError
from autosched.progress.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console's code page may lack a model's letters.
    if options.debug:
        handler = logging.StreamHandler()
        handler.setFormatter(_Printable("%(asctime)s %(name)s: %(message)s"))
        logging.getLogger("autosched").addHandler(handler)
        logging.getLogger("autosched").setLevel(logging.DEBUG)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command = importlib.import_module(f"autosched.cli.{options.command}")
            result = command.run(options)
        if result is None:  # a server, which has said what it had to
            return 0
        if options.json:
            print(json.dumps(result, indent=2, allow_nan=False))
        else:
            command.show(result)
        sys.stdout.flush()
    except AutoschedError as error:
        print(f"autosched: error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 141
    return 0


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    print(f"autosched: warning: {printable(str(message))}", file=sys.stderr)
