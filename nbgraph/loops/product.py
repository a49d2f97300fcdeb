"""Recognises the nests that are a matrix product and an epilogue, which back ends run in tiles."""

from dataclasses import dataclass

import numpy as np

from nbgraph.loops.nest import SHORT, Nest

_ENOUGH_COLUMNS = 16


@dataclass(frozen=True)
class Product:
    """`left[m, k] * right[k, n]`, summed over `k`. Other rows are batch axes, and stores are closest along `n`."""

    result: int
    left: int
    right: int
    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Contraction:
    """A product that is summed over several axes, and whose columns may run over two: a convolution, or a matmul.

    With `lines`, the columns go through `n` once for each index of that axis, like the pixels of an image. Every access
    but the right factor's then reaches column `c` at index `c` of `n`, as if the two axes were one.
    """

    result: int
    left: int
    right: int
    m: int
    n: int
    lines: int | None
    depth: tuple[int, ...]


@dataclass(frozen=True)
class ThinProduct:
    """`left[m, k] * right[k, n]` with one left vector or a few, so that each element of the matrix is read once."""

    result: int
    left: int
    right: int
    m: int | None
    n: int
    k: int


def is_tiled(dtype: np.dtype) -> bool:
    """Whether tiles pay for products of this dtype. Few processors can mask the narrower ones."""
    return dtype.itemsize >= 4


def find_product(nest: Nest, kinds: str = "f") -> Product | None:
    if len(nest.extents) != nest.rows + 1 or (result := _sole_dot(nest, kinds)) is None:
        return None
    left, right = nest.reductions[result].operands
    m, n = _longest_own_axis(nest, left, right), _longest_own_axis(nest, right, left)
    if m is None or n is None:
        return None
    return Product(result, left, right, m, n, nest.rows) if m < n else Product(result, right, left, n, m, nest.rows)


def find_contraction(nest: Nest) -> Contraction | None:
    """Finds every product of floats that `find_product` does, though it may give the axes other parts."""
    if "contraction" not in (known := vars(nest)):  # merging, splitting and launching each ask
        known["contraction"] = _contraction(nest)
    found: Contraction | None = known["contraction"]
    return found


def _contraction(nest: Nest) -> Contraction | None:
    if (result := _sole_dot(nest, "iuf")) is None or not is_tiled(nest.body[result].dtype):
        return None
    left, right = nest.reductions[result].operands
    first, second = _columns(nest, left, right), _columns(nest, right, left)
    if not (first and second):
        return None
    if first > second:
        left, right = right, left
    *lines, n = max(first, second)
    if (m := _longest_own_axis(nest, left, right)) is None:
        return None
    return Contraction(result, left, right, m, n, min(lines, default=None), nest.reductions[result].axes)


def find_thin_product(nest: Nest) -> ThinProduct | None:
    if len(nest.extents) != nest.rows + 1 or (result := _sole_dot(nest, "f")) is None:
        return None
    left, right = nest.reductions[result].operands
    if _longest_own_axis(nest, right, left) is None:
        left, right = right, left
    if (n := _longest_own_axis(nest, right, left)) is None:
        return None
    few = (axis for axis in _own_axes(nest, left, right) if nest.extents[axis] <= SHORT)
    return ThinProduct(result, left, right, max(few, default=None), n, nest.rows)


def _sole_dot(nest: Nest, kinds: str) -> int | None:
    """The only reduction, if it is a dot of two loads over all inner axes, and gives one result for each row."""
    if len(nest.reductions) != 1:
        return None
    ((result, dot),) = nest.reductions.items()
    inner = nest.inner_axes
    if dot.reduction != "dot" or dot.dtype.kind not in kinds or not inner or dot.axes != inner:
        return None
    for store in nest.stores:
        if any(nest.accesses[store.access].strides[nest.rows :]):
            return None
    for factor in dot.operands:
        if factor not in nest.loads or nest.body[factor].operands:
            return None
    return result


def _own_axes(nest: Nest, factor: int, other: int) -> list[int]:
    return [axis for axis in sorted(nest.dependence[factor] - nest.dependence[other]) if axis < nest.rows]


def _longest_own_axis(nest: Nest, factor: int, other: int) -> int | None:
    long = [axis for axis in _own_axes(nest, factor, other) if nest.extents[axis] > SHORT]
    return max(long, key=nest.extents.__getitem__) if long else None


def _columns(nest: Nest, factor: int, other: int) -> tuple[int, ...]:
    """The axes that would make this factor's columns: the last that are long enough, where stores are closest."""
    own, access = _own_axes(nest, factor, other), nest.loads[factor].access
    if len(own) < 2:
        return tuple([axis for axis in own if nest.extents[axis] > SHORT])
    is_summed = max(nest.dependence[factor], default=0) >= nest.rows  # or else the epilogue might read it too
    others = [each.strides for index, each in enumerate(nest.accesses) if index != access or not is_summed]

    def continues(axis: int) -> bool:
        return axis - 1 in own and all(strides[axis - 1] == strides[axis] * nest.extents[axis] for strides in others)

    choices = [(axis - 1, axis) if continues(axis) else (axis,) for axis in reversed(own)]
    long = (axes for axes in choices if nest.volume(axes) > SHORT)
    return max(long, key=lambda axes: min(nest.volume(axes), _ENOUGH_COLUMNS), default=())
