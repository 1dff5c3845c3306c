"""The sketch rules. Each gives the alternatives for one stage, the likeliest first, from its structure alone.

A new rule goes into one of the two lists at the end of this file, whose order matters: a rule that adds stages must
come before `vectorize`, since from there on each stage gets its loops. One that does not apply gives `[_SKIP]`.
"""

import math

from autosched.backends.cpu.estimate.cycles import streamed_bytes
from autosched.backends.cpu.estimate.operands import SET_SPAN
from autosched.backends.cpu.estimate.work import cost_per_point
from autosched.backends.cpu.vector_axis import lanes_for, packable, vector_axes
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import can_attach, level_axes
from autosched.schedule.residues import SplitAxis
from autosched.schedule.rewrites import CacheRead, CacheWrite, Defer, Inline, RFactor, can_inline
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, Parallel, Prefetch, Reorder, SplitBorders, Tile, Vectorize
from autosched.schedule.tensorize import Tensorize, operands_for, summed_axes
from autosched.target import Hardware
from autosched.target.dots import Dot, dots_of
from autosched.te import ir
from autosched.te.affine import linear, within

Alternatives = list[list[Step]]
_SKIP: list[Step] = []  # the alternative of no steps
_LEAST_SHARED_WORK = 1 << 15  # below this, a second thread costs more than it takes over
_LEAST_HIDING_TERMS = 16  # a shorter reduction is over before a prefetch has arrived
_LEAST_DEFERRED_BYTES = 1 << 16
_LEAST_BLOCKED_TERMS = 512  # the operands of a shorter reduction's tile stay in the first cache


