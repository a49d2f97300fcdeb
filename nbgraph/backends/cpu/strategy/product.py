"""The tiles of a matrix product, from the target's registers."""

from collections.abc import Sequence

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
from nbgraph.loops.product import Product
from nbgraph.loops.template import Arguments, generalise

_LONGEST_STRIP = 8  # each row takes an address register
_ENOUGH_TASKS = 8


def product_launch(nest: Nest, product: Product, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    itemsize = nest.body[product.result].dtype.itemsize
    m, n, k = (nest.extents[axis] for axis in (product.m, product.n, product.k))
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

    arguments = Arguments()
    template = generalise(nest, homes, arguments)
    tiles, tasks = tiled(nest, sizes, arguments)
    depth = arguments.add(even_part(k, PACKED_BYTES // (columns * itemsize)))
    return Launch(ProductKernel(template, tiles, product, strip, columns, depth), tuple(arguments), tasks, work)
