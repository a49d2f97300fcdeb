"""Fourier transforms, as products with the matrix of the transform."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nbgraph.errors import UnsupportedError
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, axis_in, cast, integer

_LONGEST = 2048
_REMARK = f"a dense product, of at most {_LONGEST:,} points. An inverse must be onesided"


def _transformed(x: Tensor, length: int, is_inverse: int, is_onesided: int) -> Tensor:
    """The last two axes are the signal, and its real part and any imaginary one."""
    if not 0 < length <= _LONGEST:
        raise UnsupportedError(f"A DFT or STFT of {length:,} points is not supported. It can have 1 to {_LONGEST:,}.")
    if is_inverse and not is_onesided:
        raise UnsupportedError(
            "An inverse DFT is supported only with onesided=1. Write it as the forward one between two conjugations."
        )
    half = length // 2 + 1
    x = x[..., : half if is_inverse else length, :]
    given, wanted = np.arange(x.shape[-2]), np.arange(half if is_onesided and not is_inverse else length)
    angles = (1 if is_inverse else -1) * 2 * np.pi / length * (np.outer(given, wanted) % length)
    cosines, sines = np.cos(angles), np.sin(angles)
    matrix = np.stack([np.stack([cosines, sines], -1), np.stack([-sines, cosines], -1)][: x.shape[-1]], 1)
    if is_inverse:  # each frequency stands for its mirror image too, unless it is its own
        matrix = matrix[..., :1] * np.where(2 * given % length, 2, 1)[:, None, None, None] / length
    return cast(np.tensordot(x.astype(np.float64), matrix, 2), x.dtype)


@operator("DFT", since=20, remark=_REMARK)
def transform(x: Tensor, length: Tensor = None, axis: Tensor = None, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    at = axis_in(x.ndim, -2 if axis is None else integer(axis))
    usual = 2 * (x.shape[at] - 1) if inverse else x.shape[at]
    points = usual if length is None else integer(length)
    return np.moveaxis(_transformed(np.moveaxis(x, at, -2), points, inverse, onesided), -2, at)


@operator("DFT", remark=_REMARK)
def older_transform(x: Tensor, length: Tensor = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Tensor:
    return transform(x, length, axis, inverse=inverse, onesided=onesided)


@operator("STFT", remark="like DFT")
def short_time_transform(
    x: Tensor, step: Tensor, window: Tensor = None, length: Tensor = None, *, onesided: int = 1
) -> Tensor:
    points = len(window) if window is not None else x.shape[1] if length is None else integer(length)
    frames = sliding_window_view(x.reshape(*x.shape[:2], -1), points, 1)[:, :: integer(step)].swapaxes(2, 3)
    return _transformed(frames if window is None else frames * window[:, None], points, False, onesided)
