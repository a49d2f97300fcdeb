"""The memory of arrays that a traced function has made. NumPy works on it until a traced value is written there."""

import contextlib
import enum
import gc
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import SourceLine, UnsupportedError, users_line
from nbgraph.frontend.tracing.captures import Memory, literal, owner_of, place_in, same_bits, snapshot_of
from nbgraph.frontend.tracing.cells import Cell, Emit, Shift
from nbgraph.frontend.tracing.made.survivors import replace_everywhere
from nbgraph.frontend.tracing.tracer import Tracer, set_type
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense, own_order
from nbgraph.primitives import Value
from nbgraph.shields import shielded

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.made.proxy import Proxy
    from nbgraph.frontend.tracing.trace import Trace


class Manner(enum.Flag):
    """How a trace treats plain arrays."""

    USUAL = 0
    PINNING = enum.auto()  # a Python number that meets a proxy is pinned, so that the result stays plain
    LENDING = enum.auto()  # the arrays in globals and closures are proxies too
    PLAIN = enum.auto()  # there are no proxies, for the sake of compiled code that takes only a real ndarray


class _Thread(threading.local):
    blocks: "Blocks | None" = None  # of the trace that it is running


thread = _Thread()


class Block(Cell):
    """While it is plain its contents are in `memory`, and a tracer that views it reads what is there at the time.

    Its version counts downwards until then.
    """

    def __init__(self, blocks: "Blocks", owner: np.ndarray) -> None:
        super().__init__(None, Layout.of(owner))  # type: ignore[arg-type]
        self.version, self.blocks, self.body = -1, blocks, blocks.body
        self.memory: np.ndarray | None = owner.ravel("K")
        self.proxies: weakref.WeakValueDictionary[int, Proxy] = weakref.WeakValueDictionary()
        self._reads: dict[Layout, Value] = {}

    @property
    def value(self) -> Value:
        return self._written if self.memory is None else self._captured(self.layout)

    @value.setter
    def value(self, value: Value) -> None:
        self._written = value

    @property
    def is_watched(self) -> bool:
        """Whether a loop or a branch must learn of a write to it, even of plain data."""
        return self.body is not self.blocks.body or self in self.blocks.trace.twins

    def holds(self, array: np.ndarray) -> bool:
        memory = self.memory
        return memory is not None and (owner_of(array) is memory.base or np.may_share_memory(array, memory))

    def touch(self) -> None:
        """NumPy is about to get the memory, and may write to it."""
        self.version -= 1
        self._reads.clear()
        if self.body is not self.blocks.body:
            self.blocks.body.watch(self)

    def expose(self) -> None:
        """Others may write to the memory at any time, so no read stays valid: this version equals none."""
        self.touch()
        self.version = math.nan  # type: ignore[assignment]

    def tracer(self, array: np.ndarray) -> Tracer:
        assert self.memory is not None
        tracer = Tracer(self.blocks.trace, self, place_in(self.memory, array))
        tracer._is_writeable = array.flags.writeable
        self.blocks.viewed.add(self)
        return tracer

    def read(self, emit: Emit, layout: Layout, shift: Shift | None) -> Value:
        is_plain = self.memory is not None and shift is None
        return self._captured(layout) if is_plain else super().read(emit, layout, shift)

    def _captured(self, layout: Layout) -> Value:
        assert self.memory is not None
        if layout not in self._reads or self.version != self.version:
            self._reads[layout] = self.blocks.trace._capture(layout.view(self.memory))._value
        return self._reads[layout]

    def promote(self) -> None:
        """It becomes a cell like any other, and each of its proxies a tracer."""
        if self.memory is None:
            return
        trace, places = self.blocks.trace, self._places()
        start = snapshot_of(self.layout.view(self.memory))
        with shielded():  # meanwhile a proxy is neither one thing nor the other
            self._give_up_memory(places)
            self.value, self.version = trace._emit(literal(start)), 0
            self.blocks.promoted.append(_Promotion(self, start, places))
            for key, proxy in list(self.proxies.items()):
                vars(proxy).clear()
                set_type(proxy, Tracer)
                Tracer.__init__(proxy, trace, self, places[key][0])  # type: ignore[arg-type]
                vars(proxy).update(_is_writeable=places[key][1])

    def _places(self) -> "_Places":
        assert self.memory is not None
        arrays = {key: proxy._array for key, proxy in self.proxies.items()}
        if other := next((x.dtype for x in arrays.values() if x.dtype != self.layout.dtype), None):
            raise UnsupportedError(
                f"A traced value is written to an array of {self.layout.dtype} whose bytes are also viewed as {other}. "
                "Take a .copy() of that view."
            )
        return {key: (place_in(self.memory, x), x.flags.writeable) for key, x in arrays.items()}

    def _give_up_memory(self, places: "_Places") -> None:
        """Whatever keeps the memory alive after that could go on reading its old contents."""
        assert self.memory is not None
        memory, self.memory = Memory(owner_of(self.memory)), None
        for proxy in self.proxies.values():
            del vars(proxy)["_array"]
        if (owner := memory.alive(surely=True)) is not None:
            self.memory = owner.ravel("K")
            for key, proxy in self.proxies.items():
                vars(proxy).update(_array=_view(self.memory, *places[key]))
            raise UnsupportedError(
                f"A traced value is written to an array of shape {self.layout.shape}, but a plain view of its memory "
                "is still alive and would miss the write. A library may have returned or kept it. "
                "Give the library a .copy(), or write to one."
            )


