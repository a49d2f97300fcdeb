"""Layouts of arrays in a buffer, and the planner that lays buffers out in one arena."""

from nbgraph.memory.layout import Layout, Overlap, Span, overlap
from nbgraph.memory.planner import Plan, plan

__all__ = ["Layout", "Overlap", "Plan", "Span", "overlap", "plan"]
