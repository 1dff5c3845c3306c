"""A kernel for each stage that is not attached. Its blocks first compute their regions of those that are."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.backends.gpu.lowering.across import merge_threads
from autosched.backends.gpu.lowering.program import (
    FAILED,
    GLOBAL,
    SHARED,
    TABLE,
    Array,
    Assign,
    Barrier,
    GpuKernel,
    GpuProgram,
    If,
    Statement,
)
from autosched.backends.gpu.lowering.reduction import Rounds, index_checks
from autosched.backends.gpu.lowering.scope import Memory, Scope, below, loop, unravel
from autosched.backends.gpu.lowering.sweeps import one_sweep
from autosched.backends.gpu.memory import block_threads, kernels_of, region, ties
from autosched.lowering.constants import Layouts, PackedConstants
from autosched.lowering.guards import conjunction
from autosched.runtime.memory import BumpAllocator
from autosched.schedule.nest import Nest, resolve
from autosched.schedule.state import State
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dag import Buffer, dense_strides
from autosched.te.dim import Size, ceil_div, maximum, product
from autosched.te.dtype import INT32


def lower_state(state: State, shuffles: bool = True, layouts: Layouts | None = None) -> GpuProgram:
    definition, nests = state.definition, list(reversed(resolve(state).values()))
    passed = [arg for arg in definition.args if arg.role != "constant"]
    memory = Memory(PackedConstants(layouts or {}))
    arrays = memory.arrays
    arrays |= {each.name: Array(each, TABLE if each.role == "table" else GLOBAL) for each in definition.buffers}
    arrays |= {each.name: Array(each, GLOBAL, slot) for slot, each in enumerate(passed)}
    arrays[FAILED] = Array(Buffer(FAILED, (), INT32, "temp", (), FAILED), GLOBAL)
    groups = kernels_of(nests)
    kernels = [_kernel(root, attached, memory, shuffles) for root, attached in groups.items()]

    packed = memory.constants.buffers
    arrays |= {each.name: Array(each, GLOBAL, slot) for slot, each in enumerate(packed.values(), len(passed))}
    workspace = BumpAllocator[Size]()
    for each in (root.analysis.buffer for root in groups if root.analysis.buffer.role == "temp"):
        nbytes = product(maximum(size, 0) for size in each.shape) * each.itemsize
        arrays[each.name] = Array(each, GLOBAL, len(passed) + len(packed), workspace.offset(each.name, nbytes))
    return GpuProgram(tuple(kernels), arrays, tuple(packed), workspace.size, definition.symbols)


def _kernel(root: Nest, attached: Sequence[Nest], memory: Memory, shuffles: bool) -> GpuKernel:
    thread = ir.Axis("thread", int(block_threads([root, *attached])[0]))
    scope, axes = Scope(root, memory, thread, shuffles), root.analysis.stage.axes
    tiles = [scope.var(f"{axis.name}b", ceil_div(axis.extent, size)) for axis, size in zip(axes, scope.tile)]
    block = ir.Axis("block", product(each.extent for each in tiles))
    origins = [linear(var) * size for var, size in zip(tiles, scope.tile)]
    scope.origin |= zip(axes, origins)
    fastest_first = dict.fromkeys(each.axis for each in scope.binding.digits if each.axis < len(axes))
    body = unravel(block, [tiles[n] for n in fastest_first])
    for nest in attached:
        tied = ties(nest.analysis.definition, nest.analysis.name, root.analysis.name)
        body += _region(Scope(nest, memory, thread, shuffles), [Linear() if n is None else origins[n] for n in tied])
    return GpuKernel(block, thread, (*body, *_tile(scope, [scope.point[axis] for axis in axes], scope.inside(axes))))


def _region(scope: Scope, origins: list[Linear]) -> list[Statement]:
    """An attached stage, one tile after another."""
    buffer, axes, shape = scope.analysis.buffer, scope.analysis.stage.axes, tuple(region(scope.nest)[0].tolist())
    scope.memory.arrays[buffer.name] = Array(replace(buffer, shape=shape, strides=dense_strides(shape)), SHARED)
    scope.memory.origins[buffer.name] = origins
    tiles = [scope.var(f"{axis.name}b", -(-n // size)) for axis, n, size in zip(axes, shape, scope.tile)]
    starts = [linear(var) * size for var, size in zip(tiles, scope.tile)]
    scope.origin |= {axis: origin + start for axis, origin, start in zip(axes, origins, starts)}
    places = [start + scope.local[axis] for axis, start in zip(axes, starts)]
    body = _tile(scope, places, [test for place, size in zip(places, shape) for test in below(place, size)])
    piece = scope.var("piece", product(each.extent for each in tiles))
    return loop(piece, [*unravel(piece, tiles[::-1]), *body, Barrier()])


def _tile(scope: Scope, places: Sequence[Linear], fits: Sequence[ir.Expr]) -> list[Statement]:
    """One thread's outputs, which it stores at `places` where they `fit`."""
    analysis, epilogue, owns = scope.analysis, scope.analysis.epilogue, list[ir.Expr]()
    body, results = unravel(scope.own_thread.expr(), scope.digits), dict[ir.Expr, ir.Expr]()
    if analysis.sweep:
        return [*body, If(conjunction([*scope.active, *fits]), one_sweep(scope, analysis.sweep))]
    value = scope.at(epilogue)
    if reduce := analysis.reduction:
        rounds = Rounds(scope, reduce)
        merging, owns = merge_threads(scope, reduce, rounds.totals)
        body += [*rounds.statements(), *merging]
        results[ir.Operand(0, reduce.dtype)] = rounds.totals[reduce.pick]
    target = ir.Load(analysis.name, tuple(each.expr() for each in places), analysis.buffer.dtype)
    valid = [*scope.active, *owns, *fits]
    checks = index_checks(scope, [epilogue], scope.outputs, *valid, *scope.inside(analysis.stage.axes))
    body += [replace(each, test=ir.substitute(each.test, results)) for each in checks]
    return [*body, Assign((target,), (ir.substitute(value, results),), scope.outputs, conjunction(valid))]
