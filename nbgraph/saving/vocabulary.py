"""The operations that a file may name, and their fields. Files depend on every word here: add, and never change."""

import functools
from typing import Any

import numpy as np

from nbgraph import errors
from nbgraph import primitives as p
from nbgraph.graph import Type
from nbgraph.loops import scalars
from nbgraph.memory.layout import Layout, native
from nbgraph.primitives import forwarding
from nbgraph.primitives.windows import AvgPool2d, Conv2d, MaxPool2d, Sliding
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.state import Shared
from nbgraph.saving.codecs import (
    FLAG,
    INTEGER,
    TEXT,
    Codec,
    Record,
    Tables,
    UnsaveableError,
    choice,
    integer,
    mapping,
    nested,
    optional,
    record,
    require,
    row,
    sequence,
    union,
    word,
)
from nbgraph.saving.data import (
    ARRAY,
    AXES,
    AXIS,
    COUNT,
    DTYPE,
    EXTENTS,
    FLOAT,
    LARGEST,
    LAYOUT,
    OFFSET,
    SCALAR,
    SHAPE,
    STRIDES,
    TYPE,
    USERS_LAYOUT,
)
from nbgraph.transforms.gradients.sweep import LateRule

UFUNCS = """
    add subtract multiply divide floor_divide remainder fmod power negative positive conjugate absolute fabs sign
    copysign signbit heaviside square reciprocal sqrt maximum minimum fmax fmin floor ceil trunc rint equal
    not_equal less less_equal greater greater_equal isnan isinf isfinite logical_and logical_or logical_xor
    logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift gcd lcm nextafter exp exp2 expm1
    log log2 log10 log1p logaddexp logaddexp2 sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh
    arccosh arctanh hypot cbrt degrees rad2deg radians deg2rad
"""
FUNCTIONS = " ".join(scalars.FUNCTIONS)
REDUCTIONS = "sum prod max min argmax argmin"
ROUTINES = """
    sort argsort partition argpartition lexsort linalg.solve linalg.inv linalg.det linalg.slogdet linalg.cholesky
    linalg.eigh linalg.eigvalsh linalg.qr linalg.svd linalg.svdvals linalg.pinv linalg.lstsq
"""
ERRORS = {
    "shape": errors.ShapeError,
    "dtype": errors.DTypeError,
    "index": errors.IndexingError,
    "domain": errors.DomainError,
    "division": errors.DivisionError,
    "range": errors.RangeError,
}
_FORWARDS = {
    "copy": forwarding.COPY,
    "virtual_dep": forwarding.VIRTUAL_DEP,
    "mark_dynamic": forwarding.MARK_DYNAMIC,
    "require_dynamic": forwarding.REQUIRE_DYNAMIC,
    "forward_dynamic": forwarding.FORWARD_DYNAMIC,
}

CALLS_PYTHON = (p.Callback, p.InputCallback, p.HostCall, p.UserKernel)
"""What cannot be saved, because a file holds no code."""

_NUMBERED = row(COUNT, COUNT)


def _read_value(data: Any, tables: Tables) -> p.Value:
    number, slot = _NUMBERED.read(data, tables)
    require(number < len(tables.nodes), "an earlier node: a graph has no cycles")
    require(slot < len(tables.nodes[number].types), f"one of the outputs of node {number}")
    return p.Value(tables.nodes[number], slot)


VALUE = Codec(lambda value, tables: [tables.numbers[value.node], value.slot], _read_value)
VALUES = sequence(VALUE)
NODE = Codec(lambda node, tables: tables.numbers[node], lambda data, tables: _read_value([data, 0], tables).node)


def _index(bound: Codec) -> Codec:
    """An integer, `[start, stop, step]`, or `null` for a new axis."""
    bounds = row(*[optional(bound)] * 3)
    return sequence(
        optional(
            Codec(
                lambda item, tables: (bounds if type(item) is tuple else bound).write(item, tables),
                lambda data, tables: (bounds if type(data) is list else bound).read(data, tables),
            )
        )
    )


_INTEGER_OR_OPERAND = Codec(
    lambda bound, tables: "operand" if bound is ... else INTEGER.write(bound, tables),
    lambda data, tables: ... if data == "operand" else INTEGER.read(data, tables),
)


def _input(type: Type, copy: bool, layout: Layout | None) -> p.Input:
    is_fit = layout is None or (*type, 0) == (layout.shape, native(layout.dtype), layout.offset)
    require(is_fit, "a layout of the input's type")
    return p.Input(type, copy, layout)


def _shared(type: Type, value: np.ndarray) -> p.Stateful:
    is_fit = (value.ndim, native(value.dtype)) == (len(type.shape), type.dtype)
    require(is_fit, f"an array with the rank and dtype of {type}")
    return p.Stateful(type, state=Shared(value))


def _late_rule(build: object) -> LateRule:
    if not isinstance(build, LateRule):
        raise UnsaveableError("the gradient of an ng.Operator, which calls Python code")
    return build


_FUNCTION = word("function", FUNCTIONS)
_PAIR, _POSITIVE_PAIR = (row(integer(least, LARGEST), integer(least, LARGEST)) for least in (0, 1))
_SLIDING = record(Sliding, stride=_POSITIVE_PAIR, padding=_PAIR, dilation=_POSITIVE_PAIR)
_INNER = nested(lambda: OPERATION)
_BODIES = sequence(record(p.Body, inputs=sequence(NODE), outputs=VALUES, effects=VALUES.unless(())))
_SET, _PROMISED = FLAG.unless(False), FLAG.of("promises_its_shape").unless(False)
_RULE = record(
    LateRule,
    of=_INNER.of("primitive"),
    operands=integer(1, 1 << 20),
    position=COUNT,
    given=sequence(FLAG).of("is_given"),
    masked=FLAG.of("is_masked"),
)
_ROUTINE_OPTIONS = mapping(
    "option",
    axis=AXIS,
    kind=optional(word("kind of sort", "quicksort mergesort heapsort stable")),
    kth=sequence(OFFSET),
    upper=FLAG,
    UPLO=word("triangle", "L U l u"),
    mode=word("mode", "reduced complete r"),
    full_matrices=FLAG,
    hermitian=FLAG,
    rcond=optional(FLOAT),
    rtol=optional(FLOAT),
)


