"""The names of a program that is being written, and views of them with any shape that is wanted."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from nbgraph.testing.writer.arguments import Shape, loose
from nbgraph.testing.writer.genre import Genre, Trait
from nbgraph.testing.writer.guards import MisfitError, namespace


class Term(NamedTuple):
    text: str
    shape: Shape

    def __str__(self) -> str:
        return self.text

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def keyed(x: Term, items: Sequence[Term]) -> Term:
    """Each item has the shape that it leaves of its axis."""
    return Term(f"{x}[{', '.join(map(str, items))}]", tuple(n for item in items for n in item.shape))


_REST = Term("...", ())


class Views:
    """The values in `pool` have the program's dtype. `samples` holds them as they are in the first call."""

    def __init__(self, random: Random, genre: Genre) -> None:
        self.random, self.traits, self.dtype = random, genre.traits, random.choice(genre.dtypes)
        self.is_whole, self.is_float = Trait.WHOLE in genre.traits, self.dtype.startswith("float")
        self.extents = random.choices(genre.extents, k=2) + [0] * self.chance(0.02)
        self.most_elements = genre.most_elements
        self.pool: list[Term] = []
        self.samples = namespace()
        self.extras: dict[str, tuple[str, Callable[[], str]]] = {}  # for the first call, and for another
        self.latest_target: Term | None = None
        self._indices: dict[tuple[int, Shape], str] = {}
        self._count = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self, letter: str) -> str:
        self._count += 1
        return f"{letter}{self._count}"

    def sample(self, text: str | Term) -> Any:
        return self.samples[text] if (text := str(text)) in self.samples else eval(text, self.samples)

    def term(self, name: str) -> Term:
        return Term(name, self.samples[name].shape)

    def shape(self) -> Shape:
        shape = self.random.choices(self.extents, k=self.random.choice([0, 4, *[1, 1, 2, 2, 2, 3] * 4]))
        while math.prod(filter(None, shape)) > self.most_elements:
            shape.pop()
        return tuple(shape)

    def extra(self, letter: str, shape: Shape, dtype: str, bounds: tuple[int, int] | None) -> str:
        """A further argument, which is only read."""
        name, draw = self.name(letter), partial(loose, self.random, shape, dtype, bounds, self.random.randrange(8))
        self.extras[name] = draw(), draw
        self.samples[name] = self.sample(self.extras[name][0])
        return name

    def index(self, extent: int, shape: Shape = ()) -> str:
        """Known only in a call. Some are checked there, and of others the trace can tell that they are in range."""
        if not extent:
            raise MisfitError
        if not self.is_float and self.chance(0.2):
            return f"({self.like(shape)}.astype('int64') % {extent})"
        if (extent, shape) not in self._indices or self.chance(0.5):
            dtype = self.random.choice(["int64", "int64", "int32", "int64" if shape else "int"])
            self._indices[extent, shape] = self.extra("i", shape, dtype, (-extent, extent))
        name = self._indices[extent, shape]
        return self.random.choice([name, name, f"({name} % {extent})"])

    def stretch(self, extent: int, length: int) -> Term:
        """A slice with so many elements."""
        step = self.random.choice([step for step in (1, 1, 1, 1, 2, 3) if (length - 1) * step < extent] or [1])
        reach = max((length - 1) * step + 1, 0)
        start = self.random.choice([0, extent - reach, self.random.randint(0, extent - reach)])
        if length and self.chance(0.2):
            return Term(f"{start + reach - 1}:{start - 1 if start else ''}:-{step}", (length,))
        return Term(":" if (length, step) == (extent, 1) else f"{start}:{start + reach}:{step}", (length,))

    def position(self, extent: int) -> Term:
        if not extent:
            raise MisfitError
        return Term(self.index(extent) if self.chance(0.2) else str(self.random.randrange(-extent, extent)), ())

    def item(self, extent: int) -> Term:
        if extent and self.chance(0.2):
            return self.position(extent)
        return self.stretch(extent, self.random.choice([extent, max(extent - 1, 0), (extent + 1) // 2]))

    def advanced(self, x: Term, guard: str = "{}") -> str:
        """A key with arrays of integers, which may repeat."""
        form = self.random.choice([(self.random.choice(self.extents),), x.shape[:1], (3,), (2, 2)])
        if not x.shape or x.size * math.prod(form) > self.most_elements * min(x.shape):
            raise MisfitError
        axes = self.random.sample(range(len(x.shape)), self.random.randint(1, min(len(x.shape), 2)))
        return ", ".join(
            guard.format(self.index(n, form)) if at in axes else self.item(n).text for at, n in enumerate(x.shape)
        )

    def pick(self) -> Term:
        return self.random.choice([self.pool[-1], self.pool[-1], *self.random.choices(self.pool, k=2), self.pool[0]])

    def transposed(self, x: Term) -> Term:
        if len(x.shape) < 2 or self.chance(0.65):
            return x
        axes = self.random.sample(range(len(x.shape)), len(x.shape))
        return Term(f"{x}.transpose({axes})", tuple(x.shape[axis] for axis in axes))

    def view(self, x: Term) -> Term:
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            x = self.transposed(x)
            if x.shape and self.chance(0.8):
                x = keyed(x, [*map(self.item, x.shape), _REST])
            elif x.size:
                factor = self.random.choice([n for n in (1, 2, 3, *self.extents) if n and x.size % n == 0])
                shape = self.random.choice([(x.size,), (factor, x.size // factor), (x.size // factor, factor)])
                x = Term(f"{x}.reshape({shape})", shape)
        return x

    def target(self) -> Term:
        writeable = [x for x in self.pool if isinstance(self.sample(x), np.ndarray)]
        x = self.random.choice([self.pick(), writeable[0]])
        self.latest_target = x if x in writeable else self.random.choice(writeable)
        if not self.sample(self.latest_target).flags.writeable:  # a diagonal, for example
            raise MisfitError
        return self.view(self.latest_target)

    def narrowed(self, shape: Shape) -> Shape:
        """This shape or, now and then, one that broadcasts to it."""
        if self.chance(0.8):
            return shape
        return tuple(self.random.choice([n, n, 1]) for n in shape[self.random.randint(0, len(shape)) :])

    def like(self, shape: Shape) -> str:
        """A view with this shape, often of the array that is being written to."""
        size = math.prod(shape)
        for _ in range(6):
            is_target = self.latest_target in self.pool and self.chance(0.4)
            x = self.transposed(self.latest_target if self.latest_target and is_target else self.pick())
            spare = len(x.shape) - len(shape)
            if x.shape == shape and (not shape or self.chance(0.8)):
                return x.text
            if spare >= 0 and x.size and all(map(int.__ge__, x.shape[spare:], shape)):
                return keyed(x, [*map(self.position, x.shape[:spare]), *map(self.stretch, x.shape[spare:], shape)]).text
            if x.size >= size and shape and self.chance(0.5):
                return f"{x}.reshape(-1)[{self.stretch(x.size, size)}].reshape({shape})"
        if size > self.most_elements:
            raise MisfitError
        if shape and self.chance(0.3):
            return f"np.broadcast_to({self.like(shape[1:])}, {shape})"
        return self.extra("x", shape, self.dtype, (0 if self.dtype[0] == "u" else -3, 4) if self.is_whole else None)
