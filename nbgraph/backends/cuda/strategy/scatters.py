"""A scatter of many indices and few other elements, as nests that take the indices in any order."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from nbgraph.backends.cuda.strategy.kernel import Target
from nbgraph.backends.cuda.strategy.serial import following_from_destination, other_axes
from nbgraph.loops.nest import Access, Apply, Literal, Load, Nest, NestBuilder
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.loops.scalars import CAST
from nbgraph.memory.layout import contiguous_strides

_MOST_LONE_INDICES = 64
_NARROWEST_ATOMIC = 4
_ATOMIC = {"add", "subtract", "maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor"}


def split_scatter(nest: Nest, target: Target, scratch: int) -> tuple[list[Nest], int]:
    """With the bytes that they need of the buffer `scratch`."""
    (store,), changing, count = nest.stores, following_from_destination(nest), nest.volume(nest.serial)
    if not changing and nest.dependence[store.value].isdisjoint(nest.serial):
        return [dataclasses.replace(nest, serial=())], 0  # repeated indices store the same value
    if count <= _MOST_LONE_INDICES or target.is_busy_with(nest.volume(other_axes(nest))):
        return [nest], 0
    if not changing:
        return list(_Contest(nest, scratch).nests()), count
    return [_atomically(nest, changing) or nest], 0


def _atomically(nest: Nest, changing: set[int]) -> Nest | None:
    (store,), step = nest.stores, nest.body[nest.stores[0].value]
    if not isinstance(step, Apply) or step.function not in _ATOMIC or step.dtype.itemsize < _NARROWEST_ATOMIC:
        return None
    (old, term), shift = step.operands, store.shift
    if shift is None or nest.body[old] != Load(step.dtype, store.access, (shift,)) or changing & {term, shift}:
        return None
    builder = NestBuilder(nest.extents, nest.rows)
    new, function = builder.copy(nest, [term, shift]), step.function
    value = new[term]
    if function == "subtract":
        function, value = "add", builder.add(Apply(step.dtype, "negative", (value,)))
    builder.store(nest.destination, value, new[shift], atomic=function)
    return builder.finish()


class _Contest:
    """Finds the last of each set of equal indices, so that it alone stores.

    The indices bid their positions at the elements that they are about to overwrite anyway. An element that is too
    narrow for atomics takes one bit at a time, from the highest. Whether an index is still in the running is one byte.
    """

    def __init__(self, nest: Nest, scratch: int) -> None:
        self._nest, (self._store,) = nest, nest.stores
        self._word = np.dtype(f"u{nest.body[self._store.value].dtype.itemsize}")
        self._extents = [extent if axis in nest.serial else 1 for axis, extent in enumerate(nest.extents)]
        dense = contiguous_strides(tuple(self._extents), 1)
        steps = tuple(step if axis in nest.serial else 0 for axis, step in enumerate(dense))
        self._position, self._running = Access(None, 0, steps), Access(scratch, 0, steps)

    def nests(self) -> Iterator[Nest]:
        nest, bits = self._nest, (self._nest.volume(self._nest.serial) - 1).bit_length()
        is_one_round = self._word.itemsize >= _NARROWEST_ATOMIC and bits <= 8 * self._word.itemsize
        for number, bit in enumerate([None] if is_one_round else reversed(range(bits))):
            yield from self._round(bit, is_first=not number)
        builder = NestBuilder(nest.extents, nest.rows)
        operands = map(builder.copy(nest, self._store.operands).__getitem__, self._store.operands)
        builder.store(nest.destination, *operands, condition=builder.load(BOOL, self._running))
        yield builder.finish()

    def _begun(self) -> tuple[NestBuilder, int]:
        """A nest over the indices alone, and its shift."""
        builder, shift = NestBuilder(self._extents, self._nest.rows), self._store.shift
        assert shift is not None
        return builder, builder.copy(self._nest, [shift])[shift]

    def _bid(self, builder: NestBuilder, bit: int | None) -> int:
        bid = builder.load(INT64, self._position)
        if bit is not None:
            distance = builder.load(INT64, Access(None, bit, (0,) * len(self._extents)))
            lowered = builder.add(Apply(INT64, "right_shift", (bid, distance)))
            bid = builder.add(Apply(INT64, "bitwise_and", (lowered, builder.add(Literal.of(np.int64(1))))))
        return builder.add(Apply(self._word, CAST, (bid,)))

    def _round(self, bit: int | None, is_first: bool) -> Iterator[Nest]:
        destination = self._nest.destination

        def if_running(holds: int) -> int:
            if is_first:
                return holds
            return builder.add(Apply(BOOL, "logical_and", (builder.load(BOOL, self._running), holds)))

        builder, shift = self._begun()
        builder.store(destination, builder.add(Literal.of(self._word.type(0))), shift)
        yield builder.finish()

        builder, shift = self._begun()
        bid = self._bid(builder, bit)
        if bit is None:
            builder.store(destination, bid, shift, atomic="maximum")
        else:
            builder.store(destination, bid, shift, condition=if_running(builder.add(Apply(BOOL, CAST, (bid,)))))
        yield builder.finish()

        builder, shift = self._begun()
        bids = builder.load(self._word, destination, shift), self._bid(builder, bit)
        builder.store(self._running, if_running(builder.add(Apply(BOOL, "equal", bids))))
        yield builder.finish()
