"""Plugins that dump, time and check what a function computes. Attach them with `plugins=[...]`."""

from nbgraph.plugins.binary import BinaryIODump
from nbgraph.plugins.comparison import Difference, compare_dumps
from nbgraph.plugins.formats import DumpedVar, DumpError
from nbgraph.plugins.profiler import Profiler
from nbgraph.plugins.ranges import RangeChecker
from nbgraph.plugins.reading import read_dump
from nbgraph.plugins.text import TextIODump

__all__ = [
    "BinaryIODump",
    "Difference",
    "DumpError",
    "DumpedVar",
    "Profiler",
    "RangeChecker",
    "TextIODump",
    "compare_dumps",
    "read_dump",
]
