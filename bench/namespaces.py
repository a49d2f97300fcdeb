"""As much of NumPy's namespace as the workloads use, for the peers that spell it differently."""

import types
from typing import Any

_SPELLED_ALIKE = (
    "abs any arcsin arctan2 argmax argmin clip cos cumsum exp log log1p mean reshape sin sqrt stack sum tanh where"
)


def namespace(name: str, **members: Any) -> Any:
    """A module, because torch.compile takes a module's members for constants."""
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def torch_namespace() -> Any:
    import torch

    return namespace(
        "torch_as_numpy",
        **{name: getattr(torch, name) for name in (*_SPELLED_ALIKE.split(), "int32", "uint8")},
        astype=lambda x, dtype: x.to(dtype),
        equal=torch.eq,
        max=torch.amax,
        maximum=torch.clamp_min,
        min=torch.amin,
        minimum=torch.clamp_max,
        roll=lambda x, shift, axis=0: torch.roll(x, shift, axis),
        transpose=torch.permute,
    )


def pytensor_namespace() -> Any:
    import pytensor.tensor as pt

    pt.TensorVariable.__rshift__ = lambda x, bits: x // (1 << bits)  # PyTensor has no shifts
    names = (*_SPELLED_ALIKE.split(), "max", "maximum", "min", "minimum", "roll", "transpose")
    return namespace(
        "pytensor_as_numpy",
        **{name: getattr(pt, name) for name in names},
        astype=pt.cast,
        equal=pt.eq,
        int32="int32",
        uint8="uint8",
    )
