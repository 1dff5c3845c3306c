"""Reading a model and its weights."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from autosched.files import identify_format, stamp
from autosched.frontend.errors import ModelError, shown
from autosched.frontend.onnx.formats import HEAD_BYTES, OTHER_FORMATS
from autosched.graph.fold import MOST_ELEMENTS
from autosched.te.dtype import DType

_NEVER_READ = ("doc_string", "metadata_props", "producer_name", "value_info")
_LFS = b"version https://git-lfs"
_LARGEST_PROTO = 1 << 31


@dataclass
class Model:
    proto: onnx.ModelProto
    name: str
    """For messages."""
    path: Path | None = None
    held: dict[str, np.ndarray] = field(default_factory=dict)
    """Weights that are in memory, and not in the proto."""
    operators: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """The user's."""
    weight_files: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Those that have been read, each with its stamp."""

    def __post_init__(self) -> None:
        if not _has_valid_names(self.proto):
            raise ModelError(f"{self.name} is damaged: a name in it is not UTF-8. Download or export it again.")

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """The main graph's, read once for all buckets."""
        return self.initializers(self.proto.graph) | self.held

    def initializers(self, graph: onnx.GraphProto) -> dict[str, np.ndarray]:
        dense = {each.name: self.array(each) for each in graph.initializer}
        return dense | {each.values.name: self.densified(each) for each in graph.sparse_initializer}

    def densified(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        """An index is a position in the flattened tensor, or a row of coordinates."""
        name, shape, values = shown(tensor.values.name), tuple(tensor.dims), self.array(tensor.values)
        if math.prod(shape) > MOST_ELEMENTS:
            raise ModelError(f"{self.name}: its sparse tensor {name} has more than {MOST_ELEMENTS} elements.")
        try:
            dense = np.zeros(shape, values.dtype)
            if values.size:
                indices = self.array(tensor.indices)
                places = np.ravel_multi_index(
                    tuple(np.atleast_2d(indices.T)), shape if indices.ndim > 1 else dense.size
                )
                dense.reshape(-1)[places] = values.reshape(places.shape)
        except (ValueError, TypeError) as error:
            raise ModelError(
                f"{self.name} is damaged: the indices of its sparse tensor {name} do not fit its shape and values."
            ) from error
        except MemoryError:
            raise ModelError(f"{self.name}: there is not enough memory for its sparse tensor {name}.") from None
        return dense

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._external(tensor)
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise ModelError(f"{self.name} is damaged: its tensor {shown(tensor.name)}: {error}") from error

    def _external(self, tensor: onnx.TensorProto) -> np.ndarray:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = shown(entries["location"])
        if self.path is None:
            raise ModelError(f"The model's weights are in {location}, and were not loaded. Pass the model's path.")
        try:
            return self._read_weights(self.path, tensor, entries)
        except OSError as error:
            raise ModelError(f"Cannot read {location}, the weights of {self.name}: {error.strerror}.") from error

    def _read_weights(self, path: Path, tensor: onnx.TensorProto, entries: dict[str, str]) -> np.ndarray:
        file, location = Path(os.path.realpath(path.parent / entries["location"])), shown(entries["location"])
        # In a model hub's cache, the model and its weights are both links into one other folder.
        if not (file.is_relative_to(path.parent.resolve()) or file.parent == path.resolve().parent):
            raise ModelError(f"{self.name} takes weights from {location}, outside its folder. Put them beside it.")
        if not file.is_file():
            raise ModelError(
                f"{self.name} keeps its weights in {location}, which is missing. Copy it beside the model."
            )
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        offset, count = int(entries.get("offset", 0)), math.prod(tensor.dims)
        named = DType(dtype.name)
        if dtype.kind == "V" and dtype.itemsize == 1 and not named.is_integer:
            return np.broadcast_to(np.zeros((), dtype), tensor.dims)  # perhaps several to a byte; refused where used
        with open(file, "rb") as stream:
            _refuse_pointer(file, stream.read(len(_LFS)))
        is_packed = named.is_integer and named.bits < 8
        size = -(-count * named.bits // 8) if is_packed else count * dtype.itemsize
        if int(entries.get("length", size)) != size:
            raise ValueError(f"it takes {size} bytes, but is said to take {int(entries['length'])}")
        if file.stat().st_size < offset + size:
            raise ModelError(f"{location}, the weights of {self.name}, is cut short. Download or export it again.")
        self.weight_files.setdefault(entries["location"], stamp(file))
        data = np.fromfile(file, np.uint8, size, offset=offset)
        if is_packed:
            inline = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data.tobytes())
            return onnx.numpy_helper.to_array(inline)
        return data.view(dtype).reshape(tensor.dims)


def _refuse_pointer(file: Path, data: bytes) -> None:
    if data.startswith(_LFS):
        name = shown(str(file))
        raise ModelError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")


def _has_valid_names(message: Message) -> bool:
    """Protobuf gives a text that it cannot decode as bytes."""
    for each in message.DESCRIPTOR.fields:
        if each.type not in (each.TYPE_STRING, each.TYPE_MESSAGE) or each.name in _NEVER_READ:
            continue
        value = getattr(message, each.name)
        if isinstance(value, Message) and not message.HasField(each.name):
            continue
        for item in [value] if isinstance(value, str | bytes | Message) else value:
            if isinstance(item, bytes) or (isinstance(item, Message) and not _has_valid_names(item)):
                return False
    return True


def read(path: str | os.PathLike[str]) -> Model:
    """The file may be a pipe, so it is read once, from start to end."""
    file = Path(path)
    try:
        with open(file, "rb") as stream:
            head, is_huge = stream.read(HEAD_BYTES), os.fstat(stream.fileno()).st_size >= _LARGEST_PROTO
            data = head if is_huge or file.is_char_device() else head + stream.read()
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read the model {file}: {getattr(error, 'strerror', error)}.") from error
    return parsed(data, file, is_huge)


def parsed(data: bytes, path: Path | None = None, is_huge: bool = False) -> Model:
    file, head = path or Path("The model"), data[:HEAD_BYTES]
    _refuse_pointer(file, head)
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(data)
    except DecodeError:
        proto.Clear()
    if proto.graph.output and proto.opset_import:
        return Model(proto, file.name, path)
    if other := identify_format(head, OTHER_FORMATS):
        raise ModelError(f"{file} is not an ONNX model: it is {other}.")
    if is_huge:
        raise ModelError(f"{file} is not an ONNX model, which is less than 2 GiB without its external weights.")
    raise ModelError(f"{file} is not an ONNX model, or is cut short. Download or export it again.")
