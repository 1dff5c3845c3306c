"""From an ONNX model to a graph: node by node, with shapes and constants known as it goes."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx

from autosched.errors import ArgumentError, DefinitionError
from autosched.frontend.errors import ModelError, Refusals, Unsupported, UnsupportedModel, shown
from autosched.frontend.onnx import inputs
from autosched.frontend.onnx.file import Model
from autosched.frontend.onnx.nodes import (
    attributes_of,
    check_types,
    operator_of,
    schema_function,
    schema_of,
    signature_of,
    with_references,
)
from autosched.frontend.onnx.operators import OPERATORS, why_refused
from autosched.frontend.onnx.order import name_of, needed_names, producers_first
from autosched.frontend.onnx.registry import Site
from autosched.frontend.onnx.shape_arithmetic import settled
from autosched.frontend.onnx.state import State, feedback, pairs_of, with_whole_mask
from autosched.frontend.onnx.types import carrier_of, element_of, supported
from autosched.frontend.onnx.values import Value, empty_of, parts, rebuilt
from autosched.graph import conditions
from autosched.graph.fold import TooLarge
from autosched.graph.ir import Edge, Graph, Kind, Node, constant, filled, placeholder
from autosched.graph.ops.defined import defined
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.quantized import widened
from autosched.graph.segments import segmented
from autosched.graph.trace import Trace
from autosched.graph.view import Shape
from autosched.runtime.network.containers import part_name
from autosched.te.dim import OpenSize, substituted
from autosched.te.dtype import FLOAT32, DType
from autosched.te.ir import MAX_AXES

MAX_NODES = 1_000_000
MAX_NESTING = 64
_MOST_REFINEMENTS = 1000
_MOST_BODIES = 1 << 13  # A loop's is imported again for each state that turns out to change its shape.
_FIX_THEM = "fix the dimensions with shapes= or --shape"

_ILL_FORMED = (ValueError, IndexError, KeyError, TypeError, ArithmeticError, DefinitionError, ArgumentError)


class _Unknown(enum.Enum):
    """What a refused node would have computed, and all that follows from it."""

    CONSTANT = enum.auto()
    VARYING = enum.auto()


class _Incomplete(Exception):
    """A node's body depends on one that was refused."""


_Binding = Value | _Unknown | None
"""What a tensor's name stands for. `None` is an input or an output that is left out."""


@dataclass(frozen=True)
class _GraphScope:
    """The main graph, a branch, or one call of a function."""

    values: MutableMapping[str, _Binding]
    opset: int
    path: tuple[str, ...] = ()


def import_graph(model: Model, shapes: Mapping[str, Any], params: Mapping[str, Any], state: State = None) -> Graph:
    weights = {name: constant(array) for name, array in model.weights.items()} | inputs.parameters(model, params)
    infos = [info for info in model.proto.graph.input if info.name not in weights]
    pairs = pairs_of(model, [info.name for info in infos], state)
    bound = with_whole_mask(inputs.bind_shapes(model.name, _tensors(infos), shapes), pairs)
    for _ in range(_MOST_REFINEMENTS):
        try:
            graph = _import(model, dict(weights), infos, bound, pairs)
            return replace(graph, state=feedback(model, graph, pairs))
        except conditions.Refined as refined:
            bound = {name: tuple(substituted(n, refined.sizes) for n in shape) for name, shape in bound.items()}
    raise UnsupportedModel(f"{model.name} has too many conditions on its open dimensions. {_FIX_THEM.capitalize()}.")


def _tensors(infos: Sequence[onnx.ValueInfoProto]) -> list[onnx.ValueInfoProto]:
    return [each for info in infos for each in inputs.tensors_of(info.name, info.type)]


