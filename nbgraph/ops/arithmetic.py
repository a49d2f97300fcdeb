"""The modes of `elemwise`, and the activations."""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import ArgumentError, OptionError
from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import axes_of, gather, handles
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, promoted, where
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import common_order, inverse
from nbgraph.ops.placement import placeable

_SHORT_NAMES = {
    "ABS": "absolute",
    "SUB": "subtract",
    "MUL": "multiply",
    "TRUE_DIV": "divide",
    "FLOOR_DIV": "floor_divide",
    "MOD": "remainder",
    "POW": "power",
    "NEGATE": "negative",
    "MAX": "maximum",
    "MIN": "minimum",
    "LT": "less",
    "LEQ": "less_equal",
    "EQ": "equal",
}

if TYPE_CHECKING:
    Mode: Any
else:
    Mode = enum.Enum("Mode", {**{name.upper(): name for name in FUNCTIONS}, **_SHORT_NAMES}, module=__name__)
    Mode.__doc__ = "Every scalar function, by its NumPy name in capitals. MegEngine's short names are aliases."

_UNFUSED: dict[str, Callable[..., Any]] = {
    "fuse_mul_add3": lambda a, b, c: a * b + c,
    "fuse_mul_add4": lambda a, b, c, d: a * b + c * d,
    "fuse_add_relu": lambda a, b: relu(a + b),
    "fuse_add_sigmoid": lambda a, b: sigmoid(a + b),
    "fuse_add_tanh": lambda a, b: np.tanh(a + b),
}
"""A fused row has one dtype. Operands that differ in theirs are promoted step by step, as in NumPy."""


@placeable
def elemwise(mode: "Mode | str", *inputs: Any) -> Any:
    """Applies a scalar function, with NumPy's broadcasting and promotion."""
    name = mode.name if isinstance(mode, Mode) else str(mode).upper()
    if name not in Mode.__members__:
        raise OptionError(f"elemwise: there is no mode {mode!r}. They are listed in ng.ops.Mode.")
    row = FUNCTIONS[Mode[name].value]
    if len(inputs) != row.arity:
        raise ArgumentError(f"elemwise: {name} takes {row.arity} inputs, not {len(inputs)}")
    result = on_plain_arrays_too(row.name, functools.partial(_elemwise, row.name), *inputs)
    return _in_common_order(result, inputs) if type(result) is np.ndarray else result


def _in_common_order(result: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
    """NumPy may have taken several steps, which give another axis order than a traced result has."""
    order = common_order([Layout.of(np.asarray(x)).broadcast(result.shape) for x in inputs])
    stored = result.transpose(order)
    return result if stored.flags.c_contiguous else stored.copy().transpose(inverse(order))


def _elemwise(function: str, *inputs: Any) -> Any:
    row = FUNCTIONS[function]
    if isinstance(row.reference, np.ufunc):
        return apply_ufunc(row.reference, inputs)
    if function == "where":
        return where(*inputs)
    _, operands = gather(function, inputs)
    if not any(isinstance(x, Handle) for x in operands):
        operands = [*handles(function, operands)]
    dtypes = {x.dtype if isinstance(x, Handle) else None for x in operands}
    is_uniform = len(dtypes) == 1 and all(dtype is not None and dtype.kind in row.kinds for dtype in dtypes)
    if is_uniform or function not in _UNFUSED:
        return promoted(function, operands)
    return _UNFUSED[function](*operands)._as_one_loop([x for x in operands if isinstance(x, Handle)])


@placeable
def relu(x: Any) -> Any:
    """`max(x, 0)`. A NaN stays."""
    return elemwise(Mode.RELU, x)


@placeable
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, accurate in both tails."""
    return elemwise(Mode.SIGMOID, x)


@placeable
def erf(x: Any) -> Any:
    """The error function."""
    return elemwise(Mode.ERF, x)


@placeable
def fuse_mul_add3(a: Any, b: Any, c: Any) -> Any:
    """`a*b + c`, rounded twice as NumPy rounds it."""
    return elemwise(Mode.FUSE_MUL_ADD3, a, b, c)


@placeable
def gelu(x: Any, approximate: str = "none") -> Any:
    """`x` times the normal distribution function of `x` or, with `approximate="tanh"`, its usual stand-in."""
    if approximate not in ("none", "tanh"):
        raise OptionError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")

    def formula(given: Any) -> Any:
        x = _as_floats("gelu", given)
        if approximate == "none":
            return 0.5 * x * elemwise(Mode.ERFC, x * -math.sqrt(0.5))
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))  # (1 + tanh(u)) / 2, with no cancelling

    return on_plain_arrays_too("gelu", formula, x)


@placeable
def softmax(x: Any, axis: int | tuple[int, ...] | None = -1) -> Any:
    """`exp(x)` over its sum along the axis, computed so that it cannot overflow."""

    def formula(given: Any) -> Any:
        x = _as_floats("softmax", given)
        if any(x.shape[each] == 0 for each in axes_of("softmax", axis, x)):
            return x.copy()
        weights = np.exp(x - x.max(axis, keepdims=True))
        return weights / weights.sum(axis, keepdims=True)

    return on_plain_arrays_too("softmax", formula, x)


def _as_floats(user: str, thing: Any) -> Any:
    x: Any = handles(user, [thing])[0]
    return x if x.dtype.kind == "f" else x.astype(np.float64)
