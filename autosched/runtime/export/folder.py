"""Building the exported files, and moving them into the user's folder once all are there."""

import hashlib
import keyword
import os
import re
import sys
import tempfile
from pathlib import Path

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.export.layers import header_fields, layers_source
from autosched.runtime.native.linker import Linker, check_installed
from autosched.runtime.network_image import Image

_TAKEN = {*sys.stdlib_module_names, *keyword.kwlist, "numpy", "layers", "pool", "system", "x86", "example", "c", "m"}


def export(image: Image, folder: str | os.PathLike[str], name: str) -> list[Path]:
    if not isinstance(folder, str | os.PathLike):
        raise ArgumentError(f"A folder is given by its path, not by a {type(folder).__name__}.")
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) or name in _TAKEN:
        raise ArgumentError(f"{name!r} cannot name a C library and a Python module. Use one such as 'my_model'.")
    check_installed()
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".export-") as draft:
            files = _build(image, Path(draft).resolve(), name)
            return [Path(draft, each).replace(Path(folder, each)) for each in files]
    except OSError as error:
        raise AutoschedError(f"Cannot export to {os.fsdecode(folder)}: {error.strerror}.") from error


def _build(image: Image, folder: Path, name: str) -> list[str]:
    linker = Linker(image.hardware.triple, folder, "n" + hashlib.sha256(name.encode()).hexdigest()[:4])
    linker.add_dispatcher(image.clock.dispatcher)
    fields = header_fields(image)
    layers = layers_source(image, name, linker)
    texts = {
        f"{name}.h": re.sub(r"@([A-Z]+)@", lambda field: str(fields[field[1]]), _template("network.h", name)),
        f"{name}.py": Path(__file__).with_name("wrapper.py").read_text(encoding="utf-8"),
        "example.c": _template("example.c", name),
    }
    for file, text in (texts | {f"{name}.c": _template("network.c", name), "layers.h": layers}).items():
        (folder / file).write_text(text, encoding="utf-8")
    with open(folder / f"{name}.weights", "wb") as weights:
        weights.writelines([image.weights.data, image.tables.data])
    return [*texts, f"{name}.weights", _static(linker, name), *_shared(linker, name)]


def _template(file: str, name: str) -> str:
    text = Path(__file__).with_name(file).read_text(encoding="utf-8")
    names = {"network": name, "NETWORK": name.upper()}
    return re.sub(r"network(?=_|\.(?:h|a|weights)\b)|NETWORK(?=_)", lambda word: names[word[0]], text)


def _static(linker: Linker, name: str) -> str:
    linker.cc("-c", "-fPIC", "-fno-stack-protector", f"{name}.c", "-o", "interface.o")
    kind = "darwin" if linker.system == "darwin" else "gnu"
    linker.zig("ar", f"--format={kind}", "rcs", f"lib{name}.a", "interface.o", linker.listed_objects())
    return f"lib{name}.a"


def _shared(linker: Linker, name: str) -> list[str]:
    common = ["-shared", "-s", linker.listed_objects()]
    if linker.system == "windows":
        api = f"-D{name.upper()}_API=__declspec(dllexport)"
        linker.cc(*common, api, f"{name}.c", f"-Wl,--out-implib,{name}.lib", "-o", f"{name}.dll")
        return [f"{name}.dll", f"{name}.lib"]
    if linker.system == "darwin":
        linker.cc(*common, "interface.o", "-install_name", f"@rpath/lib{name}.dylib", "-o", f"lib{name}.dylib")
        return [f"lib{name}.dylib"]
    library = f"lib{name}.so"
    if linker.system == "android":
        _for_android(linker, library)
    else:
        linker.cc(*common, "interface.o", "-lpthread", "-lm", f"-Wl,-soname,{library}", "-o", library)
    return [library]


def _for_android(linker: Linker, library: str) -> None:
    """Zig has no C library for Android. Empty ones of the right names make the loader look in the real ones."""
    (linker.folder / "empty.c").write_text("", encoding="ascii")
    linker.cc("-c", "empty.c", "-o", "empty.o")
    for stub in ("libc.so", "libm.so"):
        linker.zig("ld.lld", "-shared", "-soname", stub, "empty.o", "-o", stub)
    options = ["-shared", "-s", "-soname", library, "-z", "max-page-size=16384", "-z", "now", "--hash-style=both"]
    linker.zig("ld.lld", *options, "interface.o", linker.listed_objects(), "libc.so", "libm.so", "-o", library)
