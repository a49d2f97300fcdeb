"""Shapes and slice bounds that are vars. They are settled when a call is planned, and cost nothing when it runs."""

from collections.abc import Sequence
from typing import Any

from nbgraph.errors import DTypeError, ShapeError, TraceError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import integer, integers, known
from nbgraph.graph import Shape
from nbgraph.primitives import Broadcast, Index, IndexByValues, ReduceTo, Reshape, ShapeHint, ShapeOf, ToShape
from nbgraph.transforms import static_value


def _integers_now(user: str, var: Handle) -> tuple[int, ...] | None:
    """Its elements, if they follow from constants and from today's shapes."""
    if var.dtype.kind not in "iu":
        raise DTypeError(f"{user}: a shape or a bound must be made of integers, not {var!r}. Convert it with astype.")
    array = static_value(var._value)
    if array is None and not var._is_var:
        raise TraceError(
            f"{user} needs the contents of {var!r}, which are not known while compiling. Pass it in as a Python int."
        )
    return None if array is None else tuple(array.ravel().tolist())


def number_or_var(user: str, thing: Any) -> int | Handle:
    if not isinstance(thing, Handle):
        return integer(user, "a bound", thing)
    if thing.shape not in ((), (1,)):
        raise ShapeError(f"{user}: a bound must be one integer, not {thing!r}")
    now = _integers_now(user, thing)
    return thing if now is None or thing._is_var else now[0]


def indexed(x: Handle, items: Sequence[Any]) -> Handle:
    """Basic indexing, with an integer, a var, a slice of those or `None` for each axis."""
    bounds: list[Handle] = []

    def spelled(item: Any) -> Any:
        if isinstance(item, slice):
            return tuple(map(spelled, (item.start, item.stop, item.step)))
        if not isinstance(item, Handle):
            return item
        bounds.append(item)
        return ...

    template = tuple(map(spelled, items))
    if not bounds:
        return x._apply(Index(template))
    primitive, now = IndexByValues(template), [static_value(bound._value) for bound in bounds]
    if all(value is not None for value in now):
        expected = primitive.filled([value for value in now if value is not None]).infer(x._value.type).shape
        primitive = IndexByValues(template, expected, _is_promise(x, *bounds))
    return x._apply(primitive, *bounds)


def _is_promise(*operands: Handle) -> bool:
    """Whether rules will build on the extents that follow from these."""
    return not any(operand._note.is_elastic for operand in operands)


def _extents(user: str, part: Handle) -> Shape:
    """As much as is known now of the extents that this var holds."""
    if part.ndim > 1:
        raise ShapeError(f"{user}: a shape must have one axis, not be {part!r}")
    if (now := _integers_now(user, part)) is not None:
        return now
    node = part._value.node
    return (
        node.inputs[0].type.shape if isinstance(node.operation, ShapeOf) else (None,) * (*known(user, part.shape), 1)[0]
    )


def to_shape(kind: type[Reshape | Broadcast | ReduceTo], user: str, x: Handle, shape: Any) -> Handle:
    """`shape` is integers, a var, or a sequence of both."""
    items = shape if isinstance(shape, tuple | list) else (shape,)
    if not any(isinstance(item, Handle) for item in items):
        return x._apply(kind(integers(user, "a shape", shape)))
    parts = [
        item if isinstance(item, Handle) else x._builder._number(integer(user, "an extent", item)) for item in items
    ]
    expected = tuple(extent for part in parts for extent in _extents(user, part))
    if None not in expected:
        settled = kind(known(user, expected))
        if not x._is_var:
            return x._apply(settled)
        expected = settled.infer(x._value.type).shape
    expected = tuple(None if extent == -1 else extent for extent in expected)
    return x._apply(ToShape(kind, expected, _is_promise(x, *parts)), *parts)


def held_to_its_shape(user: str, x: Handle) -> Handle:
    """For a rule that builds on today's extents: rebinding a shared value then gives an error, not a wrong answer."""
    return x._apply(ShapeHint(x.shape, user)) if x._note.is_elastic else x
