"""What enters and leaves a body: trees whose leaves have names, and the kind of value that each leaf is."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from nbgraph.errors import ArgumentError, DTypeError, ShapeError, users_line
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, cast, converted, lifted, sample
from nbgraph.frontend.tracing.cells import Sure
from nbgraph.frontend.tracing.trace import Trace, current_trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.frontend.tracing.trees import Branch, flatten, rebuild
from nbgraph.frontend.weak import WeakScalar
from nbgraph.graph import Type
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.memory.layout import Layout, native
from nbgraph.memory.order import Order, c_order, common_order
from nbgraph.primitives import Full, Reshape, Value
from nbgraph.primitives.base import supported

_NUMBERS = (bool, int, float)


class Tree:
    """Leaves by names such as `carry[0]['x']`, so that the order of a dict's keys does not matter."""

    def __init__(self, root: str, tree: Any) -> None:
        leaves: list[Any] = []
        self._branch = flatten(tree, leaves)
        self._parts = dict(_parts(root, self._branch))
        names = [name for name, container in self._parts.items() if container is None]
        self.leaves = dict(zip(names, leaves, strict=True))

    def filled(self, changes: Mapping[str, Any]) -> Any:
        return rebuild(self._branch, (changes.get(name, leaf) for name, leaf in self.leaves.items()))

    def nests_as(self, other: "Tree") -> bool:
        return self._parts == other._parts

    def __str__(self) -> str:
        return repr(self.filled({name: _Shown(leaf) for name, leaf in self.leaves.items()}))


def _parts(name: str, branch: Branch | None) -> Iterator[tuple[str, type | None]]:
    yield name, branch and branch.type
    if branch is not None:
        fields = [f".{field}" for field in getattr(branch.type, "_fields", ())]
        steps = fields or [f"[{key!r}]" for key in branch.keys or range(len(branch.children))]
        for step, child in zip(steps, branch.children, strict=True):
            yield from _parts(name + step, child)


class _Shown:
    def __init__(self, leaf: Any) -> None:
        self._text = repr(leaf) if is_static(leaf) else str(Kind.of(leaf))

    def __repr__(self) -> str:
        return self._text


def is_static(leaf: object) -> bool:
    """Neither an array nor a number: `None`, for example."""
    return not isinstance(leaf, Handle | Deferred | np.ndarray | np.generic | int | float | complex)


def is_same(a: Any, b: Any) -> bool:
    """Whether no program could tell the two apart, but by `is`."""
    if a is b or (type(a) is Tracer and a._is(b) and a._is_writeable == b._is_writeable):
        return True
    return (
        type(a) is type(b)
        and type(a) in (*_NUMBERS, str, bytes)
        and (repr(a) == repr(b) if type(a) is float else a == b)
    )


