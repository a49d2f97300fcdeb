"""A matrix product in the terms of cuBLAS, whose matrices are column-major, and the nest that finishes it."""

import itertools
from typing import NamedTuple

import numpy as np

from nbgraph.backends.cuda.strategy.kernel import Homes
from nbgraph.loops.nest import Access, Nest, NestBuilder
from nbgraph.loops.product import Product
from nbgraph.memory.layout import contiguous_strides

_MOST_CALLS = 32
_LARGEST_EXTENT = (1 << 31) - 1
_SHORT_SUM = 64
_LITTLE_WORK = 1 << 24
"""With no more terms in a sum and in all than these, one fused kernel beats a second launch for the epilogue."""


class Matrix(NamedTuple):
    base: int
    offset: int
    is_transposed: bool
    leading: int  # elements from one column to the next
    spacing: int  # elements from one matrix of the batch to the next


class Gemm(NamedTuple):
    """`c[m, n] = a[m, k] @ b[k, n]`, `batch` times."""

    dtype: np.dtype
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix


def _is_small(nest: Nest, product: Product) -> bool:
    return nest.extents[product.k] <= _SHORT_SUM and nest.size <= _LITTLE_WORK


def _has_room_for_sums(nest: Nest, product: Product) -> bool:
    """Whether they may lie in the destination until the epilogue: its place is known, and its contents are not read."""
    (store,) = nest.stores
    loads = (nest.loads.get(index) for index in nest.needed_for(store.operands, [product.result]))
    return store.shift is None and all(nest.accesses[x.access].buffer != nest.destination.buffer for x in loads if x)


def split_product(nest: Nest, product: Product, scratch: int) -> tuple[list[Nest], int]:
    """If the destination cannot hold the sums, they go by way of `scratch`, so that cuBLAS still makes them."""
    if _is_small(nest, product) or _has_room_for_sums(nest, product):
        return [nest], 0
    itemsize, builder = nest.body[product.result].dtype.itemsize, NestBuilder(nest.extents, nest.rows)
    order = sorted(range(nest.rows), key=lambda axis: (axis == product.n, axis == product.m))
    strides = dict(zip(order, contiguous_strides(tuple(nest.extents[axis] for axis in order), itemsize), strict=True))
    sums = Access(scratch, 0, tuple(strides.get(axis, 0) for axis in range(len(nest.extents))))
    builder.store(sums, builder.copy(nest, [product.result])[product.result])
    return [builder.finish(), _epilogue(nest, product, sums)], itemsize * nest.volume(order)


def gemms_of(nest: Nest, product: Product, homes: Homes) -> tuple[list[Gemm], Nest | None] | None:
    """The calls that leave the sums where the result belongs, and an epilogue in place. `None` if ours is better."""
    dtype, (store,) = nest.body[product.result].dtype, nest.stores
    has_epilogue = store.value != product.result
    if dtype.kind != "f" or nest.body[store.value].dtype != dtype or (has_epilogue and _is_small(nest, product)):
        return None
    if not _has_room_for_sums(nest, product):
        return None
    others = sorted(set(range(nest.rows)) - {product.m, product.n}, key=nest.extents.__getitem__)
    looped, batched = others[:-1], others[-1:]
    if nest.volume(looped) > _MOST_CALLS or max(nest.extents) > _LARGEST_EXTENT:
        return None

    def matrix(number: int, down: int, across: int, position: tuple[int, ...]) -> Matrix | None:
        access = nest.accesses[number]
        assert access.buffer is not None
        steps = [stride // dtype.itemsize for stride in access.strides]
        dense, sparse = (down, across) if steps[down] == 1 else (across, down)
        if steps[dense] != 1 or not nest.extents[dense] <= steps[sparse] <= _LARGEST_EXTENT or min(steps) < 0:
            return None
        base, start = homes[access.buffer]
        offset = access.offset + sum(index * access.strides[axis] for axis, index in zip(looped, position, strict=True))
        return Matrix(base, start + offset, dense != down, steps[sparse], sum(steps[axis] for axis in batched))

    # The result is dense along `n`, so cuBLAS computes its transpose: the right factor comes first.
    m, n, k = product.n, product.m, product.k
    gemms = []
    for position in itertools.product(*(range(nest.extents[axis]) for axis in looped)):
        a = matrix(nest.loads[product.right].access, m, k, position)
        b = matrix(nest.loads[product.left].access, k, n, position)
        c = matrix(store.access, m, n, position)
        if a is None or b is None or c is None or c.is_transposed:
            return None
        gemms.append(Gemm(dtype, nest.extents[m], nest.extents[n], nest.extents[k], nest.volume(batched), a, b, c))
    return gemms, _epilogue(nest, product, nest.destination) if has_epilogue else None


def _epilogue(nest: Nest, product: Product, sums: Access) -> Nest:
    def on_rows(access: Access) -> Access:
        return Access(access.buffer, access.offset, access.strides[: nest.rows])

    builder = NestBuilder(nest.extents[: nest.rows], nest.rows)
    builder.copy_stores(nest, on_rows, {product.result: builder.load(nest.body[product.result].dtype, on_rows(sums))})
    return builder.finish()
