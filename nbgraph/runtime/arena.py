"""An arena that functions share, and the turns that they take on it."""

from nbgraph.backends.cpu.native import Frames
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.backends.cuda.memory import Block
from nbgraph.errors import ReentryError
from nbgraph.runtime.streams import waiting_threads


class Arena:
    """Memory for the static values of several functions. It grows to the largest need, and calls take turns on it."""

    def __init__(self) -> None:
        self._frames = Frames(before_waiting=self._refuse_reentry)
        self._on_gpus: dict[Gpu, tuple[int, Block]] = {}

    @property
    def nbytes(self) -> int:
        return self._frames.nbytes + sum(nbytes for nbytes, _ in self._on_gpus.values())

    def __repr__(self) -> str:
        return f"<nbgraph.Arena of {self.nbytes:,} bytes>"

    def __reduce__(self) -> tuple[type["Arena"], tuple[()]]:
        """It holds nothing between calls. Functions that are pickled together still share their new one."""
        return Arena, ()

    def _on(self, gpu: Gpu, nbytes: int) -> Block:
        """Its memory on a GPU, for a call that has the turn and is inside `with gpu:`."""
        if gpu not in self._on_gpus or self._on_gpus[gpu][0] < nbytes:
            self._on_gpus[gpu] = nbytes, gpu.memory.allocate(nbytes)
        return self._on_gpus[gpu][1]

    def _refuse_reentry(self) -> None:
        if self._frames.holder in waiting_threads():
            raise ReentryError(
                "A function is called from inside a call that it must take turns with: it has an add_update, is frozen "
                "or shares an Arena. Call it once the first call has returned."
            )
