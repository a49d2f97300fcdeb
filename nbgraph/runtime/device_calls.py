"""The way in for arrays that lie on a GPU. The native entry cannot read them, so a key built in Python finds a plan."""

import functools
import types
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.backends.cuda.foreign import adopted, is_on_gpu
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.errors import DeviceError
from nbgraph.graph import limits
from nbgraph.runtime.arrays import checked, in_native_order
from nbgraph.runtime.options import Options

_MOST_KEYS = 1024
_NEVER_ARRAYS = frozenset({types.ModuleType, types.FunctionType, types.NoneType, str, bool})

Plan = TypeVar("Plan")


def placed(argument: Any, ordinal: int | None) -> Any:
    """The argument as a function for this GPU, or for the CPU, sees it: any array on a GPU becomes a `DeviceArray`."""
    if hasattr(type(argument), "_as_ndarray"):  # what a traced function got from `np.zeros`
        return argument._as_ndarray()
    if not is_on_gpu(argument):
        return argument
    if ordinal is None:
        raise DeviceError(
            f"A {type(argument).__name__} lies on a GPU, but the function runs on the CPU. "
            "Compile it with device='cuda', or copy the array to the host."
        )
    return adopted(argument, open_gpu(ordinal))


def where_it_lies(array: Any) -> DeviceArray:
    """For an array on any GPU that is to be shared, which lends it for updates whatever its library thinks."""
    if hasattr(type(array), "__dlpack_device__"):
        ordinal = array.__dlpack_device__()[1]
    else:
        ordinal = open_gpu(0).ordinal_of(array.__cuda_array_interface__["data"][0] or 0) or 0
    resident: DeviceArray = placed(array, ordinal)
    resident.writeable |= resident is not array
    return resident


def to_device(array: ArrayLike, device: str = "cuda") -> DeviceArray:
    """A copy of a host array on a GPU, for use in many calls. An array that is there already is not copied."""
    if (ordinal := Options(device=device).gpu) is None:
        raise DeviceError(f"to_device takes a GPU, such as 'cuda', not {device!r}. For the way back, see to_numpy().")
    if isinstance(resident := placed(array, ordinal), DeviceArray):
        return resident
    plain = in_native_order(checked(array, "to_device"))
    return DeviceArray.copy_of(plain if plain.flags.forc else plain.copy("K"), open_gpu(ordinal))


class DeviceCalls(Generic[Plan]):
    """What has served each kind of call before."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._plans: dict[tuple[Any, ...], Plan] = {}

    @functools.cached_property
    def _gpu(self) -> Gpu:
        return open_gpu(self._ordinal)

    def find(
        self, positional: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Plan | None, tuple[Any, ...] | None, list[Any], list[float]]:
        """A plan if there is one, a key to `remember` one under, and the call's arrays and numbers, depth first."""
        parts: list[Any] = [len(keywords)]
        arrays: list[Any] = []
        numbers: list[float] = []
        self._read((*positional, keywords) if keywords else positional, parts, arrays, numbers)
        key = tuple(parts)
        try:
            return self._plans.get(key), key, arrays, numbers
        except Exception:  # a user's object may refuse to be hashed or compared
            return None, None, arrays, numbers

    def _read(
        self, items: Iterable[Any], key: list[Any], arrays: list[Any], numbers: list[float], depth: int = 0
    ) -> None:
        if depth > limits.DEEPEST_CONTAINERS:
            raise limits.containers_too_deep()
        for item in items:
            kind = type(item)
            if kind is DeviceArray and item.gpu is self._gpu:
                key += kind, item.shape, item.strides, item.dtype
                arrays.append(item)
            elif kind is float or kind is int:
                key.append(kind)
                numbers.append(item)
            elif kind in _NEVER_ARRAYS:
                key += kind, item
            elif kind is dict:
                key += kind, tuple(item), tuple(map(type, item))
                self._read(item.values(), key, arrays, numbers, depth + 1)
            elif kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
                key += kind, len(item)
                self._read(item, key, arrays, numbers, depth + 1)
            elif issubclass(kind, (np.ndarray, np.number, np.bool_)):
                key += kind, item.shape, item.strides, item.dtype
                arrays.append(item)
            elif (array := adopted(item, self._gpu)) is not None:
                key += DeviceArray, array.shape, array.strides, array.dtype
                arrays.append(array)
            else:
                key += kind, item

    def remember(self, key: tuple[Any, ...] | None, plan: Plan) -> None:
        if len(self._plans) >= _MOST_KEYS:
            self.clear()
        if key is not None:
            self._plans[key] = plan

    def clear(self) -> None:
        self._plans.clear()
