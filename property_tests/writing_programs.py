"""Random NumPy programs that write: through views, at indices, to overlapping arguments, in loops and branches."""

import contextlib
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from property_tests.carving import carvings
from property_tests.expressions import LARGEST, NAMES, Expressions, MisfitError, drawn

DTYPES = ["float64"] * 4 + ["int64"] * 3 + ["float32", "int32", "int16", "uint8"]
SMALL = [1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7]
LARGE = [3, 5, 9, 17, 33, 70, 130, 300, 600]
_MOST_TURNS = 7


@dataclass
class WritingProgram:
    """Each call is a carving of the arrays, and the values of the indices."""

    parameters: list
    lines: list
    calls: list

    @property
    def source(self):
        return "\n    ".join([f"def program({', '.join(self.parameters)}):", *self.lines])

    def function(self):
        exec(self.source, names := dict(NAMES))
        return names["program"]

    def __repr__(self):
        return "\n".join([self.source, *(f"# {carving}, {indices}" for carving, indices in self.calls)])

    def is_valid(self):
        try:
            with np.errstate(all="ignore"):
                for carving, indices in self.calls:
                    self.function()(*carving.arrays()[1], *indices)
        except MisfitError:
            return False
        return True


class _Writer(Expressions):
    """Runs each statement on the samples as it goes."""

    def __init__(self, random, dtype, extents, kinds):
        super().__init__(random, dtype, random.choices(extents, k=2) + [0] * (random.random() < 0.03))
        self.kinds, self.lines, self.depth, self.shapes = kinds, [], 0, [self.shape()]
        self.shapes += [random.choice([self.shapes[0], self.shape()]) for _ in range(random.randint(0, 3))]
        self.arrays = [self.declare("a", np.ones(shape, self.dtype)) for shape in self.shapes]

    def declare(self, letter, sample):
        self.pool.append(name := self.name(letter))
        self.samples[name] = sample
        return name

    def write(self, line):
        self.lines.append("    " * self.depth + line)

    def state(self, line):
        exec(line, self.samples)
        self.write(line)

    def bind(self, text):
        if (sample := self.sample(text)).size <= LARGEST:
            self.write(f"{self.declare('v', sample)} = {text}")

    def statements(self, count):
        for _ in range(count):
            lines = len(self.lines)
            try:
                getattr(self, self.random.choice(self.kinds))()
            except MisfitError:
                del self.lines[lines:]

    def operator(self):
        return self.random.choice(["=", "=", "=", "+=", "+=", "-=", "*="])

    def take_view(self):
        self.bind(self.view(self.pick()))

    def take_scalar(self):
        self.bind(self.like(()))

    def compute(self):
        shape = self.sample(self.view(self.pick())).shape
        self.bind(f"({self.like(shape, broadcasts=False)} + {self.value(shape)})")

    def copy(self):
        self.bind(f"{self.view(self.pick())}.copy('{self.random.choice('CFK')}')")

    def overwrite(self):
        """The whole of a new array takes the elements of another."""
        x = self.view(self.pick())
        if self.sample(x).ndim:
            self.bind(f"({x} * 2)")
            self.state(f"{self.pool[-1]}[...] = {x}")

    def make(self):
        self.bind(f"np.{self.random.choice(['zeros', 'ones'])}({self.shape()}, '{self.dtype}')")

    def assign(self):
        x = self.target()
        self.state(f"{x}[...] {self.operator()} {self.stored(self.sample(x).shape)}")

    def stencil(self):
        x = self.random.choice([self.target(), self.latest_target])
        cuts = [["1:-1", ":-2", "2:"] if n > 2 and self.chance(0.8) else [":"] for n in self.sample(x).shape]
        keys = [[each[0] for each in cuts], *(map(self.random.choice, cuts) for _ in range(2))]
        inner, a, b = (f"{x}[{', '.join([*key, '...'])}]" for key in keys)
        self.state(f"{inner} {self.operator()} {a} + {b}")

    def repeat(self):
        """A loop that unrolls, and whose turns differ in a number."""
        self.write(f"for {(turn := self.name('turn'))} in range({self.random.choice([2, 3, 3, 20])}):")
        self.samples[turn], self.depth = 0, self.depth + 1
        try:
            for _ in range(self.random.randint(1, 2)):
                x = self.target()
                self.state(f"{x}[...] {self.operator()} {self.value(self.sample(x).shape, 1)} + {turn}")
        finally:
            self.depth -= 1

    def assign_element(self):
        x = self.target()
        key = ", ".join(map(self.position, self.sample(x).shape)) or "()"
        self.state(f"{x}[{key}] {self.operator()} {self.stored(())}")

    def ufunc_out(self):
        x = self.target()
        shape, function = self.sample(x).shape, self.random.choice(["add", "subtract", "multiply"])
        where = f", where={self.like(shape)} > 0" * self.chance(0.4)
        self.state(f"np.{function}({self.value(shape, 1)}, {self.like(shape)}, out={x}{where})")

    def matmul_out(self):
        x = self.target()
        if 0 < len(shape := self.sample(x).shape) < 3:
            a, b = (f"exact({each})" for each in self.factors(shape))
            self.state(self.random.choice([f"np.matmul({a}, {b}, out={x})", f"{x}[...] {self.operator()} {a} @ {b}"]))

    def scatter(self):
        x = self.target()
        place = f"{x}[{self.advanced(x)}]"
        if self.sample(place).size <= LARGEST:
            self.state(f"{place} {self.operator()} {self.stored(self.sample(place).shape)}")

    def scatter_add(self):
        x = self.target()
        key = self.advanced(x)
        if (place := self.sample(f"{x}[{key}]")).size <= LARGEST:
            values = f"np.broadcast_to({self.value(place.shape)}, {place.shape})"  # or NumPy may read past their end
            self.state(f"np.add.at({x}, np.s_[{key}], {values})")

    def gather(self):
        x = self.view(self.pick())
        self.bind(f"{x}[{self.advanced(x)}]")

    def mask(self):
        x = self.target()
        shape = self.sample(x).shape
        mask = f"{self.like(shape[: self.random.choice([1, 9, 9])], broadcasts=False)} > 0"
        self.state(f"{x}[{mask}] {self.operator()} {self.stored(())}")

    @contextlib.contextmanager
    def body(self, header, given):
        """Defines a function with some statements, and gives the names of values like those given."""
        if self.depth > 1:
            raise MisfitError
        pool, self.pool = self.pool, self.pool.copy()
        names = [self.declare("p", self.sample(text).copy()) for text in given]
        self.write(f"def {header.format(*names)}:")
        self.depth += 1
        try:
            if "carry" in header:
                self.write(f"{', '.join(names[: len(names) - header.count('{')])}, = carry")
            self.statements(self.random.randint(0, 3))
            yield names
        finally:
            self.pool, self.depth = pool, self.depth - 1

    def fresh(self, x):
        shape = self.sample(x).shape
        return f"({self.like(shape, broadcasts=False)} + {self.value(shape, 1)})"

    def carries(self):
        """Each is a view that a turn returns as it got it, or a value of its own."""
        first = self.target()
        views = [first, self.like(self.sample(first).shape, broadcasts=False)][: self.random.randint(1, 2)]
        return [x if x is first and self.sample(x).ndim and self.chance(0.4) else f"({x} + 1)" for x in views]

    def following(self, starts, names):
        is_own = [start.endswith("+ 1)") for start in starts]
        news = [self.fresh(x) if own and self.chance(0.6) else x for x, own in zip(names, is_own, strict=True)]
        return ", ".join(news[:: -1 if all(is_own) and self.chance(0.4) else 1])

    def results(self, likes):
        """A result may be any array that went in, so only a copy is sure to be the program's to write to."""
        names = [self.declare("v", self.sample(text).copy()) for text in likes]
        return ", ".join(names), "; ".join(f"{name} = {name}.copy()" for name in names)

    def scan(self):
        rows, starts, step = self.view(self.pick()), self.carries(), self.name("step")
        if not self.sample(rows).ndim or not len(self.sample(rows)):
            raise MisfitError
        rows = f"{rows}[:{_MOST_TURNS}]"
        with self.body(f"{step}(carry, {{{len(starts)}}})", [*starts, f"{rows}[0]"]) as (*names, _):
            y = self.random.choice([self.pick(), self.fresh(self.pick())])
            self.write(f"return [{self.following(starts, names)}], {y}")
        if self.sample(y).size * _MOST_TURNS > LARGEST:
            raise MisfitError
        call = f"ng.scan({step}, [{', '.join(starts)}], {rows}, reverse={self.chance(0.3)})"
        names, copies = self.results(starts)
        self.write(f"[{names}], {self.declare('v', self.sample(f'np.stack([{y}] * len({rows}))'))} = {call}; {copies}")

    def while_loop(self):
        starts, turn, turns = self.carries(), self.name("turn"), self.index(3)
        with self.body(f"{turn}(carry)", [*starts, f"np.{self.dtype}(0)"]) as (*names, count):
            self.write(f"return [{self.following(starts, names)}, {count} + 1]")
        carry = f"[{', '.join(starts)}, np.{self.dtype}(0)]"
        names, copies = self.results(starts)
        self.write(f"{names}, _ = ng.while_loop(lambda c: c[-1] < {turns}, {turn}, {carry}); {copies}")

    def cond(self):
        operand, branches, test = self.view(self.pick()), [self.name("branch") for _ in range(2)], self.like(())
        operand = operand if self.sample(operand).ndim else f"({operand} + 1)"
        for branch in branches:
            with self.body(f"{branch}({{}})", [operand]) as (name,):
                self.write(f"return {name if self.chance(0.3) else self.fresh(name)}")
        name, copy = self.results([operand])
        self.write(f"{name} = ng.cond({test} > 0, {', '.join(branches)}, {operand}); {copy}")


