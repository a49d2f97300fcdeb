"""The tiles of a matrix product, from the target's registers."""

from collections.abc import Sequence
from dataclasses import replace

from nbgraph.backends.cpu.strategy.kernel import (
    PACKED_BYTES,
    TASK_WORK,
    TILE_ROWS,
    Launch,
    ProductKernel,
    even_part,
    tiled,
)
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import Contraction
from nbgraph.loops.template import Arguments, generalise

_LONGEST_STRIP = 8  # each row takes an address register
_ENOUGH_TASKS = 8
_UNROLLED_STEPS = 4


def product_launch(nest: Nest, product: Contraction, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    arguments = Arguments()
    line = None if product.lines is None else arguments.add(nest.extents[product.n])
    nest = _with_lines_joined(nest, product)
    itemsize = nest.body[product.result].dtype.itemsize
    m, n, k = nest.extents[product.m], nest.extents[product.n], nest.volume(product.depth)
    lanes, vectors = target.vector_bytes // itemsize, target.vector_registers // 8
    while vectors > 1 and n <= lanes * vectors // 2:
        vectors //= 2
    columns = lanes * vectors
    # Beside the sums, registers hold a row of the right factor, one element of the left, and a spare.
    strip = min((target.vector_registers - vectors - 2) // vectors, _LONGEST_STRIP)

    element_work = k * itemsize / 4
    work = nest.volume(range(nest.rows)) * element_work
    panels = nest.volume(range(nest.rows)) // (m * n) * -(-n // columns)
    wanted = min(_ENOUGH_TASKS, work / TASK_WORK)
    height = even_part(m, min(TILE_ROWS, max(m * panels / max(wanted, 1), 4 * strip)), strip)
    width = even_part(n, TASK_WORK / (height * element_work), columns)
    sizes = {product.m: height, product.n: width}
    room = TASK_WORK / (height * width * element_work)
    for axis in reversed(range(nest.rows)):
        if axis not in sizes:
            sizes = {axis: even_part(nest.extents[axis], room), **sizes}
            room /= nest.extents[axis]

    deepest = PACKED_BYTES // (columns * itemsize)
    cut = next(axis for axis in product.depth if nest.volume(_after(nest, axis)) <= deepest)
    block = arguments.add(even_part(nest.extents[cut], deepest // nest.volume(_after(nest, cut))))
    strides = nest.accesses[nest.loads[product.left].access].strides
    is_left_flat = all(strides[axis - 1] == strides[axis] * nest.extents[axis] for axis in _after(nest, cut))
    # At a stride that only the launch knows, LLVM would keep an address for each row and each unrolled step.
    unrolled = _UNROLLED_STEPS if is_left_flat and abs(strides[-1]) == itemsize else 1

    template = generalise(nest, homes, arguments)
    tiles, tasks = tiled(nest, sizes, arguments)
    kernel = ProductKernel(template, tiles, product, strip, columns, line, cut, block, is_left_flat, unrolled)
    return Launch(kernel, tuple(arguments), tasks, work)


def _after(nest: Nest, axis: int) -> range:
    return range(axis + 1, len(nest.extents))


def _with_lines_joined(nest: Nest, product: Contraction) -> Nest:
    """With all columns along `n`, which is true of every access but the right factor's."""
    if product.lines is None:
        return nest
    extents = list(nest.extents)
    extents[product.lines], extents[product.n] = 1, nest.volume((product.lines, product.n))
    return replace(nest, extents=tuple(extents))
