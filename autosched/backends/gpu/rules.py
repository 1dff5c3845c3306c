"""The sketch rules for GPUs. Each gives the alternatives for one stage, the likeliest first."""

import math

import numpy as np

from autosched.backends import rewrite_rules
from autosched.backends.gpu.memory import distances, has_fixed_region, ties
from autosched.backends.rewrite_rules import SKIP, Alternatives, carry, defer, factor, split_residues
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.binding import MMA_ROWS, WARP, matrix_axes, operands
from autosched.schedule.gpu_steps import Bind, DoubleBuffer, ReduceAcross, Share
from autosched.schedule.nest import can_attach
from autosched.schedule.rewrites import Inline, RFactor, can_inline
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, Tile
from autosched.target import Hardware
from autosched.te import ir

_LEAST_SHARED_TERMS, _LEAST_REUSE, _MOST_SHARED = 8, 4, 4
_LEAST_TERMS_ACROSS = 16
_LEAST_TERMS_OF_A_PART, _MOST_PARTS = 64, 256
_SECTOR_BYTES = 32
_OUTPUTS_OF_A_THREAD = 4  # where they share operands


def _reused(analysis: StageAnalysis) -> list[int]:
    """The numbers of the operands that are worth a copy."""
    reuse = [math.prod(x.hint for x in analysis.stage.axes if x not in each.free) for each in operands(analysis)]
    is_long = analysis.reduction and analysis.reduction.size >= _LEAST_SHARED_TERMS
    return [n for n, times in enumerate(reuse) if times >= _LEAST_REUSE][:_MOST_SHARED] if is_long else []


def _idle_share(analysis: StageAnalysis, hardware: Hardware) -> float:
    """How many times more threads the GPU holds than the stage's outputs can keep busy."""
    assert hardware.gpu
    outputs = analysis.stage.size / (_OUTPUTS_OF_A_THREAD if len(_reused(analysis)) > 1 else 1)
    return hardware.num_cores * hardware.gpu.resident_threads / 2 / outputs


def tensorize(state: State, name: str, hardware: Hardware) -> Alternatives:
    """A product of narrow matrices goes to the tensor cores."""
    analysis = state.analysis(name)
    reuse = [analysis.reuse(each) for each in analysis.reads if each.in_loop and each.buffer.size > 1]
    return rewrite_rules.tensorize(state, name, hardware) if min(reuse, default=0) >= MMA_ROWS else [SKIP]


def inline(state: State, name: str, hardware: Hardware) -> Alternatives:
    """A stage of its own costs a launch and a trip through memory, and a shared operand is computed once a block."""
    usual, inlined = rewrite_rules.inline(state, name, hardware), list[Step]([Inline(name)])
    if not can_inline(state, name):
        return usual
    if state.analysis(name).reduction:
        return usual[:1]
    if any(isinstance(node, ir.Reduce) for node in ir.walk(state.stage(name).body)):
        return usual
    looped = any(state.analysis(each.name).reduction for each in state.consumers(name))
    if SKIP in usual and (looped or inlined in usual):
        return [inlined, SKIP]
    return usual


