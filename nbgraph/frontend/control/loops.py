"""`scan` and `while_loop`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError, DomainError, ShapeError, UnsupportedError
from nbgraph.frontend.control.carries import Loop
from nbgraph.frontend.control.leaves import Kind, Tree, builder_for, flag_of, handle_of, is_static, require_scalar
from nbgraph.frontend.control.scopes import Scope
from nbgraph.frontend.control.sharing import cells_of
from nbgraph.frontend.control.surroundings import arrays_restored, left_unchanged
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import integer
from nbgraph.frontend.reach import reach
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.frontend.validation import require_callable
from nbgraph.graph import Type
from nbgraph.loops.numbers import INT64
from nbgraph.memory.order import c_order
from nbgraph.primitives import Iota, Scan, Value, While
from nbgraph.shields import shielded, unshielded

Step = Callable[[Any, Any], tuple[Any, Any]]

_ENDLESS = 2**62


def scan(step: Step, carry: Any, xs: Any = None, length: int | None = None, reverse: bool = False) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` for each row `x` of `xs`, and returns the last carry and the stacked `y`s.

    All three may be nested tuples, lists and dicts. Without `xs`, `length` gives the number of steps. With `reverse`
    the last row goes first, and each `y` still lies at the position of its `x`.
    """
    require_callable("scan", step)
    carry, rows = _in_new_containers(carry), Tree("xs", xs)
    turns = _turns(rows, length)
    if (builder := builder_for(carry, xs)) is None:
        assert turns is not None
        return _plain_scan(step, carry, rows, turns, bool(reverse))
    return _Scan(builder, step, carry, rows, turns, bool(reverse)).results()


def _in_new_containers(carry: Any) -> Any:
    """So that a body may assign to the items of its carry in every mode, without changing the caller's."""
    return Tree("carry", carry).filled({})


def _turns(xs: Tree, length: Any) -> int | None:
    lengths: dict[str, int | None] = {} if length is None else {"length": integer("scan", "length", length)}
    if (lengths.get("length") or 0) < 0:
        raise DomainError(f"scan: length must not be negative, but is {lengths['length']}")
    for name, leaf in xs.leaves.items():
        shape = (len(leaf),) if isinstance(leaf, range) else getattr(leaf, "shape", ())
        if shape:
            lengths[name] = shape[0]
        elif leaf is not None:
            raise ShapeError(
                f"scan: {name} must be an array with an axis to go along, but xs is {xs}. Make one of a list with "
                "np.array, and let the step read from outside what does not vary."
            )
    if not lengths:
        raise ArgumentError("scan needs xs or a length, to know the number of steps")
    if len(known := set(lengths.values()) - {None}) > 1:
        listed = ", ".join(f"{name}: {n}" for name, n in lengths.items() if n is not None)
        raise ShapeError(f"scan: xs and length must agree on the number of steps, but give {listed}. Slice the longer.")
    return next(iter(known), None)


def _stepped(step: Step, carry: Any, x: Any) -> tuple[Any, Tree]:
    pair = step(carry, x)
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ArgumentError(
            f"scan: the step must return a pair (carry, y), not {Tree('', pair)}. With no y, return (carry, None)."
        )
    y = Tree("y", pair[1])
    for name, leaf in y.leaves.items():
        if leaf is not None and is_static(leaf):
            raise UnsupportedError(f"scan: {name} is {leaf!r}, but only arrays and numbers can be stacked")
    return pair[0], y


def _plain_scan(step: Step, initial: Any, xs: Tree, turns: int, reverse: bool) -> tuple[Any, Any]:
    if not turns:
        return initial, _no_ys(step, initial, xs)
    carry, first, columns = initial, None, dict[str, list[Any]]()
    for turn in range(turns)[:: -1 if reverse else 1]:
        carry, y = _stepped(step, carry, xs.filled({name: x[turn] for name, x in xs.leaves.items() if x is not None}))
        if (builder := builder_for(carry, y.leaves)) is not None:  # the step reads a var, and vars are pure
            return _Scan(builder, step, initial, xs, turns, reverse).results()
        if not y.nests_as(first := first or y) or _shapes(y) != _shapes(first):
            raise ShapeError(f"scan: y is {first} in the first step, but {y} in a later one, so it cannot be stacked")
        for name, leaf in y.leaves.items():
            if leaf is not None:
                columns.setdefault(name, []).append(leaf.copy() if isinstance(leaf, np.ndarray) else leaf)
    assert first is not None
    return carry, first.filled({name: _stacked(ys[:: -1 if reverse else 1]) for name, ys in columns.items()})


def _shapes(y: Tree) -> dict[str, tuple[int, ...]]:
    return {name: getattr(leaf, "shape", ()) for name, leaf in y.leaves.items() if leaf is not None}


def _stacked(ys: Sequence[Any]) -> np.ndarray:
    """Python's numbers are weak here too, so a carry's initial `0.0` does not widen the float32s that follow it."""
    examples = {getattr(y, "dtype", type(y)): y for y in ys}
    return np.array(ys, np.result_type(*examples.values()))


