"""Random NumPy programs on arrays of random layouts."""

import math
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller

import numpy as np
from hypothesis import strategies as st

from property_tests import bounded

FLOATS = ["float32", "float64"]
DTYPES = [*FLOATS * 4, "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
EXTENTS = [0, *[1, 2, 3, 4, 5, 6, 8, 12, 17, 33] * 3, 70, 70, 130, 600, 9000]
LARGEST = 150_000
SPECIALS = [0.0, -0.0, np.inf, -np.inf, np.nan]


def strided(values, random):
    """The same values in memory with permuted, stepped and reversed axes, and perhaps a repeated one."""
    if random.random() < 0.4 or not values.ndim:
        return values
    order = random.sample(range(values.ndim), values.ndim)
    steps = [random.choice([1, 1, 1, -1, 2, -3]) for _ in order]
    block = np.zeros([values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], values.dtype)
    view = block[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = values
    return np.broadcast_to(view[..., :1], view.shape) if random.random() < 0.1 else view


def noise(shape, dtype, random):
    generator, dtype = np.random.default_rng(random.randrange(1 << 16)), np.dtype(dtype)
    if dtype.kind != "f":
        return np.asarray(
            generator.integers(-150, 150, shape) if dtype.kind != "b" else generator.integers(0, 2, shape)
        ).astype(dtype)
    values = np.asarray(generator.standard_normal(shape), dtype)
    if values.size and random.random() < 0.15:
        values.flat[generator.integers(values.size, size=3)] = generator.choice(SPECIALS, 3)
    return values


@dataclass
class Program:
    """Values are numbered. Each is an argument, or an instruction's result."""

    arguments: dict = field(default_factory=dict)
    instructions: dict = field(default_factory=dict)
    expected: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def __call__(self, *arguments):
        values = dict(zip(self.arguments, arguments, strict=True))
        for number, (_, function, operands) in self.instructions.items():
            values[number] = function(*(values[operand] for operand in operands))
        return [values[number] for number in self.outputs]

    def __repr__(self):
        lines = [f"v{n}: {x.dtype}{list(x.shape)}, strides {x.strides}" for n, x in self.arguments.items()]
        lines += (f"v{n} = {text} of {operands}" for n, (text, _, operands) in self.instructions.items())
        return "\n".join([*lines, f"return {self.outputs}"])

    def check(self, results):
        for got, number in zip(results, self.outputs, strict=True):
            with np.errstate(all="ignore"):
                bounded.assert_within(got, self.expected[number])


def _gram(a, b):
    return a @ np.swapaxes(b, -1, -2)


class _Writer:
    def __init__(self, random):
        self.random, self.program = random, Program()
        self.dtype = random.choice(DTYPES)
        self.argument(self.shape(random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4])))

    def shape(self, rank):
        while math.prod(filter(None, shape := [self.random.choice(EXTENTS) for _ in range(rank)])) > LARGEST:
            rank -= 1
        return tuple(shape)

    def argument(self, shape):
        random, program = self.random, self.program
        dtype = self.dtype if random.random() < 0.85 else random.choice(DTYPES)
        program.arguments[len(program.expected)] = array = strided(noise(shape, dtype, random), random)
        program.expected.append(bounded.exact(array))
        return len(program.expected) - 1

    def array(self, number):
        return self.program.expected[number].value

    def pick(self):
        count = len(self.program.expected)
        return self.random.choice([count - 1, count - 1, self.random.randrange(count)])

    def partner(self, number):
        """A value that broadcasts with this one, if possible one that exists."""
        shape, fitting = self.array(number).shape, []
        for other in range(len(self.program.expected)):
            pairs = list(zip(shape[::-1], self.array(other).shape[::-1], strict=False))
            if (
                all(a == b or 1 in (a, b) for a, b in pairs)
                and np.broadcast(self.array(number), self.array(other)).size <= LARGEST
            ):
                fitting.append(other)
        if self.random.random() < 0.75:
            return self.random.choice(fitting or [number])
        return self.argument(
            tuple(self.random.choice([extent, extent, 1]) for extent in shape[self.random.randint(0, 1) :])
        )

    def add(self, text, function, operands, rule):
        """An instruction that NumPy refuses, or that gives a dtype which is not supported, is dropped."""
        try:
            with np.errstate(all="ignore"):
                function(*map(self.array, operands))
                expected = rule(*(self.program.expected[operand] for operand in operands))
        except (TypeError, ValueError, OverflowError):
            return
        if expected.value.dtype.name in DTYPES and expected.value.size <= LARGEST:
            self.program.instructions[len(self.program.expected)] = text, function, operands
            self.program.expected.append(expected)

    def move(self, text, function, *operands):
        self.add(text, function, operands, partial(bounded.moved, function))

    def unary(self, x, function=None):
        functions = {
            np.negative: bounded.contraction,
            np.abs: bounded.contraction,
            np.sqrt: bounded.smooth,
            np.floor: bounded.jumpy,
            np.exp: partial(bounded.smooth, ulps=bounded.FUNCTION_ULPS),
            np.tanh: partial(bounded.contraction, ulps=bounded.FUNCTION_ULPS),
            np.sin: partial(bounded.contraction, ulps=bounded.FUNCTION_ULPS),
        }
        function = function or self.random.choice(list(functions))
        self.add(function.__name__, function, [x], partial(functions[function], function))

    def binary(self, x):
        functions = dict.fromkeys([np.add, np.multiply, np.subtract, np.divide], bounded.smooth)
        functions |= {np.maximum: bounded.extreme, np.less: bounded.jumpy, np.floor_divide: bounded.jumpy}
        function = self.random.choice([np.add, np.multiply, np.subtract, *functions])
        self.add(function.__name__, function, [x, self.partner(x)], partial(functions[function], function))

    def with_number(self, x):
        number = self.random.choice([2, 0.5])
        factor = bounded.exact(np.array(number, np.result_type(self.array(x), number)))
        self.add(f"times {number}", lambda x: x * number, [x], partial(bounded.smooth, np.multiply, factor))

    def where(self, x):
        self.add("where", np.where, [x, self.partner(x), self.partner(x)], bounded.chosen)

    def cast(self, x):
        dtype = self.random.choice([*FLOATS, "bool"] if self.array(x).dtype.kind == "f" else DTYPES)
        function = methodcaller("astype", dtype)
        self.add(
            f"astype {dtype}",
            function,
            [x],
            partial(bounded.contraction if dtype in FLOATS else bounded.jumpy, function),
        )

    def transpose(self, x):
        axes = self.random.sample(range(self.array(x).ndim), self.array(x).ndim)
        self.move(f"transpose {axes}", lambda x: np.transpose(x, axes), x)

    def reshape(self, x):
        size, shape = self.array(x).size, []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([d for d in (1, 2, 3, 4, 5, 6, 10, 11, 17, 35) if size % d == 0]))
            size //= shape[-1]
        shape.insert(self.random.randint(0, len(shape)), size)
        self.move(f"reshape {shape}", lambda x: np.reshape(x, shape), x)

    def index(self, x):
        random, key = self.random, []
        for extent in self.array(x).shape:
            key += [None] * (random.random() < 0.2 and self.array(x).ndim < 4)
            choices = [
                slice(None),
                slice(None),
                slice(1, None),
                slice(-1),
                slice(None, None, random.choice([-1, 2, -2])),
            ]
            key.append(random.choice([*choices, random.randrange(extent)] if extent else choices))
        self.move(f"index {key}", lambda x: x[(*key, ...)], x)

    def roll(self, x):
        shift, axis = self.random.randint(-3, 3), self.random.choice([None, *range(self.array(x).ndim)])
        self.move(f"roll {shift} {axis}", lambda x: np.roll(x, shift, axis), x)

    def concatenate(self, x):
        array, axis = self.array(x), self.random.randrange(max(self.array(x).ndim, 1))

        def fits(other):
            rest = [np.delete(each.shape, axis).tolist() if each.ndim > axis else None for each in (array, other)]
            return other.dtype == array.dtype and rest[0] == rest[1]

        parts = [number for number in range(len(self.program.expected)) if fits(self.array(number))]
        operands = [x, *self.random.choices(parts, k=self.random.randint(1, 2))]
        self.move(f"concatenate {axis}", lambda *parts: np.concatenate(parts, axis), *operands)

    def normalise(self, x):
        """Costly work that a reduction needs, and then needs again: the shape of softmax."""
        self.unary(x, np.tanh)
        costly = len(self.program.expected) - 1
        self.reduce(costly)
        total = len(self.program.expected) - 1
        self.add("subtract", np.subtract, [costly, total], partial(bounded.smooth, np.subtract))

    def reduce(self, x):
        random, rank = self.random, self.array(x).ndim
        name, keepdims = (
            random.choice(["sum", "sum", "sum", "max", "min", "argmax", "argmin", "any"]),
            random.random() < 0.6,
        )
        axis = random.choice([None, *range(rank), *range(rank)])
        if rank > 2 and not name.startswith("arg") and random.random() < 0.3:
            axis = tuple(random.sample(range(rank), 2))
        function = partial(getattr(np, name), axis=axis, keepdims=keepdims)
        self.add(f"{name} {axis} {keepdims}", function, [x], lambda x: bounded.reduced(name, x, axis, keepdims))

    def matmul(self, x):
        array, random = self.array(x), self.random
        if array.ndim and math.prod(array.shape[:-1]) < LARGEST // 8:
            columns = random.choice([(), (1,), (3,), (5,), (10,), (17,), (40,), (70,)])
            batch = array.shape[:-2] if columns and random.random() < 0.5 else ()
            if array.ndim > 1 and random.random() < 0.2 and 0 < array.size * array.shape[-2] < LARGEST:
                self.add("matmul with own transpose", _gram, [x, x], partial(bounded.linear, _gram))
            else:
                other = self.argument((*batch, array.shape[-1], *columns))
                self.add("matmul", np.matmul, [x, other], partial(bounded.linear, np.matmul))


_KINDS = ["unary", "with_number", "where", "cast", "transpose", "reshape", "index", "roll", "concatenate", "matmul"]
_KINDS += ["binary"] * 5 + ["reduce"] * 2 + ["normalise", "matmul"]


def random_program(random, most_instructions):
    writer = _Writer(random)
    for _ in range(random.randint(most_instructions // 3, most_instructions)):
        getattr(writer, random.choice(_KINDS))(writer.pick())
    count = len(writer.program.expected)
    writer.program.outputs = [count - 1, *(random.randrange(count) for _ in range(random.randint(0, 2)))]
    return writer.program


def programs(most_instructions=12):
    """Driven by a seed, because Hypothesis's own choices lean towards programs too small to fuse."""
    return st.randoms(use_true_random=True).map(partial(random_program, most_instructions=most_instructions))
