"""Proves of one run of a nest what a back end takes for granted: that its rows may run in any order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.memory import Layout


def addresses_in(layout: Layout) -> np.ndarray:
    """Of each element, in an array of its shape."""
    steps = map(np.multiply, np.indices(layout.shape, sparse=True), layout.strides)
    return np.asarray(layout.offset + sum(steps), np.int64)


class Touch(NamedTuple):
    """The elements that one access reaches at one index of the serial axes."""

    buffer: int
    layout: Layout  # from address 0
    shift: np.ndarray | None
    low: int
    high: int

    @classmethod
    def of(cls, buffer: int, layout: Layout, shift: np.ndarray | None) -> "Touch":
        if shift is None:
            return cls(buffer, layout, None, *layout.span())
        addresses = addresses_in(layout) + shift
        return cls(buffer, layout, shift, int(addresses.min()), int(addresses.max()) + layout.dtype.itemsize)

    @property
    def addresses(self) -> np.ndarray:
        return np.asarray(addresses_in(self.layout) + (0 if self.shift is None else self.shift))


def require(condition: object, fault: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(fault)


def require_independent_rows(nest: Nest, loads: Sequence[Touch], stores: Sequence[Touch]) -> None:
    """An element that is stored belongs to one point of the axes that are not serial, which alone may load it.

    A store with no inner axis comes after the reductions of its row, so that whole row is one point.
    """
    low, high = min(store.low for store in stores), max(store.high for store in stores)
    near = [load for load in loads if load.low < high and low < load.high]
    apart = {*range(nest.rows), *(axis for store in stores for axis, n in enumerate(store.layout.shape) if n > 1)}
    shape = tuple(n if axis in apart and axis not in nest.serial else 1 for axis, n in enumerate(nest.extents))
    has_phases = nest.reductions and not find_contraction(nest)  # a product stores all its results together
    is_early = has_phases and len({nest.accesses[store.access].buffer for store in nest.stores}) > 1
    only, is_single = stores[0].layout, len(stores) == 1 and not (nest.serial or (near and is_early))
    if is_single and all(x.layout == only and x.shift is stores[0].shift for x in near):
        require(only.shape == shape and not only.may_repeat, "several rows store to one element")
        return
    points = np.arange(np.prod(shape, dtype=int)).reshape(shape)

    def bytes_of(touch: Touch) -> tuple[np.ndarray, np.ndarray]:
        addresses, owners = np.broadcast_arrays(touch.addresses - low, points)
        each = np.arange(touch.layout.dtype.itemsize)
        return (addresses.reshape(-1, 1) + each).ravel(), owners.repeat(each.size)

    owner, stored = np.full(high - low, -1, np.int32), list(map(bytes_of, stores))
    for places, owners in stored:
        owner[places] = owners
    require(all((owner[places] == owners).all() for places, owners in stored), "unsafe overwrite of a store")
    for load in near:
        places, owners = bytes_of(load)
        is_near = (places >= 0) & (places < owner.size)
        if ((found := owner[places[is_near]]) >= 0).any():
            require(((found == owners[is_near]) | (found < 0)).all(), "unsafe overwrite")
            require(not is_early, "a later phase may load what an earlier one has overwritten")
            is_declared = load.buffer == nest.destination.buffer  # or else a back end may hoist the load
            require(is_declared or not nest.serial, "a load is overwritten through another buffer")
