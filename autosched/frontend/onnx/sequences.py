"""The operators on sequences and optionals."""

from collections.abc import Callable, Sequence

from autosched.frontend.onnx.loops import looped, stacked
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.frontend.onnx.shapes import pieces
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.frontend.onnx.values import Listed, Maybe, Packed, Value, empty_of, packed
from autosched.graph.conditions import require, require_equal
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops.control import Step, recorded, repeat, rows_of
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.movement import concat
from autosched.graph.ops.quantized import widened
from autosched.graph.ops.reductions import reduce, running
from autosched.graph.ops.selection import counted
from autosched.graph.ops.sizes import scalar
from autosched.graph.trace import current, extent
from autosched.te.dim import Size, ceil_div, clamped, is_fixed, is_positive, minimum
from autosched.te.dtype import FLOAT32, INT64, DType

_MOST_LISTED = 64


def _sequence(site: Site, position: int = 0) -> Listed | Packed:
    if not isinstance(value := site.values[position], Listed | Packed):
        raise ValueError(f"its input `{site.name_of(position)}` must be a sequence")
    return value


def _count(sequence: Listed | Packed) -> Size:
    return len(sequence.items) if isinstance(sequence, Listed) else sequence.count


def _position(site: Site, last: Size) -> Size:
    """From 0 to `last`, which is also the default."""
    if (given := site.size("position", None)) is None:
        return extent(last, reason="its sequence is empty")
    outside = "its position is outside the sequence"
    require(last - (position := given + _count(_sequence(site)) * is_positive(-given)), outside)
    return extent(position, 0, outside)


def _listed(items: Sequence[Edge]) -> Listed:
    if len({widened(each).dtype for each in items}) > 1:
        raise ValueError("the tensors of its sequence differ in type")
    return Listed(tuple(map(widened, items)), items[0].dtype)


@converts("SequenceEmpty")
def empty(site: Site) -> Listed:
    return Listed((), supported(dtype_of(site.attributes["dtype"])) if "dtype" in site.attributes else FLOAT32)


@converts("SequenceConstruct")
def construct(site: Site) -> Listed:
    return _listed(site.all)


@converts("SequenceLength", narrow=True)
def length(site: Site) -> Edge:
    return scalar(_count(_sequence(site)))


@converts("SequenceAt", narrow=True)
def at(site: Site) -> Edge:
    position = _position(site, _count(sequence := _sequence(site)) - 1)
    if isinstance(sequence, Listed) and isinstance(position, int):
        return sequence.items[position]
    return packed(sequence).at(scalar(position))


@converts("SequenceInsert", narrow=True)
def insert(site: Site) -> Value:
    position = _position(site, _count(sequence := _sequence(site)))
    if isinstance(sequence, Listed) and isinstance(position, int):
        return _listed([*sequence.items[:position], site[1], *sequence.items[position:]])
    return packed(sequence).inserted(position, site[1])


@converts("SequenceErase", narrow=True)
def erase(site: Site) -> Value:
    position = _position(site, _count(sequence := _sequence(site)) - 1)
    if isinstance(sequence, Listed) and isinstance(position, int):
        return Listed(sequence.items[:position] + sequence.items[position + 1 :], sequence.dtype)
    return packed(sequence).erased(position)


@converts("SplitToSequence")
def split(site: Site) -> Value:
    x, axis, given = site[0], site.axis(), site.optional(1)
    if given and given.rank:
        return _listed(pieces(x, axis, site.sizes("split"))) if is_fixed(given.size) else _split_by(x, axis, given)
    total, size = x.shape[axis], extent(site.size("split", 1) - 1, 0, "its pieces are empty") + 1

    def piece(n: Size) -> Edge:
        part = x.slice(axis, n * size, 1 if size == 1 else clamped(minimum(size, total - n * size)))
        return part if given or site.attributes["keepdims"] else part.reshape(x.shape[:axis] + x.shape[axis + 1 :])

    if isinstance(count := ceil_div(total, size), int) and count <= _MOST_LISTED:
        return Listed(tuple(map(piece, range(count))), x.dtype)
    return _collected(count, piece, x.dtype)


