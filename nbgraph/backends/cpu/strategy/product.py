"""The tiles of a matrix product: strips and panels from the target's registers, and blocks for its caches."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES
from nbgraph.backends.cpu.strategy.kernel import (
    TASK_WORK,
    Blocking,
    Launch,
    ProductKernel,
    StripKernel,
    Width,
    any_extent,
)
from nbgraph.backends.cpu.strategy.prepacking import Constants, prepacked
from nbgraph.backends.cpu.strategy.tasks import batch_sizes, even_part, tiled
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import Contraction
from nbgraph.loops.template import Arguments, generalise, is_baked

_LONGEST_STRIP = 8  # each row takes an address register
_DEEPEST = 256
_GROUP_BYTES = 8 << 10  # of sums, which the epilogue finds in the first cache
_TRANSPOSED_STRIPS = 8  # in a group whose rows are read or written as vectors
_PADDING = 3  # steps, into which packing may overshoot. They also spread the panels over the sets of the cache
_SHALLOWEST_SYMMETRIC = 64
_MOST_PARTIAL_SUMS, _MOST_CHUNKS = 1 << 16, 64
_TASKS_OF_A_THREAD = 4  # so that a slow core leaves some of its share to a fast one
_PACKING_ROWS, _REREADING_COLUMNS = 12, 4
"""What a task pays for reading its factors, as if it had so many more rows and columns."""

_PREPACKED_BYTES = 32 << 10  # of one panel in a block, which then stays in the first cache
_PREPACKED_STRIPS, _PREPACKED_PANELS = 16, 4
"""With nothing to pack, small tasks stay in the nearer caches. Few rows take one panel, and so read memory in order."""


def product_launch(
    nest: Nest,
    product: Contraction,
    homes: Sequence[tuple[int, int]],
    target: Target,
    threads: int,
    constants: Constants,
) -> Launch:
    arguments = Arguments()
    line = None if product.lines is None else arguments.add(nest.extents[product.n])
    nest = _with_lines_joined(nest, product.lines, product.n)
    row_line, panels = None, None
    if (last := _end_of_lines(nest, product)) is not None:
        row_line, product = (last - 1, arguments.add(nest.extents[last])), replace(product, m=last)
        nest = _with_lines_joined(nest, last - 1, last)
    itemsize, n, k = nest.body[product.result].dtype.itemsize, nest.extents[product.n], nest.volume(product.depth)
    piece, registers = PIECE_BYTES // itemsize, _registers(None if nest.is_loose else n, itemsize, target)
    if constant := prepacked(nest, product, constants, registers[1]):
        nest, product, panels = constant

    ahead = min(_PREPACKED_BYTES // (registers[1] * itemsize), _DEEPEST) if panels else 0
    cut, block = _blocks(nest, product, ahead, target)
    inner = nest.volume(_after(nest, cut))
    steps = min(block, nest.extents[cut]) * inner
    strips = _strips(nest, product, cut, *registers, has_lines=row_line is not None)._replace(ahead=ahead)
    work = nest.size * itemsize / 4
    sizes = _task(nest, product, strips, steps, work, threads, target, bool(panels))

    is_symmetric = k >= _SHALLOWEST_SYMMETRIC and n > strips.columns and not row_line and _is_symmetric(nest, product)
    panel = Width(target.vector_bytes // itemsize, strips.columns, n >= strips.columns, n % strips.columns != 0)
    width = _epilogue(panel, n, sizes[product.n], is_symmetric)
    if nest.is_loose:
        panel, width = any_extent(panel.narrow, panel.wide), any_extent(panel.narrow, panel.narrow)
    right, transposing = nest.source_of(product.right).strides, None
    if line is None and not panels and inner == 1 and right[cut] == itemsize != right[product.n]:
        transposing = Width(piece, piece, has_body=True, has_tail=nest.is_loose or nest.extents[cut] % piece != 0)

    pitch, depth = sizes[product.n] * itemsize, steps + _PADDING
    is_transposed = strips.is_packed or is_symmetric
    group = strips.rows * (_TRANSPOSED_STRIPS if is_transposed else max(_GROUP_BYTES // (strips.rows * pitch), 2))
    kept = min(group, sizes[product.m]) if steps == k else sizes[product.m]
    blocking = Blocking(
        depth=arguments.add(block),
        group=arguments.add(group),
        panel_bytes=arguments.add((k if panels else depth) * strips.columns * itemsize),
        right_bytes=arguments.add(depth * pitch),
        strip_bytes=arguments.add(depth * strips.rows * itemsize),
        left_bytes=arguments.add(depth * (group + strips.rows) * itemsize),
        pitch=arguments.add(pitch),
        sums_bytes=arguments.add(pitch * (kept + 2 * strips.rows)),
    )
    template = generalise(nest, homes, arguments)
    tiles, tasks = tiled(nest, sizes, arguments)
    kernel = ProductKernel(
        template, tiles, product, strips, line, row_line, cut, blocking, panel, width, transposing, is_symmetric
    )
    return Launch(kernel, tuple(arguments), tasks, work, panels)


def product_chunks(rows: int, length: int, _walks_columns: bool) -> int:
    """Threads share a small result of a long depth by parts of the depth, for then each reads only its own."""
    return (
        min(length // (2 * _DEEPEST), _MOST_PARTIAL_SUMS // rows, _MOST_CHUNKS)
        if length >= 32 * _DEEPEST and rows <= 64**2
        else 1
    )


@functools.lru_cache(maxsize=256)
def _registers(n: int | None, itemsize: int, target: Target) -> tuple[int, int]:
    """The rows and columns of the sums that they hold, for so many columns or for any."""
    lanes = target.vector_bytes // itemsize
    needed = 2 if n is None else -(-n // lanes)
    # Narrower panels load more for each product, as if they were a little wider, but may leave fewer lanes idle.
    choices = range(min(needed, 2), target.vector_registers // 8 + 1)
    vectors = min(choices, key=lambda count: -(-needed // count) * (count + 0.1))
    # Beside the sums, registers hold a row of the right factor, one element of the left, and a spare.
    return min((target.vector_registers - vectors - 2) // vectors, _LONGEST_STRIP), lanes * vectors


def _blocks(nest: Nest, product: Contraction, prepacked_steps: int, target: Target) -> tuple[int, int]:
    """The axis at which the depth is cut, and how much of it a block takes.

    A left factor that comes from beyond the second cache is read in long runs, even if a panel then leaves the first.
    """
    itemsize, k = nest.body[product.result].dtype.itemsize, nest.volume(product.depth)
    is_far = len(product.depth) == 1 and nest.extents[product.m] * k * itemsize > 2 * target.second_cache_bytes
    deepest = prepacked_steps if prepacked_steps and k > _DEEPEST and not is_far else _DEEPEST
    room = deepest // 2 if prepacked_steps else deepest  # a block of one index would only cost another loop
    cut = next(axis for axis in product.depth if nest.volume(_after(nest, axis)) <= room)
    inner = nest.volume(_after(nest, cut))
    return cut, even_part(nest.extents[cut], deepest // inner, PIECE_BYTES // itemsize if inner == 1 else 1)


def _strips(nest: Nest, product: Contraction, cut: int, rows: int, columns: int, *, has_lines: bool) -> StripKernel:
    dtype, n, strides = nest.body[product.result].dtype, nest.extents[product.n], nest.source_of(product.left).strides
    # Where it lies, each step of a transposed strip would take another cache line, for panel after panel.
    if n > 2 * columns and strides[product.m] == dtype.itemsize and abs(strides[-1]) > 64 and not has_lines:
        return StripKernel(dtype, rows, columns, is_packed=True, walks=1, step=rows * dtype.itemsize, depth=None)
    is_flat = all(strides[axis - 1] == strides[axis] * nest.extents[axis] for axis in _after(nest, cut))
    step = strides[-1] if (is_flat or has_lines) and abs(strides[-1]) == dtype.itemsize else None
    depth = nest.extents[cut] if product.depth == (cut,) and step and is_baked(nest, cut) else None
    walks = 1 if is_flat else len(strides) - cut
    return StripKernel(dtype, rows, columns, is_packed=False, walks=walks, step=step, depth=depth, has_lines=has_lines)


def _epilogue(panel: Width, n: int, size: int, is_symmetric: bool) -> Width:
    """Masked stores are slow, so the last vector backs up if that keeps it inside the last task's columns."""
    wide, last = panel.wide & -panel.wide, (n - 1) % size + 1
    if is_symmetric or n % wide == 0 or last < min(panel.narrow, n):
        return Width(panel.narrow, wide, has_body=True, has_tail=is_symmetric or n % wide != 0)
    lanes = min(wide, 1 << last.bit_length() - 1)
    return Width(lanes, lanes, has_body=True, has_tail=True, backs_up=True)


