"""What a traced function gets from `np.zeros` and its kin: a real array, wrapped so that it can become a tracer.

It is no subclass of ndarray, so NumPy cannot reach its memory unnoticed.
"""

import functools
import operator
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, contents, pinned
from nbgraph.frontend.tracing.captures import owner_of
from nbgraph.frontend.tracing.made.blocks import Block, Blocks, Manner, thread
from nbgraph.frontend.tracing.made.call_sites import called_method
from nbgraph.frontend.tracing.tracer import Padding, Tracer
from nbgraph.memory.layout import native
from nbgraph.primitives.base import DTYPES

_DTYPES = frozenset(DTYPES)
_INTEGERS = frozenset({int, np.int64})
_FACTS = frozenset({"shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes", "flags", "device"})
_VIEWS = frozenset({"T", "mT", "real", "imag", "base"})
_WRITING_METHODS = frozenset({"fill", "sort", "partition", "put"})
_WRITING_FUNCTIONS = frozenset({np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal})


class ShuffleError(UnsupportedError):
    """A generator would take a proxy for a list, and swap views of its rows. It begins by asking for the length."""


def replaced(thing: Any, change: Callable[[Any], Any]) -> Any:
    """Nested tuples, lists and slices, with each of their `contents` changed. Those with none stay themselves."""
    kind = type(thing)
    if kind is slice:
        return slice(*replaced((thing.start, thing.stop, thing.step), change))
    if not issubclass(kind, tuple | list):
        return change(thing)
    if not contents(thing):
        return thing
    items = [replaced(item, change) for item in thing]
    if all(map(operator.is_, items, thing)):
        return thing
    return kind._make(items) if hasattr(kind, "_make") else tuple(items) if issubclass(kind, tuple) else items


def _is_proxy(thing: object) -> bool:
    return type(thing) is Proxy


def is_own_proxy(thing: Any) -> bool:
    """Whether this thread's trace has made the array, in a dtype that it could trace."""
    return type(thing) is Proxy and thing._own_block is not None and thing.dtype in _DTYPES


def unwrapped(thing: Any) -> Any:
    """The real array, if this is a proxy. It is for reading at once."""
    return thing._array if type(thing) is Proxy else thing


def promote_shared(results: Collection[Any]) -> None:
    """A tracer that views a plain block is returned as a copy, unless that would lose what it shares with others."""
    blocks = [x._own_block if type(x) is Proxy else x._cell for x in results if type(x) in (Proxy, Tracer)]
    counts = Counter(blocks)
    for tracer in [x for x in results if type(x) is Tracer]:
        if isinstance(tracer._cell, Block) and (counts[tracer._cell] > 1 or not tracer._is_writeable):
            tracer._cell.promote()


