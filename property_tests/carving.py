"""Arguments that are cut from one buffer, so that they lie to each other in every way."""

from dataclasses import dataclass

import numpy as np

from nbgraph.memory import Layout

_MARGIN = 3


@dataclass(frozen=True)
class Carving:
    """The layouts count records. A packed record has two fields and a spare byte, so that nothing is aligned."""

    dtype: str
    layouts: tuple[Layout, ...]
    fields: tuple[int, ...] | None
    seed: int
    read_only: int | None = None

    def arrays(self):
        """A fresh buffer, and the arguments in it."""
        fields = [("0", self.dtype), *([("spare", "uint8"), ("1", self.dtype)] if self.fields else [])]
        buffer = np.empty(max(max(layout.span().high, layout.offset) for layout in self.layouts) + _MARGIN, fields)
        for name in buffer.dtype.names:
            buffer[name] = np.random.default_rng([self.seed, ord(name[0])]).integers(-5, 6, buffer.shape)
        pitch, starts = (
            buffer.itemsize,
            [buffer.dtype.fields[str(n)][1] for n in self.fields or [0] * len(self.layouts)],
        )
        arrays = [
            Layout(x.shape, [stride * pitch for stride in x.strides], self.dtype, x.offset * pitch + start).view(buffer)
            for x, start in zip(self.layouts, starts, strict=True)
        ]
        if self.read_only is not None:
            arrays[self.read_only].flags.writeable = False
        return buffer, arrays

    def __repr__(self):
        places = "; ".join(f"{x.shape} by {x.strides} from {x.offset}" for x in self.layouts)
        return f"{self.dtype} {places}; fields {self.fields}, read-only {self.read_only}"


def _strides(random, shape):
    strides, pitch, is_plain = [0] * len(shape), 1, random.random() < 0.5
    for axis in reversed(range(len(shape))) if is_plain else random.sample(range(len(shape)), len(shape)):
        step = 1 if is_plain else random.choice([1, 1, 1, -1, 2, -2])
        strides[axis], pitch = pitch * step, pitch * abs(step) * max(shape[axis], 1) + (random.random() < 0.1)
    return strides


def _placed(random, shapes, strides):
    layouts, is_apart = [], random.random() < 0.3
    for shape, steps in zip(shapes, strides, strict=True):
        low = end = max((x.span().high for x in layouts), default=_MARGIN)
        if layouts and not is_apart:
            start, stop = random.choice(layouts).span()
            low = random.choice(
                [start, start, start + 1, max(start - 1, 0), random.randint(start, stop), max(stop - 1, 0), end]
            )
        layouts.append(Layout(shape, steps, "uint8", low - Layout(shape, steps, "uint8").span().low))
    return tuple(layouts)


def carvings(random, dtype, shapes, count):
    """Most differ from the one before only in where the arguments start, which no signature shows."""
    for number in range(count):
        if not number or random.random() < 0.25:
            by_shape = {shape: _strides(random, shape) for shape in shapes}
            strides = [by_shape[shape] if random.random() < 0.6 else _strides(random, shape) for shape in shapes]
            is_packed = random.random() < 0.15
        fields = tuple(random.randrange(2) for _ in shapes) if is_packed else None
        yield Carving(dtype, _placed(random, shapes, strides), fields, random.randrange(1 << 16))
