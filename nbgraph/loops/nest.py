"""The description of a kernel: axes, strided accesses and a body in SSA form. It says nothing of threads or vectors.

The first `rows` axes are independent of each other. The others are *inner* axes, which a reduction or a store runs
over. A reduction's result depends on rows alone, so the work of a row is a series of loops: see `phases`.

In a nest with no reduction, some rows may be *serial*. They must run one index at a time and in C order, because a load
may read what an earlier index has stored. Iterations that differ along any other axis still touch distinct elements.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbgraph.loops.scalars import cost_of

SHORT = 4
"""An axis of at most this extent is better written out than looped over."""

_NO_AXES = frozenset[int]()


class Access(NamedTuple):
    """Byte `offset + sum(index * strides)` of a buffer. With no buffer, that number itself is what is read."""

    buffer: int | None
    offset: int
    strides: tuple[int, ...]


Move = Callable[[Access], Access]
"""Gives the access in a new nest that stands for one of an old nest."""


def _unmoved(access: Access) -> Access:
    return access


class Load(NamedTuple):
    dtype: np.dtype
    access: int
    operands: tuple[int, ...] = ()  # at most one: a *shift*, the int64 bytes that are added to the address


class Literal(NamedTuple):
    dtype: np.dtype
    bits: bytes  # so that 0.0 differs from -0.0, and NaN equals itself
    operands: tuple[()] = ()

    @classmethod
    def of(cls, value: np.generic) -> "Literal":
        return cls(value.dtype, value.tobytes())

    @property
    def value(self) -> float:
        return np.frombuffer(self.bits, self.dtype).item()  # type: ignore[no-any-return]


class Apply(NamedTuple):
    dtype: np.dtype
    function: str
    operands: tuple[int, ...]


class Reduce(NamedTuple):
    dtype: np.dtype
    reduction: str
    axes: tuple[int, ...]
    operands: tuple[int, ...]


Op = Load | Literal | Apply | Reduce
"""Operands come last, and are positions in the body."""


class Store(NamedTuple):
    """Happens after every load of its iteration, so it may overwrite one.

    A GPU's own nests take the indices of a scatter in any order, and only they use the last two fields.
    """

    access: int
    value: int
    shift: int | None = None
    condition: int | None = None  # the value without which nothing is stored
    atomic: str | None = None  # the scalar function of the element and the value that is stored, in one step

    @property
    def operands(self) -> tuple[int, ...]:
        return tuple([each for each in (self.value, self.shift, self.condition) if each is not None])


def cost(op: Op) -> int:
    return cost_of(op.function) if isinstance(op, Apply) else int(not isinstance(op, Literal))


@functools.lru_cache(maxsize=256)
def _dependence(body: tuple[Op, ...], *accesses: frozenset[int]) -> tuple[frozenset[int], ...]:
    """The axes of each value, given those of each access. Nests of one form share them, whatever their extents."""
    found: list[frozenset[int]] = []
    for op in body:
        axes = accesses[op.access] if type(op) is Load else _NO_AXES
        for operand in op.operands:
            axes |= found[operand]
        found.append(axes.difference(op.axes) if type(op) is Reduce else axes)
    return tuple(found)


@dataclass(unsafe_hash=True)  # it never changes, but a frozen one takes three times as long to make
class Nest:
    extents: tuple[int, ...]
    rows: int
    accesses: tuple[Access, ...]
    body: tuple[Op, ...]
    stores: tuple[Store, ...]
    serial: tuple[int, ...] = ()
    is_loose: bool = False  # whether its kernel should serve any extents, even if that makes it a little slower

    def loosened(self) -> "Nest":
        """The copy keeps what this one has remembered, so none of that may depend on `is_loose`."""
        loose = object.__new__(Nest)
        vars(loose).update(vars(self), is_loose=True)
        return loose

    def volume(self, axes: Iterable[int]) -> int:
        return math.prod(map(self.extents.__getitem__, axes))

    @property
    def size(self) -> int:
        return math.prod(self.extents)

    @property
    def row_count(self) -> int:
        return math.prod(self.extents[: self.rows])

    @property
    def inner_axes(self) -> tuple[int, ...]:
        return tuple(range(self.rows, len(self.extents)))

    @functools.cached_property
    def body_cost(self) -> int:
        return sum(map(cost, self.body))

    @property
    def destination(self) -> Access:
        return self.accesses[self.stores[0].access]

    def source_of(self, load: int) -> Access:
        op = self.body[load]
        assert isinstance(op, Load)
        return self.accesses[op.access]

    def axes_of(self, access: int) -> frozenset[int]:
        return frozenset(itertools.compress(itertools.count(), self.accesses[access].strides))

    @functools.cached_property
    def dependence(self) -> tuple[frozenset[int], ...]:
        """The axes along which each value of the body varies."""
        varying = list(map(self.axes_of, range(len(self.accesses))))
        for at, access in enumerate(self.accesses) if self.serial else ():
            if access.buffer == self.destination.buffer:
                varying[at] = varying[at].union(self.serial)
        return _dependence(self.body, *varying)

    @functools.cached_property
    def reductions(self) -> dict[int, Reduce]:
        return {index: op for index, op in enumerate(self.body) if isinstance(op, Reduce)}

    @functools.cached_property
    def loads(self) -> dict[int, Load]:
        """The values that come from memory."""
        return {
            index: op
            for index, op in enumerate(self.body)
            if isinstance(op, Load) and self.accesses[op.access].buffer is not None
        }

    def carried(self) -> tuple[tuple[int, int], ...]:
        """Each load of just what the index before has stored along the only serial axis, with the stored value."""
        if len(self.serial) != 1 or any(store.shift is not None for store in self.stores):
            return ()
        loads = {(self.accesses[op.access], op.dtype): index for index, op in self.loads.items() if not op.operands}
        found = []
        for store in self.stores:
            buffer, offset, strides = self.accesses[store.access]
            before = Access(buffer, offset - strides[self.serial[0]], strides), self.body[store.value].dtype
            found += [(loads[before], store.value)] if before in loads else []
        return tuple(found)

    def needed_for(self, values: Iterable[int], given: Iterable[int] = ()) -> list[int]:
        """These values and all that they are computed from, in order, but not what lies behind a given one."""
        needed, given = set(values), set(given)
        for index in range(max(needed, default=-1), -1, -1):
            if index in needed and index not in given:
                needed.update(self.body[index].operands)
        return sorted(needed)


class NestBuilder:
    """Collects a body in which equal operations are one. Axes of extent 1 vanish."""

    def __init__(self, extents: Sequence[int], rows: int, serial: Iterable[int] = ()) -> None:
        self._kept = [axis for axis, extent in enumerate(extents) if extent != 1]
        self._extents = tuple(map(extents.__getitem__, self._kept))
        self._rows = bisect.bisect_left(self._kept, rows)
        self._serial = tuple([self._kept.index(axis) for axis in serial if axis in self._kept])
        self._accesses: dict[Access, int] = {}
        self._body: dict[Op, int] = {}
        self._stores: list[Store] = []

    def _access(self, access: Access) -> int:
        if len(access.strides) > len(self._kept):
            access = Access(access.buffer, access.offset, tuple(access.strides[axis] for axis in self._kept))
        return self._accesses.setdefault(access, len(self._accesses))

    def add(self, op: Literal | Apply | Reduce) -> int:
        if isinstance(op, Reduce):
            axes = tuple([self._kept.index(axis) for axis in op.axes if axis in self._kept])
            op = Reduce(op.dtype, op.reduction, axes, op.operands)
        return self._body.setdefault(op, len(self._body))

    def load(self, dtype: np.dtype, access: Access, *shift: int) -> int:
        return self._body.setdefault(Load(dtype, self._access(access), shift), len(self._body))

    def store(
        self,
        access: Access,
        value: int,
        shift: int | None = None,
        *,
        condition: int | None = None,
        atomic: str | None = None,
    ) -> None:
        self._stores.append(Store(self._access(access), value, shift, condition, atomic))

    def copy_stores(self, nest: Nest, move: Move = _unmoved, given: dict[int, int] | None = None) -> None:
        """Adds the stores of another nest, and all that they need."""
        new = self.copy(nest, (operand for store in nest.stores for operand in store.operands), move, given)
        for store in nest.stores:
            self.store(move(nest.accesses[store.access]), *map(new.__getitem__, store.operands))

    def copy(
        self, nest: Nest, wanted: Iterable[int], move: Move = _unmoved, given: dict[int, int] | None = None
    ) -> dict[int, int]:
        """Adds values of another nest, but for those whose places here are `given`. Gives the places of all."""
        new = dict(given or {})
        for index in nest.needed_for(wanted, new):
            if index in new:
                continue
            op = nest.body[index]
            operands = tuple(map(new.__getitem__, op.operands))
            if isinstance(op, Load):
                new[index] = self.load(op.dtype, move(nest.accesses[op.access]), *operands)
            else:
                new[index] = self.add(tuple.__new__(type(op), (*op[:-1], operands)))
        return new

    def finish(self) -> Nest:
        """With nothing to reduce, every axis is a row."""
        rows = self._rows if Reduce in map(type, self._body) else len(self._extents)
        return Nest(self._extents, rows, tuple(self._accesses), tuple(self._body), tuple(self._stores), self._serial)
