"""A constant right factor is packed once, for every product and every shape that multiplies by it.

Its panels lie one after the other, each through the whole depth. They belong to the recordings that use them, like
machine code, so a kernel is given their address and no base.
"""

import math
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nbgraph.loops.nest import Access, Nest, Reduce
from nbgraph.loops.product import Contraction
from nbgraph.memory.layout import Layout, contiguous_strides
from nbgraph.memory.views import address_of, view_from

Constants = Mapping[int, np.ndarray]
"""The arrays that never change, by their buffers."""

_CACHE_LINE = 64


@dataclass(eq=False)
class Panels:
    source: np.ndarray  # kept alive, so that no other array comes to have its address
    packed: np.ndarray  # with the axes: any of the batch, panel, step of the depth, column


_in_use: weakref.WeakValueDictionary[tuple[int, Layout, int, int], Panels] = weakref.WeakValueDictionary()


def prepacked(
    nest: Nest, product: Contraction, constants: Constants, columns: int
) -> tuple[Nest, Contraction, Panels] | None:
    """The product with the address of each panel's rows as its right factor, and those panels."""
    position, dtype = nest.loads[product.right].access, nest.body[product.result].dtype
    buffer, offset, strides = nest.accesses[position]
    if buffer is None or buffer not in constants or product.lines is not None or not all(strides[nest.rows :]):
        return None
    batch = [axis for axis in range(nest.rows) if strides[axis] and axis != product.n]
    factor = Layout(nest.extents, strides, dtype, offset).select_axes((*batch, *product.depth, product.n))
    if factor.may_repeat:
        return None
    key = address_of(constants[buffer]), factor, columns, len(batch)
    panels = _in_use.get(key) or _in_use.setdefault(
        key, _pack(view_from(constants[buffer], factor), len(batch), columns)
    )

    *outer, panel_bytes, row_bytes, _ = panels.packed.strides
    along = dict(zip(batch, outer, strict=True)) | {product.n: panel_bytes // columns}
    steps = (
        *(along.get(axis, 0) for axis in range(nest.rows)),
        *contiguous_strides(factor.shape[len(batch) : -1], row_bytes),
    )
    accesses = list(nest.accesses)
    accesses[position] = Access(None, address_of(panels.packed), steps)
    nest = _with_depth_joined(replace(nest, accesses=tuple(accesses)))
    return nest, replace(product, depth=nest.reductions[product.result].axes), panels


def _pack(factor: np.ndarray, batch_axes: int, columns: int) -> Panels:
    """The columns that the last panel lacks are zeros."""
    batch, depth, n = factor.shape[:batch_axes], factor.shape[batch_axes:-1], factor.shape[-1]
    whole, rest = divmod(n, columns)
    shape = (*batch, whole + bool(rest), math.prod(depth), columns)
    memory = np.zeros(math.prod(shape) * factor.itemsize + _CACHE_LINE, np.uint8)
    packed = Layout(shape, None, factor.dtype, -address_of(memory) % _CACHE_LINE).view(memory)
    panels = np.moveaxis(packed.reshape(*shape[:-2], *depth, columns), batch_axes, -2)
    panels[..., :whole, :] = factor[..., : n - rest].reshape(*batch, *depth, whole, columns)
    panels[..., whole:, :rest] = factor[..., None, n - rest :]
    return Panels(factor, packed)


def _with_depth_joined(nest: Nest) -> Nest:
    """Axes of the depth that only the right factor had kept apart, such as a filter's columns and channels."""
    extents, kept = list(nest.extents), list[int]()
    for axis, extent in enumerate(nest.extents):
        if axis > nest.rows and all(x.strides[axis - 1] == x.strides[axis] * extent for x in nest.accesses):
            extents[axis] *= extents[kept.pop()]
        kept.append(axis)
    depth = tuple(range(nest.rows, len(kept)))
    return replace(
        nest,
        extents=tuple(extents[axis] for axis in kept),
        accesses=tuple(x._replace(strides=tuple(x.strides[axis] for axis in kept)) for x in nest.accesses),
        body=tuple(op._replace(axes=depth) if isinstance(op, Reduce) else op for op in nest.body),
    )
