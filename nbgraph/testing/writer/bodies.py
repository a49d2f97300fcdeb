"""Random loops and branches, whose bodies have statements of their own."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from nbgraph.testing.writer.genre import Trait
from nbgraph.testing.writer.guards import MisfitError
from nbgraph.testing.writer.statements import statement
from nbgraph.testing.writer.views import Term
from nbgraph.testing.writer.writes import Writes

_MOST_TURNS, _DEEPEST = 5, 2


def _listed(terms: Sequence[object]) -> str:
    return ", ".join(map(str, terms))


class Bodies(Writes):
    @contextlib.contextmanager
    def _body(self, name: str, carried: Sequence[Term], given: Sequence[Term] = ()) -> Iterator[list[Term]]:
        """Defines a function with some statements, and gives the names of values like those that it takes."""
        if self.depth >= _DEEPEST:
            raise MisfitError
        pool, depth, self.pool = self.pool, self.depth, self.pool.copy()
        try:
            names = [self.declare("p", self.sample(x).copy()) for x in (*carried, *given)]
            self.write(f"def {name}({_listed(['carry'] * bool(carried) + [x.text for x in names[len(carried) :]])}):")
            self.depth += 1
            if carried:
                self.write(f"[{_listed(names[: len(carried)])}] = carry")
            self.statements(self.random.choice([0, 0, 1, 1, 2]))
            yield names
        finally:
            self.pool, self.depth = pool, depth

    def _fresh(self, x: Term) -> Term:
        return Term(self.infix(x.shape, self.value(x.shape, 0), "+", self.operand(x.shape, 1)), x.shape)

    def _carries(self) -> list[Term]:
        """Each is a view that a turn returns as it got it, or a value of its own."""
        first = self.target() if Trait.WRITES in self.traits else self.view(self.pick())
        views = [first, Term(self.like(first.shape), first.shape)][: self.random.randint(1, 2)]
        return [x if x is first and x.shape and self.chance(0.4) else Term(f"({x} + 1)", x.shape) for x in views]

    def _following(self, starts: Sequence[Term], names: Sequence[Term]) -> str:
        is_own = [start.text.endswith("+ 1)") for start in starts]
        news = [self._fresh(x) if own and self.chance(0.6) else x for x, own in zip(names, is_own, strict=True)]
        return _listed(news[:: -1 if all(is_own) and self.chance(0.4) else 1])

    def _receive(self, pattern: str, samples: Sequence[np.ndarray], call: str) -> None:
        """A result may be any array that went in, so only a copy is sure to be the program's to write to."""
        names = [self.declare("v", sample.copy()) for sample in samples]
        self.write(f"{pattern.format(*names)} = {call}")
        for name in names:
            self.write(f"{name} = {name}.copy()")

    @statement(2, Trait.BODIES)
    def scan(self) -> None:
        rows, starts, step = self.view(self.pick()), self._carries(), self.name("step")
        if not (rows.shape and rows.shape[0]):
            raise MisfitError
        with self._body(step, starts, [Term(f"{rows}[0]", rows.shape[1:])]) as (*names, _):
            y = self.pick() if self.chance(0.5) else self._fresh(self.pick())
            self.write(f"return [{self._following(starts, names)}], {y}")
        if y.size * _MOST_TURNS > self.most_elements:
            raise MisfitError
        stacked = np.stack([self.sample(y)] * min(rows.shape[0], _MOST_TURNS))
        call = f"ng.scan({step}, [{_listed(starts)}], {rows}[:{_MOST_TURNS}], reverse={self.chance(0.3)})"
        self._receive(f"[{_listed(['{}'] * len(starts))}], {{}}", [*map(self.sample, starts), stacked], call)

    @statement(1, Trait.BODIES | Trait.WHOLE)
    def while_loop(self) -> None:
        starts, turn, turns = self._carries(), self.name("turn"), self.extra("n", (), "int64", (-1, 4))
        zero = Term(f"np.{self.dtype}(0)", ())
        with self._body(turn, [*starts, zero]) as (*names, count):
            self.write(f"return [{self._following(starts, names)}, {count} + 1]")
        call = f"ng.while_loop(lambda carry: carry[-1] < {turns}, {turn}, [{_listed([*starts, zero])}])"
        self._receive(f"{_listed(['{}'] * len(starts))}, _", list(map(self.sample, starts)), call)

    @statement(1, Trait.BODIES)
    def cond(self) -> None:
        operand, branches, test = self.view(self.pick()), [self.name("branch") for _ in range(2)], self.truth(())
        operand = operand if operand.shape else Term(f"({operand} + 1)", ())
        for branch in branches:
            with self._body(branch, (), [operand]) as (name,):
                self.write(f"return {name if self.chance(0.3) else self._fresh(name)}")
        self._receive("{}", [self.sample(operand)], f"ng.cond({test}, {_listed(branches)}, {operand})")