STRAIGHT = ["assign"] * 5 + ["take_view", "compute", "scatter", "assign_element"] * 2
STRAIGHT += ["take_scalar", "copy", "make", "ufunc_out", "matmul_out", "gather", "scatter_add", "mask"]
STRAIGHT += ["stencil", "repeat", "overwrite", "overwrite"]
BODIES = ["scan", "scan", "while_loop", "cond"]


def random_program(random, most_statements, extents, kinds, dtypes=DTYPES):
    while True:
        writer = _Writer(random, random.choice(dtypes), extents, kinds)
        with np.errstate(all="ignore"), contextlib.suppress(MisfitError):
            writer.statements(random.randint(most_statements // 3, most_statements))
            results = [random.choice([x, x, writer.view(x)]) for x in writer.pool if writer.chance(0.5)]
            calls = [
                (carving, [drawn(random, *each) for each in writer.indices.values()])
                for carving in carvings(random, writer.dtype, writer.shapes, 3)
            ]
            lines = [*writer.lines, f"return [{', '.join(results)}]"]
            if (program := WritingProgram([*writer.arrays, *writer.indices], lines, calls)).is_valid():
                return program


def writing_programs(most_statements, extents, kinds, dtypes=DTYPES):
    return st.randoms(use_true_random=True).map(lambda x: random_program(x, most_statements, extents, kinds, dtypes))
