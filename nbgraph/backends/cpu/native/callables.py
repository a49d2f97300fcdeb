"""Python objects that hand their calls to a builtin as they come.

CPython calls an instance of an ordinary class by packing its arguments into a tuple and a dict, which the builtin
behind it has to unpack again. Only a type with room for a vectorcall function in its instances is spared that.
"""

import ctypes
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbgraph.backends.cpu.native import dispatch
from nbgraph.backends.cpu.native.cpython import Forwarder, Type, new_type
from nbgraph.backends.cpu.native.library import linked_library

_MEMBERS_SLOT = 72
_BASE_TYPE, _HAS_VECTORCALL = 1 << 10, 1 << 11
_SIZE_MEMBER, _READ_ONLY = 19, 1


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


_members = (_Member * 2)(_Member(b"__vectorcalloffset__", _SIZE_MEMBER, Forwarder.vectorcall.offset, _READ_ONLY))

if TYPE_CHECKING:
    _Base = object
else:
    # It ends where the target begins, so that is where a subclass's only slot lies.
    _Base = new_type(
        b"nbgraph.Vectorcall", Forwarder.target.offset, _BASE_TYPE, {_MEMBERS_SLOT: ctypes.addressof(_members)}
    )


class NativeCallable(_Base):
    """Calling an instance calls whatever was last assigned to its `__call__`.

    If that is an `Entry.function`, the call runs no Python code and allocates nothing on its way there. A subclass
    must leave `__call__` out of its `__slots__`.
    """

    __slots__ = ("_target",)
    _target: Callable[..., Any]

    @property
    def __call__(self) -> Callable[..., Any]:
        return self._target

    @__call__.setter
    def __call__(self, target: Callable[..., Any]) -> None:
        self._target = target
        if (library := linked_library()) is not None:
            # With no function here, CPython takes its usual way, which leads to the same target.
            is_builtin = isinstance(target, types.BuiltinFunctionType)
            Forwarder.vectorcall.live(id(self)).value = library.address(dispatch.forward) if is_builtin else 0
            Type.flags.live(id(type(self))).value |= _HAS_VECTORCALL  # which classes like this one do not inherit

    def __getstate__(self) -> object:
        """Unless this is overridden, `copy` refuses an object that has a word which is no attribute."""
        return super().__getstate__()
