"""ONNX models as compiled functions.

`reading` and `importing` turn a file into a `Network`, and `folding` computes what follows from its weights alone. A
`Model` is `jit` around the interpreter of that network, whose `operators` are written in NumPy.
"""

import importlib.util

from nbgraph.errors import MissingExtraError

if importlib.util.find_spec("onnx") is None:
    raise MissingExtraError("ONNX models are read with the package onnx. Install it with: pip install 'nbgraph[onnx]'")

from nbgraph.onnx import backend
from nbgraph.onnx.model import Model, load
from nbgraph.onnx.ports import Port

__all__ = ["Model", "Port", "backend", "load"]
