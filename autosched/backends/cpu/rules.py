"""The sketch rules for CPUs. Each gives the alternatives for one stage, the likeliest first.

A new rule goes into one of the two lists at the end of this file, whose order matters: a rule that adds stages must
come before `vectorize`, since from there on each stage gets its loops. One that does not apply gives `[SKIP]`.
"""

from autosched.backends.cpu.estimate.cycles import streamed_bytes
from autosched.backends.cpu.estimate.operands import SET_SPAN
from autosched.backends.cpu.vector_axis import lanes_for, packable, vector_axes, with_fastest_axis
from autosched.backends.rewrite_rules import SKIP, Alternatives, carry, defer, factor, inline, split_residues, tensorize
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.masks import SkipMasked, masked_softmax
from autosched.schedule.nest import can_attach, level_axes
from autosched.schedule.rewrites import CacheRead, CacheWrite, RFactor
from autosched.schedule.state import State, Step
from autosched.schedule.steps import Attach, Parallel, Prefetch, Reorder, SplitBorders, Tile, Vectorize
from autosched.target import Hardware

_LEAST_SHARED_WORK = 1 << 15  # below this, a second thread costs more than it takes over
_LEAST_MASKED_ROW, _LEAST_MASKED_SCORES = 96, 1 << 16
_LEAST_HIDING_TERMS = 16  # a shorter reduction is over before a prefetch has arrived


def skip_masked(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Made-up masks hide nothing, so no trial could show the gain. It is taken wherever looking costs little."""
    if not (found := masked_softmax(state.definition, state.stage(name))):
        return [SKIP]
    is_shared = found.mask.free < set(found.scores.axes) or len(found.scores.axes) <= 2
    is_large = found.axis.hint >= _LEAST_MASKED_ROW and found.scores.size >= _LEAST_MASKED_SCORES
    return [[SkipMasked(name)] if is_shared and is_large else SKIP]


def rfactor(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Much reduction and too few outputs to share out: part of the reduction becomes a spatial axis."""
    analysis = state.analysis(name)
    reduce, parts = analysis.reduction, 4 * hardware.num_cores
    if reduce is None or analysis.sweep or len(reduce.sources) > 1 or hardware.num_cores == 1:
        return [SKIP]
    axis = max(reduce.axes, key=lambda axis: min(axis.hint, 4 * parts))
    few_outputs = analysis.stage.size < parts * lanes_for(analysis, hardware)
    if not (few_outputs and reduce.size * analysis.stage.size >= _LEAST_SHARED_WORK and axis.hint >= 2 * parts):
        return [SKIP]
    return [[RFactor(name, axis.name, parts)], SKIP]


def cache_write(state: State, name: str, hardware: Hardware) -> Alternatives:
    """With reuse and no consumer to fuse with, partial sums may wait in a small buffer rather than in the output.

    That pays only where the output's rows share cache sets, or its vectors are scattered.
    """
    analysis = state.analysis(name)
    if not (analysis.reduction is state.stage(name).body and analysis.buffer.role == "output" and analysis.has_reuse):
        return [SKIP]
    crowded = any(stride and stride * analysis.buffer.itemsize % SET_SPAN == 0 for stride in analysis.write.strides)
    scattered = any(analysis.write.strides[n] not in (0, 1) for n in vector_axes(analysis, hardware, may_pack=True)[:1])
    return [SKIP, [CacheWrite(name)]] if crowded or scattered else [SKIP]


def cache_read(state: State, name: str, hardware: Hardware) -> Alternatives:
    """An operand that is read again and again may be copied first, with its vectors, or else its terms, in a row."""
    analysis = state.analysis(name)
    ranked = vector_axes(analysis, hardware, may_pack=True)
    if not ranked or analysis.sweep:
        return [SKIP]
    needed: list[Step] = []
    optional: list[Step] = []
    for access in filter(lambda access: packable(analysis, access), analysis.reads):
        used = access.slope[:, ranked[0]].nonzero()[0]
        summed = access.slope[:, analysis.spatial :].nonzero()[0]
        step = CacheRead(name, access.buffer.name, int([*used, *summed[::-1], len(access.shape) - 1][0]))
        if access.strides[ranked[0]] not in (0, 1):
            needed.append(step)
        elif access.buffer.role == "input" and (len(used) or not access.guarded):
            optional.insert(0 if len(used) else len(optional), step)
    return [needed + optional[:count] for count in range(len(optional) + 1)] + [SKIP] * bool(needed)


def vectorize(state: State, name: str, hardware: Hardware) -> Alternatives:
    analysis = state.analysis(name)
    ranked = with_fastest_axis(analysis, hardware, vector_axes(analysis, hardware))
    return [vectorized(analysis, hardware, analysis.axes[n].name) for n in ranked] or [SKIP]


def vectorized(analysis: StageAnalysis, hardware: Hardware, axis: str) -> list[Step]:
    return [Vectorize(analysis.name, axis, lanes_for(analysis, hardware, analysis.axes[analysis.position(axis)]))]


def locate(state: State, name: str, hardware: Hardware) -> Alternatives:
    """Compute a stage inside a consumer, beside its consumers in their parent, or whole and on its own."""
    consumers = [stage.name for stage in state.consumers(name)]
    candidates = [*(state.plan(each).parent for each in consumers), *consumers]
    parents = [parent for parent in dict.fromkeys(candidates) if parent is not None and can_attach(state, name, parent)]
    attached: Alternatives = [[Attach(name, parent, (0, 0))] for parent in parents if state.analysis(parent).axes]
    # A bare copy of a stage that is not inside it would be pointless.
    copied = any(name == CacheWrite(each).added for each in consumers)
    return attached if copied and attached else [*attached, SKIP]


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
    if analysis.sweep:
        return [steps]
    if any(access.guarded for access in analysis.reads):
        steps.append(SplitBorders(name, (0,)))
    weights = any(each.packed and each.in_loop and each.buffer.nbytes > hardware.l1_bytes for each in analysis.reads)
    hides = analysis.reduction and analysis.reduction.size >= _LEAST_HIDING_TERMS
    results = hides and analysis.buffer.nbytes > hardware.l1_bytes
    if weights or results or (state.plan(name).parent and streamed_bytes(analysis, hardware)):
        steps.append(Prefetch(name, (0,)))
    return [steps]


REWRITE_RULES = (carry, factor, tensorize, skip_masked, defer, inline, split_residues)
LOOP_RULES = (rfactor, cache_write, cache_read, vectorize, locate, tile)