class Call:
    """The arguments of one of NumPy's functions or methods."""

    def __init__(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.positional, self.keywords = tuple(positional), keywords
        self.parts = contents((*positional, *keywords.values()))

    def changed(self, change: Callable[[Any], Any]) -> "Call":
        keywords = {name: replaced(value, change) for name, value in self.keywords.items()}
        return Call([replaced(each, change) for each in self.positional], keywords)

    def to(self, function: Callable[..., Any]) -> Any:
        return function(*self.positional, **self.keywords)

    @property
    def has_handles(self) -> bool:
        return any(isinstance(x, Handle) or (isinstance(x, Deferred) and not x._can_be_pinned) for x in self.parts)

    def builder(self, *, with_numbers: bool) -> Builder | None:
        """That of its traced operands, among which traced Python numbers may count."""
        blocks, builder = thread.blocks, builder_of(self.parts)
        if builder is None or self.has_handles:
            return builder
        is_free = any(isinstance(x, Deferred) and not x._is_pinned for x in self.parts)
        if not (with_numbers and is_free) or blocks is None or Manner.PINNING in blocks.manner:
            return None
        blocks.has_traced_a_number = True
        return builder

    def plainly(self, function: Callable[..., Any], *, reads_only: bool = False, pins: bool = False) -> Any:
        """NumPy's own result on the real arrays, with proxies for the arrays in it."""
        for part in () if reads_only else self.parts:
            if type(part) is Proxy and (block := part._own_block) is not None:
                block.touch()
        change = (lambda part: pinned(unwrapped(part))) if pins else unwrapped
        keywords = {name: replaced(value, change) for name, value in self.keywords.items()}
        return self.wrapped(function(*[replaced(each, change) for each in self.positional], **keywords))

    def wrapped(self, result: Any) -> Any:
        kind = type(result)
        if issubclass(kind, np.ndarray):
            return self._proxy(result)
        return replaced(result, self.wrapped) if issubclass(kind, tuple | list) else result

    def _proxy(self, array: np.ndarray) -> Any:
        proxies = [part for part in self.parts if type(part) is Proxy]
        for proxy in proxies:
            if proxy._array is array:
                return proxy
        if (blocks := thread.blocks) is None or Manner.PLAIN in blocks.manner:
            return array
        block = next((own for x in proxies if (own := x._own_block) is not None and own.holds(array)), None)
        if type(array) is not np.ndarray or (block is None and native(array.dtype) not in _DTYPES):
            if block is not None:
                block.expose()
            return array
        return Proxy(array, blocks, block or (self._new_block(blocks, array) if array.dtype.isnative else None))

    def _new_block(self, blocks: Blocks, array: np.ndarray) -> Block | None:
        owner, given = owner_of(array), list(map(unwrapped, self.parts))
        if owner.dtype != array.dtype or any(issubclass(type(x), np.ndarray) and owner_of(x) is owner for x in given):
            return None
        block = blocks.block_for(array)
        if block is not None and any(_may_lend(type(x)) for x in given):
            block.expose()
        return block


def _may_lend(kind: type) -> bool:
    """Whether NumPy could have got from such an object an array that it goes on using."""
    return hasattr(kind, "__array__") and not issubclass(kind, np.ndarray | np.generic | Deferred | type)


def _run(function: Callable[..., Any], call: Call, targets: Sequence[Any], *, with_numbers: bool) -> Any:
    """Calls with real arrays or with tracers in place of the proxies. It writes to the targets."""
    builder = call.builder(with_numbers=with_numbers)
    for target in targets:
        block = target._own_block if type(target) is Proxy else None
        if block is not None and (builder is not None or block.is_watched):
            builder = block.blocks.trace
            block.promote()
        elif (
            block is None
            and isinstance(target, np.ndarray)
            and builder is None
            and thread.blocks
            and builder_of(call.parts)
        ):
            thread.blocks.trace._capture(target)  # so that storing a number is refused if the array outlives the call
    if builder is None:
        return call.plainly(function, pins=with_numbers)
    return call.changed(lambda part: builder._capture(part) if _is_proxy(part) else part).to(function)


def _settled(key: Any) -> Any:
    """A Python integer as an index leaves the array plain."""
    return key if Call((key,), {}).has_handles else replaced(key, pinned)


def _outputs(keywords: Mapping[str, Any]) -> tuple[Any, ...]:
    out = keywords.get("out", ())
    return out if type(out) is tuple else (out,)


def _method(name: str, *, writes: bool = False, with_numbers: bool = False) -> Callable[..., Any]:
    def invoke(array: Any, /, *positional: Any, **keywords: Any) -> Any:
        return getattr(array, name)(*positional, **keywords)

    def method(self: "Proxy", /, *positional: Any, **keywords: Any) -> Any:
        if type(self) is not Proxy:  # it has become a tracer since the method was looked up
            return invoke(self, *positional, **keywords)
        targets = (self,) if writes else _outputs(keywords)
        return _run(invoke, Call((self, *positional), keywords), targets, with_numbers=with_numbers)

    return method


def _reader(name: str) -> Callable[..., Any]:
    return lambda self, *positional, **keywords: getattr(self._array, name)(*positional, **keywords)


class Proxy(Padding):
    """Without a block it stands for an array that is not the trace's own, to which no traced value can be written."""

    _array: np.ndarray
    _block: Block | None

    def __init__(self, array: np.ndarray, blocks: Blocks, block: Block | None) -> None:
        vars(self).update(_array=array, _block=block)
        blocks.proxies[id(self)], blocks.has_made_proxies = self, True
        if block is not None:
            block.proxies[id(self)] = self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the user's `isinstance(x, np.ndarray)` holds."""
        return np.ndarray

    @property
    def _own_block(self) -> Block | None:
        """To another thread, or another trace, it is just an array that the user has."""
        block = self._block
        return block if block is not None and block.blocks is thread.blocks else None

    def _as_ndarray(self) -> np.ndarray:
        """For code that may keep it, or write to it."""
        if (block := self._block) is not None:
            block.expose()
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = np.array(self._array, dtype, copy=copy)
        return self._as_ndarray() if array is self._array else array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        targets = operands[:1] if method == "at" else _outputs(keywords)
        return _run(getattr(ufunc, method), Call(operands, keywords), targets, with_numbers=True)

    def __array_function__(self, function: Any, types: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        call, writes = Call(positional, keywords), function in _WRITING_FUNCTIONS
        if not any(type(part) is Proxy for part in call.parts):  # it lies in a container of another kind
            return call.wrapped(call.to(function._implementation))
        targets = call.parts[:1] if writes else _outputs(keywords)
        return _run(function, call, targets, with_numbers=writes or function in (np.where, np.clip))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._array, name)
        if name in _FACTS:
            return value
        if name == "flat":
            return _Flat(self)
        if name in _VIEWS:
            return Call((self,), {}).wrapped(value)
        if callable(value):
            method = _method(name, writes=name in _WRITING_METHODS, with_numbers=name in ("fill", "clip"))
            return functools.partial(method, self)
        return getattr(self._as_ndarray(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        targets = (self,) if name in ("flat", "real") else ()
        _run(setattr, Call((self, name, value), {}), targets, with_numbers=bool(targets))

    def _is_element(self, key: Any) -> bool:
        """Loops over elements are worth a short way."""
        items = key if type(key) is tuple else (key,)
        return len(items) == self._array.ndim and _INTEGERS.issuperset(map(type, items))

    def __getitem__(self, key: Any) -> Any:
        if self._is_element(key):
            return self._array[key]
        call = Call((self, key), {})
        if (builder := call.builder(with_numbers=False)) is None:
            return call.plainly(operator.getitem, reads_only=True, pins=True)
        tracer: Any = builder._capture(self)  # type: ignore[arg-type]
        return tracer[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._is_element(key) and not contents((value,)):
            if (block := self._own_block) is not None:
                block.touch()
            if block is None or not block.is_watched:
                self._array[key] = value
                return
        _run(operator.setitem, Call((self, _settled(key), value), {}), (self,), with_numbers=True)

    def __len__(self) -> int:
        if self._block is not None and called_method(sys._getframe(1)) == "shuffle":
            raise ShuffleError("shuffle cannot work on this array in place. Use the generator's permutation.")
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        iter(self._array)  # NumPy's error, if it has no axis
        return (self[position] for position in range(len(self)))

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        if (block := self._own_block) is None or len(block.proxies) > 1 or self._array.base is not None:
            raise ShapeError("resize: other arrays may use this one's memory. Use np.resize, or resize a .copy().")
        array = self._array.copy("K")
        array.resize(*shape, refcheck=False)
        del block.proxies[id(self)]
        Proxy.__init__(self, array, block.blocks, block.blocks.block_for(array))

    def __dir__(self) -> list[str]:
        return dir(self._array)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._as_ndarray().__dlpack__(**keywords)

    def __buffer__(self, flags: int) -> memoryview:
        return self._as_ndarray().data

    __hash__ = None  # type: ignore[assignment]


class _Flat:
    """What `proxy.flat` gives."""

    def __init__(self, base: Any) -> None:
        self.base, self.index = base, 0

    def __getitem__(self, key: Any) -> Any:
        return _run(lambda array, at: array.flat[at], Call((self.base, key), {}), (), with_numbers=False)

    def __setitem__(self, key: Any, values: Any) -> None:
        call = Call((self.base, _settled(key), values), {})
        _run(lambda array, *given: array.flat.__setitem__(*given), call, (self.base,), with_numbers=True)

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def copy(self) -> Any:
        return self[:]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.base.ravel(), dtype, copy=copy)

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (
        lambda self, other, compare=compare: compare(self[:], other)
        for compare in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    )


def _define(names: str, make: Callable[[str], Callable[..., Any]], prefix: str = "") -> None:
    for name in (f"__{prefix}{each}__" for each in names.split()):
        setattr(Proxy, name, make(name))


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
_define(f"{_ARITHMETIC} divmod lt le gt ge eq ne", functools.partial(_method, with_numbers=True))
_define(f"{_ARITHMETIC} divmod", functools.partial(_method, with_numbers=True), "r")
_define(_ARITHMETIC, functools.partial(_method, writes=True, with_numbers=True), "i")
_define("neg pos abs invert contains copy deepcopy array_wrap delitem", _method)
_define("bool int float complex index repr str format reduce_ex dlpack_device array_namespace", _reader)
