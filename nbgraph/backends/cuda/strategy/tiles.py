"""The nests whose blocks pass squares through shared memory: transposes and matrix products."""

from nbgraph.backends.cuda.strategy.kernel import (
    BLOCK,
    PRODUCT_SIDE,
    WARP,
    Homes,
    Launch,
    ProductKernel,
    Target,
    TransposeKernel,
    parts,
)
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import Product
from nbgraph.loops.template import Arguments, generalise

_MOST_STAGED = 4  # squares of float64 that fit the shared memory of a block
_SHORTEST_SIDE = WARP // 2
_LONGEST_EPILOGUE = 24  # operations that may be written out for sixteen sums


def _squares(nest: Nest, down: int, across: int, side: int) -> int:
    batch = nest.volume(axis for axis in range(nest.rows) if axis not in (down, across))
    return batch * parts(nest.extents[down], side) * parts(nest.extents[across], side)


def _densest(nest: Nest, access: int) -> int | None:
    return min(sorted(nest.axes_of(access)), key=lambda axis: abs(nest.accesses[access].strides[axis]), default=None)


def transpose_launch(nest: Nest, homes: Homes) -> Launch | None:
    """`None` unless some operand lies in memory at right angles to the result."""
    across = _densest(nest, nest.stores[0].access)
    if across is None or nest.stores[0].shift is not None or nest.extents[across] < _SHORTEST_SIDE:
        return None
    crosswise = {
        index: down
        for index, load in nest.loads.items()
        if not load.operands
        and across in nest.axes_of(load.access)
        and (down := _densest(nest, load.access)) is not None
        and down != across
        and nest.extents[down] >= _SHORTEST_SIDE
    }
    if not crosswise:
        return None
    down, arguments = next(iter(crosswise.values())), Arguments()
    staged = tuple(index for index, axis in crosswise.items() if axis == down)[:_MOST_STAGED]
    kernel = TransposeKernel(generalise(nest, homes, arguments), down, across, staged)
    return Launch(kernel, tuple(arguments), _squares(nest, down, across, WARP))


def product_launch(nest: Nest, product: Product, homes: Homes, target: Target) -> Launch:
    """Larger squares read less, as long as there are enough of them."""

    def squares(reach: int) -> int:
        return _squares(nest, product.m, product.n, reach * PRODUCT_SIDE)

    reach = 4 if len(nest.body) <= _LONGEST_EPILOGUE else 2
    shorter = min(nest.extents[product.m], nest.extents[product.n])
    while reach > 1 and (4 * squares(reach) * BLOCK < target.capacity or 2 * shorter <= reach * PRODUCT_SIDE):
        reach //= 2
    left, right = (_densest(nest, nest.loads[factor].access) == product.k for factor in (product.left, product.right))
    arguments = Arguments()
    kernel = ProductKernel(generalise(nest, homes, arguments), product, reach, (left, right))
    return Launch(kernel, tuple(arguments), squares(reach))
