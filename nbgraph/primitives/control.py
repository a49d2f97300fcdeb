"""Loops and branches. Each holds closed graphs, and has a token as its last output.

The first `carries` operands are state, for which a body gives new values. A body takes an input for every operand
but those that only say what the node comes after.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nbgraph.errors import InternalError, ShapeError
from nbgraph.graph import Type
from nbgraph.loops.tensors import View
from nbgraph.memory.order import Order
from nbgraph.primitives.base import DATA, ORDER, Node, Primitive, Role, Value
from nbgraph.primitives.hosted import TOKEN
from nbgraph.primitives.interpreter import interpret


@dataclass(frozen=True, eq=False)
class Body:
    """A graph whose only `Input` nodes are these. `effects` are computed on each run, though nothing reads them."""

    inputs: tuple[Node, ...]
    outputs: tuple[Value, ...]
    effects: tuple[Value, ...] = ()

    @property
    def roots(self) -> tuple[Value, ...]:
        return (*self.outputs, *self.effects)

    def rewritten(self, values: Mapping[Value, Value]) -> "Body":
        """With what has become of each of its roots."""
        return Body(self.inputs, *(tuple(map(values.__getitem__, roots)) for roots in (self.outputs, self.effects)))

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        given = dict(zip(map(Value, self.inputs), arrays, strict=True))
        return interpret(self.roots, given)[: len(self.outputs)]


@dataclass(frozen=True, eq=False)
class Control(Primitive):
    bodies: tuple[Body, ...]
    carries: int

    is_pure = False

    @property
    def has_effects(self) -> bool:  # type: ignore[override]
        return any(body.effects for body in self.bodies)

    @property
    def overwrites(self) -> int:  # type: ignore[override]
        return self.carries

    @property
    def reads(self) -> int:
        return len(self.bodies[0].inputs)

    @property
    def varying(self) -> int:
        """So many of a body's first inputs may differ from turn to turn."""
        return self.carries

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA * self.reads + ORDER * (count - self.reads)

    def input_types(self, *operands: Type) -> tuple[Type, ...]:
        """What the bodies take, given these operands."""
        return operands[: self.reads]

    def made(self, *operands: Type) -> tuple[Type, ...]:
        """The types of the results after the carries."""
        return ()

    def result_types(self, *operands: Type) -> tuple[Type, ...]:
        return (*operands[: self.carries], *self.made(*operands), TOKEN)

    def require_agreement(self) -> None:
        """For bodies whose shapes are settled. The front end could compare only the extents that it knew."""
        carries = [node.types[0] for node in self.bodies[0].inputs[: self.carries]]
        outputs = [[value.type for value in body.outputs] for body in self.bodies]
        for a, b in (*zip(carries, outputs[0], strict=False), *zip(outputs[0], outputs[-1], strict=True)):
            if a != b:
                cause = "the branches give" if len(outputs) > 1 else "before and after a turn, a carry is"
                raise ShapeError(f"{self.name}: {cause} {a} and {b}. Give both one shape.")

    def infer(self, *operands: Type) -> Type:
        return self.result_types(*operands)[0]

    @abstractmethod
    def _run(self, operands: list[np.ndarray]) -> Sequence[np.ndarray]: ...

    def evaluate(self, *operands: np.ndarray) -> tuple[np.ndarray, ...]:
        return *self._run(list(operands[: self.reads])), np.empty(TOKEN.extents, TOKEN.dtype)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        raise InternalError(f"{self.name} is scheduled together with its bodies")


@dataclass(frozen=True, eq=False)
class While(Control):
    """Runs its body for as long as the last carry, an int64 with no axes, is not 0."""

    count: int | None = None  # if known, how often that is
    label: str = "while_loop"

    @property
    def name(self) -> str:
        return self.label

    def _run(self, operands: list[np.ndarray]) -> Sequence[np.ndarray]:
        while operands[self.carries - 1]:
            operands[: self.carries] = self.bodies[0].run(operands)
        return operands[: self.carries]


@dataclass(frozen=True, eq=False)
class Scan(Control):
    """After the carries come `sliced` operands, of which each turn gets one row. The other outputs are stacked.

    Backwards, it starts with the last rows. With no `length`, the sliced operands tell it.
    """

    sliced: int = 0
    length: int | None = None
    is_backwards: bool = False

    @property
    def varying(self) -> int:
        return self.carries + self.sliced

    def turns(self, *operands: Type) -> int | None:
        lengths = {self.length, *(x.shape[0] for x in operands[self.carries : self.varying])} - {None}
        if len(lengths) > 1:
            raise ShapeError(f"scan: xs and length must agree on the number of steps, but give {sorted(lengths)}")  # type: ignore[type-var]
        return next(iter(lengths), None)

    def input_types(self, *operands: Type) -> tuple[Type, ...]:
        rows = range(self.carries, self.varying)
        return tuple(Type(x.shape[1:], x.dtype) if at in rows else x for at, x in enumerate(operands[: self.reads]))

    def made(self, *operands: Type) -> tuple[Type, ...]:
        turns = self.turns(*operands)
        return tuple(Type((turns, *y.type.shape), y.type.dtype) for y in self.bodies[0].outputs[self.carries :])

    def _run(self, operands: list[np.ndarray]) -> Sequence[np.ndarray]:
        types, end = [Type(x.shape, x.dtype) for x in operands], self.varying
        state, rows = operands[: self.carries], []
        for turn in range(self.turns(*types) or 0)[:: -1 if self.is_backwards else 1]:
            taken = [x[turn, ...] for x in operands[self.carries : end]]
            outputs = self.bodies[0].run([*state, *taken, *operands[end:]])
            state = outputs[: self.carries]
            rows.append(outputs[self.carries :])
        if not rows:
            return [*state, *(np.empty([n or 0 for n in y.shape], y.dtype) for y in self.made(*types))]
        return [*state, *map(np.stack, zip(*rows[:: -1 if self.is_backwards else 1], strict=True))]


@dataclass(frozen=True, eq=False)
class Cond(Control):
    """Runs its first body if the last input, an int64 with no axes, is not 0, and else its second."""

    def made(self, *operands: Type) -> tuple[Type, ...]:
        return tuple(value.type for value in self.bodies[0].outputs[self.carries :])

    def _run(self, operands: list[np.ndarray]) -> Sequence[np.ndarray]:
        return self.bodies[not operands[-1]].run(operands)
