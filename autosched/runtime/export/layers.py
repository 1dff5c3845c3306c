"""The C that describes one network: its constants and tables, and what its header says."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from autosched.runtime.export.tables import Row, Tables, literal
from autosched.runtime.memory import ALWAYS_KEPT
from autosched.runtime.native.linker import Linker
from autosched.runtime.network import image as blocks
from autosched.runtime.network.control import FARTHEST
from autosched.runtime.network.image import Image, TensorInfo
from autosched.runtime.network.layout import LARGEST
from autosched.runtime.network.state import Ports
from autosched.runtime.program import PAGE
from autosched.target.cpuid import BITS
from autosched.target.features import usable_features
from autosched.target.hardware import MAX_CORES
from autosched.te.dim import hint, is_fixed, substituted, symbols_of

_PIECE = 1 << 20


def layers_source(image: Image, name: str, linker: Linker) -> str:
    """Adds the layers' objects to `linker`."""
    rows = (tables := Tables(image.buckets, linker)).rows
    fixed = [layer for bucket in image.buckets if not bucket.symbols for layer in bucket.layers]
    names = ", ".join(repr(each.name) for each in image.buckets[0].inputs)
    numbers = {each: getattr(blocks, each) for each in ("NUMBER", "WEIGHTS", "TABLES", "ARENA", "FIRST_TENSOR")} | {
        "PAGE": PAGE,
        "STATES": len(image.buckets[0].state),
        "ALWAYS_KEPT": ALWAYS_KEPT,
        "LARGEST": LARGEST,
        "FARTHEST": FARTHEST,
        "REGISTERS": len(tables.registers),
        "VARIABLES": tables.variables,
        "MOST_TENSORS": max(len(x.inputs) + len(x.outputs) for bucket in image.buckets for x in bucket.parts),
        "TOO_LARGE": literal(f"there is not enough memory for the inputs {names} at these shapes"),
        "THREAD_LIMIT": MAX_CORES,
        "TABLES_OFFSET": len(image.weights),
        "WEIGHT_BYTES": len(image.weights) + len(image.tables),
        "WEIGHT_CHECKSUM": f"{_checksum([image.weights, image.tables])}u",
        "ARENA_BYTES": image.fixed_arena_bytes,
        "SCRATCH_BYTES": max((int(layer.scratch_bytes) for layer in fixed), default=0),
    }
    tensors = [_tensor(each) for bucket in image.buckets for each in (*bucket.inputs, *bucket.outputs)]
    bits, needed = BITS[image.hardware.arch], sorted(usable_features(image.hardware.arch, image.hardware.features))
    features = [(literal(f"this processor lacks {each}, which the code uses"), *bits[each]) for each in needed]
    lines = [f"#define {macro} {value}" for macro, value in numbers.items()]
    lines += dict.fromkeys(f"INTERNAL Phase {symbol};" for symbol, *_ in rows["Step steps"])
    lines += map(_table, rows, rows.values())
    lines += [_table("Feature features", features), _table(f"{name}_tensor tensors", tensors)]
    return "\n".join([*lines, *_state_tables(image)]) + "\n"


def _state_tables(image: Image) -> Iterator[str]:
    ports, count = Ports(image.buckets), len(image.buckets[0].inputs)
    state = [(number, each) for number, group in enumerate(ports.groups) for each in group]
    shapes = [[*ports.starts(n)[group], *[0] * _rank(image)] for n in range(len(image.buckets)) for group, _ in state]
    shown = *ports.inputs, *(count + n for n in ports.outputs), 0
    yield f"static const int shown[] = {{{', '.join(map(str, shown))}}};"
    yield _table("Feedback feedback", [(x.input, count + x.output, int(x.axis is not None)) for _, x in state])
    yield _table("Start starts", [(-1, n) if isinstance(n, int) else n for x in shapes for n in x[: _rank(image)]])


def _rank(image: Image) -> int:
    return max(1, *(len(each.shape) for bucket in image.buckets for each in (*bucket.inputs, *bucket.outputs)))


def _own(image: Image) -> Iterator[tuple[list[TensorInfo], list[TensorInfo]]]:
    """Each bucket's inputs and outputs that are not state."""
    ports = Ports(image.buckets)
    return (([x.inputs[n] for n in ports.inputs], [x.outputs[n] for n in ports.outputs]) for x in image.buckets)


def header_fields(image: Image) -> dict[str, object]:
    first, (inputs, outputs) = image.buckets[0], next(_own(image))
    empty = {x.name: 0 for x in symbols_of(first.inputs[a].shape[n] for a, _, n in first.state if n is not None)}
    shapes = [", ".join(str(hint(substituted(n, empty))) for n in each.shape or [0]) for each in (*inputs, *outputs)]
    return {
        "MACHINE": f"{image.hardware.triple} with {image.hardware.isa}",
        "TENSORS": "\n".join(f" * {line}" for line in _listing(image)),
        "INPUTS": len(inputs),
        "OUTPUTS": len(outputs),
        "BUCKETS": len(image.buckets),
        "RANK": _rank(image),
        "TYPICAL": f"{{{', '.join(f'{{{each}}}' for each in shapes)}}}",
        "THREADS": image.hardware.num_cores,
    }


def _listing(image: Image) -> Iterator[str]:
    for number, own in enumerate(_own(image)):
        yield f"bucket {number}"
        for side, tensors in zip(("input", "output"), own):
            yield from (
                f"  {side} {n}: {literal(each.name)} {each.dtype}"
                f"[{', '.join(str(size) if is_fixed(size) else literal(str(size)) for size in each.shape)}]"
                for n, each in enumerate(tensors)
            )


def _tensor(info: TensorInfo) -> Row:
    shape = f"(const int64_t[]){{{', '.join(str(n if is_fixed(n) else -1) for n in (*info.shape, 0))}}}"
    nbytes = math.prod(info.shape) * info.dtype.itemsize if is_fixed(*info.shape) else 0
    return literal(info.name), literal(info.dtype), len(info.shape), shape, nbytes, info.dtype.itemsize


def _table(declaration: str, rows: Iterable[Row]) -> str:
    """With a last row of zeros, as C has no empty arrays."""
    body = "".join(f"    {{{', '.join(map(str, row))}}},\n" for row in (*rows, (0,)))
    return f"static const {declaration}[] = {{\n{body}}};"


def _checksum(parts: Iterable[np.ndarray]) -> int:
    """As `network.c` computes it."""
    total = done = 0
    for words in (part.view(np.uint64) for part in parts):
        for start in range(0, len(words), _PIECE):
            piece = words[start : start + _PIECE]
            factors = 2 * np.arange(done, done + len(piece), dtype=np.uint64) + 1
            total, done = total + int(((piece ^ piece >> 32) * factors).sum()), done + len(piece)
    return total % 2**64
