"""How each call puts together what the function returned. It is plain data, which outlives the trace and is saved."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from nbgraph.backends.cpu.native import Owners, Recording, Result
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import LayoutError
from nbgraph.frontend.tracing.trees import Branch, rebuild
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, inverse
from nbgraph.memory.views import view_from
from nbgraph.runtime.arrays import AnyArray, on_host

Getter = Callable[[Owners], Any]


@dataclasses.dataclass(frozen=True)
class Leaf:
    """Object number `source` of a call's sources, or a view of it."""

    source: int
    layout: Layout | None = None
    writeable: bool = True
    shift: tuple[int, int] | None = None  # the source that says by how many steps it has moved, and the bytes of each
    is_number: bool = False  # of Python's
    length: tuple[int, int] | None = None  # an axis of which only a part counts, and the source that says how much

    def of(self, sources: Sequence[Any]) -> Any:
        source, layout = sources[self.source], self.layout
        if self.length is not None:
            return _trimmed(source, self.length[0], int(on_host(sources[self.length[1]])))
        if layout is None:
            return on_host(source).item() if self.is_number else source
        if self.shift is not None:
            moved = int(on_host(sources[self.shift[0]])) * self.shift[1]
            layout = Layout(layout.shape, layout.strides, layout.dtype, layout.offset + moved)
            if not layout._lies_in(Layout.of(source).span()):
                raise LayoutError(f"A result of shape {layout.shape} lies outside the array that it is a view of")
        if isinstance(source, DeviceArray):
            return source.view(layout, self.writeable)
        return view_from(np.asarray(source), layout, self.writeable)


def _trimmed(array: AnyArray, axis: int, length: int) -> AnyArray:
    """A short part is copied, so that it does not keep the whole alive."""
    shape = (*array.shape[:axis], min(length, array.shape[axis]), *array.shape[axis + 1 :])
    if isinstance(array, DeviceArray):
        return array.view(Layout(shape, array.strides, array.dtype))
    part = array[tuple(map(slice, shape))]
    return part.copy("K") if 2 * length < array.shape[axis] else part


@dataclasses.dataclass(frozen=True)
class Argument:
    position: int  # among the arrays


@dataclasses.dataclass(frozen=True)
class Computed:
    position: int  # among the results


@dataclasses.dataclass(frozen=True)
class Number:
    position: int  # among the inputs
    type: type


@dataclasses.dataclass(frozen=True)
class Same:
    """Every call returns this very object."""

    value: Any


@dataclasses.dataclass(frozen=True)
class Fresh:
    """Every call returns a new copy, with its axes in this order."""

    array: np.ndarray
    order: Order


Origin = Argument | Computed | Number | Same | Fresh


@dataclasses.dataclass(frozen=True)
class Returned:
    """How a call's result is put together."""

    tree: Branch | None
    picks: tuple[int, ...]  # for each place in the tree, one of the leaves
    leaves: tuple[Leaf, ...]
    sources: tuple[Origin, ...]
    scalars: tuple[bool, ...]  # for each output of the graph, whether it becomes a NumPy scalar

    def present(self, recording: Recording, inputs: int) -> Recording:
        """The recording, made to return what the function did."""
        results = tuple(Result(x.layout, flag) for x, flag in zip(recording.results, self.scalars, strict=True))
        returns = self._returns(1 + inputs + len(recording.held))
        return dataclasses.replace(recording, results=results, returns=returns)

    def _returns(self, first_result: int) -> Literal["single", "tuple"] | Getter:
        """Whole arrays, alone or in a tuple, and `None` take no Python code."""
        tree, leaves, picks = self.tree, self.leaves, self.picks
        is_flat = tree is None or (tree.type is tuple and not any(tree.children))
        bases = [_base(self.sources[x.source], first_result) if x == Leaf(x.source) else None for x in leaves]
        chosen = [bases[pick] for pick in picks]
        if is_flat and chosen == [first_result + at for at in range(len(self.scalars))]:
            return "single" if tree is None else "tuple"
        if is_flat and None not in chosen and (tree is None or len(chosen) > 1):
            return operator.itemgetter(*chosen)
        if tree is None and isinstance(only := self.sources[0], Same) and only.value is None:
            return deque(maxlen=0).extend  # a builtin that takes a tuple and gives None
        getters = [_getter(source, first_result) for source in self.sources]

        def returns(owners: Owners) -> Any:
            sources = [getter(owners) for getter in getters]
            objects = [leaf.of(sources) for leaf in leaves]
            picked: Iterator[Any] = map(objects.__getitem__, picks)
            return rebuild(tree, picked)

        return returns


def _base(source: Origin, first_result: int) -> int | None:
    """Where a call's owners have it."""
    if isinstance(source, Computed):
        return first_result + source.position
    return 1 + source.position if isinstance(source, Argument) else None


def _getter(source: Origin, first_result: int) -> Getter:
    match source:
        case Number(position, kind):
            return lambda owners: kind(owners[1 + position])
        case Same(value):
            return lambda owners: value
        case Fresh(array, order):
            return lambda owners: array.transpose(order).copy().transpose(inverse(order))
    return operator.itemgetter(_base(source, first_result))
