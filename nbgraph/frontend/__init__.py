"""What users call: graphs built by hand, and NumPy functions traced into graphs."""

import importlib
from typing import TYPE_CHECKING, Any

from nbgraph.shields import shielded

if TYPE_CHECKING:
    from nbgraph.frontend import copies as copies
    from nbgraph.frontend import differentiation as differentiation
else:

    def __getattr__(name: str) -> Any:
        """Most traces need none of the rules for gradients, a twentieth of the time to start, nor of pickling."""
        if name not in ("copies", "differentiation"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with shielded():
            return importlib.import_module(f"{__name__}.{name}")
