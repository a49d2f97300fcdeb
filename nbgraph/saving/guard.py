"""Watches over each compilation of a loaded function: its graph once the shapes are known, and then its program."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nbgraph.errors import Error, FormatError, InternalError, OutOfMemoryError
from nbgraph.frontend.sources import enclosed
from nbgraph.graph import nodes_of
from nbgraph.loops.nest import Nest
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Input, Node, Value
from nbgraph.saving.codecs import MalformedError, require
from nbgraph.saving.verification import check_node
from nbgraph.schedule import Buffer, Place, Program, Step

_WORD = 1 << 63

Room = tuple[int, int]
"""Half-open bytes, counted from a base."""


def invalid(origin: str, error: Exception) -> FormatError:
    cause = error.args[0] if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    where = f" at {error.path}" if isinstance(error, MalformedError) and error.path else ""
    return FormatError(
        f"{origin} is corrupt, or needs a newer release of nbgraph. Save the function again, or upgrade. "
        f"It is invalid{where}: {cause}"
    )


@dataclass(frozen=True)
class Guard:
    origin: str  # names the file
    writable: Collection[int]  # the positions of the inputs that kernels may write to
    rooms: Mapping[int, Room] = field(default_factory=dict)  # of the inputs through which others are reached too

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """No front end has made this graph, so if the compiler stumbles over it, the file is at fault."""
        try:
            yield
        except (MalformedError, InternalError) as error:
            raise invalid(self.origin, error) from error
        except (Error, OSError, ImportError):
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"The function of {self.origin} does not fit in memory: {error}") from None
        except Exception as error:
            raise invalid(self.origin, error) from error

    def check_graph(self, roots: Sequence[Value]) -> None:
        nodes = nodes_of(roots)
        for node in (*nodes, *enclosed(nodes)):
            check_node(node)

    def check_program(self, program: Program, inputs: Sequence[Node]) -> None:
        layouts = [node.operation.layout if isinstance(node.operation, Input) else None for node in inputs]
        layouts += *map(Layout.of, program.held), *program.results
        rooms: dict[int, Room] = {base: x.span() for base, x in enumerate(layouts, 1) if x is not None}
        rooms |= {1 + at: room for at, room in self.rooms.items()}
        rooms |= {base: (0, block.nbytes) for base, block in program.blocks.items()}
        _Bounds(program, rooms, {1 + at for at in self.writable}).check(program.steps)


@dataclass(frozen=True)
class _Bounds:
    """A second proof that shares nothing with that of the graph: every access lies in the memory of its base.

    It sees a gather or a scatter at index 0, and leaves out the nests that a GPU has cut for itself.
    """

    program: Program
    rooms: Mapping[int, Room]
    writable: Collection[int]

    def check(self, steps: Sequence[Step]) -> None:
        for step in steps:
            for place in (*step.operands, *step.outputs):
                self._check_place(step, place, is_written=place in step.changes and not step.bodies)
            for nest in step.nests if step.stream.gpu is None else ():
                self._check_nest(step, nest)
            for body in step.bodies:
                self.check(body)

    def _check_nest(self, step: Step, nest: Nest) -> None:
        numbers = [math.prod(nest.extents), *(abs(n) for x in nest.accesses for n in (x.offset, *x.strides))]
        require(max(numbers) < _WORD, f"loops in {step.name} that a word can count")
        for store in nest.stores:
            strides, varying = nest.accesses[store.access].strides, nest.dependence[store.value]
            rows = (axis for axis in varying if axis not in nest.serial and nest.extents[axis] > 1)
            require(0 in nest.extents or all(strides[axis] for axis in rows), f"{step.name} to write each element once")
        touched = [(load.access, load.dtype, False) for load in nest.loads.values()]
        touched += ((store.access, nest.body[store.value].dtype, True) for store in nest.stores)
        for access, dtype, is_written in touched:
            number, offset, strides = nest.accesses[access]
            assert number is not None
            place = Place(self.program.buffers[number], _touched(nest, strides, dtype, offset, is_written))
            self._check_place(step, place, is_written)

    def _check_place(self, step: Step, place: Place, is_written: bool) -> None:
        buffer, layout = place
        require(layout._lies_in(self._room(buffer)), f"{step.name} to stay inside its buffers")
        is_foreign = buffer.home == "held" or (buffer.home == "input" and buffer.base not in self.writable)
        require(not (is_written and is_foreign and layout.size), f"{step.name} to write only to what it may change")

    def _room(self, buffer: Buffer) -> Room:
        is_arena = buffer.home == "arena"
        low, high = (0, self.program.arenas.get(buffer.gpu, 0)) if is_arena else self.rooms.get(buffer.base, (0, 0))
        return low - buffer.offset, high - buffer.offset


def _touched(nest: Nest, strides: tuple[int, ...], dtype: np.dtype, offset: int, is_store: bool) -> Layout:
    """A reduction over no elements still stores its rows."""
    inner = zip(nest.extents[nest.rows :], strides[nest.rows :], strict=True)
    extents = (*nest.extents[: nest.rows], *(1 if is_store and not stride else extent for extent, stride in inner))
    return Layout(extents, strides, dtype, offset)
