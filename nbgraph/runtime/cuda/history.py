"""Where a program last ran. Calls from the native entry and calls that go round it are counted alike."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

call_numbers = itertools.count()


class Call(NamedTuple):
    number: int = -1  # among the calls of any function
    bases: Sequence[int] | None = None
    arenas: Mapping[int | None, int] = {}
