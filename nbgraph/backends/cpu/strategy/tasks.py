"""How the rows of a nest are dealt into tasks, which threads share."""

import math
from collections.abc import Iterable, Mapping

from nbgraph.backends.cpu.strategy.kernel import Tile
from nbgraph.loops.nest import Nest
from nbgraph.loops.template import Arguments, is_baked


def even_part(extent: int, most: float, multiple: int = 1) -> int:
    """The size, at most about `most`, that divides an extent most evenly."""
    size = -(-extent // math.ceil(extent / max(most, 1)))
    return size + -size % multiple


def batch_sizes(nest: Nest, others: Iterable[int | None], matrices: float) -> dict[int, int]:
    """The sizes along all row axes but the others, outermost first, that give a task about so many matrices."""
    sizes: dict[int, int] = {}
    for axis in sorted(set(range(nest.rows)).difference(others), reverse=True):
        sizes = {axis: even_part(nest.extents[axis], matrices), **sizes}
        matrices /= nest.extents[axis]
    return sizes


def tiled(
    nest: Nest, sizes: Mapping[int, int], arguments: Arguments, least: Mapping[int, int] = {}
) -> tuple[tuple[Tile, ...], int]:
    """The tiles with these sizes, in this order, and the number of tasks that they make."""
    tiles: list[Tile] = []
    tasks = 1
    for axis, size in sizes.items():
        count = (nest.extents[axis] - least.get(axis, 1)) // size + 1
        if count == 1 and is_baked(nest, axis):
            tiles.append(Tile(axis, None, None))
        else:
            is_outermost = all(tile.size is None for tile in tiles)
            words = arguments.add(size), None if is_outermost else arguments.add(count)
            tiles.append(Tile(axis, *words, least.get(axis, 1)))
        tasks *= count
    return tuple(tiles), tasks
