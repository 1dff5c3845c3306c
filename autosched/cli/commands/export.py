"""`autosched export`"""

from argparse import Namespace
from typing import Any

from autosched.cli.context import ModelContext
from autosched.progress import text
from autosched.runtime.native.linker import check_installed


def run(options: Namespace) -> dict[str, Any]:
    check_installed()
    context = ModelContext(options)
    net = context.compile(context.known_records)
    files = net.export(options.output, name=options.name, force=options.force)
    return context.describe(net) | {"untuned": len(net.untuned), "files": list(map(str, files))}


def show(result: dict[str, Any]) -> None:
    print(text.printable("\n  ".join([f"Exported {result['model']} for {result['machine']}:", *result["files"]])))