def _split_by(x: Edge, axis: int, lengths: Edge) -> Value:
    """Into any number of pieces. If one constant is the length of all, their shape stays known."""
    total, lengths = x.shape[axis], cast(lengths, INT64)
    misfit = f"the pieces do not make up {total}"
    if lengths.is_constant and lengths.compact.size == 1 and (length := lengths.compact.item()) >= 0:
        require_equal(lengths.size * length, total, misfit)
        return _collected(lengths.size, lambda n: x.slice(axis, n * length, length), x.dtype)
    require_equal(counted(reduce("sum", lengths, [0]), total, misfit), total, misfit)
    spans = rows_of(stacked([running("sum", lengths, 0, exclusive=True), lengths], 1))

    def piece(n: Size) -> Edge:
        start, length = (extent(each, 1, misfit) for each in current().read(spans(n)))
        require(total - start - length, misfit)
        return x.slice(axis, start, length)

    return _collected(lengths.size, piece, x.dtype)


def _collected(count: Size, item: Callable[[Size], Edge], dtype: DType) -> Value:
    return looped(count, [Listed((), dtype)], lambda n, states: (_appended(states, [item(n)]), [], 1))[0]


def _appended(sequences: Sequence[Value], items: Sequence[Value]) -> list[Value]:
    pairs = zip(sequences, items, strict=True)
    return [a.inserted(a.count, b) for a, b in pairs if isinstance(a, Packed) and isinstance(b, Edge)]


@converts("ConcatFromSequence", narrow=True)
def concatenate(site: Site) -> Edge:
    sequence, is_new = _sequence(site), site.attributes["new_axis"]
    require(_count(sequence) - 1, "its sequence is empty")
    first = sequence.items[0] if isinstance(sequence, Listed) else sequence.at(scalar(0))
    axis = normalized(site.attributes["axis"], rank := first.rank + is_new)
    if isinstance(sequence, Listed):
        return stacked(sequence.items, axis) if is_new else concat(sequence.items, axis)
    order = [axis, *(n for n in range(rank) if n != axis)]

    def turned(x: Edge) -> Edge:
        return x.reshape([1, *x.shape]) if is_new else x.transpose(order)

    others = turned(first).shape[1:]

    def step(n: Size, states: list[Edge]) -> Step:
        piece = turned(sequence.at(scalar(n)))
        for have, want in zip(piece.shape[1:], others):
            require_equal(have, want, "the tensors of its sequence differ in shape")
        return Step([concat([states[0], piece.reshape([piece.shape[0], *others])], 0)])

    [whole], _ = repeat(sequence.count, [filled(0, [0, *others], first.dtype)], step)
    return whole.transpose([order.index(n) for n in range(rank)])


@converts("SequenceMap", narrow=True)
def map_over(site: Site) -> list[Value]:
    count, body = _count(_sequence(site)), site.attributes["body"]
    operands = [packed(x) if isinstance(x, Listed) else x for x in site.values]
    for each in operands:
        if isinstance(each, Packed):
            require_equal(each.count, count, "its sequences differ in length")

    def results(n: Size) -> list[Value]:
        return list(body([x.at(scalar(n)) if isinstance(x, Packed) else x for x in operands]))

    _, samples = recorded(0, lambda: results(current().symbol(0).dim))  # only for their types
    empties = [Listed((), each.dtype) for each in samples if isinstance(each, Edge)]
    return looped(count, empties, lambda n, states: (_appended(states, results(n)), [], 1))


@converts("Optional", narrow=True)
def optional(site: Site) -> Maybe:
    match site.values:
        case [Edge() | Listed() | Packed() as value]:
            return Maybe(constant(True), value)
    return Maybe(constant(False), empty_of(site.attributes["type"]))  # type: ignore[arg-type]


@converts("OptionalHasElement", narrow=True)
def has_element(site: Site) -> Edge:
    value = next(iter(site.values), None)
    return value.present if isinstance(value, Maybe) else constant(value is not None)


@converts("OptionalGetElement", narrow=True)
def get_element(site: Site) -> Value:
    if not isinstance(value := site.values[0], Maybe):
        return value or site[0]
    require(site.truth(value.present) - 1, "its optional is empty")
    return value.value
