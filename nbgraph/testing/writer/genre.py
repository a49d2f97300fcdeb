"""What a random program may be made of."""

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
DTYPES = ("bool", *INTEGERS, *FLOATS)

SMALL = (1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7)
MEDIUM = (2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 36)
"""Around the vectors' widths and the lengths that are written out."""
LARGE = (3, 5, 9, 17, 33, 64, 70, 130, 257, 300, 600, 2049, 9000)
"""Past the tiles, the chunks of a long reduction, and the work that is worth a second thread."""

MOST_ELEMENTS = 200_000


class Trait(enum.Flag):
    NONE = 0
    WRITES = enum.auto()
    BODIES = enum.auto()  # loops and branches
    WHOLE = enum.auto()  # whole numbers, and what has no gradient. Without it, the data are fractions
    ROUNDING = enum.auto()  # arithmetic whose rounding `fastmath` may change
    CALLBACKS = enum.auto()  # Python as a step, which cannot be saved
    DYNAMIC = enum.auto()  # streams, dynamic storage and lengths that follow from data, which cannot be frozen
    GRAPH = enum.auto()  # operators that take only vars


@dataclass(frozen=True)
class Genre:
    traits: Trait = Trait.WRITES | Trait.BODIES | Trait.WHOLE | Trait.ROUNDING
    dtypes: Sequence[str] = (*FLOATS * 4, "float64", "int64", "int64", "int32", *INTEGERS)
    extents: Sequence[int] = SMALL
    statements: int = 6  # at most, outside bodies
    calls: int = 1
    most_elements: int = MOST_ELEMENTS


Method = TypeVar("Method", bound=Callable[..., Any])


class Choices:
    """The methods that can write one part of speech."""

    def __init__(self) -> None:
        self._rows: list[tuple[Callable[..., Any], int, Trait]] = []
        self.allowed_by = functools.cache(self._allowed_by)

    def __call__(self, weight: int, needs: Trait = Trait.NONE) -> Callable[[Method], Method]:
        def add(method: Method) -> Method:
            self._rows.append((method, weight, needs))
            return method

        return add

    def _allowed_by(self, traits: Trait) -> list[Callable[..., Any]]:
        return [method for method, weight, needs in self._rows if needs in traits for _ in range(weight)]
