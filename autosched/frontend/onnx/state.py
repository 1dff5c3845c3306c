"""`state=`: which outputs feed which inputs of the next run."""

from collections.abc import Mapping, Sequence

from autosched.frontend.errors import ModelError, shown
from autosched.frontend.onnx.file import Model
from autosched.graph.ir import Graph
from autosched.graph.view import Shape
from autosched.runtime.network.image import Feedback
from autosched.te.dim import is_fixed, symbols_of

State = Mapping[str, str] | str | None
PAST, PRESENT = "past_key_values.", "present."
TOKENS, MASK = "input_ids", "attention_mask"
_MOST_LISTED = 8


def pairs_of(model: Model, inputs: Sequence[str], state: State) -> dict[str, str]:
    outputs = [info.name for info in model.proto.graph.output]
    if isinstance(state, str) and state == "auto":
        named = {name: PRESENT + name.removeprefix(PAST) for name in inputs if name.startswith(PAST)}
        if not (pairs := {past: present for past, present in named.items() if present in outputs}):
            raise ModelError(
                f'state="auto" pairs {PAST}* with {PRESENT}*, but {model.name} takes {_listed(inputs)} and gives '
                f'{_listed(outputs)}. Name the pairs, as in state={{"input": "output"}}.'
            )
        return pairs
    if not isinstance(state, Mapping | None):
        raise ModelError(f'state must be "auto", or map inputs to the outputs that feed them; not {state!r:.80}.')
    pairs = dict(state or {})
    for side, names, known in (("input", list(pairs), inputs), ("output", list(pairs.values()), outputs)):
        for name in names:
            if name not in known:
                raise ModelError(f"state names {name!r:.80}, which is no {side} of {model.name}: {_listed(known)}.")
            if names.count(name) > 1:
                raise ModelError(f"state names the output {shown(name)} twice. It can feed one input.")
    return pairs


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*map(shown, names[:_MOST_LISTED]), *["…"] * (len(names) > _MOST_LISTED)]) or "nothing"


def with_whole_mask(shapes: dict[str, Shape], pairs: Mapping[str, str]) -> dict[str, Shape]:
    """A decoder's mask covers its past and its new tokens. Exporters say so only in the name of its length."""
    past = next((shapes[name] for name in pairs if name.startswith(PAST)), ())
    tokens, mask = shapes.get(TOKENS, ()), shapes.get(MASK, ())
    others = symbols_of(size for name, shape in shapes.items() if name != MASK for size in shape)
    if len(tokens) != 2 or len(mask) != 2 or len(past) < 2 or is_fixed(mask[1]) or is_fixed(past[-2]):
        return shapes
    return shapes if set(symbols_of(mask[1:])) & set(others) else shapes | {MASK: (mask[0], past[-2] + tokens[1])}


def feedback(model: Model, graph: Graph, pairs: Mapping[str, str]) -> tuple[Feedback, ...]:
    if pairs and graph.roles:
        raise ModelError(f"{model.name} takes or gives sequences or optionals, so it cannot have state.")
    inputs, outputs = [node.op.name for node in graph.inputs], [name for name, _ in graph.outputs]
    found = sorted(Feedback(inputs.index(past), outputs.index(present)) for past, present in pairs.items())
    for each in found:
        past, (name, present) = graph.inputs[each.input], graph.outputs[each.output]
        differ = any(is_fixed(a, b) and a != b for a, b in zip(past.shape, present.shape))
        if differ or (past.dtype, len(past.shape)) != (present.dtype, present.rank):
            raise ModelError(
                f"The output {shown(name)} of {model.name} is {present.dtype}{list(present.shape)}, so it cannot feed "
                f"the input {shown(past.op.name)}, which is {past.dtype}{list(past.shape)}."
            )
    return tuple(found)
