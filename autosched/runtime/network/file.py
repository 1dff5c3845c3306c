"""A network, or a kernel, in one file.

    magic, version, the four parts' sizes  |  index (JSON)  |  objects  |  weights  |  tables  |  CRC-32 of all that

The magic and the version stay where they are for ever. A version also stands for the way in which a phase is called,
`(buffers, zeroed scratch, first chunk, end)`: when that changes, so does the version, and old files must still be read.
"""

from __future__ import annotations

import contextlib
import io
import json
import mmap
import os
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from autosched.errors import AutoschedError
from autosched.files import checked_path, write_output
from autosched.runtime.memory import aligned, allocate
from autosched.runtime.module import Code, EntryPoint
from autosched.runtime.network.control import FARTHEST, Address, Instruction, Let, Read, Repeat, Run
from autosched.runtime.network.image import Bucket, Feedback, Image, Layer, Location, TensorInfo
from autosched.target import Hardware, why_not_runnable
from autosched.te.dim import Dim, Size, symbols_of
from autosched.te.dtype import named
from autosched.te.serial import decode_size, decode_symbol, encode_range, encode_size
from autosched.te.sizes import Condition

VERSION = 2
"""That of a kernel, and of a network with open sizes, control, containers or state, or for a GPU. Others have 1."""
_MAGIC = b"\x89autosched net\r\n"
_ENTRY = struct.Struct(f"<{len(_MAGIC)}sI")
_SIZES = struct.Struct("<4Q")
_CHECK = struct.Struct("<I")
_PIECE = 1 << 16

RuntimeSupport = Callable[[Hardware, Code], Code]
"""Gives the clock and its dispatcher: the saved ones, or new ones if those are out of date."""
Parts = tuple[dict[str, Any], bytes, np.ndarray, np.ndarray]


class NetworkFileError(AutoschedError):
    """A saved network cannot be read, or run on this machine."""


def read(path: str | os.PathLike[str]) -> Parts:
    """Of a network or a kernel that can run here."""
    name = checked_path(path, "a saved network")
    try:
        with open(name, "rb") as file:
            parts = parts_in(file, name)
    except OSError as error:
        raise NetworkFileError(f"Cannot read the network {name}: {error.strerror or error}.") from error
    if obstacle := why_not_runnable(Hardware.from_json(parts[0]["hardware"])):
        raise NetworkFileError(f"{name} cannot run here: {obstacle}. Compile the model for this machine.")
    return parts


def from_bytes(data: bytes) -> Parts:
    return parts_in(io.BytesIO(data), "The pickle")


def write(pieces: Iterable[Any], path: str | os.PathLike[str]) -> None:
    write_output(checked_path(path, "a saved network"), pieces)


def pieces_of(image: Image, covered: bytes = b"") -> list[Any]:
    index, objects = _flatten(image)
    is_new = "sizes" in index or image.hardware.gpu or any(x.control or x.roles or x.state for x in image.buckets)
    return framed(VERSION if is_new else 1, (index, objects, image.weights, image.tables), covered)


def framed(version: int, parts: Parts, covered: bytes = b"") -> list[Any]:
    index, objects, weights, tables = parts
    text = json.dumps(index, separators=(",", ":")).encode()
    others = _ENTRY.size + _SIZES.size + len(objects)
    text = text.ljust(aligned(others + len(text)) - others)  # The first release maps the tables where they lie.
    pieces: list[Any] = [text, objects, weights.data, tables.data]
    pieces.insert(0, _ENTRY.pack(_MAGIC, version) + _SIZES.pack(*map(len, pieces)))
    return [*pieces, _CHECK.pack(_checksum([covered, *pieces]))]


def image_of(parts: Parts, runtime_support: RuntimeSupport) -> Image:
    index, joined, weights, tables = parts
    symbols = [
        decode_symbol(name, hint, least, most, -FARTHEST) for name, hint, least, most in index.get("symbols", ())
    ]
    index["sizes"] = [decode_size(each, symbols) for each in index.get("sizes", ())]
    hardware = Hardware.from_json(index["hardware"])
    objects = [joined[end - size : end] for size, end in zip(index["objects"], np.cumsum(index["objects"]))]
    saved = _code(index, index["clock"], objects, objects[index["dispatcher"]])
    clock = saved if hardware.gpu else runtime_support(hardware, saved)
    return Image(hardware, _buckets(index, objects, clock.dispatcher), weights, tables, clock, tuple(index["untuned"]))


