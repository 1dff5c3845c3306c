"""A network's buckets and control instructions, as the rows of the tables that `network.c` declares."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from autosched.runtime.formulas import Formulas
from autosched.runtime.module import MOST_CHUNKS
from autosched.runtime.native.linker import Linker
from autosched.runtime.network.control import RUNS, Instruction, Let, Read, Repeat, Run, flattened
from autosched.runtime.network.image import Bucket
from autosched.runtime.network.layout import LARGEST
from autosched.te.dim import Size, Symbol, is_fixed, product, substituted, symbols_of
from autosched.te.sizes import ShapeReader

Row = tuple[object, ...]
_RANGED = (
    "Formula formulas", "Condition conditions", "Extent extents", "Place places", "Step steps", "Operand operands",
)  # fmt: skip
_NOTHING = Bucket((), (), (), 0)


def literal(text: str) -> str:
    """Any text as a C string, which is also safe inside a comment."""
    letters = (chr(byte) for byte in text.encode(errors="replace").replace(b"\0", b"?"))
    escaped = (
        each if each.isascii() and (each.isalnum() or each in " _.,:/-") else f"\\{ord(each):03o}" for each in letters
    )
    return f'"{"".join(escaped)}"'


def _limits(bucket: Bucket) -> list[tuple[Size, str]]:
    chunks = (n for each in bucket.layers for n in each.chunks if not is_fixed(n))
    return list(dict.fromkeys([*((MOST_CHUNKS - n, "they are too large") for n in chunks), *bucket.conditions]))


class Tables:
    def __init__(self, buckets: Iterable[Bucket], linker: Linker) -> None:
        """Adds the layers' objects to `linker`."""
        self.rows: dict[str, list[Row]] = {name: [] for name in (*_RANGED, "Bucket instructions")}
        self.registers, self.variables, self._linker = {RUNS.name: 0}, 0, linker
        self.rows["Bucket buckets"] = list(map(self._bucket, buckets))

    def _register(self, name: str) -> int:
        return self.registers.setdefault(name, len(self.registers))

    def _bucket(self, bucket: Bucket) -> Row:
        """Its formulas start from the dimensions that its symbols are read from."""
        reader, read = ShapeReader([("", each.shape) for each in bucket.inputs]), dict[str, Size]()
        for name, (_, _, factor, rest) in reader.sources.items():
            read[name] = (Symbol(name, least=-LARGEST).dim - substituted(rest, read)) // factor

        def named(size: Size) -> str:
            numbers = sorted({reader.sources[each.name][0] for each in symbols_of([size])})
            return " and ".join(repr(bucket.inputs[n].name) for n in numbers)

        limits = [(each.dim - each.least, f"{each} must be at least {each.least}") for each in bucket.symbols]
        limits += [(int(s.most) - s.dim, f"{s} must be at most {s.most}") for s in bucket.symbols if s.most < math.inf]
        limits = [(x, f"the model cannot take the shape of {named(x)}: {why}") for x, why in limits + _limits(bucket)]
        extents: list[tuple[Size, str]] = []
        for each in (*bucket.inputs, *bucket.outputs):
            for size in (n if bucket.knows(n) else -1 for n in each.shape):
                source = f", with {size} as in {named(size)}" * (not is_fixed(size))
                extents.append((size, f"{each.name!r} must have the shape {list(each.shape)}{source}"))
        operands = [(self._register(each.name), each.dim, 0) for each in bucket.symbols if bucket.control]
        sources = {name: source[:2] for name, source in reader.sources.items()}
        row = self._row(bucket, sources, lambda size: substituted(size, read), limits, extents, operands)
        first = len(listed := self.rows["Bucket instructions"])
        listed += [self._instruction(bucket, each, first + n) for n, each in enumerate(flattened(bucket.control))]
        if bucket.control:  # The last gives the outputs' shapes.
            listed.append(self._over_registers(extents=[(n, "") for each in bucket.outputs for n in each.shape]))
        self.variables = max(self.variables, len(bucket.inputs) + len(bucket.outputs))
        return *row, int(bool(bucket.symbols)), f"{{{first}, {len(listed)}}}"

    def _instruction(self, bucket: Bucket, each: Instruction, number: int) -> Row:
        segment, body, operands = _NOTHING, 0, list[tuple[int, Size, Size]]()
        match each:
            case Run(n, addresses):
                segment = bucket.segments[n]
                sizes = [*[-1] * len(segment.inputs), *(product(x.shape) * x.dtype.itemsize for x in segment.outputs)]
                operands = [(*address, nbytes) for address, nbytes in zip(addresses, sizes, strict=True)]
                self.variables = max([self.variables, *(variable + 1 for variable, _ in addresses)])
            case Read(names, (variable, offset)):
                operands = [(self._register(name), offset + 8 * n, variable) for n, name in enumerate(names)]
            case Let(names, values):
                operands = [(self._register(name), size, 0) for name, size in zip(names, values)]
            case Repeat(counter, limit, inner):
                operands, body = [(self._register(counter), limit, 0)], len(list(flattened(inner)))
        row = self._over_registers(segment, operands=operands)
        return *row, 0, f"{{{number + 1}, {number + 1 + body}}}", type(each).__name__.upper()

    def _over_registers(
        self,
        segment: Bucket = _NOTHING,
        extents: Sequence[tuple[Size, str]] = (),
        operands: Sequence[tuple[int, Size, Size]] = (),
    ) -> Row:
        limits = [(slack, f"the model cannot take these inputs: {why}") for slack, why in _limits(segment)]
        sizes = [segment.arena_bytes, *(size for size, _ in (*limits, *extents)), *(n for x in operands for n in x[1:])]
        sizes += [n for x in segment.layers for n in (x.scratch_bytes, *(offset for _, offset in x.places))]
        sources = {each.name: (0, self._register(each.name)) for each in symbols_of(sizes)}
        return self._row(segment, sources, lambda size: size, limits, extents, operands)

    def _row(
        self,
        bucket: Bucket,
        sources: dict[str, tuple[int, int]],
        rewritten: Callable[[Size], Size],
        limits: Iterable[tuple[Size, str]],
        extents: Iterable[tuple[Size, str]],
        operands: Iterable[tuple[int, Size, Size]],
    ) -> Row:
        """The start of a `Bucket`, with the ranges of the rows that it adds to the other tables."""
        formulas, tables = Formulas(list(sources), ()), [self.rows[name] for name in _RANGED]
        starts, (_, conditions, shapes, places, steps, listed) = list(map(len, tables)), tables

        def position(size: Size) -> int:
            return formulas.position(rewritten(size))

        conditions += [(position(slack), literal(reason)) for slack, reason in limits]
        shapes += [(position(size), literal(misfit)) for size, misfit in extents]
        listed += [(target, position(a), position(b)) for target, a, b in operands]
        for layer in bucket.layers:
            steps += [
                (symbol, len(places), position(n)) for symbol, n in zip(self._linker.add(layer.code), layer.chunks)
            ]
            places += [(block, position(offset)) for block, offset in layer.places]
        scratch = reduce(formulas.larger, (position(each.scratch_bytes) for each in bucket.layers), position(0))
        arena, symbols = position(bucket.arena_bytes), list(sources.values())
        tables[0] += [
            (kind, *symbols[a]) if kind == "symbol" else ({"min": "smin", "max": "smax"}.get(kind, kind), a, b)
            for kind, a, b in formulas.steps
        ]
        return *(f"{{{start}, {len(each)}}}" for start, each in zip(starts, tables)), arena, scratch
