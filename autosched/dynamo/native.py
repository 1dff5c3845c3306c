"""The part of a graph of ATen operators that becomes a network.

The views, sizes and assertions at the graph's end stay in PyTorch, where they cost nothing and keep their aliases.
Tensors pass in the order in which their dimensions lie in memory, so that none is copied and each result has the
strides that it would have had.
"""

import logging
import operator
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx

from autosched.dynamo.operators import Translating
from autosched.frontend.onnx.file import Model
from autosched.frontend.torch import exporting
from autosched.te.traversal import post_order

_ASSERTIONS = ("_assert_async", "_assert_scalar")
_ROUGHLY, _NOISE = (0.01, 0.3), 1e-3  # shares of the norm, for float32 and half floats; a result that counts as 0
logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # It misses torchvision.


class NativePart:
    def __init__(self, graph: Any, names: Sequence[str]) -> None:
        self._inputs = graph.graph.find_nodes(op="placeholder")
        output = graph.graph.output_node()
        checks = [node for node in graph.graph.nodes if getattr(node.target, "__name__", "").startswith(_ASSERTIONS)]
        behind = set(post_order([*output.all_input_nodes, *checks], lambda x: x.all_input_nodes if _is_free(x) else ()))
        self.results = [node for node in graph.graph.nodes if node in behind and not _is_free(node)]
        self._rest = _subgraph(graph, [*self._inputs, *self.results], behind, output.args[0])
        needed = set(post_order(self.results, lambda x: x.all_input_nodes))
        self.tensors = {n: _order(x) for n, x in enumerate(self._inputs) if _is_tensor(x) and (x in needed or _open(x))}
        sizes = {
            str(_value(self._inputs[n]).shape[dim]): (n, dim) for n in self.tensors for dim in _open(self._inputs[n])
        }
        numbers = [n for n, node in enumerate(self._inputs) if node in needed and n not in self.tensors]
        self._sizes = {n: sizes[name] for n in numbers if (name := str(_value(self._inputs[n]))) in sizes}
        self.numbers = [n for n in numbers if n not in self._sizes]
        """The positions of the arguments that are neither tensors nor their sizes."""
        self.names = {(names[n] if len(names) == len(self._inputs) else f"input{n}"): n for n in self.tensors}
        self._core, self._orders = _subgraph(graph, self._inputs, needed, self.results), list(map(_order, self.results))

    def fed(self, name: str, args: Sequence[Any]) -> Any:
        """The network's input of this name."""
        n = self.names[name]
        return args[n].permute(self.tensors[n])

    def finish(self, args: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """The graph's results, from the network's."""
        return self._rest.forward(*args, *map(_restored, outputs, self._orders))

    def agrees(self, args: Sequence[Any], outputs: Sequence[Any]) -> bool:
        """Whether the network's floats are roughly PyTorch's, as a guard against faults of the exporter."""
        for ours, theirs in zip(map(_restored, outputs, self._orders), self._core.forward(*args), strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return False
            if theirs.is_floating_point():
                allowed, finite = _ROUGHLY[ours.itemsize < 4], theirs.isfinite()
                ours, theirs = ours[finite].double(), theirs[finite].double()
                if not (ours - theirs).norm() <= allowed * (theirs.norm() + _NOISE * theirs.numel() ** 0.5):
                    return False
        return True

    def export(self, args: Sequence[Any], operators: Collection[str]) -> Model:
        """With the weights as inputs, so that new ones need no new export."""
        part, numbers = self, [args[n] if n in self.numbers else None for n in range(len(args))]

        class Module(torch.nn.Module):  # type: ignore[misc]
            def forward(self, tensors: list[Any]) -> list[Any]:
                given: list[Any] = list(numbers)
                for (n, order), tensor in zip(part.tensors.items(), tensors):
                    given[n] = _restored(tensor, order)
                for n, (source, dim) in part._sizes.items():
                    given[n] = given[source].shape[dim]
                results = Translating(part._core, operators).run(*given)
                return [each.permute(order) for each, order in zip(results, part._orders)]

        auto, module = torch.export.Dim.AUTO, Module()
        dynamic = [{order.index(dim): auto for dim in _open(self._inputs[n])} for n, order in self.tensors.items()]
        with exporting("the graph", module), torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            examples = [torch.empty((x := self.fed(name, args)).shape, dtype=x.dtype) for name in self.names]
            program = torch.onnx.export(
                module,
                (examples,),
                dynamic_shapes=(dynamic,) if any(dynamic) else None,
                input_names=list(self.names),
                dynamo=True,
                optimize=False,
                verbose=False,
            )
        return Model(program.model_proto, "The graph")


def _value(node: Any) -> Any:
    return node.meta.get("val")


def _is_tensor(node: Any) -> bool:
    return isinstance(_value(node), torch.Tensor)


def _open(node: Any) -> list[int]:
    return [dim for dim, size in enumerate(_value(node).shape) if isinstance(size, torch.SymInt)]


def _order(node: Any) -> list[int]:
    strides = [each.node.hint if isinstance(each, torch.SymInt) else each for each in _value(node).stride()]
    dims = range(len(strides))
    return list(dims) if None in strides else sorted(dims, key=lambda dim: -strides[dim])


def _restored(tensor: Any, order: Sequence[int]) -> Any:
    return tensor.permute([order.index(dim) for dim in range(len(order))])


def _is_free(node: Any) -> bool:
    """An argument, a view or a number."""
    if node.target is operator.getitem:
        return _is_free(node.args[0])
    is_number = not isinstance(_value(node), torch.Tensor | tuple | list)
    return node.op != "call_function" or is_number or getattr(node.target, "is_view", False)


def _subgraph(module: Any, inputs: Sequence[Any], nodes: Collection[Any], outputs: Any) -> Any:
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node in (each for each in module.graph.nodes if each in nodes and each not in copies):
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].meta.clear()
    graph.output(fx.node.map_arg(outputs, copies.__getitem__))
    return fx.GraphModule(module, graph)
