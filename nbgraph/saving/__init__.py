"""Compiled functions as files, which hold a graph and never code. `docs/saving.md` has the format.

`document` goes between a function and JSON, by the words of `vocabulary`, and `archive` between that and a file.
What is read is checked by `verification`, and each time that it is compiled, by a `guard`.
"""

from nbgraph.saving.functions import inputs_of, load, pickled, save

__all__ = ["inputs_of", "load", "pickled", "save"]
