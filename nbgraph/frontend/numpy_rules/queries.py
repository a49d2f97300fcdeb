"""Questions that shapes, dtypes and layouts answer, with no look at the elements."""

import math
from typing import Any

import numpy as np

from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import asked, inexact
from nbgraph.frontend.numpy_rules.operands import axes_of, integer, known, pinned
from nbgraph.frontend.numpy_rules.registry import Sized, implements
from nbgraph.graph import Shape


@implements(np.shape)
def shape(a: Handle) -> Shape:
    return a.shape


@implements(np.ndim)
def ndim(a: Handle) -> int:
    return a.ndim


@implements(np.size)
def size(a: Handle, axis: Any = None) -> int:
    return math.prod(known("size", tuple(a.shape[each] for each in axes_of("size", axis, a))))


@implements(np.iscomplexobj)
def iscomplexobj(x: Handle) -> bool:
    return False


@implements(np.isrealobj)
def isrealobj(x: Handle) -> bool:
    return True


@implements(np.can_cast)
def can_cast(from_: Handle, to: Any, casting: Any = "safe") -> Any:
    return asked("can_cast", np.can_cast, from_.dtype, to, casting)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    return np.result_type(*(x.dtype if isinstance(x, Handle) else pinned(x) for x in arrays_and_dtypes))


@implements(np.common_type)
def common_type(*arrays: Handle) -> type:
    return np.result_type(*(inexact(x).dtype for x in arrays)).type


@implements(np.shares_memory)
def shares_memory(a: Handle, b: Handle, /, max_work: Any = None) -> bool:
    return a._shares_memory(np.shares_memory, b)


@implements(np.may_share_memory)
def may_share_memory(a: Handle, b: Handle, /, max_work: Any = None) -> bool:
    return a._shares_memory(np.may_share_memory, b)


def _register_by_shape(function: Any) -> None:
    @implements(function)
    def indices(arr: Sized, k: Any = 0) -> Any:
        offset = [integer(function.__name__, "k", k)] if k else []
        return asked(function.__name__, function, np.broadcast_to(0, arr.shape), *offset)


_register_by_shape(np.diag_indices_from)
_register_by_shape(np.tril_indices_from)
_register_by_shape(np.triu_indices_from)
