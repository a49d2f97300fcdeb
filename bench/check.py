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

PEER_SLACK = 100
"""A peer may be this many times further off than that: some sum in plain order, or use coarser functions."""

# Where `longdouble` is float64, NumPy's own error counts as zero and the spare epsilons are the whole allowance.
_WIDER = {np.dtype(np.float32): np.float64, np.dtype(np.float64): np.longdouble}


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


class Judge:
    """Works out `function(np, *arguments)` once, for any number of answers."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> None:
        self.expected = function(np, *arguments)
        self.precise = function(np, *(array.astype(_WIDER.get(array.dtype, array.dtype)) for array in arguments))

    def faults(self, answers: Any, slack: float = 1) -> list[str]:
        ours, numpys = as_tuple(answers), as_tuple(self.expected)
        if isinstance(answers, tuple) != isinstance(self.expected, tuple) or len(ours) != len(numpys):
            return [f"{_describe(answers)} came back, where NumPy gives {_describe(self.expected)}"]
        faults = (_fault(*results, slack) for results in zip(ours, numpys, as_tuple(self.precise), strict=True))
        return [f"result {index}: {fault}" for index, fault in enumerate(faults) if fault]


def wrong_answers(function: Callable[..., Any], arguments: Sequence[np.ndarray], answers: Any) -> list[str]:
    """What is wrong with `answers` as the result of `function(np, *arguments)`: nothing, if the list is empty."""
    return Judge(function, arguments).faults(answers)


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return f"a {type(value).__name__}"


def _fault(answer: Any, expected: Any, precise: Any, slack: float) -> str | None:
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
    allowed = slack * (ERROR_MULTIPLE * numpys_error + SPARE_EPSILONS * np.finfo(expected.dtype).eps * scale)
    if error <= allowed:
        return None
    return f"off by {error:.3g}, where NumPy is off by {numpys_error:.3g} and {allowed:.3g} is allowed"
