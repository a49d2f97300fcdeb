"""The ways in which a program can be handed to the compiler, each with its comparison with NumPy."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import nbgraph as ng
from nbgraph.testing.comparison import compare_calls, compare_values
from nbgraph.testing.differences import compare_gradient
from nbgraph.testing.hazards import require
from nbgraph.testing.writer import Trait

Function = Callable[..., Any]
Arguments = Callable[[], list[Any]]

SOURCES = {
    **dict.fromkeys(["input", "copied", "shared", "updated", "constant"], Trait.NONE),
    "unknown": Trait.DYNAMIC,
    "callback": Trait.DYNAMIC | Trait.CALLBACKS,
}
"""What an argument can be in a graph, and what that takes."""


class Door(NamedTuple):
    options: Mapping[str, Any]
    is_saved: bool
    sources: Sequence[str]  # which the arguments of a graph take in turn

    def jit(self, program: Function, calls: Sequence[Arguments]) -> None:
        compiled = self._traced(ng.jit(program, **self.options))
        for arguments in calls:
            for at, (got, want) in enumerate(compare_calls(compiled, program, arguments(), 0, 0)):
                if isinstance(want, np.ndarray):
                    require(axis_order(got) == axis_order(want), f"result {at} has another order of axes in memory")

    def jit_gradient(self, program: Function, calls: Sequence[Arguments]) -> None:
        for arguments in calls:
            loss, variables = _loss(program, arguments())
            value, gradients = self._traced(ng.value_and_grad(loss, variables, **self.options))(*arguments())
            compare_gradient(loss, arguments, value, dict(zip(variables, gradients, strict=True)))

    def graph(self, program: Function, calls: Sequence[Arguments]) -> None:
        """An argument that is updated has the sum of the first result added to it."""
        for arguments in calls:
            arrays, built = arguments(), _Built(arguments(), self.sources)
            want, outputs = program(*arrays), [built.lifted(x) for x in program(*built.vars)]
            updates = [ng.ops.add_update(var, _change(outputs[0], var.dtype)) for var in built.updated.values()]
            results, states = self._run(built, outputs, updates)
            for at, pair in enumerate(zip(results, want, strict=True)):
                compare_values(*pair, f"result {at}")
            for at, state in states.items():
                compare_values(state, arrays[at] + _change(want[0], state.dtype), f"shared value {at}")

    def graph_gradient(self, program: Function, calls: Sequence[Arguments]) -> None:
        for arguments in calls:
            (loss, variables), built = _loss(program, arguments()), _Built(arguments(), self.sources)
            target = loss(*built.vars)
            outputs = [_gradient(target, built.vars[at], is_virtual=at % 2 == 1) for at in variables]
            (value, *gradients), _ = self._run(built, [target, *outputs], [])
            compare_gradient(loss, arguments, value, dict(zip(variables, gradients, strict=True)))

    def _traced(self, function: Any) -> Function:
        def call_saved(*arguments: Any) -> Any:
            return _reloaded(function.compile(*arguments))(*arguments)

        return call_saved if self.is_saved else function

    def _run(self, built: "_Built", outputs: list[ng.Var], effects: list[ng.Var]) -> tuple[Any, dict[int, np.ndarray]]:
        function = built.graph.compile(outputs, inputs=built.inputs, effects=effects, **self.options)
        given = [x.astype(x.dtype.name, "C") for x in built.given] if self.options["record_level"] == 2 else built.given
        results = (_reloaded(function) if self.is_saved else function)(*given)
        return results, {} if self.is_saved else {at: built.states[at].value for at in built.updated}


class _Built:
    """A graph with a var for each argument."""

    def __init__(self, arguments: Sequence[Any], sources: Sequence[str]) -> None:
        self.graph, self.inputs, self.given = ng.Graph(), list[ng.Var](), list[np.ndarray]()
        self.states: dict[int, ng.Shared] = {}
        self.updated: dict[int, ng.Var] = {}
        self.vars = [self._var(at, np.asarray(x), sources[at % len(sources)]) for at, x in enumerate(arguments)]

    def lifted(self, x: Any) -> ng.Var:
        return x if isinstance(x, ng.Var) else self.graph.constant(x)

    def _var(self, at: int, array: np.ndarray, source: str) -> Any:
        if source == "constant":
            return self.graph.constant(array)
        if source == "callback":
            return ng.ops.input_callback(self.graph, lambda: array, array.shape, array.dtype)[0]
        if source in ("shared", "updated"):
            self.states[at] = ng.Shared(array.copy("K"))
            var = self.graph.shared(self.states[at])
            return self.updated.setdefault(at, var) if source == "updated" else var
        shape = [None] * array.ndim if source == "unknown" else array.shape
        self.inputs.append(var := self.graph.input(f"x{at}", shape, array.dtype, copy=source == "copied"))
        self.given.append(array)
        return ng.ops.shape_hint(var, array.shape) if source == "unknown" else var


def axis_order(array: np.ndarray) -> list[int]:
    """From the outermost to the innermost, of the axes whose strides lead anywhere."""
    axes = [axis for axis, extent in enumerate(array.shape) if extent > 1 and array.strides[axis] and array.size]
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _change(result: Any, dtype: np.dtype) -> Any:
    return (result > 0).any().astype(dtype)


def _gradient(target: ng.Var, var: ng.Var, *, is_virtual: bool) -> Any:
    found = None if is_virtual else ng.gradients(target, var, allow_intermediate=True, none_if_unrelated=True)
    return ng.ops.virtual_grad(target, var) if found is None else found


def _reloaded(function: ng.Executable) -> Any:
    return pickle.loads(pickle.dumps(function))  # which holds the bytes of a file


def _loss(program: Function, arguments: Sequence[Any]) -> tuple[Function, list[int]]:
    """Of the results and of what the arguments end as. Its variables are the arrays of floats that can be changed.

    A function that is differentiated gets copies of its variables, and so here does the plain one.
    """
    variables = [at for at, x in enumerate(arguments) if np.result_type(x).kind == "f" and x.flags.writeable]

    def loss(*given: Any) -> Any:
        own = [x.copy("K") if at in variables and type(x) is np.ndarray else x for at, x in enumerate(given)]
        return sum((x * x).sum() for x in (*program(*own), own[variables[0]]))

    return loss, variables
