"""Access analysis: how a stage reads and writes its buffers, whatever its tile sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from autosched.errors import ScheduleError
from autosched.target.dots import DOTS, Dot
from autosched.te import ir, sweeps
from autosched.te.affine import Linear, flat_index, linear, reads_data, within
from autosched.te.dag import Buffer, Stage
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT32
from autosched.te.indices import data_indices
from autosched.te.words import in_words

_LARGEST_UNROLLED_REDUCTION = 64
_LARGEST_DIVISOR = 8
_LARGEST_TABLE_AXIS = 16
_LARGEST_FORCED_TILE = 128
_MOST_SWEPT_AT_ONCE = 8  # terms
_MOST_STREAMED_AT_ONCE = 6  # vectors
MOST_UNROLLED = 64
SHORT_CHAIN, _PRODUCT_CHAIN = 32, 512


@dataclass(frozen=True, eq=False)
class Access:
    """The loads of one buffer that differ by constant offsets alone, or the stage's own store."""

    buffer: Buffer
    """In words, if it is read so."""
    loads: tuple[ir.Load, ...]
    in_loop: bool
    """Whether it is inside the reduction's loops."""
    packed: bool
    """A constant that is rearranged into the order of the loops, and so has one dimension for each axis it uses."""
    slope: np.ndarray
    """[dimension, axis]: how far a step along the axis moves the index."""
    spread: np.ndarray
    """[dimension]: the width of what one point reads."""
    taps: int
    """The most elements that one point reads. They need not fill the spread."""
    shape: np.ndarray
    strides: tuple[int | None, ...]
    """[axis]: the distance in elements between neighbouring points at the hints, or None where that varies."""
    guarded: bool
    """Whether it may fall outside its buffer, as padding does."""

    @property
    def uses(self) -> np.ndarray:
        return np.asarray(self.slope.any(axis=0))


