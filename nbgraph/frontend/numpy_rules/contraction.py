"""Sums of products over labelled axes, as matmuls of two factors at a time, and `einsum` on top of them."""

import functools
import itertools
import math
import re
import string
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import in_order
from nbgraph.frontend.numpy_rules.operands import cast, common_dtype, dtype_named, handles, integer, known
from nbgraph.frontend.numpy_rules.registry import Data, described, implements, sized
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.shapes import along, reshape
from nbgraph.primitives import Matmul

Labels = Sequence[Hashable]

_USUAL_EXTENT = 64  # stands for one that only a call tells, while the order of the products is chosen


class Term(NamedTuple):
    """An array with a label for each axis."""

    array: Data
    labels: tuple[Hashable, ...]

    @property
    def extents(self) -> dict[Hashable, Any]:
        return dict(zip(self.labels, self.array.shape, strict=True))

    def summed_to(self, needed: Collection[Hashable]) -> "Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        kept = tuple(label for label in self.labels if label in needed)
        return Term(self.array.sum(axes, self.array.dtype), kept) if axes else self

    def aligned(self, labels: Labels) -> Data:
        """With these axes, of which it gains those that it lacks."""
        own = self.array.transpose([self.labels.index(label) for label in labels if label in self.labels])
        return own[(*(slice(None) if label in self.labels else None for label in labels), ...)]


def _regrouped(user: str, x: Data, at: int, old: int, new: Sequence[int | None]) -> Data:
    """So many axes from `at` on become axes of these extents."""
    if old <= 1 and len(new) <= 1:
        return x if old == len(new) else along(x, at, 0) if old else np.expand_dims(x, at)
    shape = [*x.shape[:at], *new, *x.shape[at + old :]]
    return reshape(held_to_its_shape(user, x), shape if shape.count(None) < 2 else known(user, x.shape))


def _as_matrices(user: str, term: Term, stack: Labels, rows: Labels, columns: Labels) -> Data:
    x = term.aligned([*stack, *rows, *columns])
    for at, group in enumerate((rows, columns), len(stack)):
        extents = [term.extents[label] for label in group]
        x = _regrouped(user, x, at, len(group), [None if None in extents else math.prod(extents)])
    return x


def _product(user: str, a: Term, b: Term, needed: Collection[Hashable]) -> Term:
    a, b = a.summed_to({*needed, *b.labels}), b.summed_to({*needed, *a.labels})
    stack = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows, columns = ([label for label in x.labels if label not in y.labels] for x, y in ((a, b), (b, a)))
    labels = (*stack, *rows, *columns)
    if not inner or not (rows or columns):  # no element is used twice, so tiles would gain nothing
        return Term(a.aligned([*labels, *inner]) * b.aligned([*labels, *inner]), (*labels, *inner)).summed_to(labels)
    x = _as_matrices(user, a, stack, rows, inner)._apply(Matmul(), _as_matrices(user, b, stack, inner, columns))
    x = _regrouped(user, x, len(stack) + 1, 1, [b.extents[label] for label in columns])
    return Term(_regrouped(user, x, len(stack), 1, [a.extents[label] for label in rows]), labels)


def _cost(a: Term, b: Term) -> tuple[bool, int]:
    """An outer product only makes more work, so it comes last."""
    extents = (a.extents | b.extents).values()
    return set(a.labels).isdisjoint(b.labels), math.prod(_USUAL_EXTENT if n is None else n for n in extents)


def contracted(user: str, terms: Sequence[Term], output: Labels) -> Data:
    """The terms have one dtype, and a label has one extent. The cheapest pair is always multiplied first."""
    pending = list(terms)
    while len(pending) > 1:
        i, j = min(itertools.combinations(range(len(pending)), 2), key=lambda at: _cost(*(pending[k] for k in at)))
        second, first = pending.pop(j), pending.pop(i)
        needed = {*output, *(label for term in pending for label in term.labels)}
        pending.insert(i, _product(user, first, second, needed))
    return pending[0].summed_to(output).aligned(output)


_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


def _spelled(sublist: Any) -> str:
    numbers = [item if item is ... else integer("einsum", "a subscript", item) for item in sublist]
    if not all(number is ... or 0 <= number < len(_LETTERS) for number in numbers):
        raise DomainError(f"einsum: the subscripts {sublist} must lie in range({len(_LETTERS)})")
    return "".join("..." if number is ... else _LETTERS[number] for number in numbers)


def _parsed(arguments: Sequence[Any]) -> tuple[list[Handle], list[str], str | None]:
    """The operands, their subscripts, and those of the result if they are given."""
    if isinstance(arguments[0], str):
        given, arrow, result = arguments[0].replace(" ", "").partition("->")
        things, inputs, output = arguments[1:], given.split(","), result if arrow else None
    else:
        things, inputs = arguments[:-1:2], list(map(_spelled, arguments[1::2]))
        output = _spelled(arguments[-1]) if len(arguments) % 2 else None
    if len(things) != len(inputs) or not all(map(_SUBSCRIPTS.fullmatch, [*inputs, output or ""])):
        raise DomainError(
            f"einsum: {','.join(inputs)!r} and {output!r} are no subscripts for {len(things)} operands and a result. "
            "Each needs letters, and at most one '...'."
        )
    return handles("einsum", things), inputs, output


