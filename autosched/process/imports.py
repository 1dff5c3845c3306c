"""What a child can import: all that the parent can, but for the working folder and the script's."""

import contextlib
import importlib.util
import pickle
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import psutil

from autosched.errors import AutoschedError

OWN_FOLDER = Path(__file__).resolve().parents[2]
OWN_PACKAGES = ("autosched", "cost_model")


def child_path() -> list[str]:
    """The child's `sys.path`."""
    excluded = _user_folders()
    entries = (entry for entry in sys.path if isinstance(entry, str) and Path(entry).is_absolute())
    return [entry for entry in entries if Path(entry).resolve() not in excluded]


def check_not_hidden(package: str) -> None:
    """Refuse a user's module that would be imported in the place of one of our packages."""
    found = importlib.util.find_spec(package)
    if found and found.origin and Path(found.origin).resolve().parent != OWN_FOLDER / package:
        raise AutoschedError(f"{found.origin} hides autosched's own package {package!r}. Rename it.")


def pickle_user_code(value: object) -> bytes:
    """Pickle a user's function, along with whatever it uses from modules that a child cannot import."""
    import cloudpickle

    path, folders = child_path(), _user_folders()
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            file, package = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
            if not isinstance(file, str) or package in OWN_PACKAGES or name != module.__name__ or name in registered:
                continue
            if folders.intersection(Path(file).parents):
                found = PathFinder.find_spec(package, path)
                if found is None or (name == package and found.origin != file):
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def _user_folders() -> set[Path]:
    folders = set()
    with contextlib.suppress(FileNotFoundError):  # The working folder may have been deleted.
        folders.add(Path.cwd())
        if script := getattr(sys.modules.get("__main__"), "__file__", None):
            folders.add(Path(script).resolve().parent)
    # Some deployments install the dependencies into the application's own folder.
    return folders - {Path(psutil.__file__).resolve().parents[1]}
