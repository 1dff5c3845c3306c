"""What the specification says about one node: its schema, its attributes, and the function that defines it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.file import Model
from autosched.frontend.onnx.operators import NEWEST_OPSET, OLDEST_OPSET
from autosched.frontend.onnx.registry import REQUIRED, Signature
from autosched.frontend.onnx.types import supported
from autosched.graph.ir import Edge
from autosched.te.dim import is_fixed
from autosched.te.dtype import FLOAT32, FLOAT64, DType

_TYPE_NAMES = {FLOAT32: "float", FLOAT64: "double"}
_ANTICIPATED = {
    "LayerNormalization": ("LayerNormalization", 17),
    "SimplifiedLayerNormalization": ("RMSNormalization", 23),
}
"""What ONNX Runtime's optimiser writes into the default domain at any opset, with its standard name and opset."""


def operator_of(node: onnx.NodeProto, opset: int) -> tuple[str, int]:
    """The node's operator, with its domain unless it is a standard one, and the opset by which to read it."""
    if node.domain not in ("", "ai.onnx"):
        return f"{node.domain}.{node.op_type}", opset
    name, since = _ANTICIPATED.get(node.op_type, (node.op_type, opset))
    return name, max(opset, since)


def schema_of(node: onnx.NodeProto, name: str, opset: int) -> onnx.defs.OpSchema:
    """At the model's opset. Raises ValueError if the node does not keep to it."""
    if opset > onnx.defs.onnx_opset_version():
        raise Unsupported(f"opset {opset} is newer than the installed onnx package", "run `pip install -U onnx`")
    if not onnx.defs.has(name, opset):
        raise ValueError(f"opset {opset} has no such operator")
    schema = onnx.defs.get_schema(name, opset)
    outdated = opset < OLDEST_OPSET and onnx.defs.get_schema(name, OLDEST_OPSET).since_version > opset
    if outdated or schema.since_version > NEWEST_OPSET:
        raise Unsupported(f"opset {opset} is not supported", "convert the model with onnx.version_converter")
    if not schema.min_input <= len(node.input) <= schema.max_input or len(node.output) > schema.max_output:
        raise ValueError("it has the wrong number of inputs or outputs")
    given = {each.name for each in node.attribute}
    if unknown := given - schema.attributes.keys():
        raise ValueError(f"at opset {opset} it has no attribute {', '.join(sorted(unknown))}")
    return schema


def check_types(schema: onnx.defs.OpSchema, operands: Sequence[Edge | None]) -> None:
    """Converters rely on this: a sum of bools, or a product of two types, would not fit the memory that it is given."""
    formals = schema.inputs
    given = [(formals[min(n, len(formals) - 1)], supported(each.dtype)) for n, each in enumerate(operands) if each]
    bound: dict[str, DType] = {}
    for formal, dtype in given:
        if f"tensor({_TYPE_NAMES.get(dtype, dtype)})" not in formal.types:
            raise ValueError(f"its input `{formal.name}` cannot be {dtype}; cast it first")
        if bound.setdefault(formal.type_str, dtype) != dtype:
            raise ValueError(f"its input `{formal.name}` must be {bound[formal.type_str]} too, not {dtype}")


def _defaults(schema: onnx.defs.OpSchema) -> list[onnx.AttributeProto]:
    return [each.default_value for each in schema.attributes.values() if each.default_value.type]


def signature_of(schema: Any) -> Signature:
    required = {name: REQUIRED for name, each in schema.attributes.items() if each.required}
    defaults = {each.name: onnx.helper.get_attribute_value(each) for each in _defaults(schema)}
    return [each.name for each in schema.inputs], required | defaults


def attributes_of(node: onnx.NodeProto, defaults: Mapping[str, Any], model: Model) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return model.array(value)
        if isinstance(value, onnx.SparseTensorProto):
            return model.densified(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    values = {**defaults, **{each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}}
    if missing := sorted(name for name, value in values.items() if value is REQUIRED):
        raise ValueError(f"it lacks the attribute {', '.join(missing)}")
    return {name: plain(value) for name, value in values.items()}


def schema_function(
    node: onnx.NodeProto, schema: onnx.defs.OpSchema, operands: Sequence[Edge | None], opset: int
) -> onnx.FunctionProto:
    def type_of(value: Edge | None) -> onnx.TypeProto:
        if value is None:
            return onnx.TypeProto()
        return onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)),
            [int(n) if is_fixed(n) else None for n in value.shape],
        )

    defined: Any = schema
    if defined.has_context_dependent_function:
        version = max(each for each in defined.context_dependent_function_opset_versions if each <= opset)
        types = [type_of(each).SerializeToString() for each in operands]
        data = defined.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    else:
        data = defined.get_function_with_opset_version(max(n for n in defined.function_opset_versions if n <= opset))
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise ValueError("its inputs and attributes do not go together")
    function.attribute_proto.extend(_defaults(schema))
    return function


def with_references(
    function: onnx.FunctionProto, call: onnx.NodeProto, absent: Collection[str]
) -> list[onnx.NodeProto]:
    """A function's nodes with the call's attributes filled in, and without the inputs that the call leaves out."""
    given = {each.name: each for each in (*function.attribute_proto, *call.attribute)}

    def resolve(node: onnx.NodeProto) -> None:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            else:
                for inner in attribute.g.node:
                    resolve(inner)

    body = onnx.GraphProto(node=function.node)
    for node in body.node:
        resolve(node)
    return list(body.node)