_Places = dict[int, tuple[Layout, bool]]
"""By the id of each proxy: where it lies in its block, and whether it can be written to."""


def _view(memory: np.ndarray, layout: Layout, writeable: bool) -> np.ndarray:
    array = layout.view(memory)
    array.flags.writeable = writeable
    return array


class _Promotion:
    """What it takes to undo one, should a proxy turn out to outlive the trace."""

    def __init__(self, block: Block, start: np.ndarray, places: _Places) -> None:
        self.block, self.proxies, self.layout, self.line = block, block.proxies, block.layout, users_line()
        self._start, self._places, self._kind = start, places, {type(x) for x in block.proxies.values()}

    def undo(self) -> None:
        memory = self._start.transpose(own_order(self.layout)).flatten()
        for key, proxy in self.proxies.items():
            vars(proxy).clear()
            set_type(proxy, *self._kind)
            vars(proxy).update(_array=_view(memory, *self._places[key]), _block=None)


class Body:
    """The function's own code, or one run of the body of a native loop or branch in it."""

    def __init__(self) -> None:
        self._watched: dict[Block, tuple[np.ndarray, SourceLine | None]] = {}

    def watch(self, block: Block) -> None:
        if block not in self._watched and block.memory is not None:
            self._watched[block] = block.memory.copy(), users_line()

    def require_unchanged(self) -> None:
        for block, (before, line) in self._watched.items():
            if block.memory is not None and not same_bits(before, block.memory):
                raise UnsupportedError(
                    f"The body of a loop or a branch changes an array of shape {block.layout.shape} from outside it, "
                    "by means that cannot be compiled. Assign to its elements, or change a .copy().",
                    line,
                )


class Blocks(contextlib.AbstractContextManager[Any]):
    """Those of one trace."""

    def __init__(self, trace: "Trace", manner: Manner) -> None:
        self.trace, self.manner, self.body = trace, manner, Body()
        self.proxies: weakref.WeakValueDictionary[int, Proxy] = weakref.WeakValueDictionary()
        self.viewed: weakref.WeakSet[Block] = weakref.WeakSet()  # by tracers
        self.promoted: list[_Promotion] = []
        self.home_packages = frozenset[str]()
        self.has_made_proxies = False
        self.has_traced_a_number = False  # where pinning it would have given a proxy

    def block_for(self, array: np.ndarray) -> Block | None:
        """For the memory of a new array, unless that belongs to something else or has gaps."""
        owner = owner_of(array)
        if not owner.flags.owndata or type(owner) is not np.ndarray:
            return None
        block = Block(self, owner)
        layout = block.layout
        is_dense = owner.flags.forc or layout == dense(layout.shape, layout.dtype, own_order(layout))
        return block if is_dense else None

    @contextlib.contextmanager
    def in_body(self) -> Iterator[None]:
        """Surrounds a body that runs natively. Any write to a block from outside it promotes that block first."""
        outer, self.body = self.body, Body()
        try:
            yield
            self.body.require_unchanged()
        finally:
            self.body = outer

    def promoted_from_outside(self, is_inside: Callable[[Cell], bool]) -> set[int]:
        """The ids of tracers that are older than they seem, because they were proxies before."""
        return {key for each in self.promoted if each.proxies and not is_inside(each.block) for key in each.proxies}

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Leaves the user real arrays. It refuses a function that kept one that it wrote to."""
        for block in list(self.viewed):
            block.memory = None
        if error_type is None and any(promotion.proxies for promotion in self.promoted):
            gc.collect()
        kept = [each for each in self.promoted if list(each.proxies)]  # Ctrl-C can make its length count a dead one
        for promotion in kept:
            promotion.undo()
        self.promoted.clear()
        survivors: list[Any] = list(self.proxies.values())
        for proxy in survivors:
            vars(proxy).update(_block=None)
        replace_everywhere(survivors, [proxy._array for proxy in survivors])
        if kept and error_type is None:
            raise UnsupportedError(
                f"A traced value is written to an array of shape {kept[0].layout.shape} that outlives the call, as in "
                "a cache, a global or an attribute. Later calls would not repeat the write. "
                "Pass that array as an argument, or write to a .copy().",
                kept[0].line,
            )