def _checksum(parts: Iterable[Any], check: int = 0) -> int:
    for part in parts:
        check = zlib.crc32(part, check)
    return check


def _flatten(image: Image) -> tuple[dict[str, Any], bytes]:
    objects: dict[bytes, int] = {}
    codes: dict[Code, int] = {}

    def number(code: Code) -> int:
        return codes.setdefault(code, len(codes))

    sizes: dict[Dim, int] = {}

    def size(each: Size) -> int | list[int]:
        """An open one is a list of its place in "sizes"."""
        return [sizes.setdefault(each, len(sizes))] if isinstance(each, Dim) else int(each)

    def layer(each: Layer) -> list[Any]:
        places = [(block, size(offset)) for block, offset in each.places]
        return [number(each.code), places, each.desc, each.workload_key, *[size(each.used)] * (each.used != 1)]

    def instruction(each: Instruction) -> list[Any]:
        match each:
            case Run(segment, addresses):
                return ["run", segment, [(variable, size(offset)) for variable, offset in addresses]]
            case Read(names, (variable, offset)):
                return ["read", names, variable, size(offset)]
            case Let(names, values):
                return ["let", names, list(map(size, values))]
        assert isinstance(each, Repeat)
        return ["repeat", each.counter, size(each.limit), list(map(instruction, each.body))]

    def bucket(each: Bucket) -> dict[str, Any]:
        optional = {
            "conditions": [(size(slack), why) for slack, why in each.conditions],
            "segments": list(map(bucket, each.segments)),
            "control": list(map(instruction, each.control)),
            "roles": each.roles,
            "state": each.state,
        }
        return {
            "inputs": [(name, list(map(size, shape)), dtype) for name, shape, dtype in each.inputs],
            "outputs": [(name, list(map(size, shape)), dtype) for name, shape, dtype in each.outputs],
            "arena_bytes": size(each.arena_bytes),
            "layers": list(map(layer, each.layers)),
            **{key: entries for key, entries in optional.items() if entries},
        }

    buckets = list(map(bucket, image.buckets))
    index = {"hardware": image.hardware.to_json(), "untuned": image.untuned, "clock": number(image.clock)}
    index["dispatcher"] = objects.setdefault(image.clock.dispatcher, len(objects))
    listed = [
        {
            "code": objects.setdefault(code.code, len(objects)),
            "phases": [(x.symbol, size(x.chunks), *(x.threads, x.slots) * bool(x.threads)) for x in code.phases],
            "scratch_bytes": size(code.scratch_bytes),
            **({"symbols": [size(each.dim) for each in code.symbols]} if code.symbols else {}),
            "checks_indices": bool(code.checks_indices),
        }
        for code in codes
    ]
    if symbols := symbols_of(sizes):
        index["symbols"] = [[each.name, each.hint, *encode_range(each)] for each in symbols]
        index["sizes"] = [encode_size(each, symbols) for each in sizes]
    return index | {"buckets": buckets, "codes": listed, "objects": list(map(len, objects))}, b"".join(objects)


def parts_in(file: BinaryIO, name: str, covered: bytes = b"") -> Parts:
    """The rest of a file, whose checksum also covers these bytes."""
    entry = file.read(_ENTRY.size)
    if len(entry) < _ENTRY.size or not entry.startswith(_MAGIC):
        raise NetworkFileError(f"{name} is not a file that Network.save wrote. For a model, use autosched.compile.")
    _, version = _ENTRY.unpack(entry)
    if not 1 <= version <= VERSION:
        raise NetworkFileError(
            f"{name} is in format {version}, and this autosched reads up to {VERSION}. Upgrade it, or compile again."
        )
    damaged = NetworkFileError(f"{name} is damaged or cut short. Copy it again, or compile and save the model again.")
    header = file.read(_SIZES.size)
    sizes = _SIZES.unpack(header.ljust(_SIZES.size))
    start = file.tell()
    if start + sum(sizes) + _CHECK.size != file.seek(0, os.SEEK_END):
        raise damaged
    file.seek(start)
    index, objects, weights = file.read(sizes[0]), file.read(sizes[1]), allocate(sizes[2])
    file.readinto(weights.data)  # type: ignore[attr-defined]
    tables, check = _tables(file, sizes[3], _checksum([covered, entry, header, index, objects, weights.data]))
    if file.read() != _CHECK.pack(check):
        raise damaged
    return json.loads(index), objects, weights, tables


