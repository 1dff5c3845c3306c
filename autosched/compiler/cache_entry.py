"""One compilation's place in the cache."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autosched.compiler import cache
from autosched.compiler.cache_key import Unhashable, key_of
from autosched.files import stamp
from autosched.records.errors import notify
from autosched.records.paths import applied
from autosched.target import Target

if TYPE_CHECKING:
    from autosched.compiler.network import Network

_LARGE_NETWORK_BYTES = 32 << 20
_WRITER = "autosched cache"


class Entry:
    """Only reading a model tells which files hold its weights, so these are in the notes and not in the key."""

    def __init__(self, model: Any, records: list[str] | None, target: Target, settings: Any) -> None:
        self._key, self._stamps = "", dict[Path, Any]()
        self._path: Path | None
        content: Any
        if isinstance(model, str | os.PathLike):
            self._path = content = Path(model).absolute()
        else:
            self._path, content = (None, model) if isinstance(model, bytes) else (model.path, (model.proto, model.held))
        blocks = applied.get() if records is None else ()
        files = [Path(each).absolute() for each in records or ()]
        with suppress(Unhashable, OSError, ValueError), ThreadPoolExecutor(1) as pool:
            self._stamps = {each: stamp(each) for each in (content, *files) if isinstance(each, Path)}
            hashed = pool.submit(key_of, content, records, files, [each.contents for each in blocks], settings)
            importlib.import_module("llvmlite.binding")
            importlib.import_module("autosched.compiler.network")
            self._key = key_of(hashed.result(), str(target), repr(target.hardware), target.num_cores)

    def fetch(self) -> Network | None:
        from autosched.compiler.network import of_parts

        for thread in (each for each in threading.enumerate() if each.name == _WRITER):
            thread.join()
        if not (found := self._key and cache.fetch(self._key)):
            return None
        notes, parts = found
        with suppress(Unhashable, OSError):
            if all(self._path and key_of(self._path.parent / name) == key for name, key in notes["weights"].items()):
                for message in notes["said"]:
                    notify(message)
                net = of_parts(parts, notes["threads"])
                net._declared = notes["declared"]
                return net
        return None

    def store(self, net: Network, said: Mapping[str, None], weight_files: Mapping[str, Any]) -> None:
        """Unless a file has changed since it was read. A large network already runs while it is written."""
        if not self._key:
            return
        paths = {name: self._path.parent / name for name in weight_files if self._path}
        stamps = self._stamps | {path: weight_files[name] for name, path in paths.items()}
        notes = {"said": list(said), "threads": net._threads, "declared": net._declared}

        def write() -> None:
            with suppress(Unhashable, OSError):
                weights = {name: key_of(path) for name, path in paths.items()}
                if all(stamp(path) == before for path, before in stamps.items()):
                    cache.store(self._key, notes | {"weights": weights}, net._image)

        if net._image.weights.nbytes + net._image.tables.nbytes < _LARGE_NETWORK_BYTES:
            return write()
        threading.Thread(target=write, name=_WRITER, daemon=False).start()
