"""Holds back the cyclic garbage collector while a function is compiled.

Compiling makes many objects that live until its end. The collector would walk them again and again, which takes a
third of the time for a long graph, and would make that time grow faster than the graph.

What is left at the end stays. It is made old while it is still in the caches, or else every twelfth compilation would
walk what all twelve have left. But only a collection of Python's own can start a full one, and making things old puts
that off. So after any compilation that may lead to garbage, Python is *owed* one first.

A living function that gains another shape drops nothing, and can do so only until its table is full. That owes nothing,
so a series of new shapes starts no full collection, which would take as long as ten or twenty small compilations.
"""

import functools
import gc
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_pausing: dict[int, bool] = {}  # the threads that will turn it on again, and whether they may lead to garbage
_is_owed = True  # at first for what the program has made old by itself


def pausing_collector(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Whoever finds the collector on turns it off and on again, so threads that compile by turns cannot starve it.

    It is no context manager, because Ctrl-C can come between a block and its `__exit__`.
    """

    @functools.wraps(function)
    def paused(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if (owes := _pausing.get(thread := threading.get_ident())) is not None:
            try:
                return function(*positional, **keywords)
            finally:
                _pausing[thread] = owes  # an inner compilation does not speak for the outer
        if not gc.isenabled():
            return function(*positional, **keywords)
        try:
            _pausing[thread] = True
            gc.disable()
            result = function(*positional, **keywords)
            _make_old(owes=_pausing[thread])
            return result
        finally:
            del _pausing[thread]
            gc.enable()

    return paused


def only_adds() -> None:
    """Says that this compilation is one more of a living function's, and displaces none."""
    if (thread := threading.get_ident()) in _pausing:
        _pausing[thread] = False


def _make_old(*, owes: bool) -> None:
    global _is_owed
    has_had_its_turn = gc.get_count()[1] > 0
    if has_had_its_turn or not (owes or _is_owed):
        gc.collect(1)
    _is_owed = owes or (_is_owed and not has_had_its_turn)


def _after_fork() -> None:
    for thread in _pausing.keys() - {threading.get_ident()}:
        del _pausing[thread]
        gc.enable()


os.register_at_fork(after_in_child=_after_fork)
