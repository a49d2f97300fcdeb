"""A workload as an ONNX model, by running it on values that record their operators."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from bench.check import as_tuple
from bench.namespaces import namespace

OPSET, IR_VERSION = 22, 10
_numbers = itertools.count()


class Value:
    """One result in the model. `example` is what NumPy gives for it, and so says its shape and type."""

    def __init__(self, example: Any, operator: str = "", *operands: "Value", **attributes: Any) -> None:
        self.example, self.name = np.asarray(example), f"v{next(_numbers)}"
        self.shape, self.dtype = self.example.shape, self.example.dtype
        self.nodes = {name: node for operand in operands for name, node in operand.nodes.items()}
        if operator:
            self.nodes[self.name] = helper.make_node(operator, [x.name for x in operands], [self.name], **attributes)

    @property
    def T(self) -> "Value":
        return transpose(self, (1, 0))

    def __getitem__(self, key: Any) -> "Value":
        if isinstance(key, Value):
            return Value(self.example[key.example], "Gather", self, key)
        sliced = self
        parts = [slice(part, part + 1) if isinstance(part, int) else part for part in as_tuple(key) if part is not None]
        if cuts := [(axis, *part.indices(self.shape[axis])) for axis, part in enumerate(parts) if part != slice(None)]:
            axes, starts, ends, steps = map(constant, zip(*cuts, strict=True))
            sliced = Value(self.example[tuple(parts)], "Slice", self, starts, ends, axes, steps)
        return reshape(sliced, self.example[key].shape)

    def __neg__(self) -> "Value":
        return elementwise("Neg", np.negative, self)

    def __pow__(self, exponent: float) -> "Value":
        return self * self if exponent == 2 else elementwise("Pow", np.power, self, exponent)

    def __rshift__(self, bits: int) -> "Value":
        """ONNX shifts only unsigned integers, and its division rounds towards zero."""
        return elementwise(
            "Div", np.floor_divide, elementwise("BitwiseAnd", np.bitwise_and, self, -1 << bits), 1 << bits
        )


def constant(value: Any, dtype: Any = np.int64) -> Value:
    array = np.asarray(value, dtype)
    return Value(array, "Constant", value=numpy_helper.from_array(array))


def _alike(*operands: Any) -> list[Value]:
    """Python's numbers take the type of the value beside them."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
    return [operand if isinstance(operand, Value) else constant(operand, dtype) for operand in operands]


def elementwise(operator: str, function: Callable[..., Any], *operands: Any) -> Value:
    values = _alike(*operands)
    return Value(function(*(value.example for value in values)), operator, *values)


def _define_operator(name: str, operator: str, function: Callable[..., Any]) -> None:
    setattr(Value, f"__{name}__", lambda x, y: elementwise(operator, function, x, y))
    setattr(Value, f"__r{name}__", lambda x, y: elementwise(operator, function, y, x))


for _row in (
    ("add", "Add", np.add),
    ("sub", "Sub", np.subtract),
    ("mul", "Mul", np.multiply),
    ("truediv", "Div", np.divide),
    ("matmul", "MatMul", np.matmul),
    ("and", "And", np.logical_and),
    ("or", "Or", np.logical_or),
    ("gt", "Greater", np.greater),
    ("lt", "Less", np.less),
):
    _define_operator(*_row)


def astype(x: Value, dtype: Any) -> Value:
    if x.dtype == dtype:
        return x
    return Value(x.example.astype(dtype), "Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == shape else Value(x.example.reshape(shape), "Reshape", x, constant(shape))


def transpose(x: Value, axes: Sequence[int]) -> Value:
    return Value(x.example.transpose(axes), "Transpose", x, perm=axes)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    return Value(np.concatenate([part.example for part in parts], axis), "Concat", *parts, axis=axis)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concatenate([reshape(part, np.expand_dims(part.example, axis).shape) for part in parts], axis)


def roll(x: Value, shift: int, axis: int = 0) -> Value:
    before = axis * (slice(None),)
    return concatenate([x[*before, -shift:], x[*before, :-shift]], axis)


def where(condition: Value, *choices: Any) -> Value:
    x, y = _alike(*choices)
    return Value(np.where(condition.example, x.example, y.example), "Where", condition, x, y)


def arctan2(y: Value, x: Value) -> Value:
    angle = elementwise("Atan", np.arctan, y / x)
    return where(x < 0.0, where(y < 0.0, angle - np.pi, angle + np.pi), angle)


def reduce(operator: str, function: Any, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    example = function(x.example, axis=axis, keepdims=keepdims)
    axes = [] if axis is None else [constant([axis])]
    return Value(example, operator, astype(x, example.dtype), *axes, keepdims=keepdims)


def locate(operator: str, function: Any, x: Value, axis: int) -> Value:
    return Value(function(x.example, axis), operator, x, axis=axis, keepdims=False)


def _family(build: Callable[..., Value], **operators: str) -> dict[str, Any]:
    return {name: partial(build, operator, getattr(np, name)) for name, operator in operators.items()}


_xp = namespace(
    "onnx_as_numpy",
    **{function.__name__: function for function in (arctan2, astype, reshape, roll, stack, transpose, where)},
    **_family(elementwise, abs="Abs", arcsin="Asin", clip="Clip", cos="Cos", equal="Equal", exp="Exp", log="Log"),
    **_family(elementwise, maximum="Max", minimum="Min", sin="Sin", sqrt="Sqrt", tanh="Tanh"),
    **_family(reduce, any="ReduceMax", max="ReduceMax", mean="ReduceMean", min="ReduceMin", sum="ReduceSum"),
    **_family(locate, argmax="ArgMax", argmin="ArgMin"),
    cumsum=lambda x, axis: Value(np.cumsum(x.example, axis), "CumSum", x, constant(axis)),
    log1p=lambda x: elementwise("Log", np.log, 1.0 + x),
    int32=np.int32,
    uint8=np.uint8,
)


def model(function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> bytes:
    def declare(values: Sequence[Value]) -> list[Any]:
        return [
            helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for x in values
        ]

    inputs = [Value(argument) for argument in arguments]
    results = as_tuple(function(_xp, *inputs))
    nodes = {name: node for result in results for name, node in result.nodes.items()}
    graph = helper.make_graph(nodes.values(), function.__name__, declare(inputs), declare(results))
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
