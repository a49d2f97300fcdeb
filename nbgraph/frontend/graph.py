"""The second front door: a graph built by hand."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nbgraph.errors import GraphError, ShapeError
from nbgraph.frontend.array import Array
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules.operands import array_of, dtype_named, integer
from nbgraph.graph import Type, nodes_of
from nbgraph.primitives import Constant, Input, Node, Primitive
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.executable import Executable
from nbgraph.runtime.graph_function import GraphFunction
from nbgraph.runtime.options import Options
from nbgraph.schedule import Output


def _rebinding(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: ufunc(self, other)


class Var(Array):
    """A value of a graph. It takes NumPy's operators, methods and functions, and never changes: `x += 1` rebinds."""

    _builder: "Graph"

    @property
    def graph(self) -> "Graph":
        return self._builder

    @property
    def name(self) -> str:
        node = self._value.node
        return self._builder._names.get(node, f"{node.operation.name.lower()}{node.id}")

    @name.setter
    def name(self, name: str) -> None:
        self._builder._rename(self._value.node, name)

    def __repr__(self) -> str:
        return f"Var({self.name!r}, {self._value.type})"

    def __hash__(self) -> int:
        """By identity, so that vars can be the keys of a dict although `==` makes a var."""
        return id(self)

    __iadd__, __isub__, __imul__, __itruediv__ = map(_rebinding, (np.add, np.subtract, np.multiply, np.divide))
    __ifloordiv__, __imod__, __ipow__, __imatmul__ = map(_rebinding, (np.floor_divide, np.mod, np.power, np.matmul))
    __iand__, __ior__, __ixor__ = map(_rebinding, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __ilshift__, __irshift__ = map(_rebinding, (np.left_shift, np.right_shift))


class Graph(Builder):
    """Collects inputs, constants and operators. It can be compiled any number of times."""

    def __init__(self) -> None:
        super().__init__()
        self._inputs: list[Node] = []
        self._names: dict[Node, str] = {}

    def input(self, name: str, shape: int | Sequence[int | None], dtype: DTypeLike, *, copy: bool = False) -> Var:
        """An array that each call supplies. An extent of `None` is any. With `copy`, it is copied into the arena."""
        given = shape if isinstance(shape, tuple | list) else (shape,)
        extents = tuple(None if extent is None else integer("input", "an extent", extent) for extent in given)
        if any(extent is not None and extent < 0 for extent in extents):
            raise ShapeError(f"input {name!r}: shape {shape} has a negative extent. For any length, say None.")
        self._check_input_name(name)
        var = self._apply(Input(Type(extents, dtype_named(dtype, f"input {name!r}")), copy))
        var.name = name
        self._inputs.append(var._value.node)
        return var

    def constant(self, array: ArrayLike) -> Var:
        """A copy of the array, so that what follows from it may be computed while compiling."""
        return self._apply(Constant(array_of(array, "constant").copy("K")))

    def compile(
        self, outputs: Any, *, inputs: Iterable[Var] | None = None, effects: Iterable[Var] = (), **options: Any
    ) -> Executable:
        """A function that returns an array for one var, and a tuple for a list of them.

        An entry `(var, callback)` is not returned: the callback borrows a read-only view of the var where it lies.
        `effects` are computed and not returned. `inputs` are by default those that are needed, as declared.
        """
        settings = Options.of(options)
        returns_one = not isinstance(outputs, list | tuple) or _is_lent(outputs)
        wanted = [self._output(entry) for entry in ([outputs] if returns_one else outputs)]
        wanted += (Output(self._own(var, "an effect")._value, callback=lambda _: None) for var in effects)
        nodes = nodes_of(output.value for output in wanted)
        checks = [self._checks[node] for node in nodes if node in self._checks]
        chosen = self._chosen_inputs(set(nodes), inputs)
        source = Source(tuple(chosen), (*checks, *wanted), dict(self._lines))
        return GraphFunction(source, [self._names[node] for node in chosen], settings, returns_one=returns_one)

    def _output(self, entry: Any) -> Output:
        var, callback = entry if _is_lent(entry) else (entry, None)
        return Output(self._own(var, "an output")._value, callback=callback)

    def _chosen_inputs(self, needed: set[Node], inputs: Iterable[Var] | None) -> list[Node]:
        if inputs is None:
            return [node for node in self._inputs if node in needed]
        chosen = [self._own(var, "an input")._value.node for var in ([inputs] if isinstance(inputs, Var) else inputs)]
        if len(set(chosen)) < len(chosen) or not set(chosen) <= set(self._inputs):
            raise GraphError("compile: inputs must be vars that Graph.input made, each of them once")
        if missing := [self._names[node] for node in self._inputs if node in needed and node not in chosen]:
            raise GraphError(f"compile: the outputs need the inputs {missing}. Add them to inputs=.")
        return chosen

    def _own(self, var: object, role: str) -> Var:
        if not isinstance(var, Var):
            raise GraphError(f"{role.capitalize()} must be a Var, not {var!r}. An array becomes one by Graph.constant.")
        if var.graph is not self:
            raise GraphError(
                f"{var!r} cannot be {role} here, because it belongs to another graph. Build it in this one."
            )
        return var

    def _check_input_name(self, name: str) -> None:
        if name == "out" or any(self._names[node] == name for node in self._inputs):
            cause = "is reserved for a keyword of the call" if name == "out" else "is taken by another input"
            raise GraphError(f"The name {name!r} {cause}. Choose another.")

    def _rename(self, node: Node, name: str) -> None:
        if not isinstance(name, str):
            raise GraphError(f"A var's name must be a string, not {name!r}")
        if node in self._inputs and name != self._names[node]:
            self._check_input_name(name)
        self._names[node] = name

    def _apply(self, primitive: Primitive, *operands: Handle) -> Var:
        for operand in operands:
            self._own(operand, f"an operand of {primitive.name.lower()}")
        return Var(self, self._value(primitive, *operands))

    def _capture(self, array: np.ndarray) -> Var:
        return self.constant(array)


def _is_lent(entry: object) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and callable(entry[1])
