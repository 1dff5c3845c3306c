"""Fewer and longer axes, by rewriting the definition before it is tiled."""

from dataclasses import dataclass, replace
from functools import partial

from autosched.schedule.analysis import running_stages
from autosched.schedule.rewrites import simplified
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.affine import reads_data
from autosched.te.dag import Stage
from autosched.te.definition import Definition

_Dims = tuple[str, int]  # a buffer, and the outer of two neighbouring dimensions
_Pairs = dict[str, tuple[ir.Axis, ir.Axis]]  # by stage


@dataclass(frozen=True, slots=True)
class MergeAxes(Rewrite):
    """Drop axes of one element, and merge axes that are neighbours in every access. The outer one gives its name.

    y[i:7, j:7, o] = sum(x[i, j, r] * w[r, o] for r)   →   y[i:49, o] = sum(x[i, r] * w[r, o] for r)
    """

    def rewritten(self, state: State) -> State:
        definition = _squeeze(state.definition)
        while True:
            seeds = [(b.name, dim) for b in definition.buffers for dim in range(len(b.shape) - 1)]
            group = next(filter(None, (_group(definition, seed) for seed in seeds)), None)
            if group is None:
                return State(definition)
            definition = _merge(definition, *group)


def _accesses(definition: Definition, stage: Stage) -> list[ir.Load]:
    """Constants are left out: they keep their shapes, and packing absorbs any index."""
    store = ir.Load(stage.name, stage.axes, stage.body.dtype)
    return [load for load in (store, *ir.loads(stage.body)) if load.buffer not in definition.constant_names]


def _squeeze(definition: Definition) -> Definition:
    accesses = [load for stage in running_stages(definition) for load in _accesses(definition, stage)]
    checked = {(load.buffer, dim) for load in accesses for dim, index in enumerate(load.indices) if reads_data(index)}
    kept = {
        b.name: [
            d for d, n in enumerate(b.shape) if n != 1 or (b.name, d) in checked or b.name in definition.constant_names
        ]
        for b in definition.buffers
    }

    def rule(node: ir.Expr, is_sweep: bool) -> ir.Expr:
        match node:
            case ir.Axis(extent=1):
                return ir.index(0)
            case ir.Load():
                return ir.Load(node.buffer, tuple(node.indices[dim] for dim in kept[node.buffer]), node.dtype)
            case ir.Reduce() if not is_sweep:
                axes = tuple(axis for axis in node.axes if axis.extent != 1)
                return (
                    ir.Reduce(node.sources, axes, node.combine, node.identity, node.pick)
                    if axes
                    else node.sources[node.pick]
                )
        return node

    buffers = tuple(
        replace(b, shape=tuple(b.shape[d] for d in kept[b.name]), strides=tuple(b.strides[d] for d in kept[b.name]))
        for b in definition.buffers
    )
    stages = {
        stage.name: Stage(
            stage.name,
            tuple(stage.axes[d] for d in kept[stage.name]),
            simplified(ir.rewrite(stage.body, partial(rule, is_sweep=isinstance(stage.body, ir.Sweep)))),
        )
        for stage in running_stages(definition)
    }
    return Definition(buffers, tuple(stages.get(stage.name, stage) for stage in definition.stages))


def _group(definition: Definition, seed: _Dims) -> tuple[dict[str, int], _Pairs] | None:
    """The dimensions and axes that must all merge if the seed does, unless one of them cannot."""
    dims: dict[str, int] = {}
    pairs: _Pairs = {}
    pending = [seed]
    while pending:
        name, dim = pending.pop()
        if name in dims:
            if dims[name] != dim:
                return None
            continue
        dims[name] = dim
        buffer = definition.by_name[name]
        if buffer.strides[dim] != buffer.strides[dim + 1] * buffer.shape[dim + 1]:
            return None
        for stage in running_stages(definition):
            for access in _accesses(definition, stage):
                if access.buffer != name:
                    continue
                outer, inner = access.indices[dim : dim + 2]
                if not (isinstance(outer, ir.Axis) and isinstance(inner, ir.Axis)):
                    return None
                places = _adjacent_uses(definition, stage, outer, inner)
                if places is None or (outer.extent, inner.extent) != buffer.shape[dim : dim + 2]:
                    return None
                if pairs.setdefault(stage.name, (outer, inner)) != (outer, inner):
                    return None
                pending += places
    return (dims, pairs) if pairs else None


def _adjacent_uses(definition: Definition, stage: Stage, outer: ir.Axis, inner: ir.Axis) -> list[_Dims] | None:
    """Where a stage uses two axes side by side, provided that it uses them in no other way."""
    both = {outer, inner}
    owners = [stage.axes, *(node.axes for node in ir.walk(stage.body) if isinstance(node, ir.Reduce))]
    if outer is inner or isinstance(stage.body, ir.Sweep) or any(len(both & set(axes)) == 1 for axes in owners):
        return None
    hidden = {load: ir.Operand(0, load.dtype) for load in ir.loads(stage.body)}
    if any(node in both for node in ir.walk(ir.substitute(stage.body, hidden))):
        return None
    for load in hidden:
        if load.buffer in definition.constant_names and load.free & both:
            buffer = definition.by_name[load.buffer]
            if buffer.role == "table" or not load.free >= both or any(map(reads_data, load.indices)):
                return None
            if ir.open_sizes(load):  # so it is not packed
                return None
    places = []
    for access in _accesses(definition, stage):
        used = [dim for dim, index in enumerate(access.indices) if index.free & both]
        if used and (len(used) != 2 or access.indices[used[0] : used[0] + 2] != (outer, inner)):
            return None
        places += [(access.buffer, dim) for dim in used[:1]]
    return places


def _merge(definition: Definition, dims: dict[str, int], pairs: _Pairs) -> Definition:
    buffers = []
    for buffer in definition.buffers:
        if (dim := dims.get(buffer.name)) is not None:
            shape = (*buffer.shape[:dim], buffer.shape[dim] * buffer.shape[dim + 1], *buffer.shape[dim + 2 :])
            buffer = replace(buffer, shape=shape, strides=buffer.strides[:dim] + buffer.strides[dim + 1 :])
        buffers.append(buffer)
    stages = [_merged(each, dims, *pairs[each.name]) if each.name in pairs else each for each in definition.stages]
    return Definition(tuple(buffers), tuple(stages))


def _merged(stage: Stage, dims: dict[str, int], outer: ir.Axis, inner: ir.Axis) -> Stage:
    merged = ir.Axis(outer.name, outer.extent * inner.extent)

    def own(axes: tuple[ir.Axis, ...]) -> tuple[ir.Axis, ...]:
        return tuple(merged if axis is outer else axis for axis in axes if axis is not inner)

    def rule(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Axis() if node in (outer, inner):
                return ir.op("floordiv" if node is outer else "mod", merged, ir.index(inner.extent))
            case ir.Load() if node.buffer in dims:
                dim = dims[node.buffer]
                return ir.Load(node.buffer, (*node.indices[:dim], merged, *node.indices[dim + 2 :]), node.dtype)
            case ir.Reduce():
                return ir.Reduce(node.sources, own(node.axes), node.combine, node.identity, node.pick)
        return node

    return Stage(stage.name, own(stage.axes), ir.rewrite(stage.body, rule))
