"""Running a command, and turning its result or error into output and an exit status."""

import importlib
import json
import logging
import warnings
from argparse import Namespace
from collections.abc import Sequence

from autosched.cli import streams
from autosched.cli.parser import make_parser
from autosched.errors import ArgumentError, AutoschedError
from autosched.progress.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    streams.prepare()
    try:
        with streams.printing():  # Parsing may print the help.
            options = make_parser().parse_args(argv)
        if any("\0" in word for word in argv or ()):
            raise ArgumentError("An argument has a NUL character, which no path or name can have.")
        _set_up_logging(options)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command = importlib.import_module(f"autosched.cli.commands.{options.command}")
            result = command.run(options)
        if result is None:  # a server, which prints as it runs
            return 0
        with streams.printing():
            if options.json:
                print(json.dumps(result, indent=2, allow_nan=False))
            else:
                command.show(result)
    except AutoschedError as error:
        streams.complain(f"autosched: error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    return 0


def _set_up_logging(options: Namespace) -> None:
    log = logging.getLogger("autosched")
    if options.debug:
        handler = logging.StreamHandler()
        handler.setFormatter(_Printable("%(asctime)s %(name)s: %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.DEBUG if options.debug else logging.ERROR if vars(options).get("quiet") else logging.NOTSET)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    streams.complain(f"autosched: warning: {message}")
