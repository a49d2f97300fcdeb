"""`grad` and `value_and_grad` of functions, and `gradients` of vars."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import numpy as np

from nbgraph.errors import ArgumentError, DTypeError
from nbgraph.frontend.control.leaves import Kind, Tree, builder_for, handle_of, is_static
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.jit import JitFunction
from nbgraph.frontend.numpy_rules.operands import integers
from nbgraph.frontend.sources import with_extras
from nbgraph.frontend.tape import BuildersTape
from nbgraph.frontend.tracing.made.interception import stand_in_for
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.validation import require_callable, require_target, require_variable
from nbgraph.frontend.var import Var, vars_of
from nbgraph.primitives import Check, Identity, Value, VirtualGrad
from nbgraph.runtime.options import Options
from nbgraph.transforms.gradients import Sweep


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> JitFunction:
    """A compiled function that gives the gradient of `fn`, which returns a scalar, by a positional argument.

    The gradient nests as that argument does, and several `argnums` give a tuple. With `has_aux`, `fn` returns
    `(scalar, aux)`, and the result is `(gradient, aux)`. `fn` gets copies of the differentiated arguments.
    """
    return _compiled("grad", fn, argnums, has_aux, options)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> JitFunction:
    """As `grad`, but the result is `(value, gradient)`, where the value is all that `fn` returns."""
    return _compiled("value_and_grad", fn, argnums, has_aux, options)


def _compiled(user: str, fn: Callable[..., Any], argnums: Any, has_aux: bool, options: dict[str, Any]) -> JitFunction:
    require_callable(user, fn)
    numbers, is_one = integers(user, "argnums", argnums), np.ndim(argnums) == 0
    if not numbers:
        raise ArgumentError(f"{user}: argnums is empty. Name at least one argument.")
    return _Gradient(user, fn, tuple(numbers), is_one, has_aux, Options.of(options))


class _Gradient(JitFunction):
    """A class of its own, because its function is a closure, which `pickle` could not send."""

    def __init__(
        self, user: str, fn: Callable[..., Any], numbers: Sequence[int], is_one: bool, has_aux: bool, options: Options
    ) -> None:
        @functools.wraps(fn, updated=())
        def differentiated(*positional: Any, **keywords: Any) -> Any:
            value, pulled = _run(user, fn, _positions(user, numbers, len(positional)), has_aux, positional, keywords)
            gradient = pulled[0] if is_one else tuple(pulled)
            return (value, gradient) if user != "grad" else (gradient, value[1]) if has_aux else gradient

        with contextlib.suppress(ValueError):  # some builtins have no signature
            vars(differentiated)["__signature__"] = inspect.signature(fn)
        super().__init__(differentiated, options)
        self._made_from = user, fn, numbers, is_one, has_aux, options


def _positions(user: str, numbers: Sequence[int], count: int) -> list[int]:
    for number in numbers:
        if not -count <= number < count:
            raise ArgumentError(
                f"{user}: argnums names argument {number}, but the call has {count} positional arguments. "
                "Pass the differentiated ones by position."
            )
    return [number % count for number in numbers]


def _run(
    user: str,
    fn: Callable[..., Any],
    positions: Sequence[int],
    has_aux: bool,
    positional: Sequence[Any],
    keywords: dict[str, Any],
) -> tuple[Any, list[Any]]:
    """What the function returns, and the gradient by the argument at each position."""
    builder, arguments = builder_for(tuple(positional), keywords), list(positional)
    assert builder is not None
    trees = {at: Tree(f"argument {at}", positional[at]) for at in positions}
    leaves = {name: x for tree in trees.values() for name, x in tree.leaves.items() if x is not None}
    variables = {name: _variable(user, builder, name, leaf) for name, leaf in leaves.items()}
    kinds = {name: Kind.of(leaf).copied() for name, leaf in leaves.items()}
    for at, tree in trees.items():
        arguments[at] = tree.filled({x: kinds[x].held_by(builder, variables[x]) for x in tree.leaves if x in kinds})

    value = stand_in_for(fn)(*arguments, **keywords)
    if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
        raise ArgumentError(
            f"{user}: with has_aux, the function must return a pair (scalar, aux), not {Tree('', value)}"
        )
    if is_static(result := value[0] if has_aux else value):
        raise DTypeError(
            f"{user}: the function must return one scalar, not {Tree('', result)}. To return more beside it, say "
            "has_aux=True."
        )
    require_target(user, target := handle_of(user, builder, result))
    pulled = zip(kinds.items(), _gradients(target, list(variables.values())), strict=True)
    found = {name: _like(kind).held_by(builder, g) for (name, kind), g in pulled}
    return value, [trees[at].filled(found) for at in positions]


def _variable(user: str, builder: Builder, name: str, leaf: Any) -> Value:
    """A value of its own, so that one array which is passed twice, or also captured, is independent of itself."""
    if is_static(leaf):
        raise DTypeError(f"{user}: {name} is {leaf!r}, but a gradient can only be taken by floats. Change argnums.")
    require_variable(user, name, handle := handle_of(user, builder, leaf))
    return handle._apply(Identity())._value


def _like(kind: Kind) -> Kind:
    """That of its gradient."""
    return kind._replace(form="scalar") if kind.form == "number" else kind


def _gradients(target: Handle, variables: Sequence[Value]) -> list[Value]:
    builder = target._builder
    tape = BuildersTape(builder, target._value)
    if isinstance(builder, Trace):
        results = tape.gradients(variables)
        builder.effects += tape.effects
        return results
    assert isinstance(builder, Graph)
    nodes, extras = with_extras([target._value], builder._extras)
    if any(isinstance(node.operation, VirtualGrad) for node in nodes):
        return [builder._emit(VirtualGrad(), target._value, variable) for variable in variables]
    results = tape.gradients(variables)
    for result in results:  # an index that is out of range is an error here too
        builder._depend(result, [*(x for x in extras if isinstance(x.node.operation, Check)), *tape.effects])
    return results


@overload
def gradients(target: Var, wrt: Var, *, allow_intermediate: bool = ..., none_if_unrelated: bool = ...) -> Any: ...
@overload
def gradients(
    target: Var, wrt: Iterable[Var], *, allow_intermediate: bool = ..., none_if_unrelated: bool = ...
) -> list[Any]: ...
def gradients(target: Var, wrt: Any, *, allow_intermediate: bool = False, none_if_unrelated: bool = False) -> Any:
    """The gradient of a scalar var by one var, or a list of them by a list, as new vars of their graph.

    It warns of a `wrt` that an operator has made, unless `allow_intermediate`. For one that the target does not follow
    from it warns and gives zeros or, with `none_if_unrelated`, just gives `None`.
    """
    _, *variables = vars_of("gradients", [target, *vars_of("gradients", wrt)])
    graph, values = target.graph, [var._value for var in variables]
    require_target("gradients", graph._own(target, "the target"))
    for var in variables:
        require_variable("gradients", repr(var), graph._own(var, "differentiated by"))
        if var._value.node.inputs and not allow_intermediate:
            warnings.warn(
                f"gradients: {var!r} is made by {var.opr.name}, so an update of it would not last. "
                "If that is meant, say allow_intermediate=True.",
                stacklevel=2,
            )
    related = Sweep(BuildersTape(graph, target._value), [target._value], values).related
    results = []
    for var, gradient in zip(variables, _gradients(target, values), strict=True):
        if var._value not in related and not none_if_unrelated:
            warnings.warn(
                f"gradients: {target!r} does not follow from {var!r}, so its gradient is zeros. "
                "To get None, say none_if_unrelated=True.",
                stacklevel=2,
            )
        results.append(None if none_if_unrelated and var._value not in related else graph._var(gradient))
    return results[0] if isinstance(wrt, Var) else results
