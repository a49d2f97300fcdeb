"""The tiles of a matrix product: strips and panels from the target's registers, and blocks for its caches."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from nbgraph.backends.cpu.strategy.kernel import (
    TASK_WORK,
    Blocking,
    Launch,
    ProductKernel,
    Width,
    even_part,
    tiled,
)
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import Contraction
from nbgraph.loops.template import Arguments, generalise

_LONGEST_STRIP = 8  # each row takes an address register
_UNROLLED_STEPS = 4
_DEEPEST = 256
_RIGHT_BYTES = 128 << 10  # stays in the second cache
_SUMS_BYTES = 256 << 10
_GROUP_BYTES = 8 << 10  # of sums, which the epilogue finds in the first cache
_PACKED_STRIPS = 8
_PANEL_PADDING = 5  # rows, into which transposing may overshoot. They also spread the panels over the cache's sets
_TASKS_OF_A_THREAD = 2
_PACKING_ROWS, _REREADING_COLUMNS = 12, 4
"""What a task pays for reading its factors, as if it had so many more rows and columns."""
_SHALLOWEST_SYMMETRIC = 64


def product_launch(
    nest: Nest, product: Contraction, homes: Sequence[tuple[int, int]], target: Target, threads: int
) -> Launch:
    arguments = Arguments()
    line = None if product.lines is None else arguments.add(nest.extents[product.n])
    nest = _with_lines_joined(nest, product)
    itemsize = nest.body[product.result].dtype.itemsize
    m, n, k = nest.extents[product.m], nest.extents[product.n], nest.volume(product.depth)
    lanes, vectors = target.vector_bytes // itemsize, target.vector_registers // 8
    while vectors > 1 and n <= lanes * vectors // 2:
        vectors //= 2
    columns = lanes * vectors
    # Beside the sums, registers hold a row of the right factor, one element of the left, and a spare.
    strip = min((target.vector_registers - vectors - 2) // vectors, _LONGEST_STRIP)

    cut = next(axis for axis in product.depth if nest.volume(_after(nest, axis)) <= _DEEPEST)
    inner = nest.volume(_after(nest, cut))
    block = even_part(nest.extents[cut], _DEEPEST // inner, _UNROLLED_STEPS if inner == 1 else 1)
    steps = min(block, nest.extents[cut]) * inner
    has_odd_steps = bool(steps % _UNROLLED_STEPS or nest.extents[cut] * inner % _UNROLLED_STEPS)

    work = nest.volume(range(nest.rows)) * k * itemsize / 4
    batches = nest.volume(range(nest.rows)) // (m * n)
    is_symmetric = k >= _SHALLOWEST_SYMMETRIC and n > 2 * columns and _is_symmetric(nest, product)
    wanted = 1 if threads == 1 else min(threads * _TASKS_OF_A_THREAD, math.ceil(work / TASK_WORK))
    widest = _RIGHT_BYTES // (max(steps, _DEEPEST // 2) * columns * itemsize) * columns

    def sides(parts: int) -> tuple[int, int]:
        width = even_part(n, n / parts, columns)
        tallest = m if steps == k else _SUMS_BYTES // (width * itemsize)
        return even_part(m, min(tallest, m / math.ceil(wanted / batches / -(-n // width))), strip), width

    def duration(sides: tuple[int, int]) -> int:
        height, width = sides
        rounds = -(batches * -(-m // height) * -(-n // width) // -threads)
        return rounds * (min(height, m) + _PACKING_ROWS) * (width + _REREADING_COLUMNS)

    fewest = -(-n // widest)
    height, width = min(map(sides, range(fewest, fewest + wanted + 1)), key=duration)
    sizes = {product.n: width, product.m: height}
    room = min(TASK_WORK / (height * width * k * itemsize / 4), batches / wanted)
    for axis in reversed(range(nest.rows)):
        if axis not in sizes:
            sizes = {axis: even_part(nest.extents[axis], room), **sizes}
            room /= nest.extents[axis]

    left = _reading_left(nest, product, cut, n > 2 * columns)
    # At a stride that only the launch knows, LLVM would keep an address for each row and each unrolled step.
    is_adjacent = left == "flat" and abs(_strides(nest, product.left)[-1]) == itemsize
    unrolled = _UNROLLED_STEPS if is_adjacent or left == "packed" else 1
    transposes = product.lines is None and cut == len(nest.extents) - 1 and itemsize >= 4
    transposes &= _strides(nest, product.right)[cut] == itemsize != _strides(nest, product.right)[product.n]

    pitch = width * itemsize
    group = strip * (_PACKED_STRIPS if left == "packed" or is_symmetric else max(_GROUP_BYTES // (strip * pitch), 2))
    panel_bytes, strip_bytes = (steps + _PANEL_PADDING) * columns * itemsize, (steps + 3) * strip * itemsize
    blocking = Blocking(
        depth=arguments.add(block),
        group=arguments.add(group),
        panel_bytes=arguments.add(panel_bytes),
        right_bytes=arguments.add(panel_bytes * width // columns),
        strip_bytes=arguments.add(strip_bytes),
        left_bytes=arguments.add(strip_bytes * (_PACKED_STRIPS + 1)),
        pitch=arguments.add(pitch),
        sums_bytes=arguments.add(pitch * (2 * strip + (min(group, height) if steps == k else height))),
    )
    template = generalise(nest, homes, arguments)
    tiles, tasks = tiled(nest, sizes, arguments)
    epilogue = Width(lanes, columns, has_body=n >= columns, has_tail=n % columns != 0 or is_symmetric)
    kernel = ProductKernel(
        template,
        tiles,
        product,
        strip,
        columns,
        line,
        cut,
        blocking,
        left,
        unrolled,
        has_odd_steps,
        transposes,
        is_symmetric,
        epilogue,
    )
    return Launch(kernel, tuple(arguments), tasks, work)


def _after(nest: Nest, axis: int) -> range:
    return range(axis + 1, len(nest.extents))


def _strides(nest: Nest, factor: int) -> tuple[int, ...]:
    return nest.accesses[nest.loads[factor].access].strides


def _reading_left(nest: Nest, product: Contraction, cut: int, is_reread: bool) -> Literal["packed", "flat", "strided"]:
    """Where it lies, unless each step of a strip would take another cache line, for panel after panel."""
    strides, itemsize = _strides(nest, product.left), nest.body[product.left].dtype.itemsize
    if is_reread and strides[product.m] == itemsize and abs(strides[-1]) > 64:
        return "packed"
    is_flat = all(strides[axis - 1] == strides[axis] * nest.extents[axis] for axis in _after(nest, cut))
    return "flat" if is_flat else "strided"


def _is_symmetric(nest: Nest, product: Contraction) -> bool:
    """Whether the factors are one matrix and its transpose."""
    left, right = (nest.accesses[nest.loads[factor].access] for factor in (product.left, product.right))
    strides = list(right.strides)
    strides[product.m], strides[product.n] = strides[product.n], strides[product.m]
    is_square = nest.extents[product.m] == nest.extents[product.n] and product.lines is None
    return is_square and left == right._replace(strides=tuple(strides))


def _with_lines_joined(nest: Nest, product: Contraction) -> Nest:
    """With all columns along `n`, which is true of every access but the right factor's."""
    if product.lines is None:
        return nest
    extents = list(nest.extents)
    extents[product.lines], extents[product.n] = 1, nest.volume((product.lines, product.n))
    return replace(nest, extents=tuple(extents))
