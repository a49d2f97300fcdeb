"""Refuses random draws in a trace, where the numbers drawn once would be repeated by every call.

A generator that exists before the trace is caught by its state having moved. One that is made in the trace is caught
when it asks the system for a seed. One made there from a fixed seed may pass, harmlessly: the plain function repeats
its numbers too. No profiling or tracing hook is taken, and NumPy's and `random`'s functions stay what they are.
"""

import _random
import ctypes
import functools
import os
import random
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import numpy as np

from nbgraph.errors import SourceLine, TraceError
from nbgraph.frontend.reach import Reach, is_users

_WAY_OUT = (
    "A function is traced once, so every call would repeat the same numbers. "
    "Draw them outside the function, and pass them in as an argument."
)
_GENERATOR_TYPES = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
_NUMPY_GLOBAL: object = np.random.mtrand._rand
_PYTHON_GLOBAL: object = vars(random)["_inst"]
_TWISTER_BYTES = 4 * (624 + 1)  # its key and its position
_NAMES = {id(_NUMPY_GLOBAL): "np.random's global generator", id(_PYTHON_GLOBAL): "the random module"}


def forbid_random_draws(found: Reach) -> AbstractContextManager[None]:
    """Surrounds the trace of the code that reaches these things, and raises `TraceError` if it draws."""
    return _Watch(found)


class _Watch(AbstractContextManager[None]):
    def __init__(self, found: Reach) -> None:
        self.home_packages = found.home_packages
        self._named = _named_generators(found)

    def __enter__(self) -> None:
        self._was_alone = threading.active_count() == 1
        generators = (*self._named, _NUMPY_GLOBAL, _PYTHON_GLOBAL)
        self._before = [(generator, _state(generator)) for generator in generators]
        _ENTROPY_HOOKS.enter(self)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        _ENTROPY_HOOKS.leave(self)
        if error_type is not None:
            return
        # A state does not say who moved it. Beside other threads, the trace answers only for what its code names.
        is_alone = self._was_alone and threading.active_count() == 1
        for generator, state in self._before if is_alone else self._before[: len(self._named)]:
            if _state(generator) != state:
                name = _NAMES.get(id(generator), f"a {type(generator).__name__} object")
                raise TraceError(f"Random numbers were drawn from {name} while the function was traced. {_WAY_OUT}")


def _named_generators(found: Reach) -> list[object]:
    generators = [each for each in found.objects if issubclass(type(each), _GENERATOR_TYPES)]
    # `rvs` is how SciPy's distributions draw, by default from NumPy's global generator.
    if found.attribute_names & {"random", "rvs"} or any(each is np.random for each in found.objects):
        generators.append(_NUMPY_GLOBAL)
    if any(each is random for each in found.objects):
        generators.append(_PYTHON_GLOBAL)
    return generators


def _state(generator: object) -> object:
    """A value that changes with every draw. Each trace asks the global ones twice, so their memory is read as it is."""
    if generator is _PYTHON_GLOBAL:
        return _fields(generator, _random.Random), vars(generator).get("gauss_next")
    if generator is _NUMPY_GLOBAL and type(twister := np.random.mtrand.get_bit_generator()) is np.random.MT19937:
        return _fields(generator, np.random.RandomState), ctypes.string_at(twister.ctypes.state_address, _TWISTER_BYTES)
    if isinstance(generator, np.random.Generator):
        return _state(generator.bit_generator)
    if isinstance(generator, np.random.BitGenerator):
        return _comparable(generator.state), getattr(generator.seed_seq, "n_children_spawned", 0)
    if isinstance(generator, np.random.RandomState):
        return _comparable(generator.get_state(legacy=False))
    if isinstance(generator, random.Random) and not isinstance(generator, random.SystemRandom):
        return generator.getstate()
    return None


def _fields(instance: object, kind: type) -> bytes:
    """Those of a class that is written in C, without the count of references."""
    header = object.__basicsize__
    return ctypes.string_at(id(instance) + header, kind.__basicsize__ - header)


def _comparable(state: object) -> object:
    if isinstance(state, dict):
        return {key: _comparable(value) for key, value in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state


class _EntropyHooks:
    """While any thread traces, stands in front of the two ways in which a generator takes the system's entropy.

    NumPy's seeds, `SystemRandom` and `secrets` all come through `random._urandom`; a new `Random` calls its `seed`.
    """

    _PLACES = ((random, "_urandom"), (random.Random, "seed"))

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: dict[_Watch, int] = {}
        self._originals: list[Callable[..., Any]] = []
        self._guards: list[Callable[..., Any]] = []

    def enter(self, watch: _Watch) -> None:
        with self._lock:
            if not self._threads:
                if (originals := [getattr(owner, name) for owner, name in self._PLACES]) != self._originals:
                    self._originals, self._guards = originals, list(map(self._guarded, originals))
                for (owner, name), guard in zip(self._PLACES, self._guards, strict=True):
                    setattr(owner, name, guard)
            self._threads[watch] = threading.get_ident()

    def leave(self, watch: _Watch) -> None:
        with self._lock:
            del self._threads[watch]
            if not self._threads:
                for (owner, name), original in zip(self._PLACES, self._originals, strict=True):
                    setattr(owner, name, original)

    def after_fork(self) -> None:
        for watch in [watch for watch, thread in self._threads.items() if thread != threading.get_ident()]:
            self.leave(watch)

    def _guarded(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def guarded(*args: object, **kwargs: object) -> Any:
            for watch, thread in self._threads.copy().items():
                if thread == threading.get_ident():
                    _refuse_users_call(sys._getframe(1), watch.home_packages)
            return original(*args, **kwargs)

        return guarded


def _refuse_users_call(frame: FrameType, home_packages: frozenset[str]) -> None:
    """Libraries seed generators for ends of their own, such as naming a temporary file, and may go on doing so."""
    while frame.f_globals.get("__name__") in ("random", "secrets") and frame.f_back is not None:
        frame = frame.f_back
    if is_users(frame.f_globals, home_packages):
        raise TraceError(
            f"A random generator was made, or drew on the system's entropy, while the function was traced. {_WAY_OUT}",
            SourceLine(frame.f_code.co_filename, frame.f_lineno),
        )


_ENTROPY_HOOKS = _EntropyHooks()
os.register_at_fork(after_in_child=_ENTROPY_HOOKS.after_fork)
