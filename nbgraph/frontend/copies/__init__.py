"""Jitted functions in other processes.

One travels as the plain function would (`naming`). If that is by value, a worker gets a new copy with every task. So a
copy takes the traces of an earlier one (`lending`), provided that the two are alike all through (`likeness`).
"""

from nbgraph.frontend.copies.lending import Loan, borrowed, keep, lend, loans_for
from nbgraph.frontend.copies.likeness import Likeness
from nbgraph.frontend.copies.naming import arrived, is_named, marker

__all__ = ["Likeness", "Loan", "arrived", "borrowed", "is_named", "keep", "lend", "loans_for", "marker"]
