"""Recognises the nests that are a matrix product and an epilogue, which back ends run in tiles."""

from dataclasses import dataclass

from nbgraph.loops.nest import Load, Nest
from nbgraph.loops.restructure import SHORT


@dataclass(frozen=True)
class Product:
    """`left[m, k] * right[k, n]`, summed over `k`. Other rows are batch axes, and stores are closest along `n`."""

    result: int
    left: int
    right: int
    m: int
    n: int
    k: int


def find_product(nest: Nest, kinds: str = "f") -> Product | None:
    if len(nest.reductions) != 1 or len(nest.extents) != nest.rows + 1:
        return None
    ((result, dot),) = nest.reductions.items()
    if dot.reduction != "dot" or dot.dtype.kind not in kinds or nest.rows in nest.axes_of(nest.stores[0].access):
        return None
    if not all(isinstance(nest.body[operand], Load) for operand in dot.operands):
        return None

    def own_axis(operand: int, other: int) -> int | None:
        own = nest.dependence[operand] - nest.dependence[other] - {nest.rows}
        return max(
            (axis for axis in sorted(own) if nest.extents[axis] > SHORT), key=nest.extents.__getitem__, default=None
        )

    left, right = dot.operands
    m, n = own_axis(left, right), own_axis(right, left)
    if m is None or n is None:
        return None
    return Product(result, left, right, m, n, nest.rows) if m < n else Product(result, right, left, n, m, nest.rows)