@dataclass(frozen=True, eq=False)
class StageAnalysis:
    """A stage that gets loops of its own. It has at most one reduction that loops; the others are unrolled."""

    stage: Stage
    definition: Definition
    reduction: ir.Reduce | None
    sweep: ir.Sweep | None = None
    """If the stage is one. `stage` is then a plain reduction that stands in for it, with a result for each sweep."""

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def buffer(self) -> Buffer:
        return self.definition.by_name[self.name]

    @cached_property
    def axes(self) -> tuple[ir.Axis, ...]:
        """The spatial axes, then the reduction's."""
        return self.stage.axes + (self.reduction.axes if self.reduction else ())

    @property
    def spatial(self) -> int:
        return len(self.stage.axes)

    @cached_property
    def extents(self) -> np.ndarray:
        """At the hints."""
        return np.array([axis.hint for axis in self.axes], np.int64)

    @cached_property
    def is_open(self) -> np.ndarray:
        """[axis]"""
        return np.array([axis.is_open for axis in self.axes], bool)

    def position(self, axis_name: str) -> int:
        names = [axis.name for axis in self.axes]
        if axis_name not in names:
            raise ScheduleError(f"The stage {self.name!r} has no axis {axis_name!r}, only {names}.")
        return names.index(axis_name)

    @property
    def can_split_reduction(self) -> bool:
        """Partial results wait in the stage's own buffer, so they must be of its type."""
        types = [each.dtype for each in self.reduction.sources] if self.reduction else []
        return types == [self.buffer.dtype] and not self.sweep and not self.streams_weights

    @cached_property
    def most_unrolled(self) -> np.ndarray:
        """[axis]: the largest register tile, in granules. The sweeps of one tile must all take the same branches."""
        most = np.full(len(self.axes), MOST_UNROLLED)
        if self.streams_weights:
            most[: self.spatial] = _MOST_STREAMED_AT_ONCE
        if self.block or self.pairs:
            most[self.spatial :] = 1
        if self.sweep:
            checked = data_indices(self.sweep, self.definition.by_name)
            steering = sweeps.steering(self.sweep).union(*(x.load.indices[x.dim].free | x.used.free for x in checked))
            most[[n >= self.spatial or axis in steering for n, axis in enumerate(self.axes)]] = 1
            most[-1] = _MOST_SWEPT_AT_ONCE
            most = np.where(self.sweep.kind == "sort", 1, most)
        return most

    def can_vectorize(self, n: int) -> bool:
        if self.block or self.pairs:
            return n < self.spatial
        return not self.sweep or (n < self.spatial and self.most_unrolled[n] > 1 and self.write.strides[n] == 1)

    @cached_property
    def dot(self) -> Dot | None:
        """The instruction that the reduction is made with."""
        nodes = ir.walk(self.reduction) if self.reduction else ()
        return next((DOTS[node.kind] for node in nodes if isinstance(node, ir.Op) and node.kind in DOTS), None)

    @cached_property
    def block(self) -> ir.Reduce | None:
        """The sum by dot instructions inside each term of the reduction. It has accumulators of its own."""
        nodes = ir.walk(self.reduction.sources[0]) if self.reduction and self.dot else ()
        return next((x for x in nodes if isinstance(x, ir.Reduce) and getattr(x.sources[0], "kind", "") in DOTS), None)

    @cached_property
    def pairs(self) -> list[ir.Expr]:
        """The products that make up each term of the reduction, if the first of them is a pair."""
        return products_with_pair(self.reduction) if self.reduction and not self.sweep else []

    def with_parts(self, load: ir.Load) -> ir.Load:
        """The products of one term read `w[0, …]`, `w[1, …]` and so on, which are packed as one `w[part, …]`."""
        if not (self.pairs and load.indices and isinstance(load.indices[0], ir.Const) and self.packs(load)):
            return load
        part = ir.Axis("part", self.definition.by_name[load.buffer].shape[0])
        return ir.Load(load.buffer, (part, *load.indices[1:]), load.dtype)

    @cached_property
    def epilogue(self) -> ir.Expr:
        """The body, with the first operand standing for the finished reduction."""
        if self.reduction is None:
            return self.stage.body
        return ir.substitute(self.stage.body, {self.reduction: ir.Operand(0, self.reduction.dtype)})

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        groups: dict[tuple[bool, object], list[ir.Load]] = {}
        inner = ir.loads(self.reduction) if self.reduction else ()
        looked_up_once = reaches(self.stage)
        for in_loop, found in ((True, inner), (False, ir.loads(self.epilogue))):
            for load in dict.fromkeys(map(self.with_parts, found)):
                if self.definition.by_name[load.buffer].role != "table" and load.buffer not in looked_up_once:
                    shape = tuple(frozenset(linear(index).terms) for index in load.indices)
                    key = load if self.packs(load) else (load.buffer, load.dtype, shape)
                    groups.setdefault((in_loop, key), []).append(load)
        return tuple(self._access(tuple(loads), in_loop) for (in_loop, _), loads in groups.items())

    @cached_property
    def write(self) -> Access:
        stored = self.definition.stages[self.definition.positions[self.name]].axes
        indices = tuple(axis if axis in self.stage.axes else ir.index(0) for axis in stored)
        return self._access((ir.Load(self.name, indices, self.buffer.dtype),), False)

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.reads, self.write)

    @cached_property
    def has_reuse(self) -> bool:
        """Whether the reduction reads some element for several outputs."""
        return any(access.in_loop and self.reuse(access) > 1 for access in self.reads)

    @cached_property
    def streams_weights(self) -> bool:
        """Whether the reduction uses each of its packed constants once, as an open product does for a single row.

        It is then as fast as memory if it reads them in order, with an even rate of prefetches. A stage of fixed size
        keeps what its records chose.
        """
        uses = {self.reuse(access) for access in self.reads if access.in_loop and access.packed}
        return uses == {1} and bool(self.is_open.any())

    @cached_property
    def longest_chain(self) -> int | None:
        """How many terms one accumulator may add up, if a floating-point sum has more. Errors grow with that number.

        A sum with reuse is bound by arithmetic, and would pay for restarting as often as the others.
        """
        if self.reduction is None or self.sweep or self.reduction.kind != "add" or not self.reduction.dtype.is_float:
            return None
        longest = (_PRODUCT_CHAIN if self.has_reuse else SHORT_CHAIN) // max(len(self.pairs), 1)
        return longest if self.reduction.size > longest or self.reduction.is_open else None

    @cached_property
    def alike(self) -> tuple[Buffer, ...]:
        """The inputs and outputs that have an element for each of this stage's, if it has no loops of a reduction."""
        args = () if self.reduction else self.definition.args
        return tuple(arg for arg in args if arg.role != "constant" and arg.shape == self.buffer.shape)

    @cached_property
    def streamed_by_epilogue(self) -> tuple[Access, ...]:
        """The store, and the loads outside the reduction that move along with it, such as a residual's."""
        reads = [each for each in self.reads if not (each.in_loop or each.packed or each.guarded)]
        return (
            *(each for each in reads if each.strides == self.write.strides and None not in each.strides),
            self.write,
        )

    def reuse(self, access: Access) -> int:
        """How many outputs read each element, going by the spatial axes that the access ignores."""
        return math.prod(axis.hint for axis, used in zip(self.stage.axes, access.uses, strict=False) if not used)

    def packs(self, load: ir.Load) -> bool:
        if load.buffer not in self.definition.constant_names or self.sweep:
            return False
        if (buffer := self.definition.by_name[load.buffer]).role == "table":
            return False
        if any(map(reads_data, load.indices)) or ir.open_sizes(load):
            return False
        return math.prod(axis.hint for axis in load.free) <= 2 * buffer.size

    @cached_property
    def granules(self) -> np.ndarray:
        """[axis]: its register tile is a multiple of this, so that tables, `// k` and `% k` fold into the code."""
        sizes = dict.fromkeys(self.axes, 1)
        opaque = {load: ir.Operand(0, load.dtype) for load in ir.loads(self.stage.body) if self.packs(load)}
        for node in () if self.sweep else ir.walk(ir.substitute(self.stage.body, opaque)):
            match node:
                case ir.Op(kind="floordiv" | "mod", args=(a, ir.Const(value=int(k)))) if 1 < k <= _LARGEST_DIVISOR:
                    wanted = [(atom, k // math.gcd(c, k)) for atom, c in linear(a).terms]
                case ir.Load() if self.definition.by_name[node.buffer].role == "table":
                    atoms = [atom for index in node.indices for atom, _ in linear(index).terms]
                    fixed = [a for a in atoms if isinstance(a, ir.Axis) and not a.is_open]
                    wanted = [(a, a.hint) for a in fixed if a.hint <= _LARGEST_TABLE_AXIS]
                case _:
                    continue
            for atom, size in wanted:
                if isinstance(atom, ir.Axis) and atom in sizes:
                    sizes[atom] = min(math.lcm(sizes[atom], size), _LARGEST_FORCED_TILE if atom.is_open else atom.hint)
        for axis in self.axes[self.spatial :]:  # a reduction is unrolled by a divisor of its extent
            if axis.is_open or axis.hint % sizes[axis]:
                sizes[axis] = axis.hint if axis.hint <= _LARGEST_TABLE_AXIS and not axis.is_open else 1
        while math.prod(sizes.values()) > _LARGEST_FORCED_TILE:
            sizes[max(sizes, key=sizes.__getitem__)] = 1
        return np.array(list(sizes.values()), np.int64)

    def _access(self, loads: tuple[ir.Load, ...], in_loop: bool) -> Access:
        stored = self.definition.by_name[loads[0].buffer]
        (buffer, load), plain = in_words(stored, loads[0]), [in_words(stored, each)[1] for each in loads]
        guarded = not all(
            reads_data(index) or within(index, extent)
            for each in plain
            for index, extent in zip(each.indices, buffer.shape, strict=True)
        )
        packed = self.packs(load)
        if packed:
            own = sorted(load.free, key=lambda axis: axis.name)
            forms, shape = [linear(axis) for axis in own], [axis.hint for axis in own]
        else:
            forms, shape = [linear(index) for index in load.indices], [max(n, 1) for n in buffer.hinted_shape]
        slope, spread = np.zeros((len(forms), len(self.axes))), np.ones(len(forms))
        for dim, form in enumerate(forms):
            offsets = [0] if packed else [linear(each.indices[dim]).offset for each in plain]
            spread[dim] += max(offsets) - min(offsets)
            for axis, rate in _rates(form, shape[dim]).items():
                if axis in self.axes:
                    slope[dim, self.axes.index(axis)] = rate
                else:
                    spread[dim] += rate * (axis.hint - 1)
        flat = flat_index(load.indices, [n if isinstance(n, int) else max(n.hint, 2) for n in buffer.strides])
        varying = {axis for atom, _ in flat.terms if not isinstance(atom, ir.Axis) for axis in atom.free}
        strides = tuple(
            int(axis in load.free) if packed else None if axis in varying else flat.coefficient(axis)
            for axis in self.axes
        )
        taps = len(loads) * math.prod(axis.hint for axis in load.free.difference(self.axes))
        return Access(buffer, loads, in_loop, packed, slope, spread, taps, np.array(shape, float), strides, guarded)


def _rates(form: Linear, extent: int) -> dict[ir.Axis, float]:
    """How far an index moves, on average, for a step along each axis."""
    rates: dict[ir.Axis, float] = {}
    for atom, coefficient in form.terms:
        match atom:
            case ir.Op(kind="floordiv" | "mod" as kind, args=(a, ir.Const(value=int(k)))) if k > 0:
                own = {axis: r / (k if kind == "floordiv" else 1) for axis, r in _rates(linear(a), extent).items()}
            case _:
                own = dict.fromkeys(atom.free, 1.0)
        for axis, rate in own.items():
            rates[axis] = min(rates.get(axis, 0) + abs(coefficient) * rate, extent)
    return rates


def is_unrolled(reduce: ir.Reduce, buffers: Mapping[str, Buffer]) -> bool:
    """A small reduction along a table has no loops, so that the table's constants fold."""
    axes = {axis for axis in reduce.axes if axis.extent != 1}
    return (
        not reduce.is_open
        and reduce.size <= _LARGEST_UNROLLED_REDUCTION
        and any(buffers[load.buffer].role == "table" and load.free & axes for load in ir.loads(reduce))
    )


def is_block_sum(reduce: ir.Reduce) -> bool:
    """A short sum of integer products, such as a block of quantised weights has. Inside another it has no loops."""
    term = reduce.sources[0]
    multiplies = isinstance(term, ir.Op) and (term.kind == "mul" or term.kind in DOTS)
    is_short = not reduce.is_open and reduce.size <= _LARGEST_UNROLLED_REDUCTION
    return multiplies and is_short and reduce.kind == "add" and reduce.dtype.is_integer


def products_with_pair(total: ir.Reduce) -> list[ir.Expr]:
    """Those that each term adds up, if the first is a paired product: (x₀ + w₁)(x₁ + w₀) + x₂·w₂."""
    products = [total.sources[0]]
    while isinstance(first := products[0], ir.Op) and first.kind == "add":
        products[:1] = first.args
    match products:
        case [ir.Op(kind="mul", args=(ir.Op(kind="add"), ir.Op(kind="add"))), _, *_] if total.kind == "add":
            return products * (total.dtype == FLOAT32 and all(getattr(x, "kind", "") == "mul" for x in products))
    return []


def marks_in(expr: ir.Expr) -> list[ir.Op]:
    """Those that `SkipMasked` has made."""
    return [node for node in ir.walk(expr) if isinstance(node, ir.Op) and node.kind == ir.NEEDED]


def reaches(stage: Stage) -> set[str]:
    """The buffers that say how far it is needed. A register tile looks at them only once."""
    return {load.buffer for mark in marks_in(stage.body) for load in ir.loads(mark.args[1])}


def running_stages(definition: Definition) -> list[Stage]:
    """The stages that run in every call, producers first. The others depend on constants alone."""
    return [stage for stage in definition.stages if stage.name not in definition.constant_names]


def analyses(definition: Definition) -> dict[str, StageAnalysis]:
    return _analyses(definition, definition.labels)


@lru_cache(maxsize=256)
def _analyses(definition: Definition, labels: tuple[str, ...]) -> dict[str, StageAnalysis]:
    return {stage.name: analysis_of(definition, stage.name) for stage in running_stages(definition)}


def analysis_of(definition: Definition, name: str) -> StageAnalysis:
    """One stage, at a cost that does not grow with the number of the others."""
    known = _known_analyses(id(definition), definition)
    if name not in known:
        stage = definition.stages[definition.positions[name]]
        if isinstance(stage.body, ir.Sweep):
            return known.setdefault(name, _of_sweep(stage, stage.body, definition))
        reductions = [node for node in ir.walk(stage.body) if isinstance(node, ir.Reduce)]
        nested = {node for each in reductions for source in each.sources for node in ir.walk(source)}
        blocks = {each for each in reductions if each in nested and is_block_sum(each)}
        looped = [each for each in reductions if not (each in blocks or is_unrolled(each, definition.by_name))]
        if len(looped) > 1 or nested.intersection(looped):
            raise ScheduleError(f"The stage {stage.name!r} would hold a reduction inside or beside another.")
        known[name] = StageAnalysis(stage, definition, looped[0] if looped else None)
    return known[name]


def _of_sweep(stage: Stage, sweep: ir.Sweep, definition: Definition) -> StageAnalysis:
    """The stand-in reads what the sweep does, about as often."""
    whole, (first, *others) = sweep.reduction, sweep.axes
    own = ir.Axis(first.name, sweeps.typical_length(sweep)) if sweep.kind == "segment" else first
    sources = tuple(ir.substitute(each, {first: own, sweep.place: ir.index(0)}) for each in whole.sources)
    reduce = ir.Reduce(sources, (own, *others), whole.combine, whole.identity, whole.pick)
    body: ir.Expr = reduce
    if sweep.kind == "segment":
        body = ir.op("select", ir.op("lt", *sweep.args), reduce, whole.identity[whole.pick])
    return StageAnalysis(Stage(stage.name, stage.separate_axes, body), definition, reduce, sweep)


@lru_cache(maxsize=256)
def _known_analyses(identity: int, definition: Definition) -> dict[str, StageAnalysis]:
    """By identity, as comparing two definitions visits all their stages."""
    return {}
