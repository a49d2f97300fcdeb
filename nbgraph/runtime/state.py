"""Memory that outlives a call."""

from types import CellType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nbgraph.backends.cpu.native import CellBinding
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.backends.cuda.foreign import is_on_gpu
from nbgraph.errors import DTypeError, ShapeError
from nbgraph.graph import Type
from nbgraph.memory.layout import native
from nbgraph.runtime.arrays import AnyArray, checked, checked_anywhere
from nbgraph.runtime.device_calls import where_it_lies


class Shared:
    """Holds an array without copying it. Functions read it where it lies, and `add_update` writes to it.

    An array on a GPU stays there, as a `DeviceArray`. One on the host is copied for each call that reads it on a GPU.
    """

    def __init__(self, array: ArrayLike | DeviceArray) -> None:
        self._cell = CellType(_plain(array))  # which the native entry watches

    @property
    def value(self) -> Any:
        """The array. It may be rebound to one of any shape and strides, with the same rank and dtype."""
        return self._cell.cell_contents

    @value.setter
    def value(self, array: ArrayLike | DeviceArray) -> None:
        new, (shape, dtype) = _plain(array), self._type
        if (new.ndim, native(new.dtype)) != (len(shape), dtype):
            raise (DTypeError if native(new.dtype) != dtype else ShapeError)(
                f"A shared {self._type} cannot be rebound to {Type(new.shape, new.dtype)}: graphs are built on its "
                "rank and its dtype. Convert the array, or make a new Shared."
            )
        self._cell.cell_contents = new

    @property
    def _type(self) -> Type:
        return Type(self.value.shape, native(self.value.dtype))

    def _binding(self) -> CellBinding:
        return CellBinding(self._cell, self.value)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Shared, (self.value,)

    def __repr__(self) -> str:
        return f"<nbgraph.Shared {self._type}>"


def _plain(array: ArrayLike | DeviceArray) -> AnyArray:
    if is_on_gpu(array):
        return checked_anywhere(where_it_lies(array), "Shared")
    checked(array, "Shared")
    return np.asanyarray(array)
