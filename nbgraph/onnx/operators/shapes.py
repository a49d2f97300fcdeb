"""Operators that rearrange elements by their places alone."""

import itertools
from typing import Any, Literal

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import (
    Integers,
    Tensor,
    along,
    as_matrix,
    axis_in,
    integers,
    padded,
    scalar,
)

_BLOCK_AXES = {"DCR": (0, 3, 4, 1, 5, 2), "CRD": (0, 1, 4, 2, 5, 3)}
"""From the depth cut into three axes, to (N, C, H, block's row, W, block's column)."""


@operator("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return x.reshape([extent if extent or allowzero else x.shape[at] for at, extent in enumerate(integers(shape))])


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return as_matrix(x, axis)


@operator("Squeeze")
def squeeze(x: Tensor, axes: Tensor = None) -> Tensor:
    return np.squeeze(x, None if axes is None else tuple(integers(axes)))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    return np.expand_dims(x, integers(axes))


@operator("Transpose")
def transpose(x: Tensor, *, perm: Integers = None) -> Tensor:
    return x.transpose(perm)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(integers(shape))))


@operator("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return np.tile(x, integers(repeats))


@operator("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    return np.concatenate(parts, axis)


@operator("Split")
def split_up(x: Tensor, split: Tensor = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> list[Tensor]:
    extent, count = x.shape[axis], max(num_outputs, outputs)
    if split is None:
        cuts = [-(-extent // count) * at for at in range(outputs + 1)]
    elif sum(sizes := integers(split)) == extent and min(sizes) >= 0:
        cuts = [0, *itertools.accumulate(sizes)]
    else:
        raise ShapeError(f"Split: the sizes {sizes} do not make up axis {axis} of shape {x.shape}")
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]


@operator("Slice")
def sliced(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor = None, steps: Tensor = None) -> Tensor:
    key, firsts = [slice(None)] * x.ndim, integers(starts)
    chosen = range(len(firsts)) if axes is None else integers(axes)
    strides = [1] * len(firsts) if steps is None else integers(steps)
    for axis, start, end, step in zip(chosen, firsts, integers(ends), strides, strict=True):
        # Backwards from before the first element, Python would give nothing.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@operator("Pad")
def pad(
    x: Tensor,
    pads: Tensor,
    value: Any = None,
    axes: Tensor = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Tensor:
    numbers, widths = integers(pads), [(0, 0)] * x.ndim
    chosen = range(x.ndim) if axes is None else integers(axes)
    for axis, before, after in zip(chosen, numbers[: len(chosen)], numbers[len(chosen) :], strict=True):
        widths[axis_in(x.ndim, axis)] = before, after
    if mode == "constant":
        return padded(x, widths, 0 if value is None else value if isinstance(value, float) else scalar(value))
    kept = padded(x, [(min(before, 0), min(after, 0)) for before, after in widths])
    return np.pad(kept, np.maximum(widths, 0).tolist(), mode)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    cut = (blocksize, blocksize, channels) if mode == "DCR" else (channels, blocksize, blocksize)
    blocks = x.reshape(batch, *cut, height, width).transpose(_BLOCK_AXES[mode])
    return blocks.reshape(batch, channels, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    return blocks.transpose(np.argsort(_BLOCK_AXES[mode]).tolist()).reshape(
        batch, channels * blocksize**2, rows, columns
    )
