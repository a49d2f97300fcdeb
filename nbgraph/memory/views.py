"""Views into the memory of an array that may itself be strided."""

from types import SimpleNamespace

import numpy as np

from nbgraph.memory.layout import Layout


def address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def view_from(array: np.ndarray, layout: Layout, writeable: bool = True) -> np.ndarray:
    """The array at `layout`, counted from the first element of `array`. The caller vouches that it lies inside."""
    interface = {
        "version": 3,
        "data": (address_of(array) + layout.offset, not (writeable and array.flags.writeable)),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": layout.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