def _tables(file: BinaryIO, size: int, check: int) -> tuple[np.ndarray, int]:
    """Mapped, so that only the rows in use take memory; from an unnamed copy, which nobody can change or truncate."""
    start = file.tell()
    if size and sys.platform != "win32":
        with contextlib.suppress(OSError, ValueError), tempfile.TemporaryFile() as copy:  # no room, or no mapping
            total = check
            # Linux caches a file in blocks as large as its writes, and maps a whole one for a single row of a table.
            for at in range(0, size, _PIECE):
                copy.write(piece := file.read(min(_PIECE, size - at)))
                total = _checksum([piece], total)
            copy.flush()
            return np.frombuffer(mmap.mmap(copy.fileno(), size, access=mmap.ACCESS_READ), np.uint8), total
    file.seek(start)
    tables = allocate(size)
    file.readinto(tables.data)  # type: ignore[attr-defined]
    return tables, _checksum([tables.data], check)


def _size(index: dict[str, Any], entry: int | list[int]) -> Size:
    size: Size = index["sizes"][entry[0]] if isinstance(entry, list) else entry
    return size


def _code(index: dict[str, Any], number: int, objects: list[bytes], dispatcher: bytes) -> Code:
    entry = index["codes"][number]

    def phase(symbol: str, chunks: int | list[int], threads: int = 0, slots: Iterable[int] = ()) -> EntryPoint:
        return EntryPoint(symbol, _size(index, chunks), threads, tuple(slots))

    phases = tuple(phase(*each) for each in entry["phases"])
    symbols = symbols_of(_size(index, each) for each in entry.get("symbols", ()))
    scratch_bytes = _size(index, entry["scratch_bytes"])
    return Code(objects[entry["code"]], dispatcher, phases, scratch_bytes, entry["checks_indices"], symbols)


def _buckets(index: dict[str, Any], objects: list[bytes], dispatcher: bytes) -> tuple[Bucket, ...]:
    codes, size = [_code(index, n, objects, dispatcher) for n in range(len(index["codes"]))], partial(_size, index)

    def tensors(listed: list[Any]) -> tuple[TensorInfo, ...]:
        return tuple(TensorInfo(name, tuple(map(size, shape)), named(dtype)) for name, shape, dtype in listed)

    def layer(code: int, places: list[Any], desc: str, key: str, used: int | list[int] = 1) -> Layer:
        return Layer(codes[code], tuple(Location(block, size(at)) for block, at in places), desc, key, size(used))

    def instruction(kind: str, first: Any, *rest: Any) -> Instruction:
        match kind:
            case "run":
                return Run(first, tuple(Address(variable, size(offset)) for variable, offset in rest[0]))
            case "read":
                return Read(tuple(first), Address(rest[0], size(rest[1])))
            case "let":
                return Let(tuple(first), tuple(map(size, rest[0])))
        return Repeat(first, size(rest[0]), tuple(instruction(*each) for each in rest[1]))

    def bucket(each: dict[str, Any]) -> Bucket:
        return Bucket(
            tensors(each["inputs"]),
            tensors(each["outputs"]),
            tuple(layer(*entry) for entry in each["layers"]),
            size(each["arena_bytes"]),
            tuple(Condition(size(slack), reason) for slack, reason in each.get("conditions", ())),
            tuple(map(bucket, each.get("segments", ()))),
            tuple(instruction(*entry) for entry in each.get("control", ())),
            tuple(each.get("roles", ())),
            tuple(map(Feedback._make, each.get("state", ()))),
        )

    return tuple(map(bucket, index["buckets"]))
