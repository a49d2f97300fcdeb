"""Checks a gradient against NumPy's own finite differences, along one random direction."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nbgraph.testing.hazards import require
from nbgraph.testing.writer import MisfitError

_STEPS = 2.0**-17, 2.0**-21
_TOLERANCE = 1e-5


def compare_gradient(
    loss: Callable[..., Any], arguments: Callable[[], list[Any]], value: Any, gradients: Mapping[int, Any]
) -> None:
    """`gradients` has them by the positions of the arguments, which must not overlap.

    A loss so rough that two sizes of step disagree about its slope says nothing, and is a misfit.
    """
    given, generator = arguments(), np.random.default_rng(0)
    directions = {at: generator.uniform(-1, 1, given[at].shape) for at in gradients}
    for at, gradient in gradients.items():
        require((gradient.shape, gradient.dtype) == (given[at].shape, np.float64), "a gradient has another type")

    def moved(distance: float) -> float:
        changed = arguments()
        for at, direction in directions.items():
            changed[at] += distance * direction
        return float(loss(*changed))

    coarse, fine = ((moved(step) - moved(-step)) / (2 * step) for step in _STEPS)
    expected = float(loss(*given))
    rounding = 64 * np.finfo(float).eps * abs(expected) / _STEPS[0]
    if not abs(coarse - fine) <= 0.1 * _TOLERANCE * abs(coarse) + rounding:
        raise MisfitError
    require(abs(value - expected) <= 1e-9 * (abs(expected) + 1), f"the value is {value}, not {expected}")
    slope = sum(float((gradients[at] * direction).sum()) for at, direction in directions.items())
    is_near = abs(slope - coarse) <= _TOLERANCE * abs(coarse) + 10 * rounding + 1e-9
    require(is_near, f"the gradient gives a slope of {slope}, where finite differences give {coarse}")