def _row(kind: type, **fields: Codec) -> tuple[type, Record]:
    return kind, record(kind, **fields)


def _hosted(kind: type, **fields: Codec) -> tuple[type, Record]:
    """Its line is that of its node's note."""
    return kind, record(functools.partial(kind, line=None), reads=integer(1, 1 << 20), **fields)


OPERATIONS: dict[str, tuple[type, Record]] = {
    # Sources
    "input": (p.Input, record(_input, type=TYPE, copy=_SET, layout=optional(USERS_LAYOUT).unless(None))),
    "shared": (p.Stateful, record(_shared, type=TYPE, array=ARRAY.converted(on_host, np.asarray).of("state.value"))),
    "held": _row(p.Held, array=ARRAY),
    "constant": _row(p.Constant, array=ARRAY),
    "full": (p.Full, record(p.Full.of, shape=EXTENTS.of("type.shape"), value=SCALAR)),
    "empty": _row(p.Empty, type=TYPE),
    "iota": _row(p.Iota, length=COUNT),
    # Arithmetic
    "elementwise": _row(p.Elementwise, function=_FUNCTION),
    "absorbing": _row(p.Absorbing, function=word("function", "multiply divide")),
    "copy": _row(p.Copy, dtype=DTYPE, order=optional(AXES).of("axes").unless(None)),
    "cast": _row(p.Cast, dtype=DTYPE),
    "reduce": _row(p.Reduce, reduction=word("reduction", REDUCTIONS), axes=AXES),
    "reduce_to": _row(p.ReduceTo, shape=EXTENTS),
    "cumulate": _row(p.Cumulate, function=_FUNCTION, axis=AXIS),
    "matmul": _row(p.Matmul),
    "concatenate": _row(p.Concatenate, axis=AXIS),
    "conv2d": _row(Conv2d, sliding=_SLIDING, groups=integer(1, LARGEST)),
    "max_pool2d": _row(MaxPool2d, kernel=_POSITIVE_PAIR, sliding=_SLIDING),
    "avg_pool2d": _row(AvgPool2d, kernel=_POSITIVE_PAIR, sliding=_SLIDING),
    "set_one_hot": _row(p.SetOneHot, axis=AXIS),
    # Views
    "reshape": _row(p.Reshape, shape=sequence(integer(-1, LARGEST))),
    "transpose": _row(p.Transpose, axes=AXES),
    "broadcast": _row(p.Broadcast, shape=optional(EXTENTS), user=TEXT),
    "index": _row(p.Index, items=_index(INTEGER)),
    "window": _row(p.Window, shape=EXTENTS, steps=STRIDES, start=OFFSET),
    "span": _row(p.Span, layout=LAYOUT),
    "identity": _row(p.Identity, stops_gradient=_SET),
    "forward": (p.Forward, record(lambda label: _FORWARDS[label], name=word("step", " ".join(_FORWARDS)).of("label"))),
    # Places that are data, and writes
    "take": _row(p.Take, indices=integer(1, 64), view=optional(_INNER).unless(None)),
    "put": _row(
        p.Put,
        indices=integer(0, 64),
        view=optional(_INNER).unless(None),
        function=optional(_FUNCTION).unless(None),
        has_gaps=_SET,
    ),
    "assign": _row(p.Assign),
    "add_update": _row(p.AddUpdate, alpha=SCALAR, beta=SCALAR, bias=SCALAR),
    # Shapes that a call settles
    "shape_of": _row(p.ShapeOf),
    "count": _row(p.Count, axes=AXES),
    "shape_hint": _row(p.ShapeHint, shape=SHAPE, user=TEXT),
    "to_shape": _row(
        p.ToShape,
        by=choice("operation", {"reshape": p.Reshape, "broadcast": p.Broadcast, "reduce_to": p.ReduceTo}).of("kind"),
        expected=SHAPE,
        promised=_PROMISED,
    ),
    "index_by_values": _row(
        p.IndexByValues, items=_index(_INTEGER_OR_OPERAND), expected=optional(SHAPE), promised=_PROMISED
    ),
    "gradient": (
        p.Postponed,
        record(lambda build: build.postponed(), rule=_RULE.converted(_late_rule, _late_rule).of("build")),
    ),
    # Loops and branches
    "while": _row(p.While, bodies=_BODIES, carries=COUNT),
    "cond": _row(p.Cond, bodies=_BODIES, carries=COUNT),
    "scan": _row(
        p.Scan, bodies=_BODIES, carries=COUNT, sliced=COUNT, length=optional(COUNT), backwards=FLAG.of("is_backwards")
    ),
    # Steps on the host
    "check": _hosted(p.Check, error=choice("error", ERRORS), message=TEXT),
    "routine": _hosted(
        p.Routine,
        function=word("routine", ROUTINES),
        options=_ROUTINE_OPTIONS.converted(dict, lambda options: tuple(options.items())),
    ),
    "sleep": _hosted(p.Sleep, seconds=FLOAT),
}

OPERATION: Codec = union("operation", OPERATIONS)
