"""The C that describes one network: its tables of calls and places, and what its header says."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from autosched.runtime.native.linker import Linker
from autosched.runtime.network import image as blocks
from autosched.runtime.network.image import Image, Location, TensorInfo
from autosched.runtime.program import scratch_stride
from autosched.target.cpuid import BITS
from autosched.target.features import usable_features
from autosched.target.hardware import MAX_CORES

_PIECE = 1 << 20


def layers_source(image: Image, name: str, linker: Linker) -> str:
    """Adds the layers' objects to `linker`."""
    places: list[Location] = []
    steps: list[tuple[str, int, int]] = []
    buckets, symbols = [], {}
    for bucket in image.buckets:
        first_step, first_place = len(steps), len(places)
        for layer in bucket.layers:
            for symbol, phase in zip(linker.add(layer.code), layer.code.phases):
                symbols[symbol] = f"INTERNAL Phase {symbol};"
                steps.append((symbol, len(places), phase.chunks))
            places += layer.places
        buckets.append((first_step, len(steps), first_place, len(places)))
    numbers = {each: getattr(blocks, each) for each in ("WEIGHTS", "TABLES", "ARENA", "FIRST_TENSOR")} | {
        "THREAD_LIMIT": MAX_CORES,
        "TABLES_OFFSET": len(image.weights),
        "WEIGHT_BYTES": len(image.weights) + len(image.tables),
        "WEIGHT_CHECKSUM": f"{_checksum([image.weights, image.tables])}u",
        "ARENA_BYTES": max(bucket.arena_bytes for bucket in image.buckets),
        "SCRATCH_STRIDE": scratch_stride(layer.code for bucket in image.buckets for layer in bucket.layers),
    }
    tensors = [_tensor(each) for bucket in image.buckets for each in (*bucket.inputs, *bucket.outputs)]
    bits, needed = BITS[image.hardware.arch], sorted(usable_features(image.hardware.arch, image.hardware.features))
    features = [(_string(f"this processor lacks {each}, which the code uses"), *bits[each]) for each in needed]
    lines = [*(f"#define {macro} {value}" for macro, value in numbers.items()), *symbols.values()]
    lines += [_table("Place places", places), _table("Step steps", steps), _table("Bucket buckets", buckets)]
    lines += [_table("Feature features", features), _table(f"{name}_tensor tensors", tensors)]
    return "\n".join(lines) + "\n"


def header_fields(image: Image) -> dict[str, object]:
    first = image.buckets[0]
    return {
        "MACHINE": f"{image.hardware.triple} with {image.hardware.isa}",
        "TENSORS": "\n".join(f" * {line}" for line in _listing(image)),
        "INPUTS": len(first.inputs),
        "OUTPUTS": len(first.outputs),
        "BUCKETS": len(image.buckets),
        "THREADS": image.hardware.num_cores,
    }


def _listing(image: Image) -> Iterator[str]:
    for number, bucket in enumerate(image.buckets):
        yield f"bucket {number}"
        for side, tensors in (("input", bucket.inputs), ("output", bucket.outputs)):
            yield from (
                f"  {side} {n}: {_string(each.name)} {each.dtype}{list(each.shape)}" for n, each in enumerate(tensors)
            )


def _tensor(info: TensorInfo) -> tuple[object, ...]:
    shape = f"(const int64_t[]){{{', '.join(map(str, (*info.shape, 0)))}}}"
    nbytes = math.prod(info.shape) * info.dtype.itemsize
    return _string(info.name), _string(info.dtype), len(info.shape), shape, nbytes


def _table(declaration: str, rows: Iterable[tuple[object, ...]]) -> str:
    """With a last row of zeros, as C has no empty arrays."""
    body = "".join(f"    {{{', '.join(map(str, row))}}},\n" for row in (*rows, (0,)))
    return f"static const {declaration}[] = {{\n{body}}};"


def _string(text: str) -> str:
    """Any text as a literal, which is also safe inside a comment."""
    letters = (chr(byte) for byte in text.encode(errors="replace").replace(b"\0", b"?"))
    escaped = (
        each if each.isascii() and (each.isalnum() or each in " _.,:/-") else f"\\{ord(each):03o}" for each in letters
    )
    return f'"{"".join(escaped)}"'


def _checksum(parts: Iterable[np.ndarray]) -> int:
    """As `network.c` computes it."""
    total = done = 0
    for words in (part.view(np.uint64) for part in parts):
        for start in range(0, len(words), _PIECE):
            piece = words[start : start + _PIECE]
            factors = 2 * np.arange(done, done + len(piece), dtype=np.uint64) + 1
            total, done = total + int(((piece ^ piece >> 32) * factors).sum()), done + len(piece)
    return total % 2**64
