"""Random NumPy programs, as Python source.

One writer is built up over five modules: `views`, `expressions`, `statements`, `writes` and `bodies`.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from nbgraph.testing.writer.arguments import carvings
from nbgraph.testing.writer.bodies import Bodies
from nbgraph.testing.writer.genre import Genre, Trait
from nbgraph.testing.writer.guards import MisfitError, namespace

__all__ = ["Genre", "MisfitError", "Program", "Trait", "random_program"]


@dataclass(frozen=True, repr=False)
class Program:
    """A NumPy function, and arguments on which it has exactly one right answer."""

    source: str
    """The text of `def program(...)`."""
    calls: tuple[str, ...]
    """For each call, the text of `def arguments()`."""

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        return _defined(self.source, "program")

    def arguments(self, call: int = 0) -> list[Any]:
        """Fresh ones. They may overlap each other, and the function may write to them."""
        return list(self._makers[call]())

    @functools.cached_property
    def _makers(self) -> list[Callable[..., Any]]:
        return [_defined(text, "arguments") for text in self.calls]

    def _run(self) -> None:
        """With NumPy alone."""
        with np.errstate(all="ignore"):
            for make in self._makers:
                self.function(*make())

    def __repr__(self) -> str:
        return "\n\n\n".join([*self.calls, self.source])


def _defined(source: str, name: str) -> Callable[..., Any]:
    exec(compile(source, "<program>", "exec"), names := namespace())
    function: Callable[..., Any] = names[name]
    return function


def _definition(header: str, lines: Sequence[str]) -> str:
    return "\n    ".join([f"def {header}:", *lines])


def _draft(random: Random, genre: Genre) -> Program:
    writer = Bodies(random, genre)
    first = writer.shape()
    shapes = {writer.name("a"): random.choice([first, writer.shape()]) for _ in range(random.randint(1, 4))}
    carved = list(itertools.islice(carvings(random, writer.dtype, shapes, is_whole=writer.is_whole), genre.calls))
    exec("\n".join(carved[0]), writer.samples)
    writer.pool += [writer.term(name) for name in shapes]

    writer.statements(random.randint((genre.statements + 1) // 2, genre.statements))
    results = [random.choice([x, x, writer.view(x)]) for x in writer.pool if x is writer.pool[-1] or writer.chance(0.5)]
    lines = [*writer.lines, f"return [{', '.join([*map(str, results), *writer.observed])}]"]

    used = set(re.findall(r"\w+", " ".join(lines)))
    extras = {name: texts for name, texts in writer.extras.items() if name in used}
    parameters = ", ".join([*shapes, *extras])
    calls = []
    for at, carving in enumerate(carved):
        further = [f"{name} = {draw() if at else text}" for name, (text, draw) in extras.items()]
        calls.append(_definition("arguments()", [*carving, *further, f"return [{parameters}]"]))
    return Program(_definition(f"program({parameters})", lines), tuple(calls))


def random_program(random: Random, genre: Genre) -> Program:
    while True:
        with np.errstate(all="ignore"), contextlib.suppress(MisfitError):
            (program := _draft(random, genre))._run()
            return program
