"""Compares a compiled function with a plain one as a caller would notice: results, arguments and shared memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError
from nbgraph.frontend.jit import JitFunction, jit
from nbgraph.frontend.reach import reach
from nbgraph.frontend.tracing.trees import flatten, rebuild
from nbgraph.runtime.executable import Executable
from nbgraph.testing.copies import Copies, stretches
from nbgraph.testing.hazards import require

_ULPS = 64


def assert_matches_numpy(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> None:
    """Raises an `AssertionError` unless the compiled function does with these arguments what the plain one does.

    `function` is compiled with the `options` of `jit`, unless it is compiled already. `reference` is the plain one, if
    that is another. Each side gets copies of the arrays, with their strides and overlaps, so yours stay as they are.

    Floats may differ by `atol + rtol * abs(expected)`. `rtol` is by default 64 times the dtype's epsilon, and `atol` is
    `rtol` times the median magnitude of the expected array. With `rtol=0` they must be equal.
    """
    is_compiled = isinstance(function, JitFunction | Executable)
    if is_compiled and options:
        raise ArgumentError(f"assert_matches_numpy: a compiled function takes no {', '.join(options)}")
    if reference is None:
        if is_compiled and type(function) is not JitFunction:
            raise ArgumentError(f"assert_matches_numpy: give reference=, the NumPy function for {function!r}")
        reference = function._function if isinstance(function, JitFunction) else function
    held = _held_by_both(function._function if isinstance(function, JitFunction) else function, reference, arguments)
    before, expected = [x.copy() for x in held], list[np.ndarray]()

    def restore() -> None:
        for x, contents in zip(held, before, strict=True):
            if x.tobytes() != contents.tobytes():
                x[...] = contents

    def plain(*given: Any) -> Any:
        results = reference(*given)
        expected.extend(x.copy() for x in held)
        restore()
        return results

    try:
        compare_calls(function if is_compiled else jit(function, **options), plain, arguments, rtol, atol)
        for x, want in zip(held, expected, strict=True):
            if x.tobytes() != want.tobytes():
                compare_values(x, want, "an array that both functions reach", rtol, atol)
    finally:
        restore()


def _held_by_both(function: object, reference: object, arguments: Sequence[Any]) -> list[np.ndarray]:
    """The arrays that cannot be swapped for copies, such as globals and attributes. The sides take turns on those."""
    flatten(tuple(arguments), leaves := list[Any]())
    ours, theirs = (reach([each, *(x for x in leaves if not _is_copied(x))]).arrays for each in (function, reference))
    shared = set(map(id, theirs))
    return [x for x in ours if id(x) in shared and x.flags.writeable]


def compare_calls(
    compiled: Callable[..., Any],
    plain: Callable[..., Any],
    arguments: Sequence[Any],
    rtol: float | None,
    atol: float | None,
) -> list[tuple[Any, Any]]:
    """Gives each result of the compiled function together with the plain one's."""
    given: list[Any] = []
    tree, found = flatten(tuple(arguments), given), stretches([x if _is_copied(x) else None for x in given])
    ours, theirs, got, want = Copies(given, found), Copies(given, found), list[Any](), list[Any]()
    with np.errstate(all="ignore"):
        expected = flatten(plain(*rebuild(tree, iter(theirs.things))), want)
    require(flatten(compiled(*rebuild(tree, iter(ours.things))), got) == expected, "the results nest differently")

    for at, (a, b) in enumerate(zip(got, want, strict=True)):
        require(type(a) is type(b), f"result {at} is a {type(a).__name__}, not a {type(b).__name__}")
        compare_values(a, b, f"result {at}", rtol, atol)
    require(_sharing(got, ours.things) == _sharing(want, theirs.things), "the results share memory differently")
    if not _have_same_bytes(ours, theirs):
        written = [(at, x) for at, x in enumerate(ours.things) if x is not given[at] and x.flags.writeable]
        for at, x in written:
            compare_values(x, theirs.things[at], f"argument {at} after the call", rtol, atol)
        for at, x in written:
            x[...] = theirs.things[at]
        require(_have_same_bytes(ours, theirs), "memory around the arguments, or a read-only one, has changed")
    return list(zip(got, want, strict=True))


def compare_values(got: Any, want: Any, label: str, rtol: float | None = 0, atol: float | None = None) -> None:
    """Any NaN equals any other, and the two zeros are equal. Byte order does not matter."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype.name, got.shape) != (want.dtype.name, want.shape):
        raise AssertionError(f"{label} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
    if (is_right := got == want).all():
        return
    if want.dtype.kind == "f":
        sizes = np.abs(want[np.isfinite(want)])
        rtol = _ULPS * float(np.finfo(want.dtype).eps) if rtol is None else rtol
        atol = rtol * float(np.median(sizes) if sizes.size else 0) if atol is None else atol
        with np.errstate(all="ignore"):
            is_right = np.isclose(got, want, rtol, atol, equal_nan=True)
    if len(wrong := np.argwhere(~is_right)):
        at, share = tuple(wrong[0].tolist()), f"{len(wrong)} of {want.size} elements"
        raise AssertionError(f"{label} differs in {share}, first at {at}: {got[at]}, not {want[at]}")


def _is_copied(thing: Any) -> bool:
    """Any other kind of array is passed as it is, for the compiled function to refuse."""
    return type(thing) in (np.ndarray, np.memmap) and thing.dtype.kind in "biuf"


def _have_same_bytes(ours: Copies, theirs: Copies) -> bool:
    return all(a.tobytes() == b.tobytes() for a, b in zip(ours.blocks, theirs.blocks, strict=True))


def _sharing(results: Sequence[Any], arguments: Sequence[Any]) -> list[bool]:
    arrays = [x for x in (*results, *arguments) if isinstance(x, np.ndarray)]
    count = sum(isinstance(x, np.ndarray) for x in results)
    return [np.shares_memory(a, b) for at, a in enumerate(arrays[:count]) for b in arrays[at + 1 :]]