def tensorize(state: State, name: str, hardware: Hardware) -> Alternatives:
    """A sum of products of narrow values gets the dot instruction and the axis that take the least time.

    One that makes blocks of sums is tried where both operands are reused.
    """
    stage, options = state.stage(name), list[tuple[tuple[float, int], Dot, ir.Axis]]()
    for axis in reversed(summed_axes(stage)):
        for dot in dots_of(hardware):
            if operands := operands_for(state.definition, stage, dot):
                slots = dot.slots * -(-axis.hint // dot.terms) / axis.hint
                options.append(((slots, sum(bool(each.shift) for each in operands)), dot, axis))
    if not options:
        return [_SKIP]
    analysis, ranked = state.analysis(name), [option[1:] for option in sorted(options, key=lambda each: each[0])]
    dot, axis = plain = next(option for option in ranked if option[0].rows == 1)
    in_blocks = all(analysis.reuse(access) > 1 for access in analysis.reads if access.buffer.size > 1)
    steps: Alternatives = [[Tensorize(name, x.name, y.name)] for y, x in dict.fromkeys([*ranked[:in_blocks], plain])]
    return steps if analysis.has_reuse and axis.hint >= 2 * dot.terms else [*steps, _SKIP]  # A copy may not pay.


def defer(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Narrow weights stay narrow in memory: the element-wise stages that would widen them run in every call."""
    definition = state.definition

    def widening(name: str, itemsize: int) -> list[str] | None:
        """The constant stages from an argument that is narrower than `itemsize` to this one, by the largest reads."""
        path = []
        while name in definition.positions:
            if isinstance((stage := definition.stages[definition.positions[name]]).body, ir.Reduce):
                return None
            path.append(name)
            name = max(stage.reads, key=lambda each: definition.by_name[each].size)
        return path if definition.by_name[name].itemsize < itemsize else None

    reads = [definition.by_name[each] for each in state.stage(name).reads if each in definition.constant_names]
    paths = [widening(each.name, each.itemsize) for each in reads if each.nbytes >= _LEAST_DEFERRED_BYTES]
    stages = {each for path in paths for each in path or ()}
    return [[Defer(each) for each in sorted(stages, key=definition.positions.__getitem__, reverse=True)]]


def inline(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Ansor's inline, constant-tensor and fusion rules: compute a stage where it is read, unless that repeats work."""
    if not can_inline(state, name):
        return [_SKIP]
    analysis, consumers = state.analysis(name), [state.analysis(stage.name) for stage in state.consumers(name)]
    reads = [(each, load) for each in consumers for load in ir.loads(each.stage.body) if load.buffer == name]
    repeats = sum(_evaluations(each, load) for each, load in reads) / analysis.stage.size
    inlined: list[Step] = [Inline(name)]
    if analysis.reduction is not None:
        consumer, load = reads[0]
        plain = not any(isinstance(node, ir.Reduce) for node in ir.walk(consumer.stage.body))
        inside = all(map(within, load.indices, analysis.buffer.shape))
        once = len(reads) == 1 and consumer.stage.size <= analysis.stage.size
        if not (plain and inside and once):
            return [_SKIP]
        # Partial sums cannot wait in an output of another type, so a long reduction may keep a buffer of its own.
        long = analysis.has_reuse and analysis.reduction.size >= _LEAST_BLOCKED_TERMS
        return [inlined, _SKIP] if long and consumer.buffer.dtype != analysis.reduction.dtype else [inlined]
    cost = cost_per_point(analysis)
    rearranges = all(linear(index).is_affine for load in ir.loads(analysis.stage.body) for index in load.indices)
    pads = any(access.guarded for access in analysis.reads)
    looped = any(each.reduction for each in consumers)
    if repeats <= 1 or (cost == 0 and rearranges and not (pads and looped)):
        return [inlined]
    if any(isinstance(node, ir.Reduce) for node in ir.walk(analysis.stage.body)):
        return [inlined if repeats <= 2 else _SKIP]
    if cost * (repeats - 1) <= 4:
        return [inlined, _SKIP] if rearranges else [_SKIP, inlined]
    return [_SKIP, inlined] if repeats <= 3 else [_SKIP]


def _evaluations(consumer: StageAnalysis, load: ir.Load) -> float:
    """How often a load is made. Points of a register tile that read the same element share it."""
    looped = consumer.reduction is not None and load in ir.loads(consumer.reduction)
    affine = {atom for index in load.indices for atom, _ in linear(index).terms}
    remainders = {axis for atom in affine if isinstance(atom, ir.Op) and atom.kind == "mod" for axis in atom.free}
    count = float(math.prod(axis.hint for axis in load.free - set(consumer.axes)))
    for axis, granule in zip(consumer.axes if looped else consumer.stage.axes, consumer.granules, strict=False):
        count *= axis.hint if axis in affine | remainders else -(-axis.hint // granule)
    return count


def split_residues(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Where a remainder picks among a reduction's constants, outputs with equal remainders share them."""
    analysis = state.analysis(name)
    divisors: dict[ir.Axis, int] = {}
    for access in analysis.reads if not state.consumers(name) else ():
        for node in ir.walk(access.loads[0]) if access.in_loop and access.buffer.role == "constant" else ():
            match node:
                case ir.Op(kind="mod", args=(a, ir.Const(value=int(k)))) if k > 1:
                    divisors |= {axis: k for axis in analysis.stage.axes if axis in a.free and axis.extent % k == 0}
    return [[SplitAxis(name, axis.name, k) for axis, k in divisors.items()]]


def rfactor(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Much reduction and too few outputs to share out: part of the reduction becomes a spatial axis."""
    analysis = state.analysis(name)
    reduce, parts = analysis.reduction, 4 * hardware.num_cores
    if reduce is None or len(reduce.sources) > 1 or hardware.num_cores == 1:
        return [_SKIP]
    axis = max(reduce.axes, key=lambda axis: min(axis.hint, 4 * parts))
    few_outputs = analysis.stage.size < parts * lanes_for(analysis, hardware)
    if not (few_outputs and reduce.size * analysis.stage.size >= _LEAST_SHARED_WORK and axis.hint >= 2 * parts):
        return [_SKIP]
    return [[RFactor(name, axis.name, parts)], _SKIP]


def cache_write(state: State, name: str, hardware: Hardware) -> Alternatives:
    """With reuse and no consumer to fuse with, partial sums may wait in a small buffer rather than in the output.

    That pays only where the output's rows share cache sets, or its vectors are scattered.
    """
    analysis = state.analysis(name)
    if not (analysis.reduction is analysis.stage.body and analysis.buffer.role == "output" and analysis.has_reuse):
        return [_SKIP]
    crowded = any(stride and stride * analysis.buffer.itemsize % SET_SPAN == 0 for stride in analysis.write.strides)
    scattered = any(analysis.write.strides[n] not in (0, 1) for n in vector_axes(analysis, hardware, may_pack=True)[:1])
    return [_SKIP, [CacheWrite(name)]] if crowded or scattered else [_SKIP]


def cache_read(state: State, name: str, hardware: Hardware) -> Alternatives:
    """An operand that is read again and again may be copied first, so that its vectors and rows are contiguous."""
    analysis = state.analysis(name)
    ranked = vector_axes(analysis, hardware, may_pack=True)
    if not ranked:
        return [_SKIP]
    needed: list[Step] = []
    optional: list[Step] = []
    for access in filter(lambda access: packable(analysis, access), analysis.reads):
        used = access.slope[:, ranked[0]].nonzero()[0]
        step = CacheRead(name, access.buffer.name, int(used[0]) if len(used) else len(access.shape) - 1)
        if access.strides[ranked[0]] not in (0, 1):
            needed.append(step)
        elif access.buffer.role == "input" and (len(used) or not access.guarded):
            optional.insert(0 if len(used) else len(optional), step)
    return [needed + optional[:count] for count in range(len(optional) + 1)] + [_SKIP] * bool(needed)


def vectorize(state: State, name: str, hardware: Hardware) -> Alternatives:
    analysis = state.analysis(name)
    axes = [analysis.axes[n] for n in vector_axes(analysis, hardware)]
    return [[Vectorize(name, axis.name, lanes_for(analysis, hardware, axis))] for axis in axes] or [_SKIP]


def locate(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Compute a stage inside a consumer, beside its consumers in their parent, or whole and on its own."""
    consumers = [stage.name for stage in state.consumers(name)]
    candidates = [*(state.plan(each).parent for each in consumers), *consumers]
    parents = [parent for parent in dict.fromkeys(candidates) if parent is not None and can_attach(state, name, parent)]
    attached: Alternatives = [[Attach(name, parent, (0, 0))] for parent in parents if state.analysis(parent).axes]
    # A bare copy of a stage that is not inside it would be pointless.
    copied = any(name == CacheWrite(each).added for each in consumers)
    return attached if copied and attached else [*attached, _SKIP]


def tile(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Ansor's multi-level tiling, S S R S R S, with holes for all that is searched."""
    analysis = state.analysis(name)
    steps: list[Step] = [
        Tile(name, axis.name, (0,) * (3 if n < analysis.spatial else 2)) for n, axis in enumerate(analysis.axes)
    ]
    sizes = [len(level_axes(analysis, level)) for level in state.levels]
    steps += [Reorder(name, level, (0,) * size) for level, size in enumerate(sizes) if size > 1]
    if state.plan(name).parent is None and analysis.spatial:
        steps.append(Parallel(name, (0,)))
    if any(access.guarded for access in analysis.reads):
        steps.append(SplitBorders(name, (0,)))
    weights = any(each.packed and each.in_loop and each.buffer.nbytes > hardware.l1_bytes for each in analysis.reads)
    hides = analysis.reduction and analysis.reduction.size >= _LEAST_HIDING_TERMS
    results = hides and analysis.buffer.nbytes > hardware.l1_bytes
    if weights or results or (state.plan(name).parent and streamed_bytes(analysis, hardware)):
        steps.append(Prefetch(name, (0,)))
    return [steps]


REWRITE_RULES = (tensorize, defer, inline, split_residues)
LOOP_RULES = (rfactor, cache_write, cache_read, vectorize, locate, tile)
