"""A causal language model of `transformers`, as a decoder whose cache is among its inputs and outputs."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from autosched.frontend import torch as pytorch
from autosched.frontend.errors import ModelError
from autosched.frontend.onnx.file import Model
from autosched.frontend.onnx.state import MASK, PAST, PRESENT, TOKENS
from autosched.runtime.device_arrays import on_host

_BY_TOKEN = (TOKENS, MASK, "position_ids")
_BATCH, _NEW, _HELD = 2, 3, 5  # The exporter would take a size of 0 or 1 for fixed, and equal ones for one.


def is_causal(module: Any) -> bool:
    return hasattr(module, "can_generate") and module.can_generate() and not module.config.is_encoder_decoder


def export(module: Any, example_inputs: Any) -> Model:
    """`example_inputs` only say which inputs it has, and give settings such as `logits_to_keep`."""
    import torch
    from transformers import DynamicCache

    name, parameters = type(module).__name__, inspect.signature(module.forward).parameters
    if example_inputs is None:
        example_inputs = dict.fromkeys(each for each in _BY_TOKEN if each in parameters)
    if not isinstance(example_inputs, Mapping):  # The order of `forward` says what they are.
        example_inputs = dict(zip(parameters, example_inputs if isinstance(example_inputs, tuple | list) else [None]))
    given = {TOKENS: None, **example_inputs}
    if unknown := [key for key in given if key not in parameters]:
        raise ModelError(f"{name} has no argument {unknown[0]!r}. It takes {', '.join(list(parameters)[:-1])}.")
    keyword = "cache" if "cache" in parameters else "past_key_values"
    inputs = [each for each in _BY_TOKEN if each in given]
    settings = {key: x for key, x in given.items() if key not in (*_BY_TOKEN, "cache", "past_key_values", "use_cache")}
    if others := [key for key, x in settings.items() if isinstance(x, torch.Tensor | np.ndarray)]:
        raise ModelError(f"With state, {name} takes {', '.join(_BY_TOKEN)} and its cache, but not {others[0]!r}.")

    class Decoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, fed: list[Any], past: list[Any]) -> tuple[Any, ...]:
            cache = DynamicCache()
            for n in range(len(past) // 2):
                cache.update(past[2 * n], past[2 * n + 1], n)
            result = self.model(**dict(zip(inputs, fed)), **{keyword: cache}, use_cache=True, **settings)
            return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    def examples(held: int, new: int) -> list[Any]:
        return [torch.ones(_BATCH, new + held * (each == MASK), dtype=torch.int64) for each in inputs]

    # It is traced in float32, with weights that take no memory. So nothing is rounded, and its own stay as they are.
    blanks = {id(x): torch.nn.Parameter(torch.zeros(()).expand(x.shape), False) for x in module.parameters()}
    decoder = Decoder(copy.deepcopy(module, blanks)).eval()
    decoder.model.config._experts_implementation = "batched_mm"  # The others have no form in ONNX.
    unlike = f"{name} does not run with a key and a value for each token. Export it with its state yourself."
    try:
        with torch.no_grad():
            past = [each.contiguous() for each in decoder(examples(0, _HELD), [])[1:]]
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(f"{unlike} It says: {error}") from error
    if not past or any(each.ndim != 4 or each.shape[2] != _HELD for each in past):
        raise ModelError(unlike)
    parts = [f"{n // 2}.{('key', 'value')[n % 2]}" for n in range(len(past))]
    opened = torch.export.Dim.DYNAMIC
    with pytorch.exporting(name, decoder):
        program = torch.onnx.export(
            decoder,
            (examples(_HELD, _NEW), past),
            dynamic_shapes=([{0: opened, 1: opened}] * len(inputs), [{0: opened, 2: opened}] * len(past)),
            input_names=[*inputs, *(PAST + each for each in parts)],
            output_names=["logits", *(PRESENT + each for each in parts)],
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    weights = {
        f"model.{key}": on_host(key, x.cpu().contiguous()) for key, x in module.named_parameters(remove_duplicate=False)
    }
    for key in weights:
        program.model.graph.initializers.pop(key, None)
    _name_dimensions(proto := program.model_proto)
    return Model(proto, name, held=weights)


def _name_dimensions(proto: onnx.ModelProto) -> None:
    for info in proto.graph.input:
        dims = info.type.tensor_type.shape.dim
        dims[0].dim_param = "batch_size"
        if info.name.startswith(PAST):
            dims[2].dim_param = "past_sequence_length"
        else:
            dims[1].dim_param = "total_sequence_length" if info.name == MASK else "sequence_length"
