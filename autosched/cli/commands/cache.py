"""`autosched cache`"""

from argparse import Namespace
from typing import Any

from autosched.compiler import cache
from autosched.files import OutputError
from autosched.progress import text


def run(options: Namespace) -> dict[str, Any]:
    entries = cache.entries()
    try:
        for path in entries if options.action == "clear" else ():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot remove {error.filename}: {error.strerror}.") from error
    return {
        "folder": str(cache.folder()),
        "networks": sum(path.suffix == ".network" for path in entries),
        "bytes": sum(each.st_size for each in entries.values()),
        "limit_bytes": cache.limit(),
        "cleared": options.action == "clear",
    }


def show(result: dict[str, Any]) -> None:
    contents = f"{text.counted(result['networks'], 'network')}, {result['bytes'] / 2**20:,.0f} MiB"
    if result["cleared"]:
        print(text.printable(f"Removed {contents}, from {result['folder']}."))
    else:
        print(text.printable(f"{result['folder']} holds {contents} of at most {result['limit_bytes'] / 2**20:,.0f}."))
