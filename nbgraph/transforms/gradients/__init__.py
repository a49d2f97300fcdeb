"""Reverse-mode differentiation, from graph to graph. Importing the modules of rules fills the table."""

from nbgraph.transforms.gradients import control, indexed, linalg, rules, windows
from nbgraph.transforms.gradients.control import join_forward_runs
from nbgraph.transforms.gradients.sweep import RULES, Step, Sweep
from nbgraph.transforms.gradients.terms import Tape, Term

__all__ = [
    "RULES",
    "Step",
    "Sweep",
    "Tape",
    "Term",
    "control",
    "indexed",
    "join_forward_runs",
    "linalg",
    "rules",
    "windows",
]
