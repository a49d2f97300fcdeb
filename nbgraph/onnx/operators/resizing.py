"""Resize. It goes an axis at a time, and where each result reads, with what weights, is worked out while tracing."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Integers, Tensor, axis_in, cast, integers, known, on_axis

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]  # fmt: skip
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys's kernel, for distances that are not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return np.where(
        distance <= 1, near, np.where(distance < 2, a * (((distance - 5) * distance + 8) * distance - 4), 0)
    )


class _Stretch(NamedTuple):
    """Of one axis. The scale is `length / extent`, and is not divided out, so that whole places stay whole."""

    extent: int
    size: int  # of the results
    length: float  # that they would have, were they not a whole number
    start: float = 0.0
    end: float = 1.0

    def places(self, mode: Coordinates) -> Tensor:
        """Where each result lies in the input."""
        extent, size, length, start, end = self
        at = np.arange(size, dtype=float)
        if mode == "tf_crop_and_resize":
            reached = at * (end - start) * (extent - 1) / (size - 1) if size > 1 else (end - start) * (extent - 1) / 2
            return np.broadcast_to(start * (extent - 1) + reached, size)
        if mode in ("align_corners", "pytorch_half_pixel") and size == 1:
            return at
        if mode == "align_corners":
            return at * (extent - 1) / (size - 1)
        if mode == "asymmetric":
            return at * extent / length
        shift = {"tf_half_pixel_for_nn": 0.5, "half_pixel_symmetric": extent / 2 * (1 - size / length)}.get(mode, 0)
        return (at + 0.5) * extent / length - 0.5 + shift


def _stretches(extents: list[int], scales: Tensor, sizes: Tensor, policy: Policy) -> list[_Stretch]:
    if sizes is None or not sizes.size:
        pairs = zip(extents, known(scales).astype(np.float32), strict=True)
        return [_Stretch(n, math.floor(np.float32(n) * scale), n * float(scale)) for n, scale in pairs]
    wanted = list(zip(extents, integers(sizes), strict=True))
    if policy == "stretch":
        return [_Stretch(extent, size, size) for extent, size in wanted]
    scale = (min if policy == "not_larger" else max)(size / extent for extent, size in wanted)
    return [_Stretch(extent, math.floor(scale * extent + 0.5), scale * extent) for extent in extents]


def _blended(x: Tensor, axis: int, taps: np.ndarray, weights: np.ndarray) -> Tensor:
    """The taps and their weights have a row for each result. One outside the axis reads its edge."""
    read = np.take(x, np.clip(taps, 0, x.shape[axis] - 1).astype(np.int64), axis)
    shares = (weights / weights.sum(1, keepdims=True)).astype(x.dtype)
    return (read * shares.reshape(*shares.shape, *[1] * (x.ndim - 1 - axis))).sum(axis + 1)


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor = None,
    scales: Tensor = None,
    sizes: Tensor = None,
    *,
    antialias: int = 0,
    axes: Integers = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    chosen, dtype = [axis_in(x.ndim, axis) for axis in axes or range(x.ndim)], x.dtype
    stretches = _stretches([x.shape[axis] for axis in chosen], scales, sizes, keep_aspect_ratio_policy)
    if is_cropped := coordinate_transformation_mode == "tf_crop_and_resize":
        bounds = zip(stretches, *known(roi).reshape(2, -1).tolist(), strict=True)
        stretches = [each._replace(start=start, end=end) for each, start, end in bounds]
    if any(each.size < 0 or each.size > 0 == each.extent for each in stretches):
        raise ShapeError(f"Resize cannot give the extents {[each.size for each in stretches]} to shape {x.shape}")
    if not all(each.size for each in stretches):
        counts = {axis: each.size for axis, each in zip(chosen, stretches, strict=True)}
        return np.zeros([counts.get(axis, extent) for axis, extent in enumerate(x.shape)], dtype)

    is_outside = np.zeros((), bool)
    x = x if mode == "nearest" or dtype.kind == "f" else x.astype(np.float64)
    for axis, stretch in zip(chosen, stretches, strict=True):
        if stretch == _Stretch(extent := stretch.extent, extent, extent):
            continue
        places = stretch.places(coordinate_transformation_mode)
        is_outside = is_outside | on_axis((places < 0) | (places > extent - 1), axis, x.ndim)
        if mode == "nearest":
            x = np.take(x, np.clip(_ROUNDINGS[nearest_mode](places), 0, extent - 1).astype(np.int64), axis)
            continue
        width = max(extent / stretch.length, 1) if antialias else 1
        radius = math.ceil(width * (1 if mode == "linear" else 2))
        taps = np.floor(places)[:, None] + np.arange(1 - radius, radius + 1)
        distances = abs(taps - places[:, None]) / width
        weights = np.maximum(1 - distances, 0) if mode == "linear" else cubic(distances, cubic_coeff_a)
        x = _blended(x, axis, taps, np.where((taps >= 0) & (taps < extent), weights, 0) if exclude_outside else weights)
    if x.dtype != dtype:
        x = np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return np.where(is_outside, cast(np.float64(extrapolation_value), dtype), x) if is_cropped else x


@operator("Upsample")
@operator("Resize")
def upsample(x: Tensor, scales: Tensor, *, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    """The nearest is the one before where an axis grows, and the one after where it shrinks."""
    numbers = known(scales)
    parts: dict[Rounding, Tensor] = {"ceil": np.minimum(numbers, 1), "floor": np.maximum(numbers, 1)}
    for rounding, part in parts.items():
        x = resize(x, None, part, coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode=rounding)
    return x
