"""One trial of a campaign: a random program, and a random way to compile it."""

import contextlib
import dataclasses
import re
import warnings
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from nbgraph.errors import Error
from nbgraph.testing import conditions
from nbgraph.testing.doors import SOURCES, Arguments, Door, Function
from nbgraph.testing.interpreter import interpreting_nests
from nbgraph.testing.writer import Genre, MisfitError, Program, Trait, random_program
from nbgraph.testing.writer.genre import LARGE, MEDIUM, SMALL
from nbgraph.testing.writer.guards import HELPERS

_STATEMENTS = 3
_MOST_INTERPRETED_ELEMENTS = 4000

_REFUSALS = (
    "depends on the data, but this one follows from a host_call",
    "now a view and now a copy",
    "a body runs on one stream",
    "cannot freeze this function: a shape follows from the contents",  # in a graph, a var as a basic index
    "cannot freeze this function: the shape that index gives",
    "For table[index] with a plain table",  # as an element of an array that nothing traced has been written to is
    "A plain NumPy scalar takes no traced index",  # likewise
)
"""Limits that the manual states, and that the writer of programs does not avoid."""


@dataclass(frozen=True)
class Trial:
    is_interpreted: bool = False
    door: str = "jit"
    is_saved: bool = False
    sources: tuple[str, ...] = ("input",)
    as_if_large: bool = False
    is_loose: bool = False
    opt_level: int = 2
    threads: int = 1
    fastmath: bool = False
    record_level: int = 1
    check_first_run: bool = False

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that are not the default."""
        pairs = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in pairs if value != field.default}

    def __repr__(self) -> str:
        return f"Trial({', '.join(f'{name}={value!r}' for name, value in self.changes.items())})"

    def check(self, program: Function, *calls: Arguments) -> None:
        """Raises an `AssertionError` unless the compiled program does what NumPy does, without a warning."""
        names = ("opt_level", "threads", "fastmath", "record_level", "check_first_run")
        door = Door({name: getattr(self, name) for name in names}, self.is_saved, self.sources)
        with contextlib.ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))
            stack.enter_context(warnings.catch_warnings(action="error", category=RuntimeWarning))
            stack.enter_context(interpreting_nests() if self.is_interpreted else conditions.guarded_arenas())
            if self.threads > 1:
                stack.enter_context(conditions.enough_cores())
            if self.as_if_large:
                stack.enter_context(conditions.as_if_large())
            if self.is_loose:
                stack.enter_context(conditions.all_loose())
            getattr(door, self.door)(program, calls)

    def run(self, program: Program) -> bool:
        """Whether the program could be judged at all. A failure is an exception."""
        try:
            self.check(program.function, *program._makers)
        except MisfitError:
            return False
        except (Error, IndexError) as error:
            text = " ".join([str(error), *getattr(error, "__notes__", ())])
            if any(refusal in text for refusal in _REFUSALS):
                return False
            raise
        return True

    def script(self, program: Program) -> str:
        """A file that does `check`."""
        calls = [text.replace("arguments", f"arguments{at or ''}", 1) for at, text in enumerate(program.calls)]
        helpers = sorted(HELPERS.keys() & re.findall(r"\w+", program.source))
        imports = ["import numpy as np", "", *["import nbgraph as ng"] * ("ng." in program.source)]
        imports += [f"from nbgraph.testing.writer.guards import {', '.join(helpers)}"] * bool(helpers)
        imports += ["from nbgraph.testing.trials import Trial"]
        last = f"{self!r}.check(program, {', '.join(f'arguments{at or str()}' for at in range(len(calls)))})\n"
        return "\n\n\n".join(["\n".join(imports), *calls, program.source, last])


def random_trial(random: Random, *, is_interpreted: bool) -> tuple[Trial, Program]:
    def chance(probability: float) -> bool:
        return random.random() < probability

    door = random.choices(["jit", "graph", "jit_gradient", "graph_gradient"], [76, 16, 6, 2])[0]
    is_saved, fastmath = chance(0.03), not is_interpreted and chance(0.1)
    record_level = 1 if is_interpreted else random.choice([0, 1, 1, 1, 1, 2])
    is_whole = not door.endswith("gradient")

    traits = Trait.GRAPH if door.startswith("graph") else Trait.WRITES if chance(0.7) else Trait.NONE
    for trait, is_wanted in {
        Trait.BODIES: chance(0.5),
        Trait.WHOLE: is_whole,
        Trait.ROUNDING: not (fastmath and is_whole),
        Trait.CALLBACKS: not is_saved,
        Trait.DYNAMIC: record_level < 2,
    }.items():
        traits |= trait if is_wanted else Trait.NONE
    genre = Genre(
        traits,
        Genre.dtypes if is_whole else ["float64"],
        random.choices([SMALL, MEDIUM], [49, 1])[0] if is_interpreted else random.choice([SMALL, MEDIUM, LARGE, LARGE]),
        _STATEMENTS if is_whole else _STATEMENTS - 1,
        calls=1 + (door == "jit" and record_level < 2 and chance(0.03 if is_interpreted else 0.2)),
        most_elements=_MOST_INTERPRETED_ELEMENTS if is_interpreted else Genre.most_elements,
    )
    sources = [source for source, needs in SOURCES.items() if needs in traits]
    trial = Trial(
        is_interpreted,
        door,
        is_saved,
        tuple(random.choices(sources, k=3)) if door.startswith("graph") else Trial.sources,
        as_if_large=chance(0.3),
        is_loose=not is_interpreted and chance(0.1),
        opt_level=random.choice([0, 1, *[2] * 14]),
        threads=1 if is_interpreted else random.choice([1, 2, 3, 5]),
        fastmath=fastmath,
        record_level=record_level,
        check_first_run=not is_interpreted and record_level < 2 and chance(0.05),
    )
    return trial, random_program(random, genre)
