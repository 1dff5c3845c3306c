"""What the two commands that run until they are stopped have in common."""

import asyncio
import json
import logging
from argparse import Namespace
from collections.abc import Coroutine
from typing import Any

from autosched.cli.streams import printing
from autosched.process.interrupt import sigterm_as_exception
from autosched.progress.text import printable


def serve(server: Coroutine[Any, Any, None]) -> None:
    import distributed

    logging.getLogger(distributed.__name__).setLevel(logging.ERROR)
    with sigterm_as_exception():
        asyncio.run(server)


def announce(options: Namespace, line: str, **fields: str) -> None:
    with printing():
        print(json.dumps(fields) if options.json else printable(line))
