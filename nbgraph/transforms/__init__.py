"""Graph to graph. Each pass says what has become of every value."""

from nbgraph.transforms.byte_order import is_swapped, swap_bytes
from nbgraph.transforms.control import assign_in_bodies
from nbgraph.transforms.pruning import prune
from nbgraph.transforms.simplify import simplify
from nbgraph.transforms.specialise import can_decide, deciding_inputs, first_unknown, specialise, static_value
from nbgraph.transforms.staging import Stages, cut_into_stages
from nbgraph.transforms.updates import updates_before

__all__ = [
    "Stages",
    "assign_in_bodies",
    "can_decide",
    "cut_into_stages",
    "deciding_inputs",
    "first_unknown",
    "is_swapped",
    "prune",
    "simplify",
    "specialise",
    "static_value",
    "swap_bytes",
    "updates_before",
]
