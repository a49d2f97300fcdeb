"""From a file to protobuf's messages, and from those to arrays. No size is believed before it is checked."""

import math
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, OperatorSetIdProto, TensorProto

from nbgraph.errors import FormatError, UnsupportedError
from nbgraph.frontend.tracing.captures import constant

OLDEST_OPSET = 9
NEWEST_OPSETS = {"": 29, "ai.onnx.preview": 1}
"""A later version may give an operator another meaning, so its rule must be read again before these are raised."""

_NEWEST_FORMAT = 14
_LARGEST_MESSAGE = 2**31

_STORAGE: dict[int, tuple[str, str]] = {
    TensorProto.BOOL: ("bool", "int32_data"),
    TensorProto.INT8: ("int8", "int32_data"),
    TensorProto.INT16: ("int16", "int32_data"),
    TensorProto.INT32: ("int32", "int32_data"),
    TensorProto.INT64: ("int64", "int64_data"),
    TensorProto.UINT8: ("uint8", "int32_data"),
    TensorProto.UINT16: ("uint16", "int32_data"),
    TensorProto.UINT32: ("uint32", "uint64_data"),
    TensorProto.UINT64: ("uint64", "uint64_data"),
    TensorProto.FLOAT: ("float32", "float_data"),
    TensorProto.DOUBLE: ("float64", "double_data"),
}
"""The dtype of each supported type of element, and the field that lists such elements where there are no raw bytes."""

DTYPES = {code: np.dtype(name) for code, (name, _) in _STORAGE.items()}


def corrupt(cause: str) -> FormatError:
    return FormatError(f"The model is corrupt: {cause}. Export or download it again.")


def type_name(code: int) -> str:
    if not code or code not in TensorProto.DataType.values():
        raise corrupt(f"{code} is no type of element")
    return str(TensorProto.DataType.Name(code)).lower()


def read_model(path: Path) -> ModelProto:
    complaint = f"{path} is truncated or corrupt, or is no ONNX model. Export or download it again."
    if path.stat().st_size > _LARGEST_MESSAGE:
        raise FormatError(complaint)
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise FormatError(complaint) from None


def require_readable(model: ModelProto) -> None:
    """A file that ends just where a field does is a valid message, which lacks the later fields."""
    if model.ir_version > _NEWEST_FORMAT:
        raise FormatError(
            f"The model has version {model.ir_version} of ONNX's format, which is newer than the {_NEWEST_FORMAT} that "
            "this nbgraph reads. Upgrade nbgraph, or export the model for an older version."
        )
    parts = {"version": model.ir_version > 0, "graph": model.HasField("graph"), "opset": len(model.opset_import)}
    if missing := [part for part, is_there in parts.items() if not is_there]:
        raise FormatError(f"The model is truncated or corrupt: it has no {missing[0]}. Export or download it again.")


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each.domain): each.version for each in imports}
    if (version := opsets.get("", OLDEST_OPSET)) < OLDEST_OPSET:
        raise UnsupportedError(
            f"The model has opset {version}, and the oldest that is supported is {OLDEST_OPSET}. "
            "Convert it with onnx.version_converter.convert_version."
        )
    for domain, newest in NEWEST_OPSETS.items():
        if opsets.get(domain, 0) > newest:
            raise FormatError(
                f"The model has opset {opsets[domain]} of {domain or 'ai.onnx'}, which is newer than the {newest} that "
                "this nbgraph knows. Upgrade nbgraph, or export the model for an older opset."
            )
    return opsets


def array_of(tensor: TensorProto, origin: Path | None) -> np.ndarray:
    """A constant. One of raw bytes lies in those very bytes. `origin` is the model's file."""
    dtype, shape, name = DTYPES[tensor.data_type], tuple(tensor.dims), tensor.name
    if min(shape, default=0) < 0 or len(shape) > 64 or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise corrupt(f"the tensor {name!r} has the shape {shape}")
    count = math.prod(shape)
    if tensor.data_location == TensorProto.EXTERNAL:
        raw = _external_bytes(tensor, count * dtype.itemsize, origin)
    elif tensor.HasField("raw_data"):
        raw = tensor.raw_data
    else:
        listed: Any = getattr(tensor, _STORAGE[tensor.data_type][1])
        raw = np.array(listed).astype(dtype).tobytes()
    if len(raw) != count * dtype.itemsize:
        raise corrupt(f"the tensor {name!r} is declared as {dtype}{list(shape)}, but holds {len(raw):,} bytes")
    array = constant(np.frombuffer(raw, np.uint8) != 0) if dtype.kind == "b" else np.frombuffer(raw, dtype)
    return array.reshape(shape)


def _external_bytes(tensor: TensorProto, size: int, origin: Path | None) -> bytes:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    path = _external_file(tensor.name, entries.get("location", ""), origin)
    offset, length = entries.get("offset", "0"), entries.get("length", str(size))
    if not all(text.isdecimal() and len(text) < 20 for text in (offset, length)) or int(length) != size:
        raise corrupt(f"the tensor {tensor.name!r} needs {size:,} bytes, but is given {length!r} at offset {offset!r}")
    if (end := int(offset) + size) > (available := path.stat().st_size):
        raise FormatError(
            f"{path} is truncated: it has {available:,} bytes, and the tensor {tensor.name!r} ends at byte {end:,}. "
            "Export or download it again."
        )
    with path.open("rb") as file:
        file.seek(int(offset))
        return file.read(size)


def _external_file(name: str, location: str, origin: Path | None) -> Path:
    subject = f"The data of the tensor {name!r} lies in {location!r}"
    if origin is None:
        raise FormatError(f"{subject}, and a ModelProto has no folder to look in. Pass the model's path.")
    given = PurePosixPath(location.replace("\\", "/"))
    is_plain = not (given.is_absolute() or ".." in given.parts or "\0" in location)
    folder = origin.parent
    homes = folder.resolve(), origin.resolve().parent  # in Hugging Face's cache both files are links into one folder
    if not (is_plain and any(map((path := Path(os.path.realpath(folder / given))).is_relative_to, homes))):
        raise FormatError(
            f"{subject}, which leads outside the model's folder, and so is not read. Put the file itself beside the "
            "model, and not a link to it."
        )
    if not os.path.isfile(path):
        raise FormatError(f"{subject}, but {folder} has no such file. Put it beside the model.")
    return path
