"""Immutable nodes and their values, and the ways to walk and rewrite them."""

from nbgraph.graph.node import Node, Operation, Shape, Type, Value
from nbgraph.graph.notes import Device, Note
from nbgraph.graph.walk import Rewritten, nodes_of, rewrite

__all__ = ["Device", "Node", "Note", "Operation", "Rewritten", "Shape", "Type", "Value", "nodes_of", "rewrite"]
