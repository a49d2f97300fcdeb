"""NumPy's syntax on a handle: operators, methods, and the two protocols by which NumPy's functions reach it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nbgraph.errors import TraceError, UnsupportedAttributeError
from nbgraph.frontend.handle import Handle, PlainArrayError
from nbgraph.frontend.numpy_rules import call_function, call_ufunc, flat, indexing, shapes
from nbgraph.frontend.numpy_rules.operands import builder_of, known, pinned
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, call_rule
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.writing import write_result


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *positional, **keywords: call_function(function, (self, *positional), keywords)


def _needs_contents(action: str, way_out: str, error: type[TraceError] = TraceError) -> Callable[..., NoReturn]:
    def refuse(self: "Array", *positional: object, **keywords: object) -> NoReturn:
        raise error(f"{action} needs the contents of {self!r}, which are not known while compiling. {way_out}")

    return refuse


_KEEP_TRACED = "Keep it in NumPy's functions (np.exp, not math.exp), or return it and use it outside."


class Array(Handle, NDArrayOperatorsMixin):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **keywords: Any) -> Any:
        if out is None:
            return call_ufunc(ufunc, method, operands, keywords)
        where = keywords.pop("where", True) if method == "__call__" else True
        casting = keywords.pop("casting", "same_kind") if method in ("__call__", "outer") else "unsafe"
        is_traced = builder_of(operands) is not None
        result = (
            call_ufunc(ufunc, method, operands, keywords)
            if is_traced
            else getattr(ufunc, method)(*operands, **keywords)
        )
        results = zip(out, result if len(out) > 1 else (result,), strict=True)
        given = tuple(x if to is None else write_result(ufunc.__name__, to, x, casting, where) for to, x in results)
        return given if len(out) > 1 else given[0]

    def __array_function__(self, function: Any, types: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return call_function(function, positional, keywords)

    def __pow__(self, exponent: Any) -> Any:
        is_square = self.dtype.kind == "b" and type(pinned(exponent)) is int and exponent == 2
        return np.square(self) if is_square else np.power(self, exponent)  # NumPy's shortcut shows in the dtype

    def __getitem__(self, key: Any) -> Self:
        return cast(Self, indexing.select(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.assign_at(self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TraceError(f"{self!r} has no axis, so it has no length")
        return known("len", self.shape[:1])[0]

    def __iter__(self) -> Iterator[Self]:
        held = cast(Self, held_to_its_shape("iteration", self))
        return map(held.__getitem__, range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{self!r} has no attribute {name!r}" if "_builder" in vars(self) else name)
        raise UnsupportedAttributeError(f"ndarray.{name} is not supported on {self!r}. {WAY_OUT}")

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(
                f"Assigning to .{name} of {self!r} is not supported. Make the new array with reshape, astype or where."
            )
        super().__setattr__(name, value)

    @property
    def size(self) -> int:
        return shapes.size(self)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def real(self) -> Self:
        return self

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return cast(Self, shapes.matrix_transpose(self))

    def transpose(self, *axes: Any) -> Self:
        return cast(Self, shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None))

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return call_function(np.reshape, (self, shape[0] if len(shape) == 1 else shape), keywords)

    def flatten(self, order: str = "C") -> Self:
        return cast(Self, shapes.flatten(self, order))

    def copy(self, order: str = "C") -> Self:
        return cast(Self, shapes.copy(self, order)._scalar_if(self))

    def astype(self, *positional: Any, **keywords: Any) -> Any:
        return call_rule("astype", shapes.astype, (self, *positional), keywords)

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy("K")

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    max, min, argmax, argmin, any, all = map(_method, (np.max, np.min, np.argmax, np.argmin, np.any, np.all))
    ravel, squeeze, swapaxes, clip, round, dot = map(
        _method, (np.ravel, np.squeeze, np.swapaxes, np.clip, np.round, np.dot)
    )

    take, put, choose, nonzero = map(_method, (np.take, np.put, np.choose, np.nonzero))
    flat = property(flat.Flat)

    def compress(self, condition: Any, *positional: Any, **keywords: Any) -> Any:
        return call_function(np.compress, (condition, self, *positional), keywords)

    __bool__ = _needs_contents(
        "A test such as `if`, `while`, `and` or max()",
        "Choose with np.where, np.maximum, & and |, branch with ng.cond, or loop with ng.while_loop.",
    )
    __index__ = _needs_contents("An index, a shape or a range", "Pass it in as a Python int.")
    __int__, __float__ = _needs_contents("int()", _KEEP_TRACED), _needs_contents("float()", _KEEP_TRACED)
    __complex__, __round__ = _needs_contents("complex()", _KEEP_TRACED), _needs_contents("round()", "Use np.round.")
    item, tolist = _needs_contents("item()", _KEEP_TRACED), _needs_contents("tolist()", _KEEP_TRACED)
    __contains__ = _needs_contents("`in`", "Use (x == value).any().")
    __array__ = _needs_contents(
        "A conversion to a plain ndarray or to a NumPy scalar",
        "For table[index] with a plain table, write np.asarray(table)[index] or np.take(table, index). Cast with "
        ".astype, join values with np.array, and call other libraries through ng.host_call.",
        PlainArrayError,
    )
