"""Immutable nodes and their values, and the ways to walk and rewrite them."""

from nbgraph.graph.node import Node, Operation, Shape, Type, Value
from nbgraph.graph.walk import Rewritten, nodes_of, rewrite

__all__ = ["Node", "Operation", "Rewritten", "Shape", "Type", "Value", "nodes_of", "rewrite"]
