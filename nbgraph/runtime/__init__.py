"""Compiled functions: how a graph becomes one, how it is called, and what it tells about itself."""
