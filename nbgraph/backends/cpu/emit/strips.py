"""The inside of a product: each *strip* of the left factor's rows times each packed panel, with the sums in registers.

It is a kernel of its own, which those of products call. So they share its compilation, and its sums need not share the
vector registers with whatever LLVM hoists out of the packing and the epilogue.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbgraph.backends.cpu.ir import I32, Pointer, Variable, Vector, fma, maximum, minimum, select
from nbgraph.backends.cpu.strategy import STRIPS_SYMBOL, StripKernel

_SHORT_STRIP = 4  # for the last rows. Fewer would only wait for the latency of their sums
_UNROLLED_STEPS = 4
_CACHE_LINE = 64
_SHARERS = 8  # strips that share the fetching of a panel. If there are fewer, two do


class Walk(NamedTuple):
    """The left factor along one axis. Once it is packed, the stride along its rows is that of whole strips."""

    length: Vector
    stride: Vector


class Memory(NamedTuple):
    left: Pointer
    panels: Pointer
    sums: Pointer


class Part(NamedTuple):
    adds: Vector  # not 0 if the sums hold earlier blocks
    width: Vector  # in columns
    panel_bytes: Vector
    pitch: Vector  # from one row of the sums to the next
    skipped: Vector  # the columns that the first row does not need. Each next row skips one more
    top: Vector  # the number of the first row. A left factor with lines is given from row 0, and others from this one
    height: Vector  # the rows of the whole task


def call_strips(memory: Memory, part: Part, walks: Sequence[Walk]) -> None:
    """The first walk is along the rows, and the next are the depth. A last one gives the rows of a line, if any."""
    code, words = memory.left.code, [*part, *(word for walk in walks for word in walk)]
    arguments, bases = code.stack_words(len(words)), code.stack_words(len(memory))
    for position, word in enumerate(words):
        arguments[position] = word
    for position, base in enumerate(memory):
        bases[position] = base
    code.call(STRIPS_SYMBOL, I32, arguments, bases, code.word(0), code.word(1))


def emit_strips(kernel: StripKernel, arguments: Pointer, bases: Pointer) -> None:
    code, dtype, columns, given = arguments.code, kernel.dtype, kernel.columns, len(Part._fields)
    memory, part = Memory(*map(bases.pointer, range(3))), Part(*map(arguments.__getitem__, range(given)))
    count = 1 + kernel.walks + kernel.has_lines
    rows, *depth = (Walk(arguments[given + 2 * i], arguments[given + 2 * i + 1]) for i in range(count))
    line = depth.pop() if kernel.has_lines else None
    if kernel.step is not None:
        depth[-1] = Walk(depth[-1].length if kernel.depth is None else code.word(kernel.depth), code.word(kernel.step))
    row_bytes, lanes = columns * dtype.itemsize, columns & -columns  # LLVM would spill vectors of three registers
    places = range(0, row_bytes, lanes * dtype.itemsize)

    turn, is_tall = _UNROLLED_STEPS * row_bytes, part.height >= _SHARERS * kernel.rows

    def fetch(first: Pointer) -> None:
        """A strip's share of one turn of the next block. Even a line that is there already takes time to ask for."""
        lines = range(0, turn // 2, _CACHE_LINE)
        always = len(range(0, turn // _SHARERS, _CACHE_LINE))
        for line in lines[:always]:
            (first + line).prefetch(cache=2)
        with code.when(~is_tall):
            for line in lines[always:]:
                (first + line).prefetch(cache=2)

    def start_of(row: Vector) -> Pointer:
        if line is None:
            return memory.left + row * rows.stride
        return (
            memory.left + (part.top + row) // line.length * line.stride + (part.top + row) % line.length * rows.stride
        )

    def strip(row: Vector, count: int, turns: Sequence[int]) -> None:
        """Past the last row it repeats that row, into a part of the sums that nobody reads."""
        if kernel.is_packed:
            lefts = [memory.left + row // kernel.rows * rows.stride + i * dtype.itemsize for i in range(count)]
        else:
            lefts = [start_of(minimum(row + i, rows.length - 1)) for i in range(count)]
        number = (part.top + row) // kernel.rows
        share = select(is_tall, (number & _SHARERS - 1) * (turn // _SHARERS), (number & 1) * (turn // 2))
        with code.loop(maximum(row + part.skipped, 0) // columns, (part.width + columns - 1) // columns) as panel:
            corner = memory.sums + row * part.pitch + panel * row_bytes
            cells = [corner + i * part.pitch + place for i in range(count) for place in places]
            for cell in cells if kernel.depth is None else ():
                cell.prefetch()
            sums = [Variable(code.constant(0, dtype, lanes)) for _ in cells]
            ahead = start_of(row + count + (panel & 7))  # each panel fetches one of the next rows
            for step, offset, is_second in _steps(depth, turns, code.word(0), code.word(0)):
                if is_second and not kernel.is_packed and kernel.depth is None:
                    (ahead + offset).prefetch()
                packed = memory.panels + panel * part.panel_bytes + step * row_bytes
                if is_second and kernel.ahead:
                    fetch(packed + kernel.ahead * row_bytes + share)
                rights = [(packed + place).load(dtype, lanes) for place in places]
                for (start, right), total in zip(itertools.product(lefts, rights), sums, strict=True):
                    total.value = fma((start + offset).load(dtype), right, total.value)
            with code.when((part.adds != 0) & (kernel.depth is None)):
                for cell, total in zip(cells, sums, strict=True):
                    total.value += cell.load(dtype, lanes)
            for cell, total in zip(cells, sums, strict=True):
                cell.store(total.value)

    # Two short strips may waste less than a full and a short one, but packed ones start at fixed rows.
    rest = rows.length % kernel.rows
    split = rows.length - select(rest > _SHORT_STRIP, 0, rest)
    if not kernel.is_packed:
        split -= select((rest > 0) & (rest + kernel.rows <= 2 * _SHORT_STRIP), minimum(split, kernel.rows), 0)
    with code.loop(0, split, kernel.rows) as row:
        # At a stride that only the launch knows, LLVM would keep an address for each row and each unrolled step.
        is_unrolled = kernel.step is not None and dtype.kind == "f"
        strip(
            row,
            kernel.rows,
            [kernel.depth] if is_unrolled and kernel.depth else [_UNROLLED_STEPS, 1] if is_unrolled else [1],
        )
    with code.loop(split, rows.length, _SHORT_STRIP) as row:
        strip(row, _SHORT_STRIP, [1])


def _steps(
    depth: Sequence[Walk], turns: Sequence[int], step: Vector, offset: Vector
) -> Iterator[tuple[Vector, Vector, bool]]:
    """Counts through the depth in C order, with the left factor's offset and whether it is a turn's second step.

    Along the last axis, one loop after another takes as many turns as it can, each of so many steps.
    """
    code, ((length, stride), *inner) = step.code, depth
    if inner:
        with code.loop(0, length) as index:
            yield from _steps(inner, turns, step * length + index, offset + index * stride)
        return
    start = code.word(0)
    for count in turns:
        with code.loop(start, start := length - length % count, count) as index:
            yield from ((step * length + index + i, offset + (index + i) * stride, i == 1) for i in range(count))