def _import(
    model: Model,
    values: dict[str, _Binding],
    infos: Sequence[onnx.ValueInfoProto],
    bound: Mapping[str, Shape],
    state: Collection[str],
) -> Graph:
    graph, dims, roles = model.proto.graph, inputs.dims(_tensors(infos), bound), list[str]()
    fed = {x.name: placeholder(x.name, bound[x.name], element_of(x.type), x.name in state) for x in _tensors(infos)}
    importer = _Importer(model, Trace([each.source for each in fed.values()], {*dims, *fed}))
    for info in infos:
        values[info.name] = _Unknown.VARYING
        with importer.refusals.collecting("input", info.name):
            edges = [fed[each.name] for each in _tensors([info])]
            for edge in edges:
                supported(edge.dtype)
                _check_rank(edge)
            form = edges[0] if info.type.HasField("tensor_type") else empty_of(info.type)
            values[info.name] = rebuilt(form, (x if x.size else filled(0, x.shape, x.dtype) for x in edges))
            roles += [role for role, _ in parts(form)]
    names = [info.name for info in graph.output]
    results = importer.run(graph.node, names, _GraphScope(values, _opset(model.proto.opset_import)))
    outputs = []
    for info, result in zip(graph.output, results, strict=True):
        with importer.refusals.collecting("output", info.name), importer.trace.at(shown(info.name)):
            for role, edge in parts(result) if isinstance(result, Value) else ():
                outputs.append((part_name(info.name, role), importer.as_declared(edge, element_of(info.type))))
                roles.append(role)
    importer.refusals.raise_any(model.name, importer.has_computed)
    if not names or not all(isinstance(each, Value) for each in results):
        raise ModelError(f"{model.name} is ill-formed: it has no outputs, or one that nothing computes.")
    whole = Graph(tuple(x.source for x in fed.values()), tuple(outputs), dims=dims, roles=tuple(roles) * any(roles))
    return segmented(whole, importer.trace)


