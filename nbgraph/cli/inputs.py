"""From the words of a command to an array for each of a model's inputs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from nbgraph.cli import arrays
from nbgraph.cli.models import Arrays, Declared
from nbgraph.errors import ArgumentError, OutOfMemoryError, ShapeError

Inputs = Mapping[str, Declared]
Shapes = Sequence[tuple[str, tuple[int, ...]]]


class UnknownShapeError(ShapeError):
    """An input has neither a file nor a whole shape."""


def from_files(inputs: Inputs, files: Sequence[str]) -> Arrays:
    """A `.npy` file is for the input that is named with it, or that it is named after, or else for the next one."""
    members = {arrays.member_name(name): name for name in inputs}
    named, unnamed = list[tuple[str, np.ndarray]](), list[tuple[str, np.ndarray]]()
    for word in files:
        name, path = _split(inputs, word)
        if isinstance(found := arrays.read(path), dict):
            if name is not None and len(found) != 1:
                raise ArgumentError(f"{word!r} names one input, but the file holds {list(found)}. Give it alone.")
            named += ((members.get(key, key) if name is None else name, array) for key, array in found.items())
        elif name is not None or path.stem in inputs:
            named.append((path.stem if name is None else name, found))
        else:
            unnamed.append((word, found))

    given = dict(named)
    _refuse(inputs, "There is no input", given.keys() - inputs.keys())
    _refuse(inputs, "Two arrays are given for", {name for name, array in named if given[name] is not array})
    free = [name for name in inputs if name not in given]
    _refuse(inputs, "No input is left for", [word for word, _ in unnamed[len(free) :]])
    return given | {name: array for name, (_, array) in zip(free, unnamed, strict=False)}


def _split(inputs: Inputs, word: str) -> tuple[str | None, Path]:
    """Names and paths may both hold an equals sign."""
    if names := [name for name in inputs if word.startswith(f"{name}=")]:
        return (name := max(names, key=len)), Path(word[len(name) + 1 :])
    name, sign, rest = word.partition("=")
    return (name, Path(rest)) if sign and not Path(word).exists() and Path(rest).exists() else (None, Path(word))


def require_all(inputs: Inputs, given: Arrays) -> None:
    _refuse(inputs, "No array is given for", inputs.keys() - given.keys())


def _refuse(inputs: Inputs, complaint: str, culprits: Iterable[str]) -> None:
    if culprits := sorted(culprits):
        expected = ", ".join(f"{name!r}: {declared}" for name, declared in inputs.items()) or "no input"
        raise ArgumentError(f"{complaint} {', '.join(map(repr, culprits))}. The model takes {expected}.")


def completed(inputs: Inputs, given: Arrays, shapes: Shapes) -> Arrays:
    """With made-up arrays for the other inputs: floats from 0 to 1, and zeros, which any axis takes as an index."""
    whole = {name: shape for name, shape in shapes if name in inputs}
    symbols = {extent for x in inputs.values() for extent in x.shape or () if isinstance(extent, str)}
    _refuse(inputs, "There is no input and no dimension", {name for name, _ in shapes} - whole.keys() - symbols)
    _refuse(inputs, "Both a file and a shape are given for", whole.keys() & given.keys())
    _refuse(inputs, "One number must be given for", [x for x, shape in shapes if x not in whole and len(shape) != 1])
    pairs = [(name, shape[0]) for name, shape in shapes if name not in whole]
    for name, shape in (*whole.items(), *((name, array.shape) for name, array in given.items())):
        pairs += ((x, size) for x, size in zip(inputs[name].shape or (), shape, strict=False) if isinstance(x, str))
    extents = dict(pairs)
    _refuse(inputs, "Different extents are given for", {name for name, extent in pairs if extents[name] != extent})

    random = np.random.default_rng(0)
    others = {
        name: whole[name] if name in whole else _shape(name, x, extents)
        for name, x in inputs.items()
        if name not in given
    }
    return given | {name: _made_up(name, shape, inputs[name].dtype, random) for name, shape in others.items()}


def _shape(name: str, declared: Declared, extents: Mapping[str, int]) -> tuple[int, ...]:
    shape = [extents.get(extent, extent) if isinstance(extent, str) else extent for extent in declared.shape or ()]
    numbers = tuple(extent for extent in shape if isinstance(extent, int))
    if declared.shape is not None and len(numbers) == len(shape):
        return numbers
    flags = [f"{extent}=1" for extent in dict.fromkeys(shape) if isinstance(extent, str)]
    if declared.shape is None or None in shape:
        flags = [f"{name}={'x'.join(str(extent) if isinstance(extent, int) else '1' for extent in shape or [1])}"]
    example = " ".join(f"--shape {flag}" for flag in flags)
    raise UnknownShapeError(f"The shape of {name!r}: {declared} is open. Give a file, or its extents as in: {example}")


def _made_up(name: str, shape: tuple[int, ...], dtype: np.dtype, random: np.random.Generator) -> np.ndarray:
    try:
        return random.random(shape, dtype) if dtype.kind == "f" else np.zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OutOfMemoryError(f"There is no room for {name!r} with the shape {shape}: {error}") from None