class Kind(NamedTuple):
    """All that a trace may rely on of a value."""

    type: Type
    form: Literal["number", "scalar", "array"]  # a number is Python's, and so weakly typed
    order: Order = ()
    sure: Sure = Sure.LAYOUT  # the layout being the dense one in that order

    @classmethod
    def of(cls, leaf: Any) -> "Kind":
        if isinstance(leaf, Handle):
            kind = cls(Type(leaf.shape, leaf.dtype), "scalar" if leaf._is_scalar else "array", c_order(leaf.shape))
            return kind.at(leaf._layout, leaf._cell.sure) if type(leaf) is Tracer else kind
        if isinstance(leaf, np.ndarray):
            return cls(Type(leaf.shape, native(leaf.dtype)), "array").at(Layout.of(leaf), Sure.LAYOUT)
        value = sample(leaf)
        is_weak = type(value) in _NUMBERS
        return cls(Type((), np.result_type(type(value) if is_weak else value)), "number" if is_weak else "scalar")

    def at(self, layout: Layout, sure: Sure) -> "Kind":
        order = common_order([layout])
        if not layout.select_axes(order).is_contiguous:
            sure = min(sure, Sure.NOTHING if layout.may_repeat else Sure.ORDER)
        return self._replace(order=order, sure=sure)

    def copied(self) -> "Kind":
        """A copy keeps the order, and is dense."""
        return self._replace(sure=Sure.LAYOUT) if self.sure is Sure.ORDER else self

    def __str__(self) -> str:
        return f"a Python {type(self._zero).__name__}" if self.form == "number" else str(self.type)

    @property
    def _zero(self) -> Any:
        """Promotes as the value does."""
        zero = self.type.dtype.type(0)
        return zero.item() if self.form == "number" else zero

    def joined(self, other: "Kind", complaint: str, *, may_widen: bool = False) -> "Kind":
        """The kind that serves for both. A Python number takes the other's dtype, as it would in arithmetic."""
        extents = list(zip(self.type.shape, other.type.shape, strict=False))
        if len(self.type.shape) != len(other.type.shape) or any(None not in (a, b) and a != b for a, b in extents):
            raise ShapeError(f"{complaint} Give both one shape, with np.zeros_like or np.broadcast_to for example.")
        dtype = np.result_type(self._zero, other._zero)
        typed = [kind for kind in (self, other) if kind.form != "number"]
        if any(kind.type.dtype != dtype for kind in (typed[-1:] if may_widen else typed)):
            raise DTypeError(f"{complaint} Give both one dtype, with astype.")
        shape = tuple(b if a is None else a for a, b in extents)
        ours, theirs = ([axis for axis in kind.order if shape[axis] != 1] for kind in (self, other))
        sure = min(self.sure, other.sure) if ours == theirs else Sure.NOTHING
        return (typed[-1] if typed else self)._replace(type=Type(shape, dtype), sure=sure)

    def held_by(self, builder: Builder, value: Value) -> Any:
        """What the user's code gets for a value of this kind."""
        handle = builder._handle(value, self.order)
        if type(handle) is Tracer:
            handle._cell.sure = self.sure
        if self.form == "number":
            return WeakScalar(handle._as_scalar())
        return handle._as_scalar() if self.form == "scalar" else handle

    def result_in(self, builder: Builder, value: Value) -> Any:
        """Outside every body, a graph has only vars."""
        is_outermost = isinstance(builder, Graph) and not builder._is_in_body
        return builder._handle(value) if is_outermost else self.held_by(builder, value)


def handle_of(user: str, builder: Builder, leaf: Any, dtype: np.dtype | None = None) -> Handle:
    """Any array or number, as a value of this builder."""
    if isinstance(leaf, Handle):
        if isinstance(builder, Graph):
            return builder._own(leaf, f"given to {user}")
        assert isinstance(builder, Trace)
        builder.require_own(leaf)
        return leaf
    if isinstance(leaf, np.ndarray):
        return lifted(builder, leaf, user)
    dtype = supported(Kind.of(leaf).type.dtype if dtype is None else dtype, user)
    return (
        builder._apply(Full.of(np.asarray(leaf))) if type(leaf) is dtype.type else converted(builder, leaf, dtype, user)
    )


def builder_for(*trees: Any) -> Builder | None:
    """`None` if this is plain Python, as far as can be told yet."""
    leaves: list[Any] = []
    flatten(trees, leaves)
    return builder_of(leaves) or current_trace()


def located(user: str) -> str:
    """For an error that is raised later, on another line."""
    line = users_line()
    return f"the {user}" + (f" at {os.path.basename(line.file)}:{line.number}" if line else "")


def require_scalar(user: str, role: str, truth: Any) -> None:
    if is_static(truth):
        raise ArgumentError(f"{user}: {role} must be true or false, not {truth!r}")
    if any(extent != 1 for extent in getattr(truth, "shape", ())):
        raise ShapeError(
            f"{user}: {role} must be one truth value, not {Kind.of(truth)}. Reduce it with .any() or .all()."
        )


def flag_of(user: str, builder: Builder, truth: Any) -> Value:
    """A truth value as the primitives take it."""
    if not isinstance(truth, Handle | Deferred | np.ndarray):
        return builder._number(bool(truth))._value
    handle = handle_of(user, builder, truth, BOOL)
    return cast(cast(handle._apply(Reshape(())) if handle.ndim else handle, BOOL), INT64)._value
