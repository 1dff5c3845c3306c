"""The operators that PyTorch's ONNX exporter must not see, because it would change their meaning without a word."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions

aten = torch.ops.aten

_BY_ADDRESS = ("as_strided", "set_", "resize")
_MISTRANSLATED = ("logcumsumexp", "erfc", "special_erfc")
_DECOMPOSED = get_decompositions([
    aten._native_batch_norm_legit, aten._native_batch_norm_legit_functional, aten.binary_cross_entropy_with_logits,
    aten.log_sigmoid_forward, aten.logaddexp, aten.logaddexp2,
])  # fmt: skip


def why_not_native(graph: Any) -> str | None:
    for node in graph.graph.nodes:
        name, value = getattr(node.target, "__name__", ""), node.meta.get("val")
        if isinstance(value, torch.Tensor) and (not value.is_cpu or value.layout != torch.strided):
            return "it has tensors that are sparse, or not on the CPU"
        if isinstance(value, torch.Tensor) and (value.is_complex() or (value.dtype == torch.float64 and value.ndim)):
            return f"it has tensors of {value.dtype}"
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and "attention" not in name:
            return f"{name} draws from PyTorch's random numbers. For inference, call eval() first"
        if name.startswith(_BY_ADDRESS):
            return f"{name} depends on where a tensor lies in memory"
        given = _named(node.target, node.args, node.kwargs) if hasattr(node.target, "_schema") else {}
        if name.startswith(_MISTRANSLATED) or given.get("divisor_override") or given.get("reduce") == "mean":
            return f"the ONNX exporter does not translate this {name} faithfully"
    return None


class Translating(fx.Interpreter):  # type: ignore[misc]
    """Runs a graph for the exporter. The operators that the user has defined in `te` become nodes of their own."""

    def __init__(self, graph: Any, defined: Collection[str]) -> None:
        super().__init__(graph)
        self._defined = defined

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if hasattr(target, "_schema") and target._schema.name.replace("::", ".") in self._defined:
            return _node(target, _named(target, args, kwargs), target(*args, **kwargs))
        if target is aten._scaled_dot_product_flash_attention_for_cpu.default and kwargs.get("attn_mask") is not None:
            return _masked_attention(**_named(target, args, kwargs)), None
        return (_FORMULAS.get(target) or _DECOMPOSED.get(target, target))(*args, **kwargs)


def _named(target: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {each.name: each.default_value for each in target._schema.arguments}
    return defaults | dict(zip(defaults, args)) | kwargs


def _node(target: Any, given: dict[str, Any], result: Any) -> Any:
    inputs = [each.name for each in target._schema.arguments if str(each.type) in ("Tensor", "Optional[Tensor]")]
    attributes = {name: each for name, each in given.items() if name not in inputs and each is not None}
    results = [result] if isinstance(result, torch.Tensor) else result
    types = {"dtypes": [each.dtype for each in results], "shapes": [each.shape for each in results]}
    nodes = torch.onnx.ops.symbolic_multi_out(
        target._schema.name, [*map(given.get, inputs)], attributes, **types, version=1
    )
    return nodes[0] if isinstance(result, torch.Tensor) else nodes


def _safe_softmax(x: Any, dim: int, dtype: Any = None) -> Any:
    """A row that is masked throughout gives zeros."""
    shares = torch.softmax(x, dim, dtype)
    return torch.where(shares.isnan(), 0, shares)


def _masked_attention(query: Any, key: Any, value: Any, attn_mask: Any, is_causal: bool, scale: Any, **_: Any) -> Any:
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = (each.unsqueeze(2).expand(-1, -1, group, -1, -1).flatten(1, 2) for each in (key, value))
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale) + attn_mask
    if is_causal:
        scores = torch.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), scores, -math.inf)
    return _safe_softmax(scores, -1) @ value


def _log1p(x: Any) -> Any:
    u = 1 + x
    return torch.where(u == 1, x, torch.where(x > 1, u.log(), u.log() * (x / (u - 1))))


def _expm1(x: Any) -> Any:
    t = torch.tanh(x * 0.5)
    return torch.where(x.abs() < 1, 2 * t / (1 - t), x.exp() - 1)


_FORMULAS: dict[Any, Any] = {
    aten._safe_softmax.default: _safe_softmax,
    aten.log1p.default: _log1p,
    aten.expm1.default: _expm1,
}
_FORMULAS[aten.view.default] = _FORMULAS[aten._unsafe_view.default] = aten.reshape.default  # Strides may differ here.
