"""`cond`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.frontend.control.leaves import (
    Kind,
    Tree,
    builder_for,
    flag_of,
    handle_of,
    is_same,
    is_static,
    require_scalar,
)
from nbgraph.frontend.control.scopes import Scope, Writes, closed
from nbgraph.frontend.control.sharing import State, cells_of, entangle
from nbgraph.frontend.control.surroundings import left_unchanged
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.validation import require_callable
from nbgraph.frontend.weak import WeakScalar
from nbgraph.primitives import Cast, Cond


def cond(pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if pred else if_false(*operands)`. Only the branch that is taken runs."""
    require_callable("cond", if_true)
    require_callable("cond", if_false)
    require_scalar("cond", "the predicate", pred)
    if not isinstance(pred, Handle | WeakScalar | np.ndarray) or (builder := builder_for(pred, operands)) is None:
        return (if_true if pred else if_false)(*operands)
    flag, writes = flag_of("cond", builder, pred), Writes("cond", builder)
    revision = None
    with left_unchanged("cond", builder, if_true, if_false, *operands):
        while revision != writes.revision:
            revision = writes.revision
            first, second = (_Branch(writes.scope(), function, operands) for function in (if_true, if_false))
    kinds = _differing(first, second)
    outcomes = [branch.give(kinds) for branch in (first, second)]
    bodies, closure = closed([first.scope, second.scope], [flag])
    values = writes.apply(lambda written: Cond(bodies, written), closure)
    results = {name: kind.result_in(builder, value) for (name, kind), value in zip(kinds.items(), values, strict=True)}
    entangle("cond", results, outcomes)
    return first.tree.filled(results)


class _Branch:
    """What a branch returned, noted while its values could still be read."""

    def __init__(self, scope: Scope, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        self.scope = scope
        with scope.running():
            self.tree = Tree("result", function(*operands))
            self.text = str(self.tree)
            leaves = {name: leaf for name, leaf in self.tree.leaves.items() if not is_static(leaf)}
            self.kinds = {name: Kind.of(leaf) for name, leaf in leaves.items()}
            handles = {name: handle_of("cond", scope.builder, x) for name, x in leaves.items() if not _is_number(x)}
            self._values = {name: handle._value for name, handle in handles.items()}
            self._memory = {name: frozenset(map(scope.block, cells_of(x))) for name, x in handles.items()}

    def give(self, kinds: dict[str, Kind]) -> State:
        """Makes these results outputs of the body, and tells where each lies."""
        builder = self.scope.builder
        for name, kind in kinds.items():
            value, dtype = self._values.get(name), kind.type.dtype
            if value is None:
                value = handle_of("cond", builder, self.tree.leaves[name], dtype)._value
            self.scope.outputs.append(value if value.type.dtype == dtype else builder._emit(Cast(dtype), value))
        return {name: self._memory.get(name, frozenset()) for name in kinds}


def _is_number(leaf: Any) -> bool:
    return not isinstance(leaf, Handle | WeakScalar | np.ndarray)


def _differing(first: _Branch, second: _Branch) -> dict[str, Kind]:
    """The kinds of the results that depend on the branch."""
    complaint = f"cond: if_true returns {first.text}, but if_false returns {second.text}."
    if not first.tree.nests_as(second.tree):
        raise ShapeError(f"{complaint} Give both one structure.")
    kinds = {}
    for name, leaf in first.tree.leaves.items():
        if not is_same(leaf, second.tree.leaves[name]):
            if name not in first.kinds or name not in second.kinds:
                raise UnsupportedError(f"{complaint} Only arrays and numbers can depend on the branch.")
            a, b = first.kinds[name], second.kinds[name]
            kinds[name] = b.joined(a, f"cond: {name} is {a} from if_true, but {b} from if_false.")
    return kinds
