"""How names, layouts and values are written as text."""

from fractions import Fraction

import numpy as np

from nbgraph.schedule import OprRecord, VarRecord


def one_line(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def owner(opr: OprRecord) -> str:
    return f"{one_line(opr.name)}{{{'Elemwise' if opr.kind == 'Elementwise' else opr.kind}}}"


def layout(var: VarRecord) -> str:
    """A var that is not in memory has no strides."""
    shape, dtype = var.type.shape, var.type.dtype
    strides = [f"({Fraction(x, dtype.itemsize)})" for x in var.place.layout.strides] if var.place else [""] * len(shape)
    axes = ",".join(f"{extent}{stride}" for extent, stride in zip(shape, strides, strict=True))
    return "{" + f"{axes} {dtype.name.capitalize()}".lstrip() + "}"


def values(array: np.ndarray, most: int) -> str:
    shown = [f"{float(value):.4g}" for value in array.flat[:most]]
    return f"[{', '.join(shown + ['...'] * (array.size > most))}]"


def statistics(array: np.ndarray) -> str:
    if not array.size:
        return ""
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64).ravel()
        scale = np.ldexp(0.5, np.frexp(np.abs(numbers).max())[1])  # a power of two that keeps the squares in range
        scaled = numbers / scale
        mean, l2 = scaled.mean() * scale, np.sqrt(np.square(scaled).mean()) * scale
        deviation = f"{scaled.std(ddof=1) * scale:.3g}" if array.size > 1 else "N/A"
    return f"min={numbers.min():.3g} max={numbers.max():.3g} mean={mean:.3g} l2={l2:.3g} sd={deviation}"


def first_index(mask: np.ndarray) -> tuple[int, ...]:
    """Of its first true element in C order."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
