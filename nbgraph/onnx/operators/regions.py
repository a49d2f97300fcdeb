"""Operators that read images at places which the data gives, and that choose among boxes."""

import functools
import itertools
from typing import Any, Literal

import numpy as np

from nbgraph.frontend.control import scan
from nbgraph.onnx.operators.indexing import nonzero
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.resizing import cubic
from nbgraph.onnx.operators.values import Tensor, cast, integer, on_axis, scalar, together

Padding = Literal["zeros", "border", "reflection"]


def _index(places: Tensor, extent: int) -> Tensor:
    """Inside the axis, even for a NaN."""
    return np.clip(np.clip(places, 0, extent - 1).astype(np.int64), 0, extent - 1)


def _confined(places: Tensor, extent: int, padding: Padding, align_corners: int) -> Tensor:
    if padding == "zeros":
        return places
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    if padding == "reflection" and span:
        places = low + span - abs((places - low) % (2 * span) - span)
    return np.clip(places, 0, extent - 1)


def _taps(grid: Tensor, extent: int, mode: str, padding: Padding, align_corners: int) -> list[tuple[Tensor, Tensor]]:
    """The indices along one axis that each sample reads, with their weights."""
    places = (grid + 1) / 2 * (extent - 1) if align_corners else ((grid + 1) * extent - 1) / 2
    if mode.endswith("cubic"):
        taps = [np.floor(places) + offset for offset in range(-1, 3)]
        pairs = [(_confined(tap, extent, padding, align_corners), cubic(abs(tap - places), -0.75)) for tap in taps]
    else:
        places = _confined(places, extent, padding, align_corners)
        floor = np.floor(places)
        pairs = [(floor, floor + 1 - places), (floor + 1, places - floor)]
        pairs = [(np.rint(places), places.dtype.type(1))] if mode == "nearest" else pairs
    return [(_index(tap, extent), np.where((tap >= 0) & (tap < extent), weight, 0)) for tap, weight in pairs]


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Padding = "zeros",
) -> Tensor:
    x, grid = together(x, grid)
    axes = zip(np.moveaxis(grid[:, None], -1, 0)[::-1], x.shape[2:], strict=True)
    planes, terms = [on_axis(np.arange(x.shape[axis]), axis, x.ndim) for axis in (0, 1)], []
    for corner in itertools.product(*(_taps(each, extent, mode, padding_mode, align_corners) for each, extent in axes)):
        indices, weights = zip(*corner, strict=True)
        terms.append(x[(*planes, *indices)] * functools.reduce(np.multiply, weights))
    return cast(functools.reduce(np.add, terms), x.dtype)


def _bins(start: Tensor, end: Tensor, count: int, samples: int, extent: int, least: float) -> tuple[Tensor, ...]:
    """Along one axis: the index and weight of each (region, bin, sample, tap), whether it is one, and how many are."""
    size = (np.maximum(end - start, least) / count)[:, None, None]
    own = np.full_like(size, samples) if samples > 0 else np.maximum(np.ceil(size), 0)
    # A power of two, so that few traces serve all regions.
    steps = np.arange(samples if samples > 0 else 1 << max(integer(own.max()) - 1, 0).bit_length()).astype(size.dtype)
    places = start[:, None, None] + (np.arange(count).astype(size.dtype)[:, None] + (steps + 0.5) / own) * size
    inside = np.clip(places, 0, extent - 1)
    taps, is_counted = np.stack([np.floor(inside), np.floor(inside) + 1], -1), (places >= -1) & (places <= extent)
    weights = np.where((is_counted & (steps < own))[..., None], 1 - abs(taps - inside[..., None]), 0)
    return _index(taps, extent), weights, np.broadcast_to((steps < own)[..., None], taps.shape), own


@operator("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    if not len(boxes):
        return np.zeros((0, x.shape[1], output_height, output_width), x.dtype)
    x, boxes, images = together(x, boxes, images)
    shift, least = (0.5, -np.inf) if coordinate_transformation_mode == "half_pixel" else (0, 1)
    left, top, right, bottom = boxes.T * spatial_scale - shift
    # The axes are (region, channel, row, column), and then the samples and taps of the row and of the column.
    down = _bins(top, bottom, output_height, sampling_ratio, x.shape[2], least)
    across = _bins(left, right, output_width, sampling_ratio, x.shape[3], least)
    rows, row_weights, has_row = (each.reshape(len(each), 1, output_height, 1, -1, 1) for each in down[:3])
    columns, weights, has_column = (each.reshape(len(each), 1, 1, output_width, 1, -1) for each in across[:3])
    terms = x[on_axis(images, 0, 6), on_axis(np.arange(x.shape[1]), 1, 6), rows, columns] * (row_weights * weights)
    counts = (down[3] * across[3])[..., None]
    if mode == "max":
        return np.where(counts > 0, np.where(has_row & has_column, terms, -np.inf).max((4, 5)), 0)
    return terms.sum((4, 5)) / np.maximum(counts, 1)


@operator("RoiAlign", forwards=roi_align)
def older_roi_align(x: Tensor, boxes: Tensor, images: Tensor, **options: Any) -> Tensor:
    return roi_align(x, boxes, images, **{"coordinate_transformation_mode": "output_half_pixel", **options})


@operator("NonMaxSuppression")
def suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor = None,
    overlap: Tensor = None,
    least_score: Tensor = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each turn picks the best box that is left of every class of every image, and strikes out those that it covers."""
    turns = 0 if most is None else integer(np.clip(most, 0, scores.shape[2]))
    if not (turns and scores.size):
        return np.zeros((0, 3), np.int64)
    boxes, scores, overlap, least_score = together(boxes, scores, overlap, least_score)
    first, second = boxes[:, None, :, :2], boxes[:, None, :, 2:]
    first, second = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    lows, highs = np.minimum(first, second), np.maximum(first, second)

    def turn(is_left: Tensor, _: None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        top = np.where(is_left, scores, -np.inf).max(2, keepdims=True)
        best = (is_left & (scores == top)).argmax(2, keepdims=True)
        low, high = (np.take_along_axis(each, best[..., None], 2) for each in (lows, highs))
        shared = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0).prod(3)
        share = shared / ((high - low).prod(3) + (highs - lows).prod(3) - shared)
        is_struck = (share > (0 if overlap is None else scalar(overlap))) | (np.arange(scores.shape[2]) == best)
        return is_left & ~is_struck, (best[..., 0], is_left.any(2))

    _, picks = scan(turn, scores == scores if least_score is None else scores > scalar(least_score), length=turns)
    best, is_picked = (np.moveaxis(each, 0, 2) for each in picks)
    image, kind, rank = nonzero(is_picked)
    return np.stack([image, kind, best[image, kind, rank]], 1)