def rfactor(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Too few outputs for all cores, and a long reduction: several blocks take a part each, and a kernel adds them."""
    analysis = state.analysis(name)
    if (reduce := analysis.reduction) is None or len(reduce.sources) > 1 or analysis.sweep:
        return [SKIP]
    axis = max(reduce.axes, key=lambda each: each.hint)
    threads = 1 if len(_reused(analysis)) > 1 else WARP  # that share an output inside one block
    most = min(_idle_share(analysis, hardware) / threads, reduce.size / threads / _LEAST_TERMS_OF_A_PART, axis.hint / 8)
    if (most := int(min(most, _MOST_PARTS))) < 4:
        return [SKIP]
    parts = max(range(most // 2 + 1, most + 1), key=lambda count: (axis.hint % (8 * count) == 0, -(-axis.hint % count)))
    return [SKIP, [RFactor(name, axis.name, parts)]]


def locate(state: State, name: str, hardware: Hardware) -> Alternatives:
    """A stage whose rows each serve few blocks, as a softmax's sums do, is computed by those, in shared memory."""
    assert hardware.gpu
    analysis, consumers = state.analysis(name), state.consumers(name)
    roots = {state.plan(each.name).parent or each.name for each in consumers}
    if len(roots) != 1 or not can_attach(state, name, root := roots.pop()) or not has_fixed_region(analysis, root):
        return [SKIP]
    tied = ties(state.definition, name, root)
    least = math.prod(axis.hint for axis, n in zip(analysis.stage.axes, tied) if n is None) * analysis.buffer.itemsize
    if least > hardware.gpu.shared_bytes // 4 or name == RFactor(consumers[0].name, "", 0).added:
        return [SKIP]
    attached: list[Step] = [Attach(name, root, (0, 0))]
    return [SKIP, attached] if len(_reused(analysis)) > 1 or analysis.granules.prod() > 1 else [attached, SKIP]


def share(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Ansor's shared-memory rule. With one reused operand only, the first cache may do as well."""
    steps: list[Step] = [Share(name, number, (0, 0)) for number in _reused(state.analysis(name))]
    shared = [*steps, DoubleBuffer(name, (0,))]
    return [shared] if len(steps) > 1 else [SKIP, shared] if steps else [SKIP]


def bind(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Neighbouring threads go along the axis on which most memory is adjacent. It may be the reduction's."""
    analysis = state.analysis(name)
    copied = {operands(analysis)[number] for number in _copied(analysis)}
    sectors = _sectors(analysis, {load for each in copied for load in ir.loads(each)})
    spatial = min(range(analysis.spatial), key=lambda n: (sectors[n], -n), default=None)
    plain: list[Step] = [Bind(name, "" if spatial is None else analysis.axes[spatial].name)]
    is_short = not analysis.reduction or analysis.reduction.size < _LEAST_TERMS_ACROSS
    if is_short or analysis.sweep or matrix_axes(analysis, copied):
        return [plain]
    reducing = range(analysis.spatial, len(analysis.axes))
    inner = min(reducing, key=lambda n: (sectors[n], -analysis.extents[n]))
    longest = analysis.axes[max(reducing, key=analysis.extents.__getitem__)].name
    along = bound(analysis, hardware, analysis.axes[inner].name)
    if spatial is None or (not copied and sectors[inner] < sectors[spatial]):
        return [along]
    beside = [*plain, ReduceAcross(name, longest, (0,))]  # With one thread, that is the plain one.
    is_even = not copied and sectors[inner] == sectors[spatial]
    return [beside if _idle_share(analysis, hardware) > 1 else plain, *[along] * bool(is_even)]


def bound(analysis: StageAnalysis, hardware: Hardware, axis: str) -> list[Step]:
    across = [ReduceAcross(analysis.name, axis, (0,))] * (analysis.position(axis) >= analysis.spatial)
    return [Bind(analysis.name, axis), *across]


def _copied(analysis: StageAnalysis) -> list[int]:
    """The operands that every sketch shares."""
    return reused if len(reused := _reused(analysis)) > 1 else []


def _sectors(analysis: StageAnalysis, copied: set[ir.Load]) -> np.ndarray:
    """[axis]: the memory that a warp along it would touch for each output, with idle threads counted."""
    total = np.zeros(len(analysis.axes))
    for access in analysis.accesses:
        if not copied.intersection(access.loads):
            apart = access.uses if access.packed else distances(access)
            touched = np.clip(apart * access.buffer.itemsize, 1, _SECTOR_BYTES)
            total += touched * (analysis.reduction.size if analysis.reduction and access.in_loop else 1)
    return total * np.sqrt(np.maximum(WARP * analysis.granules / analysis.extents / 4, 1)) * analysis.granules


def tile(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Blocks, virtual threads, rounds, threads and registers, with holes for all their sizes."""
    analysis = state.analysis(name)
    return [[Tile(name, axis.name, (0,) * (3 if n < analysis.spatial else 2)) for n, axis in enumerate(analysis.axes)]]


REWRITE_RULES = (carry, factor, tensorize, defer, inline, split_residues)
LOOP_RULES = (rfactor, locate, share, bind, tile)
