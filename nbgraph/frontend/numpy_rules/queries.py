"""Questions that shapes, dtypes and layouts answer, with no look at the elements."""

import math
from typing import Any

import numpy as np

from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import asked, inexact
from nbgraph.frontend.numpy_rules.operands import axes_of, known
from nbgraph.frontend.numpy_rules.registry import implements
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


@implements(np.common_type)
def common_type(*arrays: Handle) -> type:
    return np.result_type(*(inexact(x).dtype for x in arrays)).type


@implements(np.shares_memory)
def shares_memory(a: Handle, b: Handle, /, max_work: Any = None) -> bool:
    return a._shares_memory(np.shares_memory, b)


@implements(np.may_share_memory)
def may_share_memory(a: Handle, b: Handle, /, max_work: Any = None) -> bool:
    return a._shares_memory(np.may_share_memory, b)
