"""Operators that treat each element alone."""

import functools
from typing import Any, Literal

import numpy as np

from nbgraph import ops
from nbgraph.errors import UnsupportedError
from nbgraph.onnx.operators import values
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, alike, is_traced, known, scalar

_UNARY = {
    **{"Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt},
    **{"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint, "IsNaN": np.isnan},
    **{"Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p},
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh},
    **{"Atanh": np.arctanh, "Not": np.logical_not, "BitwiseNot": np.invert},
}
_BINARY = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Equal": np.equal},
    **{"Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater, "GreaterOrEqual": np.greater_equal},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor},
}
_VARIADIC = {"Sum": np.add, "Max": np.maximum, "Min": np.minimum}


def _unary(ufunc: np.ufunc, x: Tensor, /) -> Tensor:
    return ufunc(x)


def _binary(ufunc: np.ufunc, a: Tensor, b: Tensor, /) -> Tensor:
    return ufunc(*alike(a, b))


def _chained(ufunc: np.ufunc, /, *operands: Tensor) -> Tensor:
    return functools.reduce(ufunc, operands)


for _rule, _ufuncs in ((_unary, _UNARY), (_binary, _BINARY), (_chained, _VARIADIC)):
    for _name, _ufunc in _ufuncs.items():
        operator(_name)(functools.partial(_rule, _ufunc))


@operator("Mean")
def mean(*operands: Tensor) -> Tensor:
    return _chained(np.add, *operands) / len(operands)


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """Integers are rounded towards zero."""
    return np.divide(*alike(a, b)) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    """The result has the type of the base."""
    if not (is_traced(exponent) or exponent.ndim) and exponent in (2, 3):
        return base * base if exponent == 2 else base * base * base
    if base.dtype.kind == "f":
        return np.power(base, values.cast(exponent, base.dtype))
    if exponent.dtype.kind == "f":
        return np.power(base.astype(np.float64), exponent).astype(base.dtype)
    wide, times = base.astype(np.int64), exponent.astype(np.int64)
    return np.where((times < 0) & (abs(wide) != 1), 0, np.power(wide, abs(times))).astype(base.dtype)


@operator("BitShift")
def bit_shift(x: Tensor, by: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << by if direction == "LEFT" else x >> by


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@operator("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return np.where(condition, a, b)


@operator("Clip")
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else np.maximum(x, min if isinstance(min, float) else scalar(min))
    return x if max is None else np.minimum(x, max if isinstance(max, float) else scalar(max))


@operator("Cast")
def cast(x: Tensor, *, to: np.dtype, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two are for 8-bit floats."""
    return values.cast(x, to)


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return values.cast(x, like.dtype)


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Dropout", remark="not while training, unless the ratio is 0")
def dropout(x: Tensor, ratio: Any = 0.5, training_mode: Tensor = None, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    if training_mode is not None and known(training_mode) and (ratio is None or known(ratio)):
        raise UnsupportedError("Dropout draws random numbers while training. Export the model for inference.")
    return x, np.broadcast_to(np.True_, x.shape)


@operator("Erf")
def erf(x: Tensor) -> Tensor:
    return values.cast(ops.erf(x if x.dtype.kind == "f" else x.astype(np.float64)), x.dtype)


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return ops.relu(x)


@operator("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return ops.sigmoid(x)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return ops.gelu(x, approximate)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return np.where(x < 0, alpha * x, x)


@operator("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return np.where(x < 0, slope * x, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(alpha * x + beta, 0.0, 1.0)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * ops.sigmoid(alpha * x)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return np.logaddexp(x, 0)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return x * np.tanh(softplus(x))


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return values.cast(np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)), x.dtype)
