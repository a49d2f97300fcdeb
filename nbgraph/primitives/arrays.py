"""The objects that hold elements as an ndarray does, but give operators another meaning."""

import numpy as np

from nbgraph.errors import SourceLine, UnsupportedError

_PLAIN_TYPES = (np.ndarray, np.memmap)


def require_plain(thing: object, user: str, line: SourceLine | None = None) -> None:
    """Refuses masked arrays, matrices, labelled and sparse arrays and their like, by name."""
    require_plain_type(thing.__class__, user, line)  # which is ndarray for the stand-ins of a trace


def require_plain_type(kind: type, user: str, line: SourceLine | None = None) -> None:
    if kind not in _PLAIN_TYPES and (way_out := _way_out(kind)):
        raise UnsupportedError(
            f"{user}: a {kind.__name__} gives operators another meaning than an ndarray does. {way_out}", line
        )


def _way_out(kind: type) -> str | None:
    if not issubclass(kind, np.ndarray):
        methods = () if hasattr(kind, "__cuda_array_interface__") else ("to_numpy", "toarray")
        return next((f"Convert it with .{name}()." for name in methods if hasattr(kind, name)), None)
    if issubclass(kind, np.ma.MaskedArray):
        return "Use its .filled(value), or np.asarray and np.ma.getmaskarray of it as two arrays."
    if issubclass(kind, np.matrix):
        return "Convert it with np.asarray, and write @ for its *."
    return "Convert it with np.asarray, if that loses nothing."
