"""Random expressions. Each has the program's dtype and the shape that is asked for, whatever it passes through."""

import math

import numpy as np

from nbgraph.loops.scalars import FUNCTIONS, Function
from nbgraph.testing.writer.arguments import Shape
from nbgraph.testing.writer.genre import DTYPES, Choices, Trait
from nbgraph.testing.writer.guards import TABLE, MisfitError
from nbgraph.testing.writer.views import Views

_UFUNCS = {"+": "add", "-": "subtract", "*": "multiply"}
_ROWS = list(FUNCTIONS.values())
_FLOAT_ROWS = [row for row in _ROWS if "f" in row.kinds]
_REUSED_ELEMENTS = 1 << 15
"""From this size NumPy's operators may reuse a temporary, and so give another order of axes than its ufuncs."""

expression = Choices()


class Expressions(Views):
    def value(self, shape: Shape, depth: int = 2) -> str:
        if math.prod(shape) > self.most_elements:
            raise MisfitError
        if depth and self.chance(0.8):
            text: str = self.random.choice(expression.allowed_by(self.traits))(self, shape, depth - 1)
        else:
            text = self.like(shape)
        return text if Trait.ROUNDING in self.traits or not self.is_float else f"exact({text})"

    def operand(self, shape: Shape, depth: int = 2) -> str:
        """It broadcasts to the shape."""
        return self.value(self.narrowed(shape), depth)

    def summable(self, shape: Shape, depth: int) -> str:
        return f"exact({self.value(shape, depth)})" if self.is_float else self.value(shape, depth)

    def truth(self, shape: Shape, depth: int = 0) -> str:
        """Fractions may add up to a whole number but for their rounding, so they are never compared with one."""
        if self.chance(0.1):
            return self.extra("x", shape, "bool", (0, 2))
        return f"({self.value(shape, depth)} > {0.37 if self.is_float else 0})"

    def infix(self, shape: Shape, a: str, symbol: str, b: str) -> str:
        return f"({a} {symbol} {b})" if math.prod(shape) < _REUSED_ELEMENTS else f"np.{_UFUNCS[symbol]}({a}, {b})"

    def cast(self, text: str, old: str, new: str) -> str:
        """A float reaches an integer only if it fits, and wide integers mostly stay small on their way to floats."""
        if old.startswith("float") and "int" in new:
            text = f"finite({text})" + f".astype('{self.random.choice(['int32', 'int64'])}')" * (new != "int64")
        elif "int" in old and new.startswith("float") and old[-2:] in ("32", "64") and self.chance(0.8):
            text += ".astype('int8')"
        return text if old == new else f"{text}.astype('{new}')"

    def value_of(self, dtype: str, shape: Shape, depth: int) -> str:
        if dtype != self.dtype and self.chance(0.25):
            return self.extra("x", shape, dtype, (0 if dtype[0] in "ub" else -4, 2 if dtype == "bool" else 5))
        return self.truth(shape, depth) if dtype == "bool" else self.cast(self.value(shape, depth), self.dtype, dtype)

    def constant(self, shape: Shape) -> str:
        return f"(np.arange({math.prod(shape)}).reshape({shape}) * 3 % 5).astype('{self.dtype}')"

    def factors(self, shape: Shape, depth: int) -> tuple[str, str]:
        inner, batch = self.random.choice([*self.extents, *shape]), shape[:-2]
        if not shape or math.prod(shape) * inner > 200 * self.most_elements:
            raise MisfitError
        if len(shape) == 1:
            left, right = self.random.choice([((*shape, inner), (inner,)), ((inner,), (inner, *shape))])
        else:
            left, right = (*shape[:-1], inner), (*self.narrowed(batch), inner, shape[-1])
        is_constant = self.chance(0.15) and math.prod(right) < self.most_elements
        return self.summable(left, depth), self.constant(right) if is_constant else self.summable(right, 0)

    def _widened(self, shape: Shape, most: int) -> tuple[Shape, tuple[int, ...]]:
        """With a few more axes, and where those are."""
        count = self.random.choice([1, 1, 1, most])
        axes = tuple(sorted(self.random.sample(range(len(shape) + count), count)))
        wide = list(shape)
        for axis in axes:
            wide.insert(axis, self.random.choice([*self.extents, 2]))
        return tuple(wide), axes

    @expression(16)
    def arithmetic(self, shape: Shape, depth: int) -> str:
        operands = [self.value(shape, depth), self.operand(shape, depth) if self.chance(0.8) else "2"]
        self.random.shuffle(operands)
        return self.infix(shape, operands[0], self.random.choice("++-*"), operands[1])

    @expression(2)
    def choice(self, shape: Shape, depth: int) -> str:
        return f"np.where({self.truth(self.narrowed(shape))}, {self.value(shape, depth)}, {self.operand(shape, depth)})"

    @expression(3)
    def total(self, shape: Shape, depth: int) -> str:
        wide, axes = self._widened(shape, 2)
        return f"{self.summable(wide, depth)}.sum({axes}, '{self.dtype}')"

    @expression(3)
    def reduction(self, shape: Shape, depth: int) -> str:
        name = self.random.choice(["max", "min", "max", "min", "argmax", "argmin", "any", "all", "prod"])
        wide, axes = self._widened(shape, 1 if name.startswith("arg") else 2)
        if name in ("any", "all"):
            return f"{self.truth(wide, depth)}.{name}({axes}).astype('{self.dtype}')"
        if not math.prod(wide) or (name.startswith("arg") and not self.is_whole):
            raise MisfitError
        x = self.value(wide, depth)
        if name == "prod":
            if self.is_float:
                x = f"np.sign({x})" if self.is_whole else f"np.cos({x} / 64)"
            return f"{x}.prod({axes}, '{self.dtype}')"
        return f"{x}.{name}({axes[0]}).astype('{self.dtype}')" if name.startswith("arg") else f"{x}.{name}({axes})"

    @expression(2)
    def centred(self, shape: Shape, depth: int) -> str:
        """Work that a reduction needs, and then needs again: the shape of softmax."""
        if not shape or 0 in shape:
            raise MisfitError
        x, axis = self.summable(shape, depth), self.random.choice([None, 0, -1, -1])
        whole = self.random.choice([f"sum({axis}, '{self.dtype}', keepdims=True)", f"max({axis}, keepdims=True)"])
        return self.infix(shape, x, "-", f"{x}.{whole}")

    @expression(3)
    def product(self, shape: Shape, depth: int) -> str:
        if len(shape) == 2 and shape[0] == shape[1] and self.chance(0.3):
            x = self.summable((self.random.choice(self.extents), shape[0]), depth)
            return f"({x}.T @ {x})"
        return "({} @ {})".format(*self.factors(shape, depth))

    @expression(2)
    def moved(self, shape: Shape, depth: int) -> str:
        """Work behind a view, which a kernel that fuses it must see through."""
        if self.chance(0.5):
            return f"{self.value(shape[::-1], depth)}.T"
        return f"{self.value(shape[::-1] if self.chance(0.5) else (math.prod(shape),), depth)}.reshape({shape})"

    @expression(2)
    def joined(self, shape: Shape, depth: int) -> str:
        axis = self._axis(shape)
        if self.chance(0.4):
            return f"np.roll({self.value(shape, depth)}, {self.random.choice([1, -1, 2])}, {axis})"
        cut = self.random.randint(0, shape[axis])
        a, b = (self.value((*shape[:axis], n, *shape[axis + 1 :]), depth) for n in (cut, shape[axis] - cut))
        return f"np.concatenate([{a}, {b}], {axis})"

    @expression(1)
    def running(self, shape: Shape, depth: int) -> str:
        ufunc = self.random.choice(["add", "add", "maximum", "subtract" if self.is_whole else "add"])
        return f"np.{ufunc}.accumulate({self.value(shape, depth)}, {self._axis(shape)}, '{self.dtype}')"

    @expression(1)
    def gathered(self, shape: Shape, depth: int) -> str:
        axis, extent = self._axis(shape), self.random.choice([*self.extents, 2])
        rows = self.value((*shape[:axis], extent, *shape[axis + 1 :]), depth)
        return f"{rows}[{':, ' * axis}{self.index(extent, shape[axis : axis + 1])}]"

    @expression(2, Trait.WHOLE)
    def promoted(self, shape: Shape, depth: int) -> str:
        first, second = self.random.choices(DTYPES, k=2)
        b = self.value_of(second, self.narrowed(shape), depth)
        if math.prod(shape) <= TABLE.size and self.chance(0.2):
            b, second = f"TABLE[:{math.prod(shape)}].reshape({shape})", TABLE.dtype.name
        common, text = np.result_type(first, second), self.infix(shape, self.value_of(first, shape, depth), "+", b)
        return self.cast(f"exact({text})" if common.kind == "f" else text, common.name, self.dtype)

    @expression(8, Trait.ROUNDING)
    def function(self, shape: Shape, depth: int) -> str:
        """Any row of the table of scalar functions, in any dtype that it takes."""
        if not self.is_whole:
            return self._smooth(self.random.choice(_FLOAT_ROWS), shape, depth)
        row = self.random.choice(_ROWS)
        dtypes = [each for each in DTYPES if np.dtype(each).kind in row.kinds]
        dtype = self.dtype if self.dtype in dtypes and self.chance(0.6) else self.random.choice(dtypes)
        operands = [self.value_of(dtype, each, depth) for each in self._shapes(row, shape)]
        if dtype.startswith("float"):
            operands = [f"signless({x}{self.random.choice(['', ' / 4'])})" for x in operands]
        elif row.name == "power":
            operands[1] = f"({operands[1]} & 7)"
        elif row.name == "reciprocal":
            operands[0] = f"({operands[0]} | 1)"
        text = self._applied(row, shape, operands)
        if row.is_predicate or not dtype.startswith("float"):
            return self.cast(text, "bool" if row.is_predicate else dtype, self.dtype)
        text = f"settled({text})"
        if row.cost > 4 and (not self.is_float or self.chance(0.8)):  # a NaN would soon hide all else
            text = f"np.nan_to_num({text}, nan=1, posinf=2, neginf=3)"
        return self.cast(text, dtype, self.dtype)

    def _smooth(self, row: Function, shape: Shape, depth: int) -> str:
        """On operands that keep well inside its domain, and apart from each other."""
        with np.errstate(all="ignore"):
            centre = 0.47 if np.isfinite(row.reference(*np.full((row.arity, 1), 0.47))) else 1.47
        shapes = enumerate(self._shapes(row, shape))
        operands = [f"(np.sin({self.value(each, depth)}) / {4 + at} + {centre + at / 37:.3})" for at, each in shapes]
        return self.cast(self._applied(row, shape, operands), "bool" if row.is_predicate else self.dtype, self.dtype)

    def _shapes(self, row: Function, shape: Shape) -> list[Shape]:
        shapes = [shape, *(self.narrowed(shape) for _ in range(1, row.arity))]
        return self.random.sample(shapes, len(shapes))

    def _applied(self, row: Function, shape: Shape, operands: list[str]) -> str:
        if row.name == "where":
            return f"np.where({self.truth(shape)}, {operands[1]}, {operands[2]})"
        if isinstance(row.reference, np.ufunc):
            return f"np.{row.name}({', '.join(operands)})"
        return f"ng.ops.elemwise('{row.name}', {', '.join(operands)})"

    def _axis(self, shape: Shape) -> int:
        if not shape:
            raise MisfitError
        return self.random.randrange(len(shape))
