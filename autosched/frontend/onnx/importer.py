"""From an ONNX model to a graph: node by node, with shapes and constants known as it goes."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from autosched.errors import ArgumentError, DefinitionError
from autosched.frontend.errors import ModelError, Refusals, Unsupported, UnsupportedModel, printable
from autosched.frontend.onnx import inputs
from autosched.frontend.onnx.file import Model
from autosched.frontend.onnx.nodes import attributes_of, check_types, schema_function, schema_of, with_references
from autosched.frontend.onnx.operators import OPERATORS, why_refused
from autosched.frontend.onnx.registry import Site
from autosched.frontend.onnx.types import numpy_type, supported
from autosched.graph.fold import TooLarge
from autosched.graph.ir import Graph, Value, constant, placeholder

MAX_NODES = 1_000_000
MAX_NESTING = 64

_ANY_TYPE = ("Cast", "CastLike", "Identity", "Shape", "Size")
_ILL_FORMED = (ValueError, IndexError, KeyError, TypeError, ArithmeticError, DefinitionError, ArgumentError)


@dataclass(frozen=True)
class _Scope:
    """The main graph, a branch, or one call of a function."""

    values: MutableMapping[str, Value | None]
    """`None` stands for what a refused node would have computed."""
    opset: int
    path: tuple[str, ...] = ()


def import_graph(model: Model, shapes: Mapping[str, Any], params: Mapping[str, Any]) -> Graph:
    graph, importer = model.proto.graph, _Importer(model)
    values: dict[str, Value | None] = {each.name: constant(model.initializer(each)) for each in graph.initializer}
    values |= inputs.parameters(model, params)
    infos = [info for info in graph.input if info.name not in values]
    settled = inputs.settle(model.name, [info for info in infos if info.type.HasField("tensor_type")], shapes)
    fed = []
    for info in infos:
        values[info.name] = None
        with importer.refusals.noting("input", info.name):
            if info.name not in settled:
                raise Unsupported("only tensors are supported")
            value = placeholder(info.name, settled[info.name], supported(numpy_type(info.type.tensor_type.elem_type)))
            values[info.name] = value if value.size else constant(np.empty(value.shape, value.dtype))
            fed.append(value.source)
    names = [info.name for info in graph.output]
    results = importer.run(graph.node, names, _Scope(values, _opset(model.proto.opset_import)))
    outputs = tuple((name, value) for name, value in zip(names, results, strict=True) if value)
    for name, value in outputs:
        with importer.refusals.noting("output", name):
            supported(value.dtype)
    importer.refusals.raise_any(model.name)
    if len(outputs) < len(names) or not names:
        raise ModelError(f"{model.name} is ill-formed: it has no outputs, or one that nothing computes.")
    return Graph(tuple(fed), outputs)


class _Importer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.functions = {(each.domain, each.name, each.overload): each for each in model.proto.functions}
        self.refusals = Refusals()
        self._check_size()

    def _check_size(self) -> None:
        """Before any work: a few functions that each call the next twice stand for more nodes than can be imported."""

        def count(nodes: Sequence[onnx.NodeProto], depth: int) -> int:
            total = len(nodes)
            for node in nodes:
                if total > MAX_NODES or depth > MAX_NESTING:
                    break
                total += count_call((node.domain, node.op_type, node.overload), depth + 1)
                total += sum(count(each.g.node, depth + 1) for each in node.attribute if each.HasField("g"))
            if total > MAX_NODES or depth > MAX_NESTING:
                raise UnsupportedModel(
                    f"{self.model.name} has more than {MAX_NODES} nodes, or functions nested over {MAX_NESTING} deep."
                )
            return total

        @functools.cache
        def count_call(key: tuple[str, str, str], depth: int) -> int:
            return count(self.functions[key].node, depth) if key in self.functions else 0

        count(self.model.proto.graph.node, 0)

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope) -> list[Value | None]:
        needed = _needed(nodes, outputs)
        for node in nodes:
            if needed.isdisjoint(node.output):
                continue
            path = (*scope.path, node.name or next(filter(None, node.output)))
            operands = self._look_up(node.input, scope)
            results: Sequence[Value | None] = []
            try:
                with self.refusals.noting(".".join(filter(None, (node.domain, node.op_type))), "/".join(path)):
                    wanted = [each in needed for each in node.output]
                    results = self._convert(node, operands, wanted, _Scope(scope.values, scope.opset, path))
            except _ILL_FORMED as error:
                types = ", ".join(f"{each.dtype}{list(each.shape)}" for each in operands if each) or "nothing"
                raise ModelError(
                    f"{self.model.name}: the node {printable('/'.join(path))} ({printable(node.op_type)} of {types}) "
                    f"is ill-formed, or does not fit the shapes given: {printable(str(error))}"
                ) from error
            except TooLarge as error:
                raise ModelError(f"{self.model.name}: the node {printable('/'.join(path))} makes {error}.") from None
            except MemoryError:
                raise ModelError(
                    f"{self.model.name}: there is not enough memory for the constant that the node "
                    f"{printable('/'.join(path))} computes. Use smaller shapes, or a larger machine."
                ) from None
            scope.values.update(dict.fromkeys(node.output) | dict(zip(node.output, results)))
        return self._look_up(outputs, scope)

    def _convert(
        self, node: onnx.NodeProto, operands: list[Value | None], wanted: list[bool], scope: _Scope
    ) -> Sequence[Value | None]:
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, operands, wanted, scope)
        if node.domain not in ("", "ai.onnx"):
            raise Unsupported("it is not a standard operator")
        if node.op_type == "If" and operands[0] and operands[0].is_constant:
            return self._branch(node, bool(operands[0].array.item()), scope)
        if node.op_type not in OPERATORS:
            raise Unsupported(why_refused(node.op_type))
        schema = schema_of(node, scope.opset)
        if any(name and operand is None for name, operand in zip(node.input, operands, strict=True)):
            return []
        if node.op_type not in _ANY_TYPE:
            check_types(schema, operands)
        convert = OPERATORS[node.op_type].convert
        if convert is None:
            return self._call(schema_function(node, schema, operands, scope.opset), node, operands, wanted, scope)
        names = [each.name for each in schema.inputs]
        results = convert(Site(operands, names, attributes_of(node, schema, self.model), scope.opset, wanted))
        return [results] if isinstance(results, Value) else results

    def _call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        operands: list[Value | None],
        wanted: list[bool],
        scope: _Scope,
    ) -> list[Value | None]:
        given = {formal: value for formal, actual, value in zip(function.input, node.input, operands) if actual}
        body = with_references(function, node, set(function.input) - given.keys())
        outputs = [formal if used else "" for formal, used in zip(function.output, wanted)]
        return self.run(body, outputs, _Scope(given, _opset(function.opset_import) or scope.opset, scope.path))

    def _branch(self, node: onnx.NodeProto, condition: bool, scope: _Scope) -> list[Value | None]:
        graph = {each.name: each.g for each in node.attribute}["then_branch" if condition else "else_branch"]
        own: dict[str, Value | None] = {each.name: constant(self.model.array(each)) for each in graph.initializer}
        inner = _Scope(ChainMap(own, scope.values), scope.opset, scope.path)
        return self.run(graph.node, [each.name for each in graph.output], inner)

    def _look_up(self, names: Sequence[str], scope: _Scope) -> list[Value | None]:
        for name in names:
            if name and name not in scope.values:
                raise ModelError(f"{self.model.name} is ill-formed: {printable(name)} is used before it is defined.")
        return [scope.values[name] if name else None for name in names]


def _opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return max((each.version for each in imports if each.domain in ("", "ai.onnx")), default=0)


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> set[str]:
    """The names that the outputs depend on. A dead node is no reason to refuse a model."""
    needed = set(outputs) - {""}
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, node.input))
            for graph in (each.g for each in node.attribute if each.HasField("g")):
                needed |= _needed(graph.node, (each.name for each in graph.output))
    return needed
