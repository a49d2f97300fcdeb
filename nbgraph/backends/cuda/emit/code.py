"""Python source under construction."""

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Iterable, Iterator

_INDENT = "    "


class Code:
    """An expression is computed once, as far as its name reaches.

    That is all it takes to keep a row in registers: a later phase that asks for the same elements, or for the same
    function of them, gets the names from the earlier one.
    """

    def __init__(self) -> None:
        self._heading: list[str] = []
        self._lines: list[str] = []
        self._known: ChainMap[str, str] = ChainMap()
        self._serials = itertools.count()

    def line(self, statement: str) -> None:
        self._lines.append(_INDENT * len(self._known.maps) + statement)

    def name(self) -> str:
        return f"v{next(self._serials)}"

    def fresh(self, expression: str) -> str:
        """For a variable that will change, or an expression whose value may have."""
        name = self.name()
        self.line(f"{name} = {expression}")
        return name

    def let(self, expression: str) -> str:
        if expression.isidentifier():
            return expression
        if expression not in self._known:
            self._known[expression] = self.fresh(expression)
        return self._known[expression]

    def shared(self, shape: int | tuple[int, ...], scalar_type: str) -> str:
        name = self.name()
        self._heading.append(f"{_INDENT}{name} = cuda.shared.array({shape}, {scalar_type})")
        return name

    def barrier(self) -> None:
        self.line("cuda.syncthreads()")

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def when(self, *conditions: str | None) -> contextlib.AbstractContextManager[None]:
        """`None` always holds."""
        test = " & ".join(filter(None, conditions))
        return self.block(f"if {test}") if test else contextlib.nullcontext()

    @contextlib.contextmanager
    def loop(self, start: str | int, stop: str | int, step: int) -> Iterator[str]:
        """A `while`, because Numba's `range` divides to count its trips."""
        index = self.fresh(str(start))
        with self.block(f"while {index} < {stop}"):
            yield index
            self.line(f"{index} += {step}")

    def function(self, name: str, parameters: Iterable[str]) -> str:
        return "\n".join([f"def {name}({', '.join(parameters)}):", *self._heading, *self._lines, ""])
