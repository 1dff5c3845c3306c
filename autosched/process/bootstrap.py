"""The script that a child runs. It can use only the standard library until it has found the parent's packages."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class OwnPackages:
    """Finds our packages where the parent has them, and nothing else that lies beside them in a checkout."""

    def __init__(self, folder: str, names: Sequence[str]) -> None:
        self.folder, self.names = folder, names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folder]) if name in self.names else None


def take_streams() -> tuple[int, int]:
    """Keep the pipes to the parent private, so that nothing that prints or reads input can disturb them."""
    requests, replies = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies


def main() -> None:
    requests, replies = take_streams()
    settings = json.loads(sys.argv.pop())
    sys.path[:] = settings["path"]
    sys.meta_path.insert(0, OwnPackages(settings["folder"], settings["packages"]))

    from autosched.process.lifetime import die_with_parent
    from autosched.process.serve import serve

    die_with_parent(settings["parent"], settings["lifeline"])
    serve(requests, replies, settings["preload"])


if __name__ == "__main__":
    try:
        main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(70)  # Python's own status, 1, is what Windows gives a process that is killed
