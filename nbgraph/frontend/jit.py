"""The first front door: a NumPy function, traced and compiled for each kind of call."""

import contextlib
import functools
import operator
import os
import types
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, cast, overload

from nbgraph import frontend
from nbgraph.backends.cpu.native import Binding, Entry, Recording, Signature
from nbgraph.errors import ArgumentError
from nbgraph.frontend.bindings import find_bindings, holds
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.reach import own_attributes
from nbgraph.frontend.tracing.arguments import Arguments
from nbgraph.frontend.tracing.trace import Trace, current_trace
from nbgraph.frontend.tracing.variants import Traced, trace_variant
from nbgraph.locks import new_lock
from nbgraph.runtime import freezing
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.collector import only_adds, pausing_collector
from nbgraph.runtime.device_calls import DeviceCalls
from nbgraph.runtime.executable import Executable, Latest, Submittable
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.shields import shielded

if TYPE_CHECKING:
    from nbgraph.runtime.cuda import CudaRecording

Shapes = tuple[tuple[int, ...], ...]

_MOST_VARIANTS = 256
_MANY_SPECIALISATIONS = 16
_MANY_NUMBERS = (
    "values of its Python numbers, because it needs their values: in an `if`, a range, a shape, an exponent or a "
    "`math` function. Use NumPy's functions on them, or pass them as NumPy scalars. "
    "A function that stores a traced array outside itself is traced on every call too."
)
_MANY_OVERLAPS = (
    "ways in which an argument that it writes to overlaps another. Pass the whole array once, and cut the parts inside "
    "the function."
)
_MANY_LENGTHS = (
    "lengths that follow from its data, as that of x[mask], np.nonzero or a slice with a traced bound does. Keep the "
    "full shape and choose with np.where, or use x[mask] only in elementwise functions, reductions and assignments."
)


