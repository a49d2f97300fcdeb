"""The one native module: emitted on first use, cached on disk, and linked for the life of the process."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from nbgraph.backends import cache
from nbgraph.backends.cpu.ir import Module
from nbgraph.backends.cpu.native import cpython, dispatch, execution, recycling, replay, stacks, threads
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.backends.cpu.native.structs import Table
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import Library, object_code
from nbgraph.shields import shielded

_BUILTINS: tuple[Routine, ...] = (dispatch.enter, dispatch.run)
_EXPORTS: tuple[Routine, ...] = (
    recycling.trim_stock,
    recycling.end_lease,
    recycling.expose_lease,
    threads.start_workers,
    dispatch.forward,
    *_BUILTINS,
)
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


def compile_for(target: Target) -> bytes:
    module = Module(target)
    for routine in _EXPORTS:  # callees first, as a routine's first use fixes whether it is exported
        routine.define(module, exported=True)
    return object_code(str(module.ir), target)


class NativeLibrary:
    """The linked code, and the state that it shares across the process."""

    def __init__(self) -> None:
        cpython.check_layouts()
        target = host_target()
        code = cache.cached(f"native entry {target} {sys.implementation.cache_tag}", lambda: compile_for(target))
        self.stock, self._pool = recycling.Stock(), threads.new_pool()
        self._first_stack = stacks.new_stack()  # so that not even a first call has to allocate one
        self._stacks = Table(stacks.Stack.row(next_idle=self._first_stack.ctypes.data))
        self._callbacks = {
            callback.__name__: callback
            for callback in (
                recycling.allocate_block,
                dispatch.unusable_prelude,
                execution.out_of_memory,
                execution.unusable_input,
                execution.unusable_region,
                replay.kernel_failed,
                stacks.new_stack,
            )
        }
        state = {"stock": self.stock.address, "pool": self._pool.ctypes.data, "stacks": self._stacks.address}
        imports = cpython.imports(**self._callbacks) | state
        self._library = Library(code, tuple(routine.name for routine in _EXPORTS), imports)
        self.stock.connect(self._library)
        self.start_workers = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self.address(threads.start_workers))
        self._definitions = {
            routine: _MethodDefinition(routine.name.encode(), self.address(routine), _FASTCALL_WITH_KEYWORDS, None)
            for routine in _BUILTINS
        }
        self._new_builtin = cpython.c_function(
            "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        # Workers, leases and builtins use all this until the process ends, which is after modules are torn down.
        cpython.c_function("Py_IncRef", None, ctypes.py_object)(self)

    def address(self, routine: Routine) -> int:
        return self._library.address(routine.name)

    def builtin(self, routine: Routine, table: Table) -> Callable[..., Any]:
        """`routine` as a Python function, which passes `table` before its arguments and keeps it alive."""
        function: Callable[..., Any] = self._new_builtin(ctypes.byref(self._definitions[routine]), table, None)
        return function


_libraries: list[NativeLibrary] = []


def linked_library() -> NativeLibrary | None:
    """The library, if anything has needed it yet."""
    return _libraries[0] if _libraries else None


def limit_default_threads(count: int) -> None:
    """From now on, a recording whose threads were not its user's choice runs on no more than these."""
    if library := linked_library():
        threads.Pool.limit.live(library._pool.ctypes.data).value = count


def native_library() -> NativeLibrary:
    """Threads that race here all get the first to be finished."""
    if not _libraries:
        with shielded():
            _libraries.append(NativeLibrary())
    return _libraries[0]
