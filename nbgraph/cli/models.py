"""A saved function or an ONNX model, as one thing that takes and gives arrays by name."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nbgraph as ng
from nbgraph.cli.arrays import ZIP_MAGIC
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.executable import Executable, distinct

Arrays = dict[str, np.ndarray]


class Declared(NamedTuple):
    """An extent is a number, the name of a dimension, or `None` for any. Even the rank may be unknown."""

    dtype: np.dtype
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if extent is None else str(extent) for extent in self.shape]
        return f"{self.dtype}[{', '.join(extents)}]"


class Model(NamedTuple):
    function: Callable[..., Any]  # takes the inputs by keyword
    inputs: dict[str, Declared]
    outputs: dict[str, Declared]  # a saved function declares none

    def run(self, arrays: Arrays) -> Arrays:
        """A result that is not in a dict or a named tuple is called by its position."""
        result = self.function(**arrays)
        leaves = [(name, x) for name, x in _leaves(result if _parts(result) is not None else [result]) if x is not None]
        values = (np.asarray(on_host(x) if isinstance(x, ng.DeviceArray) else x) for _, x in leaves)
        return dict(zip(distinct(name for name, _ in leaves), values, strict=True))

    def executable(self, arrays: Arrays) -> Executable:
        """The one that has just run on these."""
        return self.function if isinstance(self.function, Executable) else self.function.compile(**arrays)  # type: ignore[attr-defined]


def load(path: Path, device: str | None) -> Model:
    """By what the file holds, whatever it is called."""
    with path.open("rb") as file:
        is_saved = file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    if is_saved:
        function = ng.load(path, device=device)
        return Model(function, {name: Declared(x.dtype, x.shape) for name, x in function.inputs.items()}, {})
    model = ng.onnx.load(path, device=device)
    inputs, outputs = ({x.name: Declared(x.dtype, x.shape) for x in ports} for ports in (model.inputs, model.outputs))
    return Model(model, inputs, outputs)


def _parts(result: Any) -> Mapping[Any, Any] | None:
    if isinstance(result, tuple | list):
        return result._asdict() if hasattr(result, "_asdict") else dict(enumerate(result))
    return result if isinstance(result, dict) else None


def _leaves(result: Any, prefix: str | None = None) -> Iterator[tuple[str, Any]]:
    for key, part in (_parts(result) or {}).items():
        name = f"{prefix}.{key}" if prefix is not None else f"output{key}" if isinstance(key, int) else str(key)
        yield from [(name, part)] if _parts(part) is None else _leaves(part, name)
