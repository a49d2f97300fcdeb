"""Random NumPy expressions, as Python source. All their numbers are whole, so every answer is exact."""

import math

import numpy as np

import nbgraph as ng

LARGEST = 200_000
_OPERATORS = ["view", "arithmetic"] * 5 + ["sum", "centre", "matmul", "roll", "gather", "where", "cumsum", "cast"]


class MisfitError(Exception):
    """What was picked does not make a valid statement."""


def exact(x):
    """`x`, whose sums and inner products must not depend on the order of their terms."""
    if type(x) is np.ndarray and x.dtype.kind == "f" and x.size:
        most = float(np.abs(x).max())
        if not max(most * x.size, most * most * max(x.shape, default=1)) < 2.0 ** np.finfo(x.dtype).nmant:
            raise MisfitError
    return x


NAMES = {"np": np, "ng": ng, "exact": exact}


def drawn(random, extent, shape, kind):
    """A value for an index."""
    values = np.random.default_rng(random.randrange(1 << 16)).integers(-extent, extent, shape)
    return values.astype(kind) if shape else kind(values)


class Expressions:
    """Knows the shapes of the names in `pool` from `samples`. Most methods give the text of an expression."""

    def __init__(self, random, dtype, extents):
        self.random, self.dtype, self.extents, self.count = random, dtype, extents, 0
        self.pool, self.samples, self.indices, self.latest_target = [], dict(NAMES), {}, None

    def shape(self):
        shape = [self.random.choice(self.extents) for _ in range(self.random.choice([0, *[1, 1, 2, 2, 2, 3] * 4]))]
        while math.prod(shape) > LARGEST:
            shape.pop()
        return tuple(shape)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def sample(self, text):
        return eval(text, self.samples)

    def index(self, extent, shape=()):
        """Known only in a call. Some are checked there, and of others the trace can tell that they are in range."""
        if not extent:
            raise MisfitError
        known = [name for name, (n, form, _) in self.indices.items() if (n, form) == (extent, shape)]
        if known and self.chance(0.5):
            name = self.random.choice(known)
        else:
            name, kind = self.name("i"), self.random.choice([np.int64, np.int64, np.int32, np.int64 if shape else int])
            self.indices[name] = extent, shape, kind
            self.samples[name] = drawn(self.random, *self.indices[name])
        if self.dtype[0] != "f" and self.chance(0.2):
            return f"({self.like(shape, broadcasts=False)}.astype(np.int64) % {extent})"
        return self.random.choice([name, name, f"({name} % {extent})"])

    def stretch(self, extent, length):
        """A slice with so many elements."""
        step = self.random.choice([step for step in (1, 1, 1, 1, 2, 3) if (length - 1) * step < extent] or [1])
        reach = max((length - 1) * step + 1, 0)
        start = self.random.choice([0, extent - reach, self.random.randint(0, extent - reach)])
        if length and self.chance(0.2):
            return f"{start + reach - 1}:{start - 1 if start else ''}:-{step}"
        return ":" if (length, step) == (extent, 1) else f"{start}:{start + reach}:{step}"

    def position(self, extent):
        if not extent:
            raise MisfitError
        return self.index(extent) if self.chance(0.35) else str(self.random.randrange(-extent, extent))

    def item(self, extent):
        if extent and self.chance(0.25):
            return self.position(extent)
        return self.stretch(extent, self.random.choice([extent, max(extent - 1, 0), (extent + 1) // 2]))

    def advanced(self, x):
        """A key with arrays of integers, which may repeat."""
        shape = self.sample(x).shape
        if not shape:
            raise MisfitError
        form = self.random.choice([(self.random.choice(self.extents),), shape[:1], (3,), (2, 2)])
        axes = self.random.sample(range(len(shape)), self.random.randint(1, min(len(shape), 2)))
        return ", ".join(self.index(n, form) if axis in axes else self.item(n) for axis, n in enumerate(shape))

    def pick(self):
        return self.random.choice([self.pool[-1], *self.random.choices(self.pool, k=2), self.pool[0]])

    def transposed(self, x):
        rank = self.sample(x).ndim
        return f"{x}.transpose({self.random.sample(range(rank), rank)})" if rank > 1 and self.chance(0.4) else x

    def view(self, x):
        for _ in range(self.random.choice([0, 1, 1, 2])):
            array = self.sample(x := self.transposed(x))
            if array.ndim and self.chance(0.8):
                x = f"{x}[{', '.join(map(self.item, array.shape))}, ...]"
            elif array.size:
                factor = self.random.choice([n for n in (1, 2, 3, *self.extents) if n and array.size % n == 0])
                x = f"{x}.reshape({self.random.choice(['-1', f'{factor}, -1', f'-1, {factor}'])})"
        return x

    def target(self):
        writeable = [x for x in self.pool if isinstance(self.sample(x), np.ndarray)]
        x = self.random.choice([self.pick(), *writeable[:1]])
        self.latest_target = x if x in writeable else self.random.choice(writeable)
        return self.view(self.latest_target)

    def like(self, shape, *, broadcasts=True):
        """A view with this shape, often of the array that is being written to."""
        if broadcasts and self.chance(0.15):
            shape = tuple(self.random.choice([n, n, 1]) for n in shape[self.random.randint(0, len(shape)) :])
        for _ in range(6):
            x = self.latest_target if self.latest_target in self.pool and self.chance(0.4) else self.pick()
            array = self.sample(x := self.transposed(x))
            extra = array.ndim - len(shape)
            if array.shape == shape and (not shape or self.chance(0.5)):
                return x
            if extra >= 0 and array.size and all(map(int.__ge__, array.shape[extra:], shape)):
                key = [*map(self.position, array.shape[:extra]), *map(self.stretch, array.shape[extra:], shape)]
                return f"{x}[{', '.join(key)}]"
            if array.size >= math.prod(shape) and shape and self.chance(0.5):
                return f"{x}.reshape(-1)[{self.stretch(array.size, math.prod(shape))}].reshape({shape})"
        return (
            f"np.broadcast_to({self.like(shape[1:])}, {shape})"
            if shape
            else f"{self.pick()}.any().astype('{self.dtype}')"
        )

    def value(self, shape, depth=2):
        """Of the program's dtype. It broadcasts to the shape."""
        kind = self.random.choice(_OPERATORS) if depth else "view"
        if kind == "view":
            return self.like(shape)
        a, b = (self.value(shape, depth - 1) for _ in range(2))
        inner = self.random.choice([*self.extents, 2])
        if kind == "sum" and math.prod(shape) * inner <= LARGEST:
            at = self.random.randint(0, len(shape))
            x = self.like((*shape[:at], inner, *shape[at:]), broadcasts=False)
            return f"exact({x}).sum({at}, '{self.dtype}')"
        if kind == "centre" and self.sample(a).size and self.sample(a).ndim:
            return f"({a} - exact({a}).sum({self.random.choice([None, 0, -1])}, '{self.dtype}', keepdims=True))"
        if kind == "matmul" and 0 < len(shape) < 3:
            return "(exact({}) @ exact({}))".format(*self.factors(shape))
        if kind == "roll" and (rank := self.sample(a).ndim):
            return f"np.roll({a}, {self.random.choice([1, -1, 2])}, {self.random.randrange(rank)})"
        if kind == "cumsum" and (rank := self.sample(a).ndim):
            return f"np.cumsum({a}, {self.random.randrange(rank)}, '{self.dtype}')"
        if kind == "gather" and shape:
            rows = self.like((inner, *shape[1:]), broadcasts=False)
            return f"{rows}[{self.index(inner, shape[:1])}]"
        if kind == "cast":
            return f"{a}.astype('{'float32' if self.dtype[0] == 'f' else 'int8'}').astype('{self.dtype}')"
        if kind == "where":
            return f"np.where({self.like(shape)} > 0, {a}, {b})"
        return self.random.choice([f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} * 2)", f"({a} + 1)"])

    def factors(self, shape):
        inner = self.random.choice([*self.extents, *shape])
        return [self.like(each, broadcasts=False) for each in ((shape[0], inner), (inner, *shape[1:]))]

    def stored(self, shape):
        return str(self.random.randint(0, 3)) if self.chance(0.1) else self.value(shape)
