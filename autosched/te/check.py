"""Is a definition well formed, and does every read stay inside its tensor?"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from autosched.errors import DefinitionError
from autosched.te import ir, sweeps
from autosched.te.affine import Linear, inequalities, reads_data, within
from autosched.te.dag import Buffer, Stage
from autosched.te.dtype import BOOL
from autosched.te.grid import Grid
from autosched.te.printer import show

Conditions = tuple[tuple[ir.Expr, bool], ...]
_MOST_POINTS_TRIED = 1 << 25
_MOST_REVISITS = 4096


def check(buffers: Mapping[str, Buffer], stages: Sequence[Stage]) -> None:
    nodes = 0
    ready = {name for name, buffer in buffers.items() if buffer.role not in ("temp", "output")}
    for stage in stages:
        if (nodes := nodes + sum(1 for _ in ir.walk(stage.body))) > ir.MAX_NODES:
            raise DefinitionError(
                f"A definition has more than {ir.MAX_NODES:,} operations. Use te.sum in place of a Python loop, or "
                "split it into several tasks."
            )
        if not _well_formed(stage, buffers, ready):
            raise DefinitionError(f"A stored definition is damaged: its stage {stage.name} is ill-formed.")
        ready.add(stage.name)
        for load, path in unproven_loads(stage, buffers):
            _check_access(stage, load, path, buffers)
    for buffer in buffers.values():
        values = buffer.size if buffer.role == "table" else 0
        if buffer.name not in ready or len(buffer.strides) != len(buffer.shape) or len(buffer.values) != values:
            raise DefinitionError(f"A stored definition is damaged: its buffer {buffer.name} is ill-formed.")


def depends_on_sizes(buffers: Mapping[str, Buffer], stages: Sequence[Stage]) -> bool:
    """Whether some read stays inside its tensor only at some sizes, so that each must be checked as it comes."""
    return any(
        not (reads_data(index) or within(index, extent, _facts(path)))
        for stage in stages
        for load, path in unproven_loads(stage, buffers)
        for index, extent in zip(load.indices, buffers[load.buffer].shape, strict=True)
    )


def _facts(path: Conditions) -> list[Linear]:
    return [fact for test, holds in path for fact in inequalities(test, holds)[0]]


def unproven_loads(stage: Stage, buffers: Mapping[str, Buffer]) -> Iterator[tuple[ir.Load, Conditions]]:
    """Each load that may leave its tensor, with the conditions on axes (and their outcomes) under which it is used."""
    unproven: set[ir.Expr] = set()
    for node in ir.walk(stage.body):
        dims = zip(node.indices, buffers[node.buffer].shape, strict=True) if isinstance(node, ir.Load) else ()
        if unproven.intersection(node.children) or not all(reads_data(i) or within(i, n) for i, n in dims):
            unproven.add(node)
    stack: list[tuple[ir.Expr, Conditions]] = [(stage.body, ())]
    seen = set(stack)
    while stack:
        if len(seen) > len(unproven) + _MOST_REVISITS:
            raise DefinitionError(
                f"{buffers[stage.name].label} makes a read under too many combinations of conditions to check them. "
                "Give the guarded read a te.compute of its own."
            )
        node, path = stack.pop()
        if isinstance(node, ir.Load):
            yield node, path
        branches = [(child, path) for child in node.children]
        if isinstance(node, ir.Op) and node.kind == "select":
            test, then, otherwise = node.args
            branches = [(test, path), (then, path + _static(test, True)), (otherwise, path + _static(test, False))]
        elif isinstance(node, ir.Sweep) and node.kind == "segment":
            inside = ir.op("and", ir.op("le", node.args[0], node.axes[0]), ir.op("lt", node.axes[0], node.args[1]))
            branches[0] = node.reduction, path + _static(inside, True)
        stack += [branch for branch in branches if branch[0] in unproven and branch not in seen]
        seen.update(branches)


def _static(test: ir.Expr, holds: bool) -> Conditions:
    """What a condition's outcome says about the axes alone."""
    if not reads_data(test):
        return ((test, holds),)
    if isinstance(test, ir.Op) and test.kind == ("and" if holds else "or"):
        return _static(test.args[0], holds) + _static(test.args[1], holds)
    return ()


