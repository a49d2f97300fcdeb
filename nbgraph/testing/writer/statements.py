"""Random statements that make a new value. Each runs on the samples as it is written."""

import math
from random import Random
from typing import Any

from nbgraph.testing.writer.arguments import Shape
from nbgraph.testing.writer.expressions import Expressions
from nbgraph.testing.writer.genre import DTYPES, Choices, Genre, Trait
from nbgraph.testing.writer.guards import MisfitError
from nbgraph.testing.writer.views import Term

_TRIANGLES = ["np.triu({x}, 1)", "np.tril({x})"]
"""Of a vector they make a square, which may be too large even to try."""
_COMPOSITES = [
    *("np.pad({x}, 1)", "np.pad({x}, (0, 2), 'edge')", "np.pad({x}, 1, 'reflect')", "np.pad({x}, (2, 1), 'wrap')"),
    *("np.tile({x}, 2)", "np.repeat({x}, 2, {axis})", "np.stack([{x}, {y}], {axis})", "np.flip({x}, {axis})"),
    *("np.diff({x}, axis={axis})", *_TRIANGLES, "np.diagonal({x}, 1)", "np.trace({x})"),
    *("np.rot90({x})", "np.outer({x}.ravel()[:9], {y}.ravel()[:40])", "np.einsum('...i,...i', {x}, {y})"),
    *("np.convolve({x}.ravel(), {y}.ravel()[:5], 'same')", "np.clip({x}, -0.7 < {y}, 3)", "np.ptp({x}, {axis})"),
    *("np.lib.stride_tricks.sliding_window_view({x}, 2, {axis}).max(-1)", "np.sort({x}, {axis})"),
    *("np.select([{x} > 1.3, {y} > 0.3], [{y}, {x}])", "np.delete({x}, 0, {axis})", "np.vecdot({x}, {y})"),
]
_COUNTS = [
    *("np.argsort({x}, {axis}, 'stable')", "np.count_nonzero({x}, {axis})", "np.isin({x}, {y}.ravel()[:4])"),
    *("np.searchsorted(np.sort({x}, None), {y})", "np.digitize({x}, [-1, 0, 3])", "np.nanargmax({x}, {axis})"),
    "np.take_along_axis({x}, np.argmin({y}, {axis}, keepdims=True), {axis})",
]
_BIT_FOR_BIT = ["{x} / {y}", "{x} / 7 * {y} + {x} / 3", "np.sqrt(abs({x}))", "{x} / 3 // {y}", "{x} / 3 % {y}"]
_LENGTHS = ["{x}[{y} > 0]", "np.flatnonzero({x})", "np.unique({x})", "np.bincount(({x} > {y}).ravel() + 1)"]
_PASSAGES = ["mark_dynamic", "require_dynamic", "forward_dynamic"]

statement = Choices()


