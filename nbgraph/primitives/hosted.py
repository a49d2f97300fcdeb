"""Primitives that run Python code as a step. Each has a token as its last output, for others to come after."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbgraph.errors import (
    ArgumentError,
    DTypeError,
    Error,
    InternalError,
    RangeError,
    ShapeError,
    SourceLine,
    users_line,
)
from nbgraph.graph import Type
from nbgraph.loops.tensors import Produced, Run, View
from nbgraph.memory.layout import native
from nbgraph.memory.order import Order
from nbgraph.primitives.arrays import require_plain
from nbgraph.primitives.base import DATA, ORDER, SHAPE, Primitive, Role

TOKEN = Type((0,), np.dtype(np.uint8))

Arrays = Sequence[np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Hosted(Primitive):
    """Its first `reads` operands are lent to it, and it comes after the others."""

    reads: int = 0
    line: SourceLine | None = field(default_factory=users_line)

    is_pure, has_effects = False, True
    keeps = adopts = writes_operands = is_conditional = False

    def made(self, *operands: Type) -> tuple[Type, ...]:
        """The types of its results."""
        return ()

    def workspace(self, *operands: Type) -> tuple[Type, ...]:
        """Memory that it gets after its results, for the time of the step."""
        return ()

    def overwritten(self, result: int) -> int | None:
        """The operand whose memory this result may take."""
        return None

    @abstractmethod
    def run(self, operands: Arrays, results: Arrays) -> np.ndarray | None: ...

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA * self.reads + ORDER * (count - self.reads)

    def result_types(self, *operands: Type) -> tuple[Type, ...]:
        return (*self.made(*operands), TOKEN)

    def infer(self, *operands: Type) -> Type:
        return self.result_types(*operands)[0]

    def evaluate(self, *operands: np.ndarray) -> tuple[np.ndarray, ...]:
        token, types = np.empty(TOKEN.extents, TOKEN.dtype), [Type(x.shape, x.dtype) for x in operands]
        lent = [
            operand.copy() if self.keeps or self.writes_operands else operand.view()
            for operand in operands[: self.reads]
        ]
        for array in lent:
            array.flags.writeable = self.writes_operands
        if self.adopts:
            return np.asarray(self.run(lent, [])), token
        results = [np.empty(made.extents, made.dtype) for made in self.made(*types)]
        self.run(
            lent, [*results, *(np.empty(room.extents, room.dtype) for room in self.workspace(*types[: self.reads]))]
        )
        return *results, token

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        raise InternalError("A host step has several outputs")

    def lower_all(self, results: Sequence[Type], order: Order, *operands: View) -> tuple[View, ...]:
        """After the token come the tensors of its workspace."""
        lent, after = operands[: self.reads], tuple(operand.base for operand in operands[self.reads :])
        run = Run(TOKEN.extents, TOKEN.dtype, lent, self, after=after)
        rooms = self.workspace(*(Type(view.layout.shape, view.layout.dtype) for view in lent))
        made = [
            Produced(each.extents, each.dtype, (), self.overwritten(position), after=(run,)).whole()
            for position, each in enumerate([*results[:-1], *rooms])
        ]
        return (*made[: len(results) - 1], run.whole(), *made[len(results) - 1 :])

    def _fitted(self, returned: object, wanted: Type) -> np.ndarray:
        """What a user's function returned, which must be of exactly the promised type."""
        require_plain(returned, f"What the function of {self.name} returned", self.line)
        is_weak = type(returned) in (bool, int, float) and np.result_type(returned, wanted.dtype) == wanted.dtype  # type: ignore[arg-type]
        try:
            array = np.asarray(returned, wanted.dtype if is_weak else None)
        except (OverflowError, ValueError) as error:
            refusal = RangeError if isinstance(error, OverflowError) else ShapeError
            raise refusal(f"{self.name}: what the function returned makes no {wanted}: {error}", self.line) from None
        got = Type(array.shape, array.dtype) if array.dtype != object else f"a {type(returned).__name__}"
        complaint = f"{self.name}: the function returned {got}, but {wanted} was declared. Make the two agree."
        if native(array.dtype) != wanted.dtype:
            raise DTypeError(complaint, self.line)
        extents = zip(wanted.shape, array.shape, strict=False)
        if array.ndim != len(wanted.shape) or any(declared not in (None, extent) for declared, extent in extents):
            raise ShapeError(f"{complaint} The shapes are {array.shape} and {wanted.shape}.", self.line)
        return array.astype(wanted.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Callback(Hosted):
    """Calls a function with what it reads."""

    function: Callable[..., object]
    label: str = "callback"
    keeps: bool = False

    @property
    def name(self) -> str:
        return self.label

    def run(self, operands: Arrays, results: Arrays) -> None:
        self.function(*operands)


@dataclass(frozen=True, eq=False)
class Check(Hosted):
    """Raises the error unless its operand, an int64 with no axes, is 0. A replay runs no Python to find that out."""

    error: type[Error]
    message: str

    is_conditional = True

    def run(self, operands: Arrays, results: Arrays) -> None:
        if operands[0]:
            raise self.error(self.message, self.line)


@dataclass(frozen=True, eq=False)
class InputCallback(Hosted):
    function: Callable[[], object]
    type: Type

    name = "input_callback"
    adopts = True

    def made(self, *operands: Type) -> tuple[Type, ...]:
        return (self.type,)

    def run(self, operands: Arrays, results: Arrays) -> np.ndarray:
        return self._fitted(self.function(), self.type)


@dataclass(frozen=True, eq=False)
class Sleep(Hosted):
    seconds: float

    def made(self, *operands: Type) -> tuple[Type, ...]:
        return operands[:1]

    def run(self, operands: Arrays, results: Arrays) -> None:
        time.sleep(self.seconds)
        np.copyto(results[0], operands[0])


@dataclass(frozen=True, eq=False)
class HostCall(Hosted):
    """`function` takes arrays and returns a list. A type that is `None` is that of the next operand after `reads`."""

    function: Callable[[Arrays], Sequence[Any]]
    types: tuple[Type | None, ...]

    name = "host_call"

    def roles(self, count: int) -> tuple[Role, ...]:
        likes = self.types.count(None)
        return DATA * self.reads + SHAPE * likes + ORDER * (count - self.reads - likes)

    def made(self, *operands: Type) -> tuple[Type, ...]:
        likes = iter(operands[self.reads :])
        return tuple(each or next(likes) for each in self.types)

    def settled(self, results: Sequence[Type], shapes: Sequence[tuple[int, ...]], values: Arrays) -> Primitive:
        return replace(self, types=tuple(results[:-1]))

    def run(self, operands: Arrays, results: Arrays) -> None:
        """Any function may be called, so it gets copies, which no later step overwrites."""
        copies = [operand.copy("K") for operand in operands]
        for copy in copies:
            copy.flags.writeable = False
        for result, returned in zip(results, self.function(copies), strict=True):
            result[...] = self._fitted(returned, Type(result.shape, result.dtype))


@dataclass(frozen=True, eq=False)
class UserKernel(Hosted):
    """Calls `kernel(*inputs, *outputs)`, and adds a workspace if it has a `size` for one."""

    label: str
    kernel: Callable[..., object]
    inference: Callable[..., tuple[Type, ...]]
    size: Callable[..., int] | None = None
    reuses: int | None = None
    gradient: Callable[..., Any] | None = None

    writes_operands = True  # a read-only array is another type to Numba, which a kernel's signature may not take

    @property
    def name(self) -> str:
        return self.label

    def made(self, *operands: Type) -> tuple[Type, ...]:
        return self.inference(*operands[: self.reads])

    def workspace(self, *operands: Type) -> tuple[Type, ...]:
        return () if self.size is None else (Type((self.size(*operands),), TOKEN.dtype),)

    def overwritten(self, result: int) -> int | None:
        return self.reuses if result == 0 else None

    def run(self, operands: Arrays, results: Arrays) -> None:
        returned = self.kernel(*operands, *results)
        if (
            isinstance(returned, np.ndarray)
            and returned.size
            and not any(np.may_share_memory(returned, x) for x in results)
        ):
            raise ArgumentError(
                f"{self.name}: the kernel returned a new array, but it must fill its outputs, as in out[...] = result",
                self.line,
            )
