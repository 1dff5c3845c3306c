"""From a user's tensors to a definition whose key depends on nothing but its structure."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter
from typing import Any

from autosched.errors import DefinitionError
from autosched.te import ir, serial, sweeps
from autosched.te.check import check
from autosched.te.dag import Buffer, Stage, dense_strides
from autosched.te.dim import Size, Sizes, Symbol, hint, interval, is_fixed, substituted, symbols_of, value
from autosched.te.printer import show
from autosched.te.tensor import Tensor
from autosched.te.traversal import post_order

_ARGUMENT_ROLES = ("input", "constant", "output")


@dataclass(frozen=True)
class Definition:
    buffers: tuple[Buffer, ...]
    """The arguments come first, in the order of a call."""
    stages: tuple[Stage, ...]
    """Producers come before their consumers."""

    @cached_property
    def args(self) -> tuple[Buffer, ...]:
        return tuple(buffer for buffer in self.buffers if buffer.role in _ARGUMENT_ROLES)

    @cached_property
    def by_name(self) -> dict[str, Buffer]:
        return {buffer.name: buffer for buffer in self.buffers}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(attrgetter("label"), self.buffers))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Of each stage in `stages`."""
        return dict(zip(map(attrgetter("name"), self.stages), range(len(self.stages))))

    @cached_property
    def readers(self) -> dict[str, frozenset[str]]:
        """For each buffer, the names of the stages that read it."""
        found = defaultdict(list)
        for stage in self.stages:
            for name in stage.reads:
                found[name].append(stage.name)
        return {name: frozenset(found[name]) for name in self.by_name}

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Those of its open sizes, in the order of their first use."""
        shapes = (size for each in self.buffers for size in (*each.shape, *each.strides))
        return symbols_of([*shapes, *(size for stage in self.stages for size in ir.open_sizes(stage.body))])

    def at(self, sizes: Mapping[str, Size]) -> Definition:
        """With the named symbols replaced by numbers, or by other sizes."""
        change = cache(lambda size: substituted(size, sizes))

        def axes(own: Sequence[ir.Axis]) -> tuple[ir.Axis, ...]:
            return tuple(ir.Axis(axis.name, change(axis.extent)) for axis in own)

        def rule(node: ir.Expr) -> ir.Expr:
            match node:
                case ir.Axis():
                    return axes([node])[0]
                case ir.Extent():
                    return ir.index(change(node.size))
                case ir.Reduce():
                    return ir.Reduce(node.sources, axes(node.axes), node.combine, node.identity, node.pick)
            return node

        stages = tuple(Stage(each.name, axes(each.axes), ir.rewrite(each.body, rule)) for each in self.stages)
        return Definition(tuple(each.resized(change) for each in self.buffers), stages)

    def empty_at(self, sizes: Sizes) -> list[Buffer]:
        return [each for each in self.buffers if any(value(extent, sizes) < 1 for extent in each.shape)]

    @cached_property
    def key(self) -> str:
        """Free of labels, and of the names and hints of symbols."""
        structure = serial.encode(self.buffers, self.stages, self.symbols)
        return hashlib.sha256(json.dumps(structure, separators=(",", ":")).encode()).hexdigest()[:24]

    @cached_property
    def constant_names(self) -> frozenset[str]:
        """Constant arguments, tables, and the temporaries that depend on nothing else."""
        names = {buffer.name for buffer in self.buffers if buffer.role in ("constant", "table")}
        for stage in self.stages:
            if self._is_constant(stage, names):
                names.add(stage.name)
        return frozenset(names)

    def _is_constant(self, stage: Stage, constants: set[str]) -> bool:
        buffer = self.by_name[stage.name]
        known = buffer.role == "temp" and bool(stage.reads) and constants.issuperset(stage.reads)
        return known and not (buffer.deferred or buffer.is_open or ir.open_sizes(stage.body))

    def replacing(self, changes: Mapping[str, tuple[Stage, ...]], added: Sequence[Buffer]) -> Definition:
        """With each named stage replaced by none or several.

        A schedule may rewrite every stage in turn, so what is known of the others is copied, not worked out again.
        """
        stages, by_name = list(self.stages), self.by_name | {buffer.name: buffer for buffer in added}
        readers = self.readers | {buffer.name: frozenset[str]() for buffer in added}
        for name in sorted(changes, key=self.positions.__getitem__, reverse=True):
            at = self.positions[name]
            readers |= {each: readers[each] - {name} for each in stages[at].reads}
            stages[at : at + 1] = changes[name]
        pending = [stage for new in changes.values() for stage in new]
        for stage in pending:
            readers |= {each: readers[each] | {stage.name} for each in stage.reads}
        for name in changes.keys() - {stage.name for stage in pending}:
            del by_name[name], readers[name]
        result = Definition(tuple(by_name.values()), tuple(stages))
        vars(result).update(by_name=by_name, readers=readers)
        constants = set(self.constant_names)
        while pending:
            stage = pending.pop()
            if result._is_constant(stage, constants) != (stage.name in constants):
                constants ^= {stage.name}
                pending += (stages[result.positions[name]] for name in readers[stage.name])
        vars(result).update(constant_names=frozenset(constants))
        return result

    def with_constants_of(self, rewritten: Definition) -> Definition:
        """With the constant stages that a schedule has added, so that all its packings can be made from this."""
        added = [s for s in rewritten.stages if s.name in rewritten.constant_names and s.name not in self.by_name]
        buffers = (*self.buffers, *(rewritten.by_name[stage.name] for stage in added))
        return Definition(buffers, (*self.stages, *added)) if added else self

    @cached_property
    def flop_ct(self) -> int:
        """Arithmetic operations of one call, at the hints."""
        return sum(stage.operations for stage in self.stages if stage.name not in self.constant_names)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(map(attrgetter("body"), self.stages)))  # far cheaper than the key, as bodies are interned

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.to_json(),)  # flat, so that a deep expression does not exhaust pickle's stack

    def index_limits(self) -> dict[int, int]:
        """For each argument whose values end up in an index, the smallest dimension that they index."""
        limits: dict[str, int] = {}
        for stage in reversed(self.stages):
            flows = [(stage.body, limits[stage.name])] if stage.name in limits else []
            match stage.body:
                case ir.Sweep(kind="sort"):
                    flows = []  # Its results are positions, whatever the keys are.
                case ir.Sweep(kind="scatter") as sweep:
                    flows.append((sweeps.target_and_term(sweep)[0], hint(sweep.count)))
                case ir.Sweep(kind="segment") as sweep:
                    flows += [(each, hint(sweep.axes[0].extent) + 1) for each in sweep.args]
            for load in ir.loads(stage.body):
                flows += zip(load.indices, self.by_name[load.buffer].hinted_shape, strict=True)
            for expr, extent in flows:
                for source in ir.loads(expr):
                    limits[source.buffer] = min(extent, limits.get(source.buffer, extent))
        return {n: limits[arg.name] for n, arg in enumerate(self.args) if arg.name in limits and arg.role != "output"}

    def to_json(self) -> dict[str, Any]:
        names = {"symbols": [[each.name, each.hint] for each in self.symbols]} if self.symbols else {}
        return {**serial.encode(self.buffers, self.stages, self.symbols), "labels": list(self.labels), **names}

    @staticmethod
    def from_json(data: Any) -> Definition:
        definition = _unpickle(data)
        check(definition.by_name, definition.stages)
        return definition

    def __str__(self) -> str:
        def label(name: str) -> str:
            return self.by_name[name].printed

        computed = {stage.name for stage in self.stages}
        lines = [f"{b.printed} = {b.role} {b.dtype}{list(b.shape)}" for b in self.buffers if b.name not in computed]
        for stage in self.stages:
            axes = ", ".join(f"{axis.name}:{axis.extent}" for axis in stage.axes)
            lines.append(f"{label(stage.name)}[{axes}] = {show(stage.body, label)}")
        return "\n".join(lines)


def _unpickle(data: Any) -> Definition:
    return Definition(*serial.decode(data))


def define(
    args: Sequence[Tensor],
    *,
    constants: Collection[Tensor] = (),
    strides: Mapping[Tensor, Sequence[Size]] | None = None,
) -> Definition:
    """The checked definition of the computed tensors among `args`."""
    if not isinstance(args, Sequence) or not all(isinstance(arg, Tensor) and arg.values is None for arg in args):
        raise DefinitionError("A definition is a list of its placeholders and outputs, such as [x, w, out].")
    if len(set(args)) != len(args):
        raise DefinitionError("A tensor occurs twice among the arguments. List each once.")
    reached = post_order([arg for arg in args if arg.body is not None], _producers)
    if not reached:
        raise DefinitionError("None of the arguments is computed. List the outputs after the placeholders.")
    tensors = list(dict.fromkeys([*args, *reached]))
    fixed = {*constants, *(each for tensor in reached for each in tensor.layout_free)}
    names = {tensor.uid: f"t{n}" for n, tensor in enumerate(tensors)}

    buffers: list[Buffer] = []
    labels: set[str] = set()
    for n, tensor in enumerate(tensors):
        if tensor.body is not None:
            role = "output" if n < len(args) else "temp"
        elif tensor.values is not None:
            role = "table"
        elif n < len(args):
            role = "constant" if tensor in fixed and is_fixed(*tensor.extents) else "input"
        else:
            raise DefinitionError(f"The placeholder {tensor.name} is read but is not among the arguments. List it.")
        label = str(tensor.name)
        while label in labels:
            label += f"_{n}"
        labels.add(label)
        values = () if tensor.values is None else tuple(tensor.values.ravel().tolist())
        steps = _strides(tensor, (strides or {}).get(tensor))
        buffers.append(Buffer(names[tensor.uid], tensor.extents, tensor.dtype, role, steps, label, values))

    stages: list[Stage] = []
    reduce_axes = 0
    for tensor in reached:
        if tensor.body is not None:
            stages.append(_canonical_stage(tensor, tensor.body.expr, names, reduce_axes))
            reduce_axes += len(getattr(tensor.body.expr, "axes", ()))
    definition = Definition(tuple(buffers), tuple(stages))
    check(definition.by_name, definition.stages)
    return definition


def _strides(tensor: Tensor, given: Sequence[Size] | None) -> tuple[Size, ...]:
    dense = dense_strides(tensor.extents)
    if given is None:
        return dense
    if len(given) != tensor.ndim or any(interval(stride)[1] < 0 for stride in given):
        raise DefinitionError(f"{tensor.name} needs {tensor.ndim} strides, none negative, not {tuple(given)}.")
    # The stride of a dimension of one element means nothing, and must not change the key.
    return tuple(d if n == 1 else int(s) if is_fixed(s) else s for s, d, n in zip(given, dense, tensor.extents))


def _producers(tensor: Tensor) -> list[Tensor]:
    """The tensors that it reads, in the order of its loads."""
    if tensor.body is None:
        return []
    known = {each.uid: each for each in tensor.body.tensors}
    return [known[load.buffer] for load in ir.loads(tensor.body.expr)]


def _canonical_stage(tensor: Tensor, body: ir.Expr, names: Mapping[str, str], first_reduce_axis: int) -> Stage:
    axes = {axis: ir.Axis(f"i{n}", axis.extent) for n, axis in enumerate(tensor.axes)}
    bound = body.axes if isinstance(body, ir.Reduce | ir.Sweep) else ()
    renamed = axes | {axis: ir.Axis(f"r{n}", axis.extent) for n, axis in enumerate(bound, first_reduce_axis)}

    def rename(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Axis():
                return renamed[node]
            case ir.Load():
                return ir.Load(names[node.buffer], node.indices, node.type)
            case ir.Reduce():
                return ir.Reduce(
                    node.sources, tuple(renamed[axis] for axis in bound), node.combine, node.identity, node.pick
                )
        return node

    return Stage(names[tensor.uid], tuple(axes.values()), ir.rewrite(body, rename))
