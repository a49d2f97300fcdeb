"""NumPy's syntax on a handle: operators, methods, and the two protocols by which NumPy's functions reach it."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nbgraph.errors import DomainError, ShapeError, TraceError, UnsupportedAttributeError, UnsupportedError
from nbgraph.frontend.handle import Handle, PlainArrayError
from nbgraph.frontend.numpy_rules import call_function, call_ufunc, flat, indexing, queries, shapes
from nbgraph.frontend.numpy_rules.operands import dtype_named, known, pinned
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, call_rule
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.writing import assign
from nbgraph.primitives.arrays import require_plain_type


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *positional, **keywords: call_function(function, (self, *positional), keywords)


def _in_place(function: Any) -> Callable[..., None]:
    def method(self: "Array", *positional: Any, **keywords: Any) -> None:
        assign(function.__name__, self, call_function(function, (self, *positional), keywords))

    return method


def _needs_contents(action: str, way_out: str, error: type[TraceError] = TraceError) -> Callable[..., NoReturn]:
    def refuse(self: "Array", *positional: object, **keywords: object) -> NoReturn:
        raise error(f"{action} needs the contents of {self!r}, which are not known while compiling. {way_out}")

    return refuse


_KEEP_TRACED = "Keep it in NumPy's functions (np.exp, not math.exp), or return it and use it outside."


class _Flags:
    """Those of `ndarray.flags` that follow from the strides. The others may change from call to call."""

    def __init__(self, array: Handle) -> None:
        c, f = map(array._lies_in, "CF")
        vars(self).update(c_contiguous=c, contiguous=c, c=c, f_contiguous=f, fortran=f, f=f, forc=c or f, fnc=f > c)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())

    def __getattr__(self, name: str, *value: object) -> NoReturn:
        raise UnsupportedAttributeError(f"flags.{name} is not supported here. Only those of contiguity can be read.")

    __setattr__ = __setitem__ = __getattr__


class Array(Handle, NDArrayOperatorsMixin):
    __array_priority__ = __pandas_priority__ = 10_000  # so that in `series + x` it is ours to refuse the series

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        return call_ufunc(ufunc, method, operands, keywords)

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
        if not name.startswith("_") and name != "flat" and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(
                f"Assigning to .{name} of {self!r} is not supported. Make the new array with reshape, astype or where."
            )
        super().__setattr__(name, value)

    @property
    def size(self) -> int:
        return queries.size(self)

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
    def imag(self) -> Any:
        return np.imag(self)

    @property
    def flags(self) -> _Flags:
        return _Flags(self)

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

    def view(self, dtype: Any = None, type: Any = np.ndarray) -> Self:
        if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
            dtype, type = None, dtype
        require_plain_type(type, "view")
        is_same = dtype is None or (dtype_named(dtype, "view") == self.dtype and not self._is_swapped)
        if not is_same or type is not np.ndarray:
            raise UnsupportedError(f"view: {self!r} can only be viewed as an ndarray of its own dtype. {WAY_OUT}")
        return self if self._is_scalar else self[...]

    def conjugate(self) -> Self:
        return self

    def fill(self, value: Any) -> None:
        if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            raise DomainError(f"fill takes one number, not {value!r}. Assign several with x[...] = values.")
        self[...] = value

    def item(self, *position: Any) -> Any:
        if not position and self.size != 1:
            raise ShapeError(f"item(): {self!r} does not have just one element. Give it an index.")
        key = position[0] if len(position) == 1 else position or 0
        return (self if isinstance(key, tuple) else self.reshape(-1))[key]._as_python()

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __round__(self, digits: Any = None) -> Any:
        if digits is None or not self._is_scalar:
            _needs_contents("round()", "Use np.round, and .astype(int) for an integer.")(self)
        return self.round(digits)

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy("K")

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    max, min, argmax, argmin, any, all = map(_method, (np.max, np.min, np.argmax, np.argmin, np.any, np.all))
    ravel, squeeze, swapaxes, clip, round, dot = map(
        _method, (np.ravel, np.squeeze, np.swapaxes, np.clip, np.round, np.dot)
    )
    cumsum, cumprod, trace, diagonal = map(_method, (np.cumsum, np.cumprod, np.trace, np.diagonal))
    argsort, argpartition, searchsorted, repeat = map(
        _method, (np.argsort, np.argpartition, np.searchsorted, np.repeat)
    )
    sort, partition, conj = _in_place(np.sort), _in_place(np.partition), conjugate

    take, put, choose, nonzero = map(_method, (np.take, np.put, np.choose, np.nonzero))
    flat = property(flat.Flat, flat.fill)

    def compress(self, condition: Any, *positional: Any, **keywords: Any) -> Any:
        return call_function(np.compress, (condition, self, *positional), keywords)

    __bool__ = _needs_contents(
        "A test such as `if`, `while`, `and` or max()",
        "Choose with np.where, np.maximum, & and |, branch with ng.cond, or loop with ng.while_loop.",
    )
    __index__ = _needs_contents("An index, a shape or a range", "Pass it in as a Python int.")
    __int__ = _needs_contents("int()", "Use .astype(int), whose result can be an index too.")
    __float__ = _needs_contents("float()", f"Use .item() for a Python float. {_KEEP_TRACED}")
    __complex__ = _needs_contents("complex()", _KEEP_TRACED)
    __contains__ = _needs_contents("`in`", "Use (x == value).any().")
    __array__ = _needs_contents(
        "A conversion to a plain ndarray or to a NumPy scalar",
        "For table[index] with a plain table, write np.asarray(table)[index] or np.take(table, index). To assign to a "
        "plain array, first copy it with np.array. Cast with .astype, join values with np.array, and call other "
        "libraries through ng.host_call.",
        PlainArrayError,
    )