def _check_access(stage: Stage, load: ir.Load, path: Conditions, buffers: Mapping[str, Buffer]) -> None:
    facts, buffer = _facts(path), buffers[load.buffer]
    own = (*stage.axes, *getattr(stage.body, "axes", ()))
    if any(axis.extent == 0 for axis in own):
        return
    if buffer.is_open or any(map(ir.open_sizes, (load, *(test for test, _ in path)))):
        return  # Code never reads outside, and `sizes.check_at` finds the sizes at which it would.
    for dim, (index, extent) in enumerate(zip(load.indices, buffer.shape, strict=True)):
        if reads_data(index) or within(index, extent, facts):  # one that depends on data is checked at run time
            continue
        # Intervals could not show it, so try every point.
        tests = [(test, holds) for test, holds in path if test.free & index.free or not test.free]
        axes = sorted(index.free.union(*(test.free for test, _ in tests)), key=lambda axis: axis.name)
        problem = "cannot be shown to stay inside it"
        if math.prod(axis.extent for axis in axes) <= _MOST_POINTS_TRIED:
            grid = Grid({axis: range(axis.extent) for axis in axes}, {}, {})
            positions = grid.value(index)
            outside = (positions < 0) | (positions >= extent)
            for test, holds in tests:
                outside = outside & (grid.value(test) == holds)
            if not outside.any():
                continue
            problem = f"reaches {np.broadcast_to(positions, outside.shape)[outside].flat[0]}"
        raise DefinitionError(
            f"{buffers[stage.name].label} reads {show(load, lambda name: buffers[name].label)}, but {buffer.label} has "
            f"shape {buffer.shape} and index {dim} {problem}. Shrink the output, or guard the read with "
            "te.if_then_else."
        )


def _well_formed(stage: Stage, buffers: Mapping[str, Buffer], ready: set[str]) -> bool:
    """The language guarantees all this; a file does not."""
    buffer, whole = buffers.get(stage.name), stage.body
    body = whole.reduction if isinstance(whole, ir.Sweep) else whole
    bound = body.axes if isinstance(body, ir.Reduce) else ()
    axes = (*stage.axes, *bound)
    if buffer is None or stage.name in ready or not all(isinstance(axis, ir.Axis) for axis in axes):
        return False
    if len({axis.name for axis in axes}) != len(axes) or tuple(axis.extent for axis in stage.axes) != buffer.shape:
        return False
    nodes = [node for node in ir.walk(whole) if not (node in (body, whole) and bound)]
    if len(axes) > ir.MAX_AXES or any(isinstance(node, ir.Operand | ir.Reduce | ir.Sweep) for node in nodes):
        return False
    if isinstance(body, ir.Reduce):
        types = [source.dtype for source in body.sources]
        if any(isinstance(part, ir.Reduce) or part.depth > ir.MAX_DEPTH for part in body.combine):
            return False
        constants = [each.dtype for each in body.identity if isinstance(each, ir.Const)]
        inner = [node for each in body.combine for node in ir.walk(each)]
        operands = {ir.Operand(n, dtype) for n, dtype in enumerate(types * 2)}
        if not types == constants == [each.dtype for each in body.combine]:
            return False
        if not body.pick < len(types) == len(body.identity):
            return False
        if not all(node in operands or isinstance(node, ir.Op | ir.Const) for node in inner):
            return False
        nodes += inner
    if isinstance(whole, ir.Sweep) and not sweeps.is_well_formed(whole):
        return False
    shaped = whole.dtype == buffer.dtype and whole.free <= set(stage.axes) and whole.depth <= ir.MAX_DEPTH
    return shaped and all(_well_typed(node, buffers, ready) for node in nodes)


def _well_typed(node: ir.Expr, buffers: Mapping[str, Buffer], ready: set[str]) -> bool:
    types = [child.dtype for child in node.children]
    match node:
        case ir.Load(buffer=name):
            return name in ready and (node.dtype, types) == (buffers[name].dtype, [ir.INDEX] * len(buffers[name].shape))
        case ir.Op(kind="cast"):
            return True
        case ir.Op(kind="select"):
            return types == [BOOL, node.dtype, node.dtype]
        case ir.Op() if any(each.is_half for each in types):
            return False
        case ir.Op(kind=kind) if kind in ir.COMPARISONS:
            return node.dtype == BOOL and types[0] == types[1]
        case ir.Op(kind=kind):
            allowed = not node.dtype.is_float if kind in (*ir.BITWISE, "not") else node.dtype != BOOL
            return set(types) == {node.dtype} and (
                node.dtype.is_float if kind in (*ir.FUNCTIONS, "div", "power") else allowed
            )
    return True