def _no_ys(step: Step, carry: Any, xs: Tree) -> Any:
    """Only a trace can tell their types. Plain Python would not have called the step, so no error of it counts."""
    trace, given = Trace(), Tree("", (carry, xs.filled({})))
    arrays = {name: x.copy() for name, x in given.leaves.items() if isinstance(x, np.ndarray)}
    with contextlib.suppress(Exception), shielded(), arrays_restored(step), trace.blocks, trace.running(reach([step])):
        carry, rows = given.filled(dict(zip(arrays, trace.stand_ins(list(arrays.values())), strict=True)))
        ys = Tree("y", unshielded(scan, step, carry, rows, 0)[1])
        return ys.filled({name: np.empty(y.shape, y.dtype) for name, y in ys.leaves.items() if y is not None})
    return None


class _Scan:
    def __init__(self, builder: Builder, step: Step, carry: Any, xs: Tree, turns: int | None, reverse: bool) -> None:
        self._builder, self._step, self._carry, self._xs = builder, step, carry, xs
        self._turns, self._reverse = turns, reverse
        self._loop = Loop("scan", builder, carry, range(_ENDLESS) if turns is None else range(turns, turns + 1))
        self._arrays = {name: self._array(x) for name, x in xs.leaves.items() if x is not None}
        self._live: set[str] = set()  # those that the step changes, so that it must find its row by an index

    def _array(self, x: Any) -> Handle:
        if not isinstance(x, range):
            return handle_of("scan", self._builder, x)
        positions: Any = self._builder._apply(Iota(len(x)))
        return positions if x == range(len(x)) else positions * x.step + x.start  # type: ignore[no-any-return]

    def results(self) -> tuple[Any, Any]:
        builder, turns = self._builder, self._turns
        with left_unchanged("scan", builder, self._step):
            self._loop.settle(self._turn)
        sliced = [x._value for name, x in self._arrays.items() if name not in self._live]
        sliced += [builder._emit(Iota(turns or 0))] if self._live else []
        carry, stacks = self._loop.finish(
            lambda bodies, carries: Scan(bodies, carries, len(sliced), turns, self._reverse), sliced
        )
        names = [name for name, leaf in self._y.leaves.items() if leaf is not None]
        ys = self._y.filled(dict(zip(names, map(builder._handle, stacks), strict=True)))
        return self._carry if turns == 0 and isinstance(builder, Trace) else carry, ys

    def _turn(self, scope: Scope, carry: Any) -> Any:
        loop, builder = self._loop, self._builder
        self._live |= {name for name, x in self._arrays.items() if not cells_of(x).isdisjoint(loop.writes.cells)}
        rows = {name: self._row(scope, name, x) for name, x in self._arrays.items() if name not in self._live}
        if self._live:
            index = builder._handle(scope.placeholder(Type((), INT64)))
            rows |= {name: x._row(index)._as_scalar() for name, x in self._arrays.items() if name in self._live}
        carry, self._y = _stepped(self._step, carry, self._xs.filled(rows))
        scope.outputs += [handle_of("scan", builder, y)._value for y in self._y.leaves.values() if y is not None]
        if changed := {name for name, row in rows.items() if type(row) is Tracer and row._cell.version} - self._live:
            self._live |= changed
            loop.writes.revision += 1
        return carry

    def _row(self, scope: Scope, name: str, x: Handle) -> Any:
        form: Any = "number" if isinstance(self._xs.leaves[name], range) else "array" if x.ndim > 1 else "scalar"
        kind = Kind(Type(x.shape[1:], x.dtype), form, c_order(x.shape[1:]))
        if isinstance(x, Tracer):
            kind = kind.at(x._layout.select_axes(range(1, x.ndim)), x._cell.sure)
        value, facts = scope.placeholder(kind.type, x._value), self._builder._facts
        if x.dtype.kind in "iu":
            facts.promise(value, *facts.interval(x._value))
        row = kind.held_by(self._builder, value)
        self._loop.borrowed |= dict.fromkeys(cells_of(row), cells_of(x))
        return row


def while_loop(test: Callable[[Any], Any], body: Callable[[Any], Any], carry: Any) -> Any:
    """Runs `carry = body(carry)` for as long as `test(carry)` holds, and returns the last carry."""
    require_callable("while_loop", test)
    require_callable("while_loop", body)
    carry = _in_new_containers(carry)

    def tested(carry: Any) -> Any:
        require_scalar("while_loop", "the test's result", truth := test(carry))
        return truth

    while (builder := builder_for(carry, truth := tested(carry))) is None:
        if not truth:
            return carry
        carry = body(carry)
    is_known = not isinstance(truth, Handle | Deferred | np.ndarray)
    if is_known and not truth:
        return carry
    flag: Value = flag_of("while_loop", builder, truth)

    def turn(scope: Scope, carry: Any) -> Any:
        scope.placeholder(flag.type)
        carry = body(carry)
        loop.like_carry(carry)
        scope.outputs.append(flag_of("while_loop", scope.builder, tested(carry)))
        return carry

    loop = Loop("while_loop", builder, carry, range(is_known, _ENDLESS))
    with left_unchanged("while_loop", builder, test, body):
        loop.settle(turn)
    return loop.finish(lambda bodies, carries: While(bodies, carries + 1), [flag])[0]
