"""The sketch rules that rewrite a definition, for any processor. A back end's own rules then give it loops.

Each gives the alternatives for one stage, the likeliest first, from its structure alone. One that does not apply gives
`[SKIP]`.
"""

import math

from autosched.backends.work import cost_per_point
from autosched.schedule.analysis import StageAnalysis, is_block_sum
from autosched.schedule.carry import Carry, Scan
from autosched.schedule.factor import Factor, share_of_work
from autosched.schedule.residues import SplitAxis
from autosched.schedule.rewrites import Defer, Inline, can_inline
from autosched.schedule.state import State, Step
from autosched.schedule.tensorize import Tensorize, operands_for, summed_axes
from autosched.target import Hardware
from autosched.target.dots import Dot, dots_of
from autosched.te import ir
from autosched.te.affine import linear, within
from autosched.te.running import running

Alternatives = list[list[Step]]
SKIP: list[Step] = []  # the alternative of no steps
_BLOCK, _SHORT_RUN = 8, 64
_OPEN_RUN = 1 << 24  # An open one is cut as if it were this long.
_FACTORED_SHARE, _SMALL_SHARE = 0.75, 0.2  # of the work: factoring is tried, and nothing else is
_LEAST_DEFERRED_BYTES = 1 << 16
_LEAST_BLOCKED_TERMS = 512  # the operands of a shorter reduction's tile stay in the first cache


def carry(state: State, name: str, hardware: Hardware) -> Alternatives:
    """A running reduction is made in one pass. Or, for vectors and threads, it is cut into blocks, and so is what they
    carry, until the square of that is linear work.
    """
    found = running(state.stage(name).body)
    if not found or found.axis.extent == 1:
        return [SKIP]
    scan: list[Step] = [Scan(name)]
    if (length := max(found.axis.hint, _OPEN_RUN * found.axis.is_open)) <= _SHORT_RUN:
        return [SKIP, scan]
    steps, left = [Carry(name, _BLOCK)], length // _BLOCK
    while left**2 > length:  # Fewer terms afford a larger block.
        steps.append(Carry(steps[-1].carried, 2 * steps[-1].block))
        left //= steps[-1].block
    return [[*steps], scan] if hardware.gpu else [scan, [*steps]]


def factor(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Factors leave the sums that they do not depend on, in the ways that leave the least work."""
    stage = state.stage(name)
    axes = stage.body.axes if isinstance(stage.body, ir.Reduce) else ()
    shares = {axis.name: share_of_work(state, stage, axis.name) for axis in reversed(axes)}
    ranked = [axis for axis in sorted(shares, key=shares.__getitem__) if shares[axis] <= _FACTORED_SHARE][:2]
    steps: Alternatives = [[Factor(name, axis)] for axis in ranked]
    return steps if ranked and shares[ranked[0]] <= _SMALL_SHARE else [*steps, SKIP]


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
        return [SKIP]
    analysis, ranked = state.analysis(name), [option[1:] for option in sorted(options, key=lambda each: each[0])]
    dot, axis = plain = next(option for option in ranked if option[0].rows == 1)
    in_blocks = all(analysis.reuse(access) > 1 for access in analysis.reads if access.buffer.size > 1)
    steps: Alternatives = [[Tensorize(name, x.name, y.name)] for y, x in dict.fromkeys([*ranked[:in_blocks], plain])]
    pays = (analysis.has_reuse or _is_block(state, name)) and axis.hint >= 2 * dot.terms  # for a copy
    return steps if pays else [*steps, SKIP]


def _is_block(state: State, name: str) -> bool:
    """Whether it is a short sum of integer products, each of which is in one term of its only reader's reduction."""
    stage, consumers = state.stage(name), state.consumers(name)
    sums = [node for node in ir.walk(stage.body) if isinstance(node, ir.Reduce)]
    if not (len(sums) == len(consumers) == 1 and is_block_sum(sums[0])):
        return False
    reader = state.analysis(consumers[0].name)
    reads = [load for load in ir.loads(reader.stage.body) if load.buffer == name]
    is_once = len(reads) == 1 and _evaluations(reader, reads[0]) <= stage.size
    return is_once and reader.reduction is not None and reads[0] in ir.loads(reader.reduction)


def defer(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Narrow weights stay narrow in memory: the element-wise stages that would widen them run in every call."""
    definition = state.definition

    def widening(name: str, itemsize: int) -> list[str] | None:
        """The constant stages from an argument that is narrower than `itemsize` to this one, by the largest reads."""
        path = []
        while name in definition.positions:
            if isinstance((stage := definition.stages[definition.positions[name]]).body, ir.Reduce | ir.Sweep):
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
        return [SKIP]
    analysis, consumers = state.analysis(name), [state.analysis(stage.name) for stage in state.consumers(name)]
    reads = [(each, load) for each in consumers for load in ir.loads(each.stage.body) if load.buffer == name]
    repeats = sum(_evaluations(each, load) for each, load in reads) / analysis.stage.size
    inlined: list[Step] = [Inline(name)]
    if _is_block(state, name):
        return [inlined]
    if analysis.reduction is not None:
        consumer, load = reads[0]
        plain = not any(isinstance(node, ir.Reduce) for node in ir.walk(consumer.stage.body))
        inside = all(map(within, load.indices, analysis.buffer.shape))
        once = len(reads) == 1 and consumer.stage.size <= analysis.stage.size
        if not (plain and inside and once):
            return [SKIP]
        # Partial sums cannot wait in an output of another type, so a long reduction may keep a buffer of its own.
        long = analysis.has_reuse and analysis.reduction.size >= _LEAST_BLOCKED_TERMS
        return [inlined, SKIP] if long and consumer.buffer.dtype != analysis.reduction.dtype else [inlined]
    cost = cost_per_point(analysis)
    rearranges = all(linear(index).is_affine for load in ir.loads(analysis.stage.body) for index in load.indices)
    pads = any(access.guarded for access in analysis.reads)
    looped = any(each.reduction for each in consumers)
    if repeats <= 1 or (cost == 0 and rearranges and not (pads and looped)):
        return [inlined]
    if any(isinstance(node, ir.Reduce) for node in ir.walk(analysis.stage.body)):
        return [inlined if repeats <= 2 else SKIP]
    if cost * (repeats - 1) <= 4:
        return [inlined, SKIP] if rearranges else [SKIP, inlined]
    return [SKIP, inlined] if repeats <= 3 else [SKIP]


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
    """Where a remainder picks among a reduction's constants, outputs with equal remainders share them.

    Where the half of an axis picks a table's row, that folds once both halves are in one register tile.
    """
    analysis = state.analysis(name)
    divisors: dict[ir.Axis, int] = {}
    for access in analysis.reads if not state.consumers(name) else ():
        for node in ir.walk(access.loads[0]) if access.in_loop and access.buffer.role == "constant" else ():
            match node:
                case ir.Op(kind="mod", args=(a, ir.Const(value=int(k)))) if k > 1:
                    divisors |= {axis: k for axis in analysis.stage.axes if axis in a.free and axis.extent % k == 0}
    for load in ir.loads(analysis.stage.body) if not state.consumers(name) else ():
        for node in ir.walk(load) if state.definition.by_name[load.buffer].role == "table" else ():
            match node:
                case ir.Op(kind="floordiv", args=(ir.Axis() as axis, ir.Const(value=int(k)))) if (
                    axis.extent == 2 * k > 2
                ):
                    divisors |= {axis: k} if axis in analysis.stage.axes else {}
    return [[SplitAxis(name, axis.name, k) for axis, k in divisors.items()]]