class JitFunction(Submittable):
    """Called as the function that it wraps. A call that fits an earlier one runs no Python code."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._lock = new_lock()
        self._entry = Entry(self._miss if options.gpu is None else self._call_on_device, options.frames())
        self._device_calls: DeviceCalls[_TracedFunction] = DeviceCalls(options.gpu or 0)
        self._traces: dict[_TracedFunction, list[Any]] = {}  # with their static arguments, oldest first
        self._statics: dict[int, Any] = {}  # all of those, by their identities
        self._by_shapes: dict[Shapes, list[_TracedFunction]] = {}  # a signature may not be hashable
        self._bindings: tuple[Binding, ...] = ()
        self._made_from: tuple[Any, ...] = (function, options)  # what its class takes, and so all that is pickled
        self._is_copy = False  # it was unpickled, and may share traces with its like
        self._lenders_bindings: tuple[Binding, ...] = ()
        self.__call__ = self._first_call

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        own_attributes(self._function)  # gives a `partial` its `__dict__` now, or a trace would change its pickle
        if not frontend.copies.is_named(self):
            return frontend.copies.arrived, (type(self),), self._made_from
        if operator.index(protocol) < 4:  # which has no dotted names
            return str(vars(self)["__qualname__"])
        return frontend.copies.arrived, (type(self), self._probe), self._cargo

    def __setstate__(self, state: tuple[Any, ...] | Callable[[], tuple[Any, ...]]) -> None:
        if not vars(self):
            type(self).__init__(self, *(state() if callable(state) else state))
            self._is_copy = True

    @functools.cached_property
    def _probe(self) -> object:
        return frontend.copies.marker(self, "_probe")

    @functools.cached_property
    def _cargo(self) -> object:
        return frontend.copies.marker(self, "_cargo", self._made_from)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"nbgraph.jit({self._function!r})"

    def compile(self, /, *positional: Any, **keywords: Any) -> Executable:
        """The `Executable` behind these arguments. Nothing runs, but for what decides a shape."""
        return self._find(Arguments.of(positional, keywords).placed(self._options.gpu))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves its trace, as `Executable.save` does. Of several, `compile` picks one."""
        with self._lock:
            traces = list(self._traces) if holds(self._bindings) else []
        if len(traces) != 1:
            raise ArgumentError(
                f"save: a file holds one trace, and {self!r} has {len(traces) or 'none yet'}. "
                "Say which arguments it is for, as in fn.compile(x, y).save(path)."
            )
        traces[0].save(path)

    def clear(self) -> None:
        """Forgets every trace, so that the next call runs the Python function again."""
        with self._lock, shielded():
            self._entry.clear()
            self._device_calls.clear()
            self._traces.clear()
            self._statics.clear()
            self._by_shapes.clear()
            self._is_copy, self._lenders_bindings = False, ()
            self._watch()

    def _first_call(self, /, *positional: Any, **keywords: Any) -> Any:
        """Decorating a function costs nothing, so the native entry is only linked now."""
        self.__call__ = self._entry.function
        return self(*positional, **keywords)

    def _call_on_device(self, /, *positional: Any, **keywords: Any) -> Any:
        """The native entry leaves every call with an array on a GPU to this, so it is kept short."""
        if current_trace() is None:
            found, _, arrays, given = self._device_calls.find(positional, keywords)
            if found and holds(self._bindings) and (numbers := found._numbers_for(arrays, given)) is not None:
                return found._run_on_device([*arrays, *numbers])
        return self._miss(*positional, **keywords)

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        arguments = Arguments.of(positional, keywords)
        builders = [leaf._builder for leaf in arguments.leaves if isinstance(leaf, Handle | Deferred)]
        for builder in builders:
            if isinstance(builder, Trace):
                builder.require_own()
        if builders or current_trace() is not None:
            return self._function(*positional, **keywords)
        arguments = arguments.placed(self._options.gpu)
        with self._lock:  # so that no trace is remembered after it has been forgotten
            found, numbers = self._find(arguments)
            if arguments.is_on_device and not found._deciders:
                self._device_calls.remember(self._device_calls.find(positional, keywords)[1], found)
        return self._run(found._variant.recording, arguments, [*arguments.arrays, *numbers])

    def _find(self, arguments: Arguments) -> "tuple[_TracedFunction, Sequence[float]]":
        """The trace that serves these arguments, and the numbers that its kernels take."""
        signature, arrays, given = arguments.signature(), arguments.arrays, tuple(arguments.numbers)
        with self._lock:
            if not holds(self._bindings):
                self.clear()
            alike = [x for x in self._by_shapes.get(_shapes(arrays), ()) if _same(x._signature, signature)]
            decided: list[Any] = []
            for each in reversed(alike):
                if not each._may_have(decided) or (numbers := each._numbers_for(arrays, given)) is None:
                    continue
                if each._has(decided := self._decide(each, arguments, numbers)):
                    return each, numbers
            if self._options.record_level == 2 and self._traces:
                raise freezing.another_call(next(iter(self._traces))._signature, signature)
            if len(alike) == _MANY_SPECIALISATIONS:
                causes = _MANY_LENGTHS if alike[-1]._deciders else _MANY_NUMBERS
                causes = causes if any(x._aliasing.places_fit(arrays) for x in alike) else _MANY_OVERLAPS
                warnings.warn(
                    f"{self!r} has been traced for {len(alike)} different {causes}",
                    RuntimeWarning,
                    stacklevel=3 if self._options.gpu is None else 4,
                )
            return (self._borrow_or_trace if self._is_copy else self._trace)(arguments, signature)

    def _borrow_or_trace(self, arguments: Arguments, signature: Signature) -> "tuple[_TracedFunction, Sequence[float]]":
        copies, arrays = frontend.copies, arguments.arrays
        likeness = copies.Likeness(*self._made_from)
        for loan in (each for each in copies.loans_for(likeness) if _same(each.traced.signature, signature)):
            new = _TracedFunction(self, copies.borrowed(loan, likeness), _shapes(arrays))
            numbers = new._numbers_for(arrays, arguments.numbers)
            if numbers is not None and new._has(self._decide(new, arguments, numbers)):
                self._lenders_bindings += loan.bindings
                self._install(new, arguments)
                return new, numbers
        new, numbers = self._trace(arguments, signature)
        if likeness.key and likeness.key == copies.Likeness(*self._made_from).key:  # or tracing has had an effect
            copies.lend(copies.Loan(likeness, new._traced, self._bindings), self._options)
        return new, numbers

    def _trace(self, arguments: Arguments, signature: Signature) -> "tuple[_TracedFunction, Sequence[float]]":
        """A trace decides its lengths with NumPy. If the kernels round a mask otherwise, it is repeated with theirs."""
        arrays, decided = arguments.arrays, list[Any]()
        while True:
            new = self._add_trace(arguments, signature, decided)
            numbers = new._numbers_for(arrays, arguments.numbers)
            assert numbers is not None
            known, decided = len(decided), self._decide(new, arguments, numbers)
            if new._has(decided) or len(decided) <= known:  # data that keeps changing is for the variant to report
                return new, numbers

    @pausing_collector
    def _add_trace(self, arguments: Arguments, signature: Signature, decided: list[Any]) -> "_TracedFunction":
        traced = trace_variant(self._function, arguments, signature, self._options, decided)
        if 0 < len(self._traces) < _MOST_VARIANTS:
            only_adds()
        self._install(new := _TracedFunction(self, traced, _shapes(arguments.arrays)), arguments)
        return new

    def _decide(self, traced: "_TracedFunction", arguments: Arguments, numbers: Sequence[float]) -> list[Any]:
        """This call's deciding numbers, up to the first that the trace did not have: the next builds on that one."""
        decided, inputs = [], [*arguments.arrays, *numbers]
        for recording, number in traced._deciders:
            decided.append(on_host(self._run(recording, arguments, inputs)).item())
            if decided[-1] != number:
                break
        return decided

    def _run(self, recording: Recording, arguments: Arguments, inputs: list[Any]) -> Any:
        if not arguments.is_on_device:
            return self._entry.run(recording, inputs)
        return cast("CudaRecording", recording).run_on_device(inputs)

    def _install(self, new: "_TracedFunction", arguments: Arguments) -> None:
        if self._options.record_level == 2:
            freezing.freeze(new._recording, self._entry)
        with shielded():  # a trace that is known but not watched would outlast a rebinding
            if len(self._traces) >= _MOST_VARIANTS:
                self._forget(next(iter(self._traces)))
            self._by_shapes.setdefault(new._shapes, []).append(new)
            self._traces[new] = arguments.statics
            self._statics.update({id(each): each for each in arguments.statics})
            self._watch()
            if not (arguments.is_on_device or new._deciders):
                self._entry.install(new._variant)

    def _forget(self, oldest: "_TracedFunction") -> None:
        self._entry.remove(oldest._variant)
        self._device_calls.clear()
        del self._traces[oldest], self._by_shapes[oldest._shapes][0]
        if not self._by_shapes[oldest._shapes]:
            del self._by_shapes[oldest._shapes]
        self._statics = {id(each): each for statics in self._traces.values() for each in statics}

    def _watch(self) -> None:
        """After a trace, so that what the function itself has rebound does not count as a change."""
        self._bindings = find_bindings(self._function, *self._statics.values()) if self._traces else ()
        self._bindings += self._lenders_bindings
        self._entry.watch(self._bindings)


