"""Convolution and pooling of NCHW images."""

from collections.abc import Sequence
from typing import Any

from nbgraph.errors import DomainError
from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import cast, common_dtype, handles, integer, integers
from nbgraph.loops.numbers import FLOAT64
from nbgraph.ops.placement import placeable
from nbgraph.primitives.windows import AvgPool2d, Conv2d, MaxPool2d, Pair, Sliding

Sizes = int | Sequence[int]
"""One number for both axes, or one for the height and one for the width."""


@placeable
def conv2d(
    x: Any, weight: Any, bias: Any = None, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1
) -> Any:
    """The cross-correlation of images `(N, C, H, W)` with filters `(O, C // groups, KH, KW)`, plus a bias `(O,)`.

    `stride`, `padding` and `dilation` are each one integer, or a pair for the height and the width. The padding is
    zeros, on both sides. The channels and the filters are cut into `groups` equal runs, and each run of filters sees
    only its own run of channels.

    The result is `(N, O, OH, OW)`, where `OH = (H + 2*padding - dilation*(KH - 1) - 1) // stride + 1`. It is computed
    in `np.result_type` of the operands, so integers wrap as they do in `np.matmul`.
    """
    sliding = Sliding(
        _pair("conv2d", "stride", stride, least=1),
        _pair("conv2d", "padding", padding, least=0),
        _pair("conv2d", "dilation", dilation, least=1),
    )
    primitive = Conv2d(sliding, integer("conv2d", "groups", groups))
    if primitive.groups < 1:
        raise DomainError(f"conv2d: groups must be at least 1, not {primitive.groups}")

    def rule(*given: Any) -> Handle:
        operands = handles("conv2d", given)
        images, *others = (cast(operand, common_dtype(operands)) for operand in operands)
        return images._apply(primitive, *others)

    return on_plain_arrays_too("conv2d", rule, x, weight, *([] if bias is None else [bias]))


@placeable
def max_pool2d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Any:
    """The largest element of each window of images `(N, C, H, W)`, or a NaN if the window has one.

    Each size is one integer, or a pair for the height and the width. `stride` defaults to `kernel_size`. The padding
    is at most half the kernel, and never wins. Rows and columns that fill no last window are left out.
    """
    primitive = MaxPool2d(*_pooling("max_pool2d", kernel_size, stride, padding))
    return on_plain_arrays_too("max_pool2d", lambda given: handles("max_pool2d", [given])[0]._apply(primitive), x)


@placeable
def avg_pool2d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Any:
    """The mean of each window of images `(N, C, H, W)`. Integers and bools give float64, as in `np.mean`.

    The sizes are those of `max_pool2d`. The padding counts as zeros, so every sum is divided by the size of the whole
    kernel, as with PyTorch's default `count_include_pad=True`.
    """
    primitive = AvgPool2d(*_pooling("avg_pool2d", kernel_size, stride, padding))

    def rule(given: Any) -> Handle:
        (images,) = handles("avg_pool2d", [given])
        return (images if images.dtype.kind == "f" else cast(images, FLOAT64))._apply(primitive)

    return on_plain_arrays_too("avg_pool2d", rule, x)


def _pair(user: str, what: str, value: Sizes, *, least: int) -> Pair:
    numbers = integers(user, what, value)
    if len(numbers) not in (1, 2) or min(numbers) < least:
        raise DomainError(
            f"{user}: {what} must be an integer of at least {least}, or a pair of them for the height and the width, "
            f"not {numbers[0] if len(numbers) == 1 else numbers}"
        )
    return numbers[0], numbers[-1]


def _pooling(user: str, kernel_size: Sizes, stride: Sizes | None, padding: Sizes) -> tuple[Pair, Sliding]:
    kernel, margins = _pair(user, "kernel_size", kernel_size, least=1), _pair(user, "padding", padding, least=0)
    if any(2 * margin > size for margin, size in zip(margins, kernel, strict=True)):
        raise DomainError(f"{user}: padding {margins} must be at most half of the kernel {kernel}. Use less padding.")
    return kernel, Sliding(kernel if stride is None else _pair(user, "stride", stride, least=1), margins)
