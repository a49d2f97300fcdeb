"""A run of nests on given base addresses: one launch at a time, or as one CUDA graph."""

import struct
from collections.abc import Callable, Sequence

from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Command, Gpu
from nbgraph.backends.cuda.strategy import Gemm, Homes, launches_of
from nbgraph.backends.cuda.strategy.kernel import WIDEST_ACCESS
from nbgraph.loops.nest import Nest

_MOST_GRAPHS = 32


class Table:
    """A call's base addresses, where kernels read them. So new arrays cost one small copy, and no new graph.

    Numbers travel in the same copy: each base has a cell after the addresses, in which a number may lie.
    """

    def __init__(self, gpu: Gpu, count: int, stream: int = DEFAULT_STREAM) -> None:
        self.stream = stream  # on which it is written, and the kernels that read it run
        self._gpu, self._format = gpu, struct.Struct(f"{count}Q{count % 2 * 8}x")
        self._block = gpu.memory.allocate(self._format.size + count * WIDEST_ACCESS)
        self._written = b""
        self.address = self._block.address
        self.bases: Sequence[int] = ()

    def cell(self, number: int) -> int:
        """The address of the cell in which this one of `write`'s numbers will lie."""
        return self.address + self._format.size + number * WIDEST_ACCESS

    def write(self, bases: Sequence[int], numbers: Sequence[bytes] = ()) -> None:
        """Work that is already queued still sees the earlier bases."""
        content = self._format.pack(*bases)
        for number in numbers:
            content += number.ljust(WIDEST_ACCESS, b"\0")
        if content != self._written:
            self._gpu.upload(self.address, content, len(content), self.stream)
            self._written, self.bases = content, bases


class Launches:
    """Make it and use it inside `with gpu:`. Kernels that are `is_aligned` need every base on a multiple of 16."""

    def __init__(self, gpu: Gpu, nests: Sequence[Nest], homes: Homes, fastmath: bool, is_aligned: bool) -> None:
        self._gpu, self._fastmath = gpu, fastmath
        self._calls: list[Gemm | Callable[[int], Command]] = [
            launch if isinstance(launch, Gemm) else gpu.kernel(launch, fastmath)
            for nest in nests
            for launch in launches_of(nest, homes, gpu.target, has_blas=gpu.has_blas, is_aligned=is_aligned)
        ]
        gemms = [call for call in self._calls if isinstance(call, Gemm)]
        self._baked = sorted({matrix.base for gemm in gemms for matrix in (gemm.a, gemm.b, gemm.c)})
        self._graphs: dict[object, Command | None] = {}

    def _commands(self, table: Table) -> list[Command]:
        return [
            self._gpu.gemm(call, table.bases, self._fastmath, table.stream)
            if isinstance(call, Gemm)
            else call(table.address)
            for call in self._calls
        ]

    def step(self, table: Table) -> None:
        """Launches them one by one."""
        for command in self._commands(table):
            command(table.stream)

    def replay(self, table: Table) -> None:
        """Launches them as one graph.

        cuBLAS cannot read the table, so a graph is right only for the addresses of the matrices that it was captured
        with. Addresses are captured when they come a second time: for a single use, stepping is quicker.
        """
        key = (table.address, *map(table.bases.__getitem__, self._baked)) if self._baked else table.address
        graph = self._graphs.get(key)
        if graph is None and key in self._graphs:
            graph = self._graphs[key] = self._gpu.capture(self._commands(table))
        if graph is not None:
            graph(table.stream)
            return
        self.step(table)
        self._graphs[key] = None
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
