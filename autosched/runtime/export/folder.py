"""Building the exported files elsewhere, and writing them into the user's folder once all are there."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autosched.errors import ArgumentError
from autosched.files import Output, OutputError, check_output, checked_path, write_outputs
from autosched.process.interrupt import sigterm_as_exception
from autosched.runtime.export.layers import header_fields, layers_source
from autosched.runtime.export.names import check_against_headers, check_name
from autosched.runtime.export.recognise import exported_files, shared_library
from autosched.runtime.native.linker import Linker, check_installed, system_of
from autosched.runtime.network.image import Image


def export(image: Image, path: str | os.PathLike[str], name: str, force: bool) -> list[Path]:
    if image.hardware.gpu:
        raise ArgumentError("A network for a GPU cannot be exported as a C library. Use Network.save, or a CPU target.")
    folder, triple = checked_path(path, "a folder"), image.hardware.triple
    check_name(name, triple)
    if (system := system_of(triple)) == "windows" and image.hardware.arch != "x86_64":
        raise ArgumentError("A network cannot be exported for Windows on ARM. Of Windows, only x86-64 is supported.")
    check_installed()
    files = exported_files(folder, name, system)
    paths = {file: os.path.join(folder, file) for file in files}
    try:
        with sigterm_as_exception(), _created(Path(folder)), tempfile.TemporaryDirectory(prefix="autosched-") as work:
            for file, is_ours in files.items():
                check_output(paths[file], None if force else is_ours)
            _build(image, Path(work).resolve(), name)
            weights = Output(paths[f"{name}.weights"], [image.weights.data, image.tables.data])
            built = {paths[file]: Path(work, file) for file in files if paths[file] != weights.path}
            write_outputs([weights, *(_copy(source, to) for to, source in built.items())])
    except OSError as error:
        raise OutputError(f"Cannot export to {folder}: {error.strerror or error}.") from error
    return list(map(Path, paths.values()))


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """After a failure, the folders that were made for it are gone again."""
    new = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for each in new:
            with suppress(OSError):
                each.rmdir()
        raise


def _copy(source: Path, path: str) -> Output:
    return Output(path, [source.read_bytes()], executable=source.suffix in (".so", ".dylib", ".dll"))


def _build(image: Image, folder: Path, name: str) -> None:
    """Everything but the weights."""
    fields = header_fields(image)
    texts = {
        f"{name}.h": re.sub(r"@([A-Z]+)@", lambda field: str(fields[field[1]]), _template("network.h", name)),
        f"{name}.py": Path(__file__).with_name("wrapper.py").read_text(encoding="utf-8"),
        f"{name}.c": _template("network.c", name),
        "example.c": _template("example.c", name),
    }
    for file, text in texts.items():
        (folder / file).write_text(text, encoding="utf-8")
    check_against_headers(name, image.hardware.triple, folder)
    linker = Linker(image.hardware.triple, folder, "n" + hashlib.sha256(name.encode()).hexdigest()[:4])
    linker.add_dispatcher(image.clock.dispatcher)
    (folder / "layers.h").write_text(layers_source(image, name, linker), encoding="utf-8")
    _static(linker, name)
    _shared(linker, name)


def _template(file: str, name: str) -> str:
    text = Path(__file__).with_name(file).read_text(encoding="utf-8")
    names = {"network": name, "NETWORK": name.upper()}
    return re.sub(r"network(?=_|\.(?:h|a|weights)\b)|NETWORK(?=_)", lambda word: names[word[0]], text)


def _static(linker: Linker, name: str) -> None:
    linker.cc("-c", "-fPIC", "-fno-stack-protector", f"{name}.c", "-o", "interface.o")
    kind = "darwin" if linker.system == "darwin" else "gnu"
    linker.zig("ar", f"--format={kind}", "rcs", f"lib{name}.a", "interface.o", linker.listed_objects())


def _shared(linker: Linker, name: str) -> None:
    common, library = ["-shared", "-s", linker.listed_objects()], shared_library(name, linker.system)
    if linker.system == "windows":
        api = f"-D{name.upper()}_API=__declspec(dllexport)"
        linker.cc(*common, api, f"{name}.c", f"-Wl,--out-implib,{name}.lib", "-o", library)
    elif linker.system == "darwin":
        linker.cc(*common, "interface.o", "-install_name", f"@rpath/{library}", "-o", library)
    elif linker.system == "android":
        _for_android(linker, library)
    else:
        linker.cc(*common, "interface.o", "-lpthread", "-lm", f"-Wl,-soname,{library}", "-o", library)


def _for_android(linker: Linker, library: str) -> None:
    """Zig has no C library for Android. Empty ones of the right names make the loader look in the real ones."""
    (linker.folder / "empty.c").write_text("", encoding="ascii")
    linker.cc("-c", "empty.c", "-o", "empty.o")
    for stub in ("libc.so", "libm.so"):
        linker.zig("ld.lld", "-shared", "-soname", stub, "empty.o", "-o", stub)
    options = ["-shared", "-s", "-soname", library, "-z", "max-page-size=16384", "-z", "now", "--hash-style=both"]
    linker.zig("ld.lld", *options, "interface.o", linker.listed_objects(), "libc.so", "libm.so", "-o", library)