class Statements(Expressions):
    """`observed` has values that are returned and never read again, so they need not be whole or of the dtype."""

    def __init__(self, random: Random, genre: Genre) -> None:
        super().__init__(random, genre)
        self.lines: list[str] = []
        self.observed: list[str] = []
        self.depth = 0

    def declare(self, letter: str, sample: Any) -> Term:
        if sample.size > self.most_elements:
            raise MisfitError
        self.pool.append(term := Term(self.name(letter), sample.shape))
        self.samples[term.text] = sample
        return term

    def write(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def bind(self, text: str) -> None:
        self.write(f"{self.declare('v', self.sample(text))} = {text}")

    def statements(self, count: int) -> None:
        """One that does not fit is taken back, and a few others are tried in its place."""
        for _ in range(4 * count):
            lines, names = len(self.lines), len(self.pool)
            try:
                self.random.choice(statement.allowed_by(self.traits))(self)
            except MisfitError:
                del self.lines[lines:], self.pool[names:]
            else:
                if not (count := count - 1):
                    break

    def require_top(self) -> None:
        if self.depth:
            raise MisfitError

    def _filled(self, templates: list[str], x: str, y: str, shape: Shape) -> tuple[str, Any]:
        template = self.random.choice(templates)
        text = template.format(x=x, y=y, axis=self.random.randrange(max(len(shape), 1)))
        if template in _TRIANGLES and len(shape) == 1 and shape[0] ** 2 > self.most_elements:
            raise MisfitError
        try:
            return text, self.sample(text)
        except (ValueError, IndexError, TypeError, OverflowError):  # it takes other shapes or dtypes
            raise MisfitError from None

    def _bind_composite(self, templates: list[str]) -> None:
        shape = self.view(self.pick()).shape
        if not shape or 0 in shape:
            raise MisfitError
        x, y = (f"finite({self.summable(shape, depth)})" for depth in (1, 0))
        text, sample = self._filled(templates, x, y, shape)
        text = f"{text}.copy()" if sample.dtype == self.dtype else self.cast(text, sample.dtype.name, self.dtype)
        self.bind(text)

    @statement(3)
    def take_view(self) -> None:
        self.bind(self.view(self.pick()).text)

    @statement(1)
    def take_scalar(self) -> None:
        self.bind(f"{self.like(())}[()]")

    @statement(16)
    def compute(self) -> None:
        shape = self.view(self.pick()).shape if self.chance(0.9) else self.shape()
        self.bind(self.infix(shape, self.value(shape), self.random.choice("+-"), self.operand(shape, 1)))

    @statement(1)
    def copy(self) -> None:
        self.bind(f"{self.view(self.pick())}.copy('{self.random.choice('CFK')}')")

    @statement(2)
    def gather(self) -> None:
        x = self.view(self.pick())
        self.bind(f"{x}[{self.advanced(x)}]")

    @statement(3)
    def compose(self) -> None:
        self._bind_composite(_COMPOSITES)

    @statement(1, Trait.WHOLE)
    def count(self) -> None:
        self._bind_composite(_COUNTS)

    @statement(2, Trait.WHOLE | Trait.ROUNDING)
    def observe(self) -> None:
        self.require_top()
        shape, dtype = self.view(self.pick()).shape, self.random.choice(DTYPES)
        text = self.value_of(dtype, shape, 1) + ".copy('K')"
        if dtype.startswith("float"):
            y = self.value_of(dtype, self.narrowed(shape), 0)
            text, _ = self._filled(_BIT_FOR_BIT, f"signless({text})", f"signless({y})", shape)
        if self.sample(text).nbytes >= 1 << 18:  # see `infix`
            raise MisfitError
        self.observed.append(self.name("r"))
        self.write(f"{self.observed[-1]} = {text}")

    @statement(2)
    def window(self) -> None:
        """Convolution and pooling."""
        random, sides = self.random, [min(self.random.choice(self.extents), 40) + 3 for _ in range(2)]
        groups, size, stride = random.choice([1, 1, 1, 2, 3]), random.choice([1, 2, 3, 3]), random.choice([1, 1, 2])
        channels, filters = (min(random.choice(self.extents), 24) or 1 for _ in range(2))
        x = self.summable((random.choice([1, 2]), channels * groups, *sides), random.randrange(2))
        sliding = f"stride={stride}, padding={random.randint(0, size // 2)}"
        if self.chance(0.6):
            shape = (filters * groups, channels, size, random.choice([size, 1]))
            weights = self.constant(shape) if self.chance(0.4) else self.summable(shape, 0)
            bias = self.summable(shape[:1], 0) if self.chance(0.5) else None
            sliding += f", dilation={random.choice([1, 1, 2]) if min(sides) > 4 else 1}, groups={groups}"
            if self.is_float:  # the filters' sizes bound the sums, together with the image's
                self.sample(f"exact(np.broadcast_to({weights}.max() + {x}.max(), {math.prod(shape[1:])}))")
            self.bind(f"ng.ops.conv2d({x}, {weights}, {bias}, {sliding})")
        elif self.is_float and Trait.ROUNDING in self.traits and self.chance(0.5):
            text = f"ng.ops.avg_pool2d({x}, {size}, {sliding})"
            self.bind(f"settled({text})" if self.is_whole else text)
        else:
            self.bind(f"ng.ops.max_pool2d({x}, {size}, {sliding})")

    @statement(1)
    def shaped(self) -> None:
        """Operators that are told a shape or a place."""
        x = self.view(self.pick())
        if not (x.shape and x.size):
            raise MisfitError
        match self.random.randrange(3 + self.is_whole):
            case 0:
                self.bind(f"ng.ops.reduce_to({self.summable(x.shape, 1)}, {(1, *x.shape[1:])}).copy()")
            case 1:
                at, new = self.index(x.shape[-1], x.shape[:-1]), self.like(x.shape[:-1])
                self.bind(f"ng.ops.set_one_hot({x}, {at}, {new}).copy()")
            case 2:
                self.bind(f"({x} + ng.ops.shape_of({self.like(x.shape)})[0].astype('{self.dtype}')).copy()")
            case 3:
                self.bind(f"ng.ops.stop_gradient({x})")

    @statement(1, Trait.CALLBACKS | Trait.WHOLE)
    def hosted(self) -> None:
        x = self.view(self.pick())
        a, b = self.value(x.shape, 1), self.like(x.shape)
        call = self.random.choice([f"ng.host_call(np.add, {x} * 1, {a}, {b})", f"subtract_twice({a}, {b})"])
        self.bind(f"{call}.copy()")

    @statement(1, Trait.DYNAMIC | Trait.WHOLE | Trait.WRITES)
    def decide(self) -> None:
        """A length that follows from data."""
        self.require_top()
        x = self.view(self.pick())
        text, _ = self._filled(_LENGTHS, f"signless({x})", self.like(x.shape), x.shape)
        self.observed.append(self.name("r"))
        self.write(f"{self.observed[-1]} = {text}{self.random.choice(['', '[::-1] * 2'])}")

    @statement(4, Trait.GRAPH | Trait.DYNAMIC | Trait.WHOLE)
    def splice(self) -> None:
        """Rows of one array down to one that the data choose, and then the rest of another."""
        self.require_top()
        x = self.view(self.pick())
        if not x.shape:
            raise MisfitError
        cut = f"{self.truth(x.shape[:1])}.sum()"
        spliced = f"np.concatenate([passed(ng.ops.sleep, {x}, 0)[:{cut}], {self.value(x.shape, 1)}[{cut}:]])"
        self.bind(f"{spliced}.reshape(ng.ops.shape_of({x}))")

    @statement(10, Trait.GRAPH | Trait.DYNAMIC | Trait.WHOLE)
    def place(self) -> None:
        self.require_top()
        x, stream = self.view(self.pick()), f"'cpu:0:{self.random.randrange(3)}'"
        operator = self.random.choice([*_PASSAGES, "copy", "copy", "copy"])
        self.bind(f"passed(ng.ops.{operator}, {x}{f', {stream}' * (operator == 'copy')})")

    @statement(3, Trait.GRAPH | Trait.CALLBACKS)
    def watch(self) -> None:
        self.bind(f"passed(ng.ops.inject_callback, {self.view(self.pick())}, np.copy)")