def _task(
    nest: Nest,
    product: Contraction,
    strips: StripKernel,
    steps: int,
    work: float,
    threads: int,
    target: Target,
    is_prepacked: bool,
) -> dict[int, int]:
    """Its size along each row axis: as large as the caches and the threads allow, for then it rereads the least."""
    m, n, itemsize = nest.extents[product.m], nest.extents[product.n], strips.dtype.itemsize
    batches, k = nest.row_count // (m * n), nest.volume(product.depth)
    wanted = 1 if threads == 1 else min(threads * _TASKS_OF_A_THREAD, math.ceil(work / TASK_WORK))
    right_bytes, sums_bytes = target.second_cache_bytes // 4, target.second_cache_bytes // 2

    def sides(width: int) -> tuple[int, int]:
        tallest = m if steps == k else sums_bytes // (width * itemsize)
        tallest = min(tallest, _PREPACKED_STRIPS * strips.rows) if is_prepacked else tallest
        return even_part(m, min(tallest, m / math.ceil(wanted / batches / -(-n // width))), strips.rows), width

    def duration(sides: tuple[int, int]) -> int:
        height, width = sides
        rounds = -(batches * -(-m // height) * -(-n // width) // -threads)
        return rounds * (min(height, m) + _PACKING_ROWS) * (width + _REREADING_COLUMNS)

    panels = right_bytes // (max(steps, _DEEPEST // 2) * strips.columns * itemsize)
    if is_prepacked:
        fitting = max(2 * _PREPACKED_BYTES // (min(k, _DEEPEST) * strips.columns * itemsize), 1)
        panels = min(panels, fitting, _PREPACKED_PANELS, -(-m // (_PREPACKED_PANELS * strips.rows)))
    fewest = -(-n // (panels * strips.columns))
    height, width = min(map(sides, _widths(n, fewest, wanted, strips.columns)), key=duration)
    batch = batch_sizes(nest, (product.m, product.n), batches * min(TASK_WORK / work, 1 / wanted))
    return batch | {product.n: width, product.m: height}


@functools.lru_cache(maxsize=256)
def _widths(n: int, fewest: int, more: int, columns: int) -> tuple[int, ...]:
    """The distinct widths, in whole panels, that cut `n` columns into `fewest` parts or into up to `more` more."""
    return tuple(dict.fromkeys(even_part(n, n / parts, columns) for parts in range(fewest, fewest + more + 1)))


def _after(nest: Nest, axis: int) -> range:
    return range(axis + 1, len(nest.extents))


def _is_symmetric(nest: Nest, product: Contraction) -> bool:
    """Whether the factors are one matrix and its transpose."""
    left, right = nest.source_of(product.left), nest.source_of(product.right)
    strides = list(right.strides)
    strides[product.m], strides[product.n] = strides[product.n], strides[product.m]
    is_square = nest.extents[product.m] == nest.extents[product.n] and product.lines is None
    return is_square and left == right._replace(strides=tuple(strides))


def _end_of_lines(nest: Nest, product: Contraction) -> int | None:
    """The second of two axes of the left factor's rows that all other accesses take for one, such as an image's."""
    own = nest.dependence[product.left] - nest.dependence[product.right] - {*product.depth}
    left, last = nest.loads[product.left].access, max(own)
    others = (x.strides for at, x in enumerate(nest.accesses) if at != left)
    is_summed = max(nest.dependence[product.left]) >= nest.rows  # or else the epilogue might read it too
    if last - 1 in own and product.m >= last - 1 and is_summed:
        return last if all(x[last - 1] == x[last] * nest.extents[last] for x in others) else None
    return None


def _with_lines_joined(nest: Nest, lines: int | None, axis: int) -> Nest:
    """With all their elements along the one axis, which is true of every access but that of the factor."""
    if lines is None:
        return nest
    extents = list(nest.extents)
    extents[lines], extents[axis] = 1, nest.volume((lines, axis))
    return replace(nest, extents=tuple(extents))
