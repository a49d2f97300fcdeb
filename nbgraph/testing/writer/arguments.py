"""The text that makes a program's arguments. Most are cut from one buffer, and lie to each other in every way."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random

import numpy as np

from nbgraph.memory import Layout

Shape = tuple[int, ...]


def _noise(random: Random, shape: Shape | int, bounds: tuple[int, int] | None) -> str:
    """Whole numbers within the bounds or, without any, fractions."""
    numbers = f"integers({bounds[0]}, {bounds[1]}, {shape})" if bounds else f"uniform(-2, 2, {shape})"
    return f"np.random.default_rng({random.randrange(1 << 20)}).{numbers}"


def loose(random: Random, shape: Shape, dtype: str, bounds: tuple[int, int] | None, variation: int) -> str:
    """An argument with memory of its own. Those of one variation have the same type and strides."""
    if not shape:
        number = random.randrange(*bounds) if bounds else random.uniform(-2, 2)
        return str(number) if dtype == "int" else f"np.{dtype}({number})"
    match variation:
        case 0:
            return f"{_noise(random, shape[::-1], bounds)}.astype('{dtype}').T"
        case 1:
            return f"{_noise(random, (2 * shape[0], *shape[1:]), bounds)}.astype('{dtype}')[::-2]"
        case 2:
            return f"np.broadcast_to({_noise(random, shape[1:], bounds)}.astype('{dtype}'), {shape})"
    return f"{_noise(random, shape, bounds)}.astype('{dtype}')"


def strides_for(random: Random, shape: Shape) -> list[int]:
    """In elements. Half are those of C, and the rest permute, reverse and skip."""
    strides, pitch, is_plain = [0] * len(shape), 1, random.random() < 0.5
    for axis in reversed(range(len(shape))) if is_plain else random.sample(range(len(shape)), len(shape)):
        step = 1 if is_plain else random.choice([1, 1, 1, -1, 2, -2])
        strides[axis], pitch = pitch * step, pitch * abs(step) * max(shape[axis], 1) + (random.random() < 0.1)
    return strides


def _placed(random: Random, shapes: Sequence[Shape], strides: Sequence[list[int]], is_apart: bool) -> list[Layout]:
    layouts: list[Layout] = []
    for shape, steps in zip(shapes, strides, strict=True):
        low = end = max((x.span().high for x in layouts), default=0)
        if layouts and not is_apart:
            start, stop = random.choice(layouts).span()
            low = random.choice(
                [start, start, start + 1, max(start - 1, 0), random.randint(start, stop), max(stop - 1, 0), end]
            )
        layouts.append(Layout(shape, steps, "uint8", low - Layout(shape, steps, "uint8").span().low))
    return layouts


def carvings(random: Random, dtype: str, shapes: Mapping[str, Shape], *, is_whole: bool) -> Iterator[list[str]]:
    """The lines for one call after another. Most differ only in where the arguments start, which no signature shows.

    Some lie in records of two fields and a spare byte, so that nothing is aligned, and some in the other byte order.
    Fractions never overlap.
    """
    itemsize, bounds = np.dtype(dtype).itemsize, (-5, 6) if is_whole else None
    dtype = np.dtype(dtype).newbyteorder().str if random.random() < 0.05 else dtype
    while True:
        by_shape = {shape: strides_for(random, shape) for shape in shapes.values()}
        strides = [by_shape[x] if random.random() < 0.6 else strides_for(random, x) for x in shapes.values()]
        is_packed = random.random() < 0.15
        pitch = 2 * itemsize + 1 if is_packed else itemsize
        for _ in range(random.randint(1, 6)):
            layouts = _placed(random, list(shapes.values()), strides, random.random() < 0.3 or not is_whole)
            size = max(max(x.span().high, x.offset) for x in layouts) + 1
            if is_packed:
                lines = [f"memory = np.zeros({size}, '{dtype}, uint8, {dtype}')"]
                lines += (f"memory['f{field}'] = {_noise(random, size, bounds)}" for field in (0, 2))
            else:
                lines = [f"memory = {_noise(random, size, bounds)}.astype('{dtype}')"]
            for name, x in zip(shapes, layouts, strict=True):
                offset = x.offset * pitch + is_packed * random.randrange(2) * (itemsize + 1)
                steps = tuple(stride * pitch for stride in x.strides)
                lines.append(f"{name} = np.ndarray({x.shape}, '{dtype}', memory, {offset}, {steps})")
            yield lines