def _labels(subscripts: str, unnamed: int) -> tuple[Hashable, ...]:
    """The axes that `...` stands for are numbered from the last, as they broadcast."""
    before, dots, after = subscripts.partition("...")
    return (*before, *range(-unnamed if dots else 0, 0), *after)


def _term(x: Handle, subscripts: str) -> Term:
    """A label that is repeated names a diagonal."""
    labels = _labels(subscripts, x.ndim - len(subscripts.replace(".", "")))
    if len(labels) != x.ndim:
        raise ShapeError(f"einsum: the subscripts {subscripts!r} do not name the axes of shape {x.shape}")
    axes = {label: [axis for axis, each in enumerate(labels) if each == label] for label in labels}
    if len(axes) == x.ndim:
        return Term(x, labels)
    x = sized("einsum", x)
    if any(x.shape[axis] != x.shape[first] for first, *others in axes.values() for axis in others):
        raise ShapeError(f"einsum: in shape {x.shape}, the axes with equal letters of {subscripts!r} must be equal")
    shape = known("einsum", tuple(x.shape[first] for first, *_ in axes.values()))
    return Term(x._walked(shape, list(axes.values())), tuple(axes))


def _without_broadcast_axes(terms: Sequence[Term]) -> list[Term]:
    """A term that has extent 1 where another has more does not depend on that label."""
    extents: dict[Hashable, set[int | None]] = {}
    for label, extent in (pair for term in terms for pair in term.extents.items()):
        extents.setdefault(label, set()).add(extent)
    if any(len(found - {1, None}) > 1 for found in extents.values()):
        raise ShapeError(f"einsum: in ({described([term.array for term in terms])}), axes of one label differ")

    def trimmed(term: Term) -> Term:
        kept = tuple(label for label, extent in term.extents.items() if extent != 1 or extents[label] == {1})
        x: Data = term.array if kept == term.labels else held_to_its_shape("einsum", term.array)
        return Term(x[(*(slice(None) if label in kept else 0 for label in term.labels), ...)], kept)

    return list(map(trimmed, terms))


def _output(terms: Sequence[Term], inputs: Sequence[str], given: str | None) -> tuple[Hashable, ...]:
    letters, present = "".join(inputs), {label for term in terms for label in term.labels}
    unnamed = sum(isinstance(label, int) for label in present)
    implied = "..." + "".join(letter for letter in _LETTERS if letters.count(letter) == 1)
    output = _labels(implied if given is None else given, unnamed)
    if len(set(output)) < len(output) or not present.issuperset(output) or (unnamed and -1 not in output):
        raise DomainError(
            f"einsum: the result's subscripts {given!r} must be distinct ones of {','.join(inputs)!r}, with any '...'"
        )
    return output


@implements(np.einsum)
def einsum(
    *operands: Any, out: Any = None, dtype: Any = None, order: str = "K", casting: Any = "safe", optimize: Any = False
) -> Data:
    arrays, inputs, given = _parsed(operands)
    terms = list(map(_term, arrays, inputs))
    output = _output(terms, inputs, given)
    if len(terms) == 1 and len(output) == len(terms[0].labels) and out is None:
        return terms[0].aligned(output)._as_scalar()
    typed = arrays + [out] * isinstance(out, Handle)
    wanted = dtype_named(common_dtype(typed) if dtype is None else dtype, "einsum")
    if not all(np.can_cast(x.dtype, wanted, casting) for x in arrays):
        raise DTypeError(f"einsum: casting={casting!r} does not allow ({described(arrays)}) to become {wanted}")
    terms = [Term(cast(array, wanted), labels) for array, labels in _without_broadcast_axes(terms)]
    labels = list(dict.fromkeys([*output, *sorted((label for term in terms for label in term.labels), key=str)]))
    result = contracted("einsum", terms, output)
    if len(labels) == len(output) and wanted.kind == "f" and not optimize:
        result = result + 0.0  # NumPy adds every product to a zero, which shows where a product is -0.0
    if order in ("K", None) and all(x._has_fixed_shape for x in arrays):  # as if NumPy's one loop nest had run
        everything = functools.reduce(np.multiply, (term.aligned(labels) for term in terms))
        return result._laid_out_as(Term(everything, tuple(labels)).summed_to(output).array)._as_scalar()
    if order == "A":
        result = in_order(result, "F" if all(x._lies_in("F") for x in arrays) else "C")._as_fortran_as(arrays)
        return result._as_scalar()
    return in_order(result, order)._as_scalar()