def _shapes(arrays: Sequence[Any]) -> Shapes:
    return tuple([array.shape for array in arrays])


def _same(a: Signature, b: Signature) -> bool:
    with contextlib.suppress(Exception):  # a user's object may refuse to be compared
        return a == b
    return False


class _TracedFunction(Executable):
    """One trace. Calling it calls the function that it came from."""

    def __init__(self, owner: JitFunction, traced: Traced, shapes: Shapes) -> None:
        self._owner, self._options, self._traced, self._shapes = owner, owner._options, traced, shapes
        self._signature, self._variant, self._aliasing, self._deciders, *_ = traced
        self._decided = [decider.number for decider in self._deciders]
        self.__call__ = owner._entry.function

    def __repr__(self) -> str:
        return f"<nbgraph.Executable of {self._owner._function!r}>"

    def _title(self) -> str:
        return str(getattr(self._owner, "__name__", None) or super()._title())

    def _numbers_for(self, arrays: Sequence[Any], given: Sequence[float]) -> Sequence[float] | None:
        """What its kernels take, or `None` if the trace does not serve this call."""
        prelude = self._variant.prelude
        numbers = given if prelude is None else prelude(*given)
        return numbers if numbers is not None and self._aliasing.holds(arrays) else None

    def _has(self, decided: list[Any]) -> bool:
        return decided == self._decided

    def _may_have(self, decided: list[Any]) -> bool:
        """Traces of one function decide the same things for as long as they agree, which spares asking each."""
        return all(map(operator.eq, decided, self._decided))

    def _run_on_device(self, inputs: list[Any]) -> Any:
        return cast("CudaRecording", self._variant.recording).run_on_device(inputs)

    @property
    def _recording(self) -> ProgramRecording:
        assert isinstance(self._variant.recording, ProgramRecording)
        return self._variant.recording

    def _latest(self) -> list[Latest]:
        return [Latest(self._recording.program, None)]


@overload
def jit(fn: Callable[..., Any], **options: Any) -> JitFunction: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compiles a NumPy function: `@jit`, `@jit(**options)` or `jit(fn, **options)`.

    The result does what the plain function does, or says why it cannot.
    """
    settings = Options.of(options)
    if fn is None:
        return functools.partial(jit, **options)
    if not callable(fn):
        raise ArgumentError(f"jit takes a function, not {fn!r}. Give options by keyword.")
    return JitFunction(fn, settings)
