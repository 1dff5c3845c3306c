"""The C that describes one network: its tables of calls and places, and what its header says."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from autosched.runtime.formulas import Formulas
from autosched.runtime.memory import ALWAYS_KEPT
from autosched.runtime.module import MOST_CHUNKS
from autosched.runtime.native.linker import Linker
from autosched.runtime.network import image as blocks
from autosched.runtime.network.image import Bucket, Image, TensorInfo
from autosched.runtime.network.layout import LARGEST
from autosched.runtime.program import PAGE
from autosched.target.cpuid import BITS
from autosched.target.features import usable_features
from autosched.target.hardware import MAX_CORES
from autosched.te.dim import Size, Symbol, hint, is_fixed, substituted, symbols_of
from autosched.te.sizes import ShapeReader

_PIECE = 1 << 20
_TABLES = ("Formula formulas", "Condition conditions", "Extent extents", "Place places", "Step steps")

_Row = tuple[object, ...]


def layers_source(image: Image, name: str, linker: Linker) -> str:
    """Adds the layers' objects to `linker`."""
    rows: dict[str, list[_Row]] = {name: [] for name in _TABLES}
    buckets = [_bucket(bucket, rows, linker) for bucket in image.buckets]
    fixed = [layer for bucket in image.buckets if not bucket.symbols for layer in bucket.layers]
    names = ", ".join(repr(each.name) for each in image.buckets[0].inputs)
    numbers = {each: getattr(blocks, each) for each in ("NUMBER", "WEIGHTS", "TABLES", "ARENA", "FIRST_TENSOR")} | {
        "PAGE": PAGE,
        "ALWAYS_KEPT": ALWAYS_KEPT,
        "LARGEST": LARGEST,
        "TOO_LARGE": _string(f"there is not enough memory for the inputs {names} at these shapes"),
        "THREAD_LIMIT": MAX_CORES,
        "TABLES_OFFSET": len(image.weights),
        "WEIGHT_BYTES": len(image.weights) + len(image.tables),
        "WEIGHT_CHECKSUM": f"{_checksum([image.weights, image.tables])}u",
        "ARENA_BYTES": image.fixed_arena_bytes,
        "SCRATCH_BYTES": max((int(layer.scratch_bytes) for layer in fixed), default=0),
    }
    tensors = [_tensor(each) for bucket in image.buckets for each in (*bucket.inputs, *bucket.outputs)]
    bits, needed = BITS[image.hardware.arch], sorted(usable_features(image.hardware.arch, image.hardware.features))
    features = [(_string(f"this processor lacks {each}, which the code uses"), *bits[each]) for each in needed]
    lines = [f"#define {macro} {value}" for macro, value in numbers.items()]
    lines += dict.fromkeys(f"INTERNAL Phase {symbol};" for symbol, *_ in rows["Step steps"])
    lines += [*map(_table, rows, rows.values()), _table("Bucket buckets", buckets)]
    lines += [_table("Feature features", features), _table(f"{name}_tensor tensors", tensors)]
    return "\n".join(lines) + "\n"


def _bucket(bucket: Bucket, rows: dict[str, list[_Row]], linker: Linker) -> _Row:
    """Adds its rows to the tables. Its formulas start from the dimensions that its symbols are read from."""
    reader, read = ShapeReader([("", each.shape) for each in bucket.inputs]), dict[str, Size]()
    for name, (_, _, factor, rest) in reader.sources.items():
        read[name] = (Symbol(name, least=-LARGEST).dim - substituted(rest, read)) // factor
    formulas, starts = Formulas(list(read), ()), [len(each) for each in rows.values()]
    _, conditions, extents, places, steps = rows.values()

    def position(size: Size) -> int:
        return formulas.position(substituted(size, read))

    def named(size: Size) -> str:
        numbers = sorted({reader.sources[each.name][0] for each in symbols_of([size])})
        return " and ".join(repr(bucket.inputs[n].name) for n in numbers)

    limits = [(each.dim - each.least, f"{each} must be at least {each.least}") for each in bucket.symbols]
    limits += [(int(s.most) - s.dim, f"{s} must be at most {s.most}") for s in bucket.symbols if s.most < math.inf]
    limits += [
        (MOST_CHUNKS - n, "they are too large") for each in bucket.layers for n in each.chunks if not is_fixed(n)
    ]
    for slack, reason in dict.fromkeys([*limits, *bucket.conditions]):
        conditions.append((position(slack), _string(f"the model cannot take the shape of {named(slack)}: {reason}")))
    for each in (*bucket.inputs, *bucket.outputs):
        for size in each.shape:
            source = f", with {size} as in {named(size)}" * (not is_fixed(size))
            extents.append((position(size), _string(f"{each.name!r} must have the shape {list(each.shape)}{source}")))
    for layer in bucket.layers:
        steps += [(symbol, len(places), position(n)) for symbol, n in zip(linker.add(layer.code), layer.chunks)]
        places += [(block, position(offset)) for block, offset in layer.places]
    scratch = reduce(formulas.larger, (position(each.scratch_bytes) for each in bucket.layers), position(0))
    arena, sources = position(bucket.arena_bytes), list(reader.sources.values())
    rows["Formula formulas"] += [
        (kind, *sources[a][:2]) if kind == "symbol" else ({"min": "smin", "max": "smax"}.get(kind, kind), a, b)
        for kind, a, b in formulas.steps
    ]
    ranges = [f"{{{start}, {len(each)}}}" for start, each in zip(starts, rows.values())]
    return *ranges, arena, scratch, int(bool(bucket.symbols))


def header_fields(image: Image) -> dict[str, object]:
    first = image.buckets[0]
    shapes = [", ".join(map(str, map(hint, each.shape or [0]))) for each in (*first.inputs, *first.outputs)]
    return {
        "MACHINE": f"{image.hardware.triple} with {image.hardware.isa}",
        "TENSORS": "\n".join(f" * {line}" for line in _listing(image)),
        "INPUTS": len(first.inputs),
        "OUTPUTS": len(first.outputs),
        "BUCKETS": len(image.buckets),
        "RANK": max(1, *(len(each.shape) for bucket in image.buckets for each in (*bucket.inputs, *bucket.outputs))),
        "TYPICAL": f"{{{', '.join(f'{{{each}}}' for each in shapes)}}}",
        "THREADS": image.hardware.num_cores,
    }


def _listing(image: Image) -> Iterator[str]:
    for number, bucket in enumerate(image.buckets):
        yield f"bucket {number}"
        for side, tensors in (("input", bucket.inputs), ("output", bucket.outputs)):
            yield from (
                f"  {side} {n}: {_string(each.name)} {each.dtype}"
                f"[{', '.join(str(size) if is_fixed(size) else _string(str(size)) for size in each.shape)}]"
                for n, each in enumerate(tensors)
            )


def _tensor(info: TensorInfo) -> tuple[object, ...]:
    shape = f"(const int64_t[]){{{', '.join(str(n if is_fixed(n) else -1) for n in (*info.shape, 0))}}}"
    nbytes = math.prod(info.shape) * info.dtype.itemsize if is_fixed(*info.shape) else 0
    return _string(info.name), _string(info.dtype), len(info.shape), shape, nbytes, info.dtype.itemsize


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
