"""Graph to graph. Each pass says what has become of every value."""

from nbgraph.transforms.simplify import simplify
from nbgraph.transforms.specialise import specialise

__all__ = ["simplify", "specialise"]
