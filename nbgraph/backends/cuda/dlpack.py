"""DLPack's capsules, as dlpack.h lays them out."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object

import numpy as np

from nbgraph.errors import DTypeError
from nbgraph.memory.layout import Layout

CUDA, CUDA_MANAGED = 2, 13
VERSION = 1, 0
NO_STREAM = -1
"""A consumer that passes this as its stream takes care of the order itself."""

_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_VERSIONED = b"dltensor_versioned"
_TENSOR_OFFSETS = {b"dltensor": 0, _VERSIONED: 32}
_FLAGS_OFFSET, _READ_ONLY = 24, 1

_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def _tensor(capsule: object) -> _Tensor:
    name = _name_of(capsule)
    return _Tensor.from_address(_pointer_of(capsule, name) + _TENSOR_OFFSETS[name])


def is_writeable(capsule: object) -> bool:
    """A capsule with no version cannot say, and then counts as read-only, as it does for NumPy."""
    name = _name_of(capsule)
    if name != _VERSIONED:
        return False
    return not c_uint64.from_address(_pointer_of(capsule, name) + _FLAGS_OFFSET).value & _READ_ONLY


def capsule_of(unreadable: np.ndarray, ordinal: int, max_version: tuple[int, int] | None) -> object:
    """For an ndarray whose data pointer is a device address. NumPy makes the capsule, and we correct its device.

    So the deleter is NumPy's C function. One written in Python would run during exceptions and after shutdown.
    """
    capsule = unreadable.__dlpack__(max_version=max_version)
    tensor = _tensor(capsule)
    tensor.device_type, tensor.device_id = CUDA, ordinal
    return capsule


def contents(capsule: object) -> tuple[int, Layout]:
    """An address and a layout. The capsule is not consumed, so the memory lives exactly as long as it does."""
    tensor = _tensor(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise DTypeError(f"An array has DLPack's type {tensor.code} of {tensor.bits} bits. Convert it to float32.")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    strides = [step * dtype.itemsize for step in tensor.strides[: tensor.ndim]] if tensor.strides else None
    return tensor.data + tensor.byte_offset, Layout(tensor.shape[: tensor.ndim], strides, dtype)
