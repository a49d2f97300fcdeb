"""Hypothesis strategies for what a compiler of array programs takes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from nbgraph.errors import DomainError, DTypeError
from nbgraph.memory import Layout
from nbgraph.testing.writer import Genre, Program, Trait, random_program
from nbgraph.testing.writer.genre import DTYPES, LARGE, MEDIUM, MOST_ELEMENTS, SMALL

Shapes = Sequence[int] | st.SearchStrategy[Sequence[int]] | None
DTypes = DTypeLike | st.SearchStrategy[DTypeLike] | None

_EXTENTS = st.one_of(st.integers(0, 7), st.sampled_from(SMALL), st.sampled_from(MEDIUM), st.sampled_from(LARGE))
_SHAPES = st.lists(_EXTENTS, max_size=4).filter(lambda shape: math.prod(filter(None, shape)) <= MOST_ELEMENTS)


def _drawn(draw: st.DrawFn, given: Any, default: st.SearchStrategy[Any]) -> Any:
    return draw(default) if given is None else draw(given) if isinstance(given, st.SearchStrategy) else given


@st.composite
def layouts(draw: st.DrawFn, shape: Shapes = None, dtype: DTypes = None, *, may_repeat: bool = True) -> Layout:
    """Layouts whose axes are permuted, reversed, stepped and padded, and whose elements may be unaligned.

    Each lies in a buffer of `layout.span().high` bytes. `shape` and `dtype` are each a value or a strategy. With
    `may_repeat`, an axis may have a stride of 0. They shrink towards C order.
    """
    extents = tuple(_drawn(draw, shape, _SHAPES))
    kind = np.dtype(_drawn(draw, dtype, st.sampled_from(DTYPES)))
    spare = draw(st.sampled_from([0] * 7 + [1]))
    strides, pitch = [0] * len(extents), kind.itemsize + spare
    for axis in reversed(draw(st.permutations(range(len(extents))))):
        step = draw(st.sampled_from([1, 1, 1, 1, 1, -1, 2, -3, *[0] * may_repeat]))
        strides[axis] = pitch * step
        pitch *= max(abs(step) * extents[axis], 1) + draw(st.sampled_from([0, 0, 0, 1]))
    return Layout(extents, strides, kind, spare - Layout(extents, strides, kind).span().low)


@st.composite
def arrays(
    draw: st.DrawFn, shape: Shapes = None, dtype: DTypes = None, *, finite: bool = False, writeable: bool = False
) -> np.ndarray:
    """Arrays in any of `layouts`, with moderate random numbers and now and then a few extreme ones.

    With `finite`, floats are only moderate. Unless `writeable`, an array may repeat elements, and is then read-only.
    """
    layout = draw(layouts(shape, dtype, may_repeat=not writeable))
    if layout.dtype.name not in DTYPES:
        raise DTypeError(f"arrays: dtype must be one of {', '.join(DTYPES)}, not {layout.dtype}")
    array = layout.view(np.zeros(max(layout.span().high, layout.offset), np.uint8))
    noise = np.random.default_rng(draw(st.integers(0, 1 << 16))).standard_normal(layout.shape)
    array[...] = {"f": noise, "b": noise > 0, "i": noise * 9, "u": abs(noise) * 9}[layout.dtype.kind]
    if array.size and (extremes := _extremes(layout.dtype, finite)):
        for at in draw(st.lists(st.integers(0, array.size - 1), max_size=3)):
            array[np.unravel_index(at, array.shape)] = draw(st.sampled_from(extremes))
    array.flags.writeable = writeable or not layout.may_repeat
    return array


def _extremes(dtype: np.dtype, finite: bool) -> list[Any]:
    if dtype.kind != "f":
        return [] if dtype.kind == "b" else [0, np.iinfo(dtype).max, np.iinfo(dtype).min]
    return [0.0, -0.0] if finite else [0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]


def lifetimes(*, max_buffers: int = 30, max_bytes: int = 200) -> st.SearchStrategy[list[tuple[int, int, int]]]:
    """Problems for `ng.memory.plan`: lists of `(start, end, bytes)`. Some buffers are empty, or live for no time."""

    def lifetime(start: int, length: int, size: int) -> tuple[int, int, int]:
        return start, start + length, size

    starts, lengths = st.integers(-3, max_buffers // 2), st.integers(0, 8)
    return st.lists(st.builds(lifetime, starts, lengths, st.integers(0, max_bytes)), max_size=max_buffers)


def programs(
    *, max_statements: int = 6, extents: Sequence[int] = SMALL, writes: bool = True, loops: bool = True, calls: int = 1
) -> st.SearchStrategy[Program]:
    """Whole NumPy programs with their arguments, whose right answers are NumPy's to the bit.

    Each follows from a seed, because Hypothesis's own choices lean towards programs that are too small to fuse.
    """
    if min(max_statements, calls, max(extents, default=0)) < 1 or min(extents) < 0:
        raise DomainError("programs: max_statements, calls and some extent must be at least 1, and no extent negative")
    traits = Trait.WHOLE | Trait.ROUNDING | (Trait.WRITES if writes else Trait.NONE)
    return programs_of(Genre(traits | Trait.BODIES if loops else traits, Genre.dtypes, extents, max_statements, calls))


def programs_of(genre: Genre) -> st.SearchStrategy[Program]:
    return st.randoms(use_true_random=True).map(partial(random_program, genre=genre))
