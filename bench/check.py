"""Whether a compiled function gives NumPy's answers.

Two correct programs round differently, so floats are not compared with NumPy's. Both are compared with the same
function run in higher precision, and the compiled one may be only a little further from it than NumPy is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

ERROR_MULTIPLE = 4
"""How many times NumPy's own largest error is allowed."""

SPARE_EPSILONS = 8
"""Allowed on top, at the scale of the largest element, since NumPy's error may happen to be zero."""

# Where `longdouble` is float64, NumPy's own error counts as zero and the spare epsilons are the whole allowance.
_WIDER = {np.dtype(np.float32): np.float64, np.dtype(np.float64): np.longdouble}


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def wrong_answers(function: Callable[..., Any], arguments: Sequence[np.ndarray], answers: Any) -> list[str]:
    """What is wrong with `answers` as the result of `function(np, *arguments)`: nothing, if the list is empty."""
    expected = function(np, *arguments)
    if isinstance(answers, tuple) != isinstance(expected, tuple) or len(as_tuple(answers)) != len(as_tuple(expected)):
        return [f"{_describe(answers)} came back, where NumPy gives {_describe(expected)}"]
    precise = function(np, *(array.astype(_WIDER.get(array.dtype, array.dtype)) for array in arguments))
    faults = map(_fault, as_tuple(answers), as_tuple(expected), as_tuple(precise))
    return [f"result {index}: {fault}" for index, fault in enumerate(faults) if fault]


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return f"a {type(value).__name__}"


def _fault(answer: Any, expected: Any, precise: Any) -> str | None:
    if _describe(answer) != _describe(expected):
        return f"{_describe(answer)}, where NumPy gives {_describe(expected)}"
    answer, expected, precise = np.atleast_1d(answer, expected, precise)
    if expected.dtype.kind != "f":
        differing = np.count_nonzero(answer != expected)
        return f"{differing} of {expected.size} elements differ from NumPy's" if differing else None

    finite = np.isfinite(expected)
    if not (np.isfinite(answer[finite]).all() and np.array_equal(answer[~finite], expected[~finite], equal_nan=True)):
        return "its NaNs and infinities are not NumPy's"
    answer, expected, precise = answer[finite], expected[finite], precise[finite]
    error, numpys_error, scale = (
        np.abs(values).max(initial=0) for values in (answer - precise, expected - precise, precise)
    )
    allowed = ERROR_MULTIPLE * numpys_error + SPARE_EPSILONS * np.finfo(expected.dtype).eps * scale
    if error <= allowed:
        return None
    return f"off by {error:.3g}, where NumPy is off by {numpys_error:.3g} and {allowed:.3g} is allowed"
