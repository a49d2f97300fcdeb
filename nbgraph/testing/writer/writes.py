"""Random statements that write: through views, at indices, under masks and with `out=`."""

from nbgraph.testing.writer.arguments import Shape
from nbgraph.testing.writer.genre import Trait
from nbgraph.testing.writer.guards import MisfitError
from nbgraph.testing.writer.statements import Statements, statement


class Writes(Statements):
    def state(self, line: str) -> None:
        exec(line, self.samples)
        self.write(line)

    def _operator(self) -> str:
        return self.random.choice(["=", "=", "=", "+=", "+=", "-=", "*=" if Trait.ROUNDING in self.traits else "="])

    def _stored(self, shape: Shape) -> str:
        return str(self.random.randint(0, 3)) if self.chance(0.1) else self.operand(shape)

    @statement(2, Trait.WRITES)
    def overwrite(self) -> None:
        """The whole of a new array takes the elements of another."""
        x = self.view(self.pick())
        if not x.shape:
            raise MisfitError
        self.bind(self.infix(x.shape, x.text, "*", "2"))
        self.state(f"{self.pool[-1]}[...] = {x}")

    @statement(2, Trait.WRITES)
    def make(self) -> None:
        shape = self.shape()
        self.bind(f"np.{self.random.choice(['zeros', 'ones', 'empty'])}({shape}, '{self.dtype}')")
        if "empty" in self.lines[-1]:
            made = self.pool.pop()
            self.state(f"{made}[...] = {self._stored(shape)}")
            self.pool.append(made)

    @statement(10, Trait.WRITES)
    def assign(self) -> None:
        x = self.target()
        operator, stored = self._operator(), self._stored(x.shape)
        self.state(f"{x}[...] {operator} {f'apart({stored})' if (operator, len(x.shape)) == ('=', 1) else stored}")

    @statement(2, Trait.WRITES)
    def stencil(self) -> None:
        x = self.target()
        cuts = [["1:-1", ":-2", "2:"] if n > 2 and self.chance(0.8) else [":"] for n in x.shape]
        keys = [[each[0] for each in cuts], *([self.random.choice(each) for each in cuts] for _ in range(2))]
        inner, a, b = (f"{x}[{', '.join([*key, '...'])}]" for key in keys)
        if Trait.ROUNDING not in self.traits:
            a, b = f"exact({a})", f"exact({b})"
        self.state(f"{inner} {self._operator()} {a} + {b}")

    @statement(1, Trait.WRITES)
    def repeat(self) -> None:
        """A loop that unrolls, and whose turns differ in a number."""
        self.write(f"for {(turn := self.name('turn'))} in range({self.random.choice([2, 2, 3, 3, 3, 4, 18])}):")
        self.samples[turn], self.depth = 0, self.depth + 1
        try:
            for _ in range(self.random.choice([1, 1, 2])):
                x = self.target()
                self.state(f"{x}[...] {self._operator()} {self.operand(x.shape, self.random.randrange(2))} + {turn}")
        finally:
            self.depth -= 1

    @statement(3, Trait.WRITES)
    def assign_element(self) -> None:
        x = self.target()
        key = ", ".join(self.position(n).text for n in x.shape) or "()"
        self.state(f"{x}[{key}] {self._operator()} {self._stored(())}")

    @statement(2, Trait.WRITES)
    def ufunc_out(self) -> None:
        x, ufunc = self.target(), self.random.choice(["add", "subtract", "multiply"])
        where = f", where={self.truth(self.narrowed(x.shape))}" if self.chance(0.4) else ""
        self.state(f"np.{ufunc}({self.operand(x.shape, 1)}, {self.operand(x.shape, 0)}, out={x}{where})")

    @statement(2, Trait.WRITES)
    def matmul_out(self) -> None:
        x = self.target()
        a, b = self.factors(x.shape, 0)
        self.state(self.random.choice([f"np.matmul({a}, {b}, out={x})", f"{x}[...] {self._operator()} {a} @ {b}"]))

    @statement(3, Trait.WRITES)
    def scatter(self) -> None:
        x = self.target()
        place = f"{x}[{self.advanced(x, 'apart({})')}]"
        self.state(f"{place} {self._operator()} apart({self._stored(self.sample(place).shape)})")

    @statement(2, Trait.WRITES)
    def scatter_at(self) -> None:
        x, ufunc = self.target(), self.random.choice(["add", "add", "maximum"])
        key = self.advanced(x)
        shape = self.sample(f"{x}[{key}]").shape
        values = f"np.broadcast_to({self.operand(shape)}, {shape})"  # or NumPy may read past their end
        self.state(f"np.{ufunc}.at({x}, np.s_[{key}], {values})")

    @statement(2, Trait.WRITES)
    def mask(self) -> None:
        x = self.target()
        mask = self.truth(x.shape[: self.random.choice([1, 9, 9])])
        self.state(f"{x}[{mask}] {self._operator()} {self._stored(())}")
