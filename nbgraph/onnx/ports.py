"""What a model declares of its inputs and outputs, and whether a call keeps to that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import ArgumentError, DTypeError, ShapeError
from nbgraph.frontend.numpy_rules.operands import sample
from nbgraph.frontend.tracing.arguments import is_array
from nbgraph.memory.layout import native
from nbgraph.primitives.arrays import require_plain


class Port(NamedTuple):
    """An extent is a number, the name of a symbolic dimension, or `None` for any. Even the rank may be unknown."""

    name: str
    dtype: np.dtype
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if extent is None else str(extent) for extent in self.shape]
        return f"{self.name!r}: {self.dtype}[{', '.join(extents)}]"


def bound(ports: Sequence[Port], positional: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """The arguments of a call, in the order of the inputs."""
    expected = f"The model takes {', '.join(map(str, ports)) or 'no input'}."
    if len(positional) > 1 or not all(type(each) is dict for each in positional):
        raise ArgumentError(f"Give the inputs by keyword, or as one dict by name. {expected}")
    listed = positional[0] if positional else {}
    given, names = {**listed, **keywords}, {port.name for port in ports}
    faults = {
        "missing": [port.name for port in ports if port.name not in given],
        "unknown": [name for name in given if name not in names],
        "given twice": [name for name in listed if name in keywords],
    }
    if complaints := [f"{fault}: {', '.join(map(repr, which))}" for fault, which in faults.items() if which]:
        raise ArgumentError(f"Inputs are {'; '.join(complaints)}. {expected}")
    symbols: dict[str, tuple[int, str]] = {}
    for port in ports:
        _require_shape(port, _checked_shape(port, given[port.name]), symbols)
    return [given[port.name] for port in ports]


def _checked_shape(port: Port, thing: Any) -> tuple[int, ...]:
    """A Python number is weak here too: it takes the input's dtype, if that is of its kind or a wider one."""
    if type(number := sample(thing)) in (bool, int, float):
        if np.result_type(port.dtype, type(number)()) != port.dtype:
            raise DTypeError(f"The input {port} is given a Python {type(number).__name__}. Convert it.")
        return ()
    if not (is_array(thing) or isinstance(thing, np.ndarray | np.generic)):
        require_plain(thing, f"The input {port}")
        raise ArgumentError(
            f"The input {port} is given a {type(thing).__name__}. Convert it with np.asarray(x, '{port.dtype}')."
        )
    if native(thing.dtype) != port.dtype:
        raise DTypeError(f"The input {port} is given {thing.dtype}. Convert it with .astype('{port.dtype}').")
    return tuple(thing.shape)


def _require_shape(port: Port, shape: tuple[int, ...], symbols: dict[str, tuple[int, str]]) -> None:
    if port.shape is None:
        return
    complaint = f"The input {port} is given the shape {shape}"
    if len(shape) != len(port.shape):
        raise ShapeError(f"{complaint}, and must have {len(port.shape)} axes")
    for axis, (extent, declared) in enumerate(zip(shape, port.shape, strict=True)):
        if isinstance(declared, str):
            earlier, owner = symbols.setdefault(declared, (extent, port.name))
            if extent != earlier:
                raise ShapeError(f"{complaint}, so {declared} is {extent}. But in {owner!r} it is {earlier}.")
        elif declared not in (None, extent):
            raise ShapeError(f"{complaint}, and axis {axis} must have the extent {declared}")
