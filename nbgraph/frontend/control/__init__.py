"""Loops and branches that run inside a compiled function. On plain arrays they are plain Python."""

from nbgraph.frontend.control.branches import cond
from nbgraph.frontend.control.loops import scan, while_loop

__all__ = ["cond", "scan", "while_loop"]
