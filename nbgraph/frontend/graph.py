"""The second front door: a graph built by hand."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nbgraph.backends.cuda.foreign import is_on_gpu
from nbgraph.errors import DeviceError, GraphError, RangeError
from nbgraph.frontend.differentiation import finished
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules.operands import array_of, dtype_named
from nbgraph.frontend.sources import as_of_today, source_of
from nbgraph.frontend.validation import type_named
from nbgraph.frontend.var import Var, listed, vars_of
from nbgraph.graph import Shape, Type
from nbgraph.primitives import AddUpdate, Callback, Constant, Input, InputCallback, Node, Primitive, Stateful, Value
from nbgraph.primitives.arrays import require_plain
from nbgraph.primitives.interpreter import evaluate
from nbgraph.runtime.arrays import in_native_order
from nbgraph.runtime.executable import Executable
from nbgraph.runtime.graph_function import GraphFunction
from nbgraph.runtime.inputs import fitted, require_writeable
from nbgraph.runtime.options import Options
from nbgraph.runtime.state import Shared
from nbgraph.transforms import static_value

_births = itertools.count()


class Graph(Builder):
    """Collects inputs, state, constants and operators. It can be compiled any number of times.

    In an `eager` graph each operator also runs as it is added, by NumPy, and `var.value` has its result.
    """

    def __init__(self, *, eager: bool = False) -> None:
        super().__init__()
        self.eager = eager
        self._inputs: dict[str, Node] = {}  # by their names, as declared
        self._shared: dict[int, tuple[object, Value]] = {}  # by the identity of what was given
        self._vars: weakref.WeakValueDictionary[Value, Var] = weakref.WeakValueDictionary()
        self._arrays: dict[Value, np.ndarray] = {}
        self._birth = next(_births)
        self._link: tuple[Graph, Callable[[Var], Var]] | None = None

    def input(
        self,
        name: str,
        shape: int | Sequence[int | None],
        dtype: DTypeLike,
        *,
        copy: bool = False,
        device: str | None = None,
        value: ArrayLike | None = None,
    ) -> Var:
        """An array that each call supplies. An extent of `None` is any. With `copy`, it is copied into the arena.

        An eager graph needs a `value` to go on with.
        """
        declared = type_named(f"input {name!r}", shape, dtype)
        self._check_input_name(name)
        if self.eager == (value is None):
            raise GraphError(
                f"input {name!r}: value= is what an eager graph computes with, and no other graph takes it"
            )
        array = None if value is None else np.array(fitted(value, f"input {name!r}", declared), declared.dtype)
        with self._placed(device):
            node = self._node(Input(declared, copy))
        self._inputs[name] = node
        self._annotate(node, names=(name,))
        self._arrays.update({} if array is None else {Value(node): array})
        return self._var(Value(node))

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Var:
        """A copy of the array, so that what follows from it may be computed while compiling."""
        plain = array_of(array, "constant")
        wanted = plain.dtype if dtype is None else dtype_named(dtype, "constant", of_memory=True)
        try:
            copy = np.array(array, wanted)
        except (OverflowError, ValueError) as error:
            raise RangeError(f"constant: {error}") from None
        with self._placed(device):
            return self._apply(Constant(copy))

    @overload
    def shared(self, state: Shared | np.ndarray, *, device: str | None = None) -> Var: ...
    @overload
    def shared(self, state: Sequence[Shared | np.ndarray], *, device: str | None = None) -> list[Var]: ...
    def shared(self, state: Any, *, device: str | None = None) -> Var | list[Var]:
        """The var of a `Shared` or of an array, which is read where it lies on each call. A list gives a list."""
        if isinstance(state, list | tuple):
            return [self.shared(each, device=device) for each in state]
        if id(state) not in self._shared:
            if not (isinstance(state, Shared | np.ndarray) or is_on_gpu(state)):
                require_plain(state, "shared")
                raise GraphError(
                    f"shared takes a Shared or an ndarray, through which you reach the state, not {state!r}"
                )
            holder = state if isinstance(state, Shared) else Shared(state)
            if self.eager and not isinstance(holder.value, np.ndarray):
                raise DeviceError("shared: an eager graph computes on the host. Share the array's .to_numpy().")
            with self._placed(device):
                node = self._node(Stateful(holder._type, state=holder))
            self._shared[id(state)] = state, Value(node)
        return self._var(self._shared[id(state)][1])

    def compile(
        self, outputs: Any, *, inputs: Iterable[Var] | None = None, effects: Iterable[Var] | None = (), **options: Any
    ) -> Executable:
        """A function that returns an array for one var, and a tuple for a list of them.

        An entry `(var, callback)` is not returned: the callback borrows a read-only view of the var where it lies.
        `effects` are computed and not returned. `inputs` are by default those that are needed, as declared.
        """
        settings = Options.of(options)
        returns_one = not isinstance(outputs, list | tuple) or _is_lent(outputs)
        entries = [outputs] if returns_one else outputs
        returned = [self._own(entry, "an output")._value for entry in entries if not _is_lent(entry)]
        lent = [(self._own(var, "an output"), callback) for var, callback in filter(_is_lent, entries)]
        others = self._values(() if effects is None else effects, "an effect")
        others += (Value(self._node(Callback(callback, reads=1), var)) for var, callback in lent)
        chosen = None if inputs is None else [value.node for value in self._values(inputs, "an input")]
        source = finished(self, source_of(self, self._inputs.values(), chosen, returned, others))
        return GraphFunction(source, settings, returns_one=returns_one)

    def infer_shape(self, var: Var) -> Shape:
        """Its shape with today's shared values. An extent is `None` if only a call can tell it."""
        return as_of_today(self._own(var, "inferred")._value).type.shape

    def infer_value(self, var: Var) -> np.ndarray | None:
        """Its contents, if they follow from constants and known shapes alone."""
        array = static_value(as_of_today(self._own(var, "inferred")._value))
        return None if array is None else array.copy()

    def add_dependency(self, var: Var, extra: Var | Iterable[Var]) -> None:
        """Whatever computes `var` also computes `extra`, in no particular order."""
        extras = self._values(extra, "a dependency")
        self._depend(self._own(var, "given a dependency")._value, extras)

    def link(self, older: "Graph", translate: Callable[[Var], Var]) -> None:
        """Says how the vars of an older graph appear in this one. A graph has one link, so links form a chain."""
        if not isinstance(older, Graph) or not callable(translate):
            raise GraphError(f"link takes a Graph and a function of its vars, not {older!r} and {translate!r}")
        if older._birth >= self._birth:
            raise GraphError("link: only a graph that was made before this one can be linked to it")
        if self._link is not None:
            raise GraphError("link: this graph has a link already, and can have only one. Link graphs in a chain.")
        self._link = older, translate

    @overload
    def translate(self, variables: Var) -> Var: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, variables: Iterable[Var]) -> list[Var]: ...
    def translate(self, variables: Any) -> Var | list[Var]:
        """What stands in this graph for a var of an older one, along the chain of links. A list gives a list."""
        results = list(map(self._translated, vars_of("translate", variables)))
        return results[0] if isinstance(variables, Var) else results

    def _translated(self, var: Var) -> Var:
        graph, chain = self, []
        while graph is not var.graph:
            if graph._link is None:
                raise GraphError(f"translate: no links lead here from the graph of {var!r}. Add one with Graph.link.")
            chain.append((graph, graph._link[1]))
            graph = graph._link[0]
        for graph, translate in reversed(chain):
            found = translate(var)
            if not isinstance(found, Var) or found.graph is not graph:
                raise GraphError(f"translate: a link made {found!r} of {var!r}, which is no var of the link's graph")
            var = found
        return var

    def _values(self, things: Var | Iterable[Var], role: str) -> list[Value]:
        return [self._own(var, role)._value for var in listed(things)]

    def _meet_stranger(self, user: str, operand: Handle) -> None:
        self._own(operand, f"an operand of {user}")

    def _own(self, var: object, role: str) -> Var:
        if not isinstance(var, Var):
            raise GraphError(f"{role.capitalize()} must be a Var, not {var!r}. An array becomes one by Graph.constant.")
        if var.graph is not self:
            raise GraphError(
                f"{var!r} cannot be {role} here, because it belongs to another graph. Build it in this one."
            )
        if var._leak is not None:
            raise var._leak()
        return var

    def _handle(self, value: Value, order: object = None) -> Var:
        return self._var(value)

    def _var(self, value: Value) -> Var:
        """A value has one var at a time, so that `is` tells vars apart."""
        return self._vars.setdefault(value, Var(self, value))

    def _annotate(self, node: Node, **changes: Any) -> None:
        self._notes[node.id] = self._notes[node.id]._replace(**changes)

    def _check_input_name(self, name: object) -> None:
        if not isinstance(name, str):
            raise GraphError(f"A var's name must be a string, not {name!r}")
        if name == "out" or name in self._inputs:
            cause = "is reserved for a keyword of the call" if name == "out" else "is taken by another input"
            raise GraphError(f"The name {name!r} {cause}. Choose another.")

    def _rename(self, value: Value, name: str) -> None:
        note = self._notes[value.node.id]
        old = note.var_name(0)
        if not isinstance(name, str) or (self._inputs.get(old) is value.node and name != old):
            self._check_input_name(name)
            self._inputs = {name if each == old else each: node for each, node in self._inputs.items()}
        names = {**dict(enumerate(note.names)), value.slot: name}
        self._annotate(value.node, names=tuple(map(names.get, range(len(value.node.types)))))

    def _apply(self, primitive: Primitive, *operands: Handle) -> Var:
        return self._apply_all(primitive, *operands)[0]

    def _apply_all(self, primitive: Primitive, *operands: Handle) -> list[Var]:
        own = [self._own(operand, f"an operand of {primitive.name.lower()}") for operand in operands]
        node = self._node(primitive, *own)
        if self.eager:
            self._run_now(node, [self._contents(var) for var in own])
        return list(map(self._var, node.outputs))

    def _capture(self, array: np.ndarray) -> Var:
        var = self.constant(array)
        self._annotate(var._value.node, is_literal=True)
        return var

    def _contents(self, var: Var) -> np.ndarray:
        if not self.eager:
            raise GraphError(
                f"{var!r} has no value, because its graph is not eager. Compile it, or use Graph(eager=True)."
            )
        primitive = var._value.node.operation
        return primitive.state.value if isinstance(primitive, Stateful) else self._arrays[var._value]

    def _run_now(self, node: Node, operands: list[np.ndarray]) -> None:
        """No var but a shared one may change afterwards, so what lies in memory that others hold is a copy here."""
        numbers = list(map(in_native_order, operands))
        node.operation.result_types(*(Type(x.shape, x.dtype) for x in numbers))
        results = evaluate(node.operation, numbers)
        if isinstance(node.operation, AddUpdate):
            require_writeable(operands[0], f"add_update: the shared value {self._var(node.inputs[0]).name!r}")
            operands[0][...] = results[0]
        is_held = isinstance(node.operation, Constant | InputCallback)
        live = [x for x, value in zip(operands, node.inputs, strict=True) if isinstance(value.node.operation, Stateful)]
        for value, result in zip(node.outputs, results, strict=True):
            is_exposed = is_held or any(np.may_share_memory(result, x) for x in live)
            self._arrays[value] = result.copy() if is_exposed else result


def _is_lent(entry: object) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and callable(entry[1])
