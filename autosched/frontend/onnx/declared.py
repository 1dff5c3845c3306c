"""What a model says of itself, as JSON and in ONNX Runtime's words."""

from typing import Any

import onnx


def declared(proto: onnx.ModelProto) -> dict[str, Any]:
    graph = proto.graph
    texts = {"producer_name": proto.producer_name, "graph_name": graph.name, "domain": proto.domain}
    texts |= {"description": proto.doc_string, "graph_description": graph.doc_string}
    custom = {_text(each.key): _text(each.value) for each in proto.metadata_props}
    metadata = {name: _text(text) for name, text in texts.items()}
    return {
        "inputs": list(map(_argument, graph.input)),
        "outputs": list(map(_argument, graph.output)),
        "metadata": {**metadata, "version": proto.model_version, "custom_metadata_map": custom},
    }


def _text(text: str | bytes) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def _argument(info: onnx.ValueInfoProto) -> tuple[str, str, list[int | str | None]]:
    dims = info.type.tensor_type.shape.dim
    return info.name, _type(info.type), [x.dim_value if x.HasField("dim_value") else x.dim_param or None for x in dims]


def _type(of: onnx.TypeProto) -> str:
    for field, word in (("sequence_type", "seq"), ("optional_type", "optional")):
        if of.HasField(field):
            return f"{word}({_type(getattr(of, field).elem_type)})"
    names = {number: name for name, number in onnx.TensorProto.DataType.items()}
    return f"tensor({names.get(of.tensor_type.elem_type, 'undefined').lower()})"
