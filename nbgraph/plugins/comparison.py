"""`compare_dumps`: where two runs first went apart."""

import os
from dataclasses import dataclass

import numpy as np

from nbgraph.errors import OptionError
from nbgraph.plugins.formats import DumpedVar, DumpError
from nbgraph.plugins.notation import first_index
from nbgraph.plugins.reading import readers


@dataclass(frozen=True)
class Difference:
    """A var that differs between two dumps. `index` is that of its first element to do so, if elements are why."""

    id: int | None
    name: str
    reason: str
    index: tuple[int, ...] | None = None

    def __str__(self) -> str:
        return f"var{'' if self.id is None else self.id} {self.name!r} differs: {self.reason}"


def compare_dumps(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    *,
    rtol: float = 0.0,
    atol: float = 0.0,
    ignore_missing: bool = False,
) -> Difference | None:
    """The first var that differs, in the order of `a`, or `None`. It takes two folders, or two files.

    Vars are paired by id. NaN equals NaN, and the tolerances are those of `np.isclose`. If all pairs agree, a var that
    only one dump has is the difference, unless `ignore_missing`, which suits dumps of two `opt_level`s.
    """
    if not all(isinstance(tolerance, int | float | np.number) and tolerance >= 0 for tolerance in (rtol, atol)):
        raise OptionError(f"compare_dumps: rtol and atol must be numbers of 0 or more, not {rtol!r} and {atol!r}")
    first, second = readers(a), readers(b)
    if first.keys().isdisjoint(second):
        raise DumpError(f"{a} and {b} have no var in common. Compare two dumps of one graph, or two files.")
    for number in first:
        if number in second and (difference := _difference(first[number](), second[number](), rtol, atol)):
            return difference
    for path, one, other in () if ignore_missing else ((a, first, second), (b, second, first)):
        for number in one:
            if number not in other:
                return Difference(number, one[number]().name, f"it is only in {path}")
    return None


def _difference(var: DumpedVar, other: DumpedVar, rtol: float, atol: float) -> Difference | None:
    x, y = var.value, other.value
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        return Difference(var.id, var.name, f"{x.dtype} {x.shape} against {y.dtype} {y.shape}")
    with np.errstate(all="ignore"):  # `isclose` goes through floats, in which large integers that differ are equal
        agrees = np.isclose(x, y, rtol, atol, equal_nan=True) if rtol or atol or x.dtype.kind == "f" else x == y
    if agrees.all():
        return None
    index, count = first_index(~agrees), np.count_nonzero(~agrees)
    reason = f"{x[index]!s} against {y[index]!s} at index {index}, in {count:,} of {x.size:,} elements"
    return Difference(var.id, var.name, reason, index)
