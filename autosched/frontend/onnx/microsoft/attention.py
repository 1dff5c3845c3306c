"""Attention in its three forms, and rotary embeddings. Heads are [batch, head, position, width] throughout."""

import math

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.microsoft.signatures import converts_floats, plus
from autosched.frontend.onnx.registry import REQUIRED, Site
from autosched.frontend.onnx.shape_arithmetic import known_sizes
from autosched.graph.conditions import require_equal
from autosched.graph.ir import Edge, Input, constant
from autosched.graph.ops.base import Map, add, div, exp, mul, sub
from autosched.graph.ops.elementwise import absolute, both, cast, cast_to, less, less_equal, maximum, minimum, where
from autosched.graph.ops.movement import concat, gather, take
from autosched.graph.ops.products import einsum, matmul
from autosched.graph.ops.reductions import reduce, softmax
from autosched.graph.ops.sizes import iota, scalar, sizes
from autosched.te import dim, tanh
from autosched.te.dim import Size
from autosched.te.dtype import INT64

_capped = Map("cap", lambda x, cap: tanh(x / cap) * cap, smooth=True)


def _heads(x: Edge, count: int) -> Edge:
    batch, length, width = x.shape
    return x.reshape([batch, length, count, width // count]).transpose([0, 2, 1, 3])


def _side_by_side(x: Edge) -> Edge:
    batch, count, length, width = x.shape
    return x.transpose([0, 2, 1, 3]).reshape([batch, length, count * width])


def _rows(length: Size, start: Size = 0) -> Edge:
    return iota(length, start).reshape([length, 1])


def _scores(site: Site, query: Edge, key: Edge) -> Edge:
    """Several heads of queries may share one of keys."""
    batch, count, length, width = query.shape
    grouped = query.reshape([batch, key.shape[1], count // key.shape[1], length, width])
    scores = einsum([(grouped, "bkgid"), (key, "bkjd")], "bkgij").reshape([batch, count, length, key.shape[2]])
    return mul(scores, site.attributes["scale"] or 1 / math.sqrt(int(width)))


def _mixed(shares: Edge, value: Edge) -> Edge:
    batch, count, length, total = shares.shape
    grouped = shares.reshape([batch, value.shape[1], count // value.shape[1], length, total])
    mixed = einsum([(grouped, "bkgij"), (value, "bkjd")], "bkgid")
    return _side_by_side(mixed.reshape([batch, count, length, value.shape[3]]))


def _attended(site: Site, query: Edge, key: Edge, value: Edge, mask: Edge | None, bias: Edge | None) -> Edge:
    """A mask holds each sample's end; or their ends and then their starts; or 0 for each key that is padding."""
    scores = plus(_scores(site, query, key), bias)
    batch, _, length, total = scores.shape
    if mask and mask.rank == 1:
        ends, keys = cast(mask.slice(0, 0, batch), INT64).reshape([batch, 1, 1, 1]), iota(total)
        kept = less(keys, ends)
        if mask.size == 2 * batch:
            kept = both(kept, less_equal(cast(mask.slice(0, batch, batch), INT64).reshape(ends.shape), keys))
        else:
            require_equal(mask.size, batch, "a mask of one dimension has one or two numbers for each sample")
    elif mask and mask.rank > 3:
        raise Unsupported("its mask has four dimensions")
    elif mask:
        kept = less(0, mask.reshape([mask.shape[0], 1, *[1] * (3 - mask.rank), *mask.shape[1:]]))
    if mask:
        scores = add(scores, where(kept, constant(0, scores.dtype), site.attributes["mask_filter_value"]))
    if site.attributes["unidirectional"]:
        scores = where(less_equal(iota(total), _rows(length, total - length)), scores, -math.inf)
    return _mixed(softmax(scores, [3]), value)


_MASKED = {"num_heads": REQUIRED, "scale": 0, "unidirectional": 0, "mask_filter_value": -10000.0}


@converts_floats(
    "Attention", "input weights bias mask_index:int past attention_bias past_sequence_length:int", "",
    "do_rotary past_present_share_buffer", **_MASKED,
)  # fmt: skip
def attention(site: Site) -> list[Edge]:
    return projected_attention(site, plus(matmul(site[0], site[1]), site.optional(2)), *map(site.optional, (3, 4, 5)))


def projected_attention(
    site: Site, packed: Edge, mask: Edge | None, past: Edge | None, bias: Edge | None
) -> list[Edge]:
    widths = site.attributes.get("qkv_hidden_sizes") or [packed.shape[2] // 3] * 3
    require_equal(sum(widths), packed.shape[2], "its weights do not make up queries, keys and values")
    query, key, value = (
        _heads(packed.slice(2, sum(widths[:n]), width), site.attributes["num_heads"]) for n, width in enumerate(widths)
    )
    if past:
        key, value = (concat([past.slice(0, n, 1).reshape(past.shape[1:]), x], 2) for n, x in enumerate((key, value)))
    present = [concat([x.reshape([1, *x.shape]) for x in (key, value)], 0)] if any(site.outputs[1:]) else []
    return [_attended(site, query, key, value, mask, bias), *present]


@converts_floats(
    "MultiHeadAttention",
    "query key value bias key_padding_mask:int attention_bias past_key past_value past_sequence_length:int "
    "cache_indirection:int",
    "", "past_sequence_length cache_indirection", **_MASKED,
)  # fmt: skip
def multi_head_attention(site: Site) -> list[Edge]:
    count, parts = site.attributes["num_heads"], list[Edge]()
    for x in filter(None, site.inputs[:3]):
        if x.rank == 5:  # [batch, position, head, which, width]
            each = (x.slice(3, n, 1).reshape([*x.shape[:2], x.shape[2] * x.shape[4]]) for n in range(int(x.shape[3])))
        parts += each if x.rank == 5 else [x]
    start: Size = 0
    for n, x in enumerate(parts):  # Keys and values that come as heads have their bias already.
        width = x.shape[2] if x.rank == 3 else x.shape[1] * x.shape[3]
        bias = site[3].slice(0, start, width) if site.optional(3) else None
        parts[n], start = _heads(plus(x, bias), count) if x.rank == 3 else x, start + width
    query, key, value = parts
    if site.optional(6):
        key, value = concat([site[6], key], 2), concat([site[7], value], 2)
    return [_attended(site, query, key, value, site.optional(4), site.optional(5)), key, value]


def _rotated(x: Edge, positions: Edge, cosines: Edge, sines: Edge, interleaved: bool) -> Edge:
    """`positions` are [batch, position]. The tables' width says how many pairs of each head turn."""
    pairs, rest = int(cosines.shape[1]), x.shape[3] - 2 * cosines.shape[1]
    cos, sin = (take(each, positions, 0) for each in (cosines, sines))
    cos, sin = (each.reshape([each.shape[0], 1, each.shape[1], pairs]) for each in (cos, sin))
    a, b = (x.slice(3, n, pairs, 2) if interleaved else x.slice(3, n * pairs, pairs) for n in (0, 1))
    halves = [sub(mul(a, cos), mul(b, sin)), add(mul(b, cos), mul(a, sin))]
    if interleaved:
        halves = [concat([each.reshape([*a.shape, 1]) for each in halves], 4).reshape([*a.shape[:3], 2 * pairs])]
    return concat([*halves, x.slice(3, 2 * pairs, rest)], 3)


@converts_floats(
    "RotaryEmbedding", "input position_ids:int cos_cache sin_cache", "", "is_packed_batching",
    interleaved=0, num_heads=0, rotary_embedding_dim=0,
)  # fmt: skip
def rotary_embedding(site: Site) -> Edge:
    x, positions, (cos, sin) = site[0], cast(site[1], INT64), site.all[2:]
    if turned := site.attributes["rotary_embedding_dim"]:
        cos, sin = cos.slice(1, 0, turned // 2), sin.slice(1, 0, turned // 2)
    heads = x if x.rank == 4 else _heads(x, site.attributes["num_heads"] or int(x.shape[2] // (2 * cos.shape[1])))
    if positions.rank < 2:  # that of the first
        positions = add(positions.reshape([1, 1]), iota(heads.shape[2]))
    result = _rotated(heads, positions, cos, sin, site.attributes["interleaved"])
    return result if x.rank == 4 else _side_by_side(result)


def _is_state(past: Edge) -> bool:
    node = past.source.operands[0].source if past.source.op == cast_to(past.dtype) else past.source
    return isinstance(node.op, Input) and node.op.is_state


def _cached(past: Edge | None, new: Edge, starts: Edge, total: Size) -> Edge:
    """Each sample's past up to its start, then its new positions, and then zeros."""
    batch, count, length, width = new.shape
    if past is None or past.size == 0:
        return new
    places, both_parts = _rows(total), concat([past, new], 2)
    sources = where(less(places, starts), places, add(sub(places, starts), past.shape[2]))
    sources = minimum(sources, past.shape[2] + length - 1)
    found = gather(both_parts, [0, 1, None, 3], [sources], [batch, count, total, width])
    return where(less(places, add(starts, length)), found, 0)


@converts_floats(
    "GroupQueryAttention",
    "query key value past_key past_value seqlens_k:int total_sequence_length:int cos_cache sin_cache position_ids:int "
    "attention_bias head_sink",
    "with a `total_sequence_length` that only a run knows, the cache must grow by the new positions. "
    "As state, it must be equally full in all samples", "qk_output",
    num_heads=REQUIRED, kv_num_heads=REQUIRED, scale=0, softcap=0, local_window_size=-1, do_rotary=0,
    rotary_interleaved=0, smooth_softmax=0,
)  # fmt: skip
def group_query_attention(site: Site) -> list[Edge]:
    settings, past = site.attributes, site.optional(3)
    counts = settings["num_heads"], settings["kv_num_heads"], settings["kv_num_heads"]
    if site.optional(1):
        query, key, value = (_heads(site[n], count) for n, count in enumerate(counts))
    else:
        packed = _heads(site[0], sum(counts))
        query, key, value = (packed.slice(1, sum(counts[:n]), count) for n, count in enumerate(counts))
    (batch, _, length, _), held = query.shape, past.shape[2] if past else 0
    known = site[6].array if site[6].is_known else known_sizes(site[6])
    total = held + length if known is None else dim.maximum(known.item(), held)
    # A first prompt starts at 0 however short a sample is. Later, each sample's new positions end at its length.
    ends = add(cast(site[5], INT64), 1).reshape([batch, 1, 1, 1])
    is_later = less(sizes([length]), cast(site[6], INT64).reshape([1]))
    starts = where(is_later, maximum(sub(ends, length), 0), 0)
    if appends := bool(past and total == held + length and _is_state(past)):
        starts = take(scalar(held).reshape([1]), absolute(sub(starts, held)), 0)  # Any other start is out of range.
    if settings["do_rotary"]:
        positions = site.optional(9) or add(starts.reshape([batch, 1]), iota(length))
        query, key = (_rotated(x, positions, site[7], site[8], settings["rotary_interleaved"]) for x in (query, key))
    key, value = (
        concat([site[n], new], 2) if appends else _cached(site.optional(n), new, starts, total)
        for n, new in ((3, key), (4, value))
    )
    scores, keys, own = _scores(site, query, key), iota(key.shape[2]), add(starts, _rows(length))
    scores = plus(_capped(scores, settings["softcap"]) if settings["softcap"] else scores, site.optional(10))
    seen = both(less_equal(keys, own), less(keys, ends))
    if (window := settings["local_window_size"]) > 0:
        seen = both(seen, less(sub(minimum(own, sub(ends, 1)), window), keys))
    scores = where(seen, scores, -math.inf)
    if not (site.optional(11) or settings["smooth_softmax"] == 1):
        return [_mixed(softmax(scores, [3]), value), key, value]
    sink = site[11].reshape([counts[0], 1, 1]) if site.optional(11) else constant(0, scores.dtype)
    powers = exp(sub(scores, top := maximum(reduce("max", scores, [3]), sink)))
    return [_mixed(div(powers, add(reduce("sum", powers, [3]), exp(sub(sink, top)))), value), key, value]