class _Importer:
    def __init__(self, model: Model, trace: Trace) -> None:
        self.model, self.trace = model, trace
        self.functions = {(each.domain, each.name, each.overload): each for each in model.proto.functions}
        self.refusals = Refusals()
        self.has_computed, self._bodies = False, 0
        self._wide: dict[Node, Edge] = {}
        self._check_size()

    def as_declared(self, output: Edge, declared: DType) -> Edge:
        """What was computed from half floats is rounded only now."""
        supported(declared if carrier_of(declared) != declared else output.dtype)
        return cast(output, declared) if declared.is_half and output.dtype == FLOAT32 else output

    def _widened(self, operand: _Binding) -> _Binding:
        """Once for all its readers."""
        if not (isinstance(operand, Edge) and operand.dtype.is_half):
            return operand
        if operand.source not in self._wide:
            self._wide[operand.source] = widened(operand.source.edge)
        return self._wide[operand.source].through(operand.view)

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

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _GraphScope) -> list[_Binding]:
        needed = needed_names(nodes, outputs)
        for node in producers_first(self.model.name, nodes, needed):
            path = (*scope.path, name_of(node))
            operands = self._look_up(node.input, scope, f"the node {'/'.join(path)} reads")
            results: Sequence[_Binding] = []
            try:
                with self.refusals.collecting(".".join(filter(None, (node.domain, node.op_type))), "/".join(path)):
                    wanted = [each in needed for each in node.output]
                    results = self._convert(node, operands, wanted, _GraphScope(scope.values, scope.opset, path))
            except _ILL_FORMED as error:
                types = ", ".join(f"{each.dtype}{list(each.shape)}" for each in operands if isinstance(each, Edge))
                raise ModelError(
                    f"{self.model.name}: the node {shown('/'.join(path))} ({shown(node.op_type)} of "
                    f"{types or 'nothing'}) is ill-formed, or does not fit the shapes given: {shown(str(error))}"
                ) from error
            except TooLarge as error:
                raise ModelError(f"{self.model.name}: the node {shown('/'.join(path))} makes {error}.") from None
            except MemoryError:
                raise ModelError(
                    f"{self.model.name}: there is not enough memory for the constant that the node "
                    f"{shown('/'.join(path))} computes. Use smaller shapes, or a larger machine."
                ) from None
            scope.values.update(dict.fromkeys(node.output, _unknown(node, operands)) | dict(zip(node.output, results)))
        return self._look_up(outputs, scope, f"{'/'.join(scope.path) or 'it'} has as an output")

    def _convert(
        self, node: onnx.NodeProto, operands: list[_Binding], wanted: list[bool], scope: _GraphScope
    ) -> Sequence[_Binding]:
        if own := self.model.operators.get(name := f"{node.domain or 'ai.onnx'}.{node.op_type}"):
            return self._define(name, own, node, list(map(self._widened, operands)), scope)
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, operands, wanted, scope)
        name, opset = operator_of(node, scope.opset)
        if name not in OPERATORS:
            raise why_refused(name)
        convert, signature, as_given = OPERATORS[name].convert, OPERATORS[name].signature, OPERATORS[name].narrow
        schema = None if signature else schema_of(node, name, opset)
        operands = operands if as_given else list(map(self._widened, operands))
        names, defaults = signature or signature_of(schema)
        bodies = {each.name: self._body(each.g, scope) for each in node.attribute if each.HasField("g")}
        attributes = attributes_of(node, defaults, self.model) | bodies
        site = Site(list(map(_dummy_if_unknown, operands)), names, attributes, opset, wanted)
        if any(isinstance(each, _Unknown) for each in operands):
            if convert and not bodies:
                # Only a refusal holds whatever the shapes are.
                with contextlib.suppress(*_ILL_FORMED, TooLarge), Trace([]).at(""):
                    convert(site)
            return []
        if schema and not as_given:
            check_types(schema, site.inputs)
        if convert is None:
            assert schema
            return self._call(schema_function(node, schema, site.inputs, opset), node, operands, wanted, scope)
        try:
            with self.trace.at(shown("/".join(scope.path))):
                converted = convert(site)
                results = [converted] if isinstance(converted, Value) else converted
                return list(map(self._checked, results))
        except _Incomplete:
            return []
        except OpenSize as error:
            raise Unsupported(f"it needs a number where the size {shown(str(error.size))} is open", _FIX_THEM) from None

    def _define(
        self, name: str, function: Any, node: onnx.NodeProto, operands: list[_Binding], scope: _GraphScope
    ) -> list[Value]:
        if any(isinstance(each, _Unknown) for each in operands):
            return []
        inputs = Site(list(map(_dummy_if_unknown, operands)), (), {}, scope.opset, ()).inputs
        with self.trace.at(shown("/".join(scope.path))):
            results = defined(name, function, inputs, attributes_of(node, {}, self.model))
            if len(results) < len(node.output):
                raise ValueError(f"it has {len(node.output)} outputs, and its function gives {len(results)}")
            return list(map(self._checked, results))

    def _checked(self, result: Value) -> Value:
        if not isinstance(result, Edge):
            return result
        result = settled(result) if self.trace.inputs or self.trace.guesses else result
        _check_rank(result)
        self.has_computed |= result.source.op.kind is not Kind.LEAF
        return result

    def _call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        operands: list[_Binding],
        wanted: list[bool],
        scope: _GraphScope,
    ) -> list[_Binding]:
        given = {formal: value for formal, actual, value in zip(function.input, node.input, operands) if actual}
        body = with_references(function, node, set(function.input) - given.keys())
        outputs = [formal if used else "" for formal, used in zip(function.output, wanted)]
        return self.run(body, outputs, _GraphScope(given, _opset(function.opset_import) or scope.opset, scope.path))

    def _body(self, graph: onnx.GraphProto, scope: _GraphScope) -> Callable[[Sequence[Value]], list[Value]]:
        """A function that imports a branch, or one step of a loop."""
        names = [each.name for each in graph.input]

        @functools.cache
        def weights() -> dict[str, _Binding]:
            return {name: constant(array) for name, array in self.model.initializers(graph).items()}

        def imported(operands: Sequence[Value]) -> list[Value]:
            self._bodies += 1
            if self._bodies > _MOST_BODIES:
                raise UnsupportedModel(f"{self.model.name} has too many branches and loops, or nests them too deeply.")
            if len(operands) != len(names):
                raise ValueError(f"its body takes {len(names)} inputs, and gets {len(operands)}")
            inner = _GraphScope(ChainMap(weights() | dict(zip(names, operands)), scope.values), scope.opset, scope.path)
            results = self.run(graph.node, [each.name for each in graph.output], inner)
            if len(found := [each for each in results if isinstance(each, Value)]) < len(results):
                raise _Incomplete
            return found

        return imported

    def _look_up(self, names: Sequence[str], scope: _GraphScope, use: str) -> list[_Binding]:
        for name in names:
            if name and name not in scope.values:
                raise ModelError(
                    f"{self.model.name} is ill-formed: the tensor {shown(name)}, which {shown(use)}, is "
                    "missing. No node computes it, and it is neither an input nor a weight."
                )
        return [scope.values[name] if name else None for name in names]


def _opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return max((each.version for each in imports if each.domain in ("", "ai.onnx")), default=0)


def _check_rank(value: Edge) -> None:
    if value.rank > MAX_AXES and not value.is_constant:
        raise Unsupported(f"it has {value.rank} dimensions, and a tensor at most {MAX_AXES}")


def _unknown(node: onnx.NodeProto, operands: Sequence[_Binding]) -> _Unknown:
    varies = any(each is _Unknown.VARYING or (isinstance(each, Edge) and not each.is_constant) for each in operands)
    return _Unknown.VARYING if varies and node.op_type not in ("Shape", "Size") else _Unknown.CONSTANT


def _dummy_if_unknown(operand: _Binding) -> Value | None:
    """A dummy for an unknown operand, so that a converter can still say whether it would refuse its node."""
    if not isinstance(operand, _Unknown):
        return operand
    return placeholder("", (1,), FLOAT32) if operand is _Unknown.VARYING else constant([0], FLOAT32)
