"""What the stepper asks of a memory domain, which is the host or one GPU."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.runtime.arrays import AnyArray
from nbgraph.schedule import Step

Keep = Callable[[int, np.ndarray], None]
"""Is told of an array that an action may keep, and of the base that it lies in."""


class Mark(NamedTuple):
    """A moment on a stream of a GPU."""

    gpu: Gpu
    event: object

    def wait(self, stream: int | None = None) -> None:
        with self.gpu:
            self.gpu.wait(self.event, stream)


class Domain(Protocol):
    def compile(self, steps: Sequence[Step]) -> object:
        """The kernels of some steps of one stream, for its lane to run."""


class Lane(Protocol):
    """One stream of a domain, during one run. A `table` has the bases as they lie in that domain."""

    @property
    def gpu(self) -> int | None: ...

    def allocate(self, base: int, nbytes: int) -> AnyArray:
        """A dynamic block."""

    def bytes_of(self, block: Any) -> AnyArray | None:
        """The memory of a block from a user's allocator, if it is fit for use here."""

    def take(self, array: Any) -> AnyArray:
        """The array in this domain, with the same strides. Any of the domain's streams may read it at once."""

    def run(self, kernels: Any, table: Sequence[Any], poll: Callable[[], None]) -> None:
        """`poll` raises once another stream has failed, which is how Ctrl-C reaches a loop on this one."""

    def act(self, step: Step, table: Sequence[Any], keep: Keep) -> np.ndarray | None:
        """Runs a host step. It gives the array that the step adopts, if any."""

    def mark(self) -> Mark | None:
        """What another lane must wait for, to come after the work so far."""

    def wait(self, mark: Mark | None) -> None: ...

    def finish(self) -> None:
        """Returns when the work so far is done."""


def bases_updated(steps: Sequence[Step]) -> tuple[int, ...]:
    return tuple(place.buffer.base for step in steps for place in step.changes if place.buffer.home != "arena")


def bases_read(steps: Sequence[Step]) -> tuple[int, ...]:
    """Other than the arena. One that is updated counts too, since not all of its bytes need be written."""
    read = {buffer.base for step in steps if step.kind not in ("source", "view") for buffer in step.reads}
    return tuple(sorted(read.union(bases_updated(steps)) - {0}))
