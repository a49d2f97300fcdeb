"""Holds back the cyclic garbage collector while a function is compiled.

Compiling makes many objects that live until its end. The collector would walk them again and again, which takes a
third of the time for a long graph, and would make that time grow faster than the graph.

What is left at the end stays. It is made old while it is still in the caches, or else every twelfth compilation would
walk what all twelve have left. That waits for a young collection of Python's own, which alone can start a full one.

A full one takes as long as twenty small compilations, and a function that only gains another shape has left it nothing
to find. So that compilation does not wait, and starts none. Python's next collection still does, if one is due.
"""

import functools
import gc
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_pausing: dict[int, bool] = {}  # the threads that will turn it on again, and whether they only add


def pausing_collector(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Whoever finds the collector on turns it off and on again, so threads that compile by turns cannot starve it.

    It is no context manager, because Ctrl-C can come between a block and its `__exit__`.
    """

    @functools.wraps(function)
    def paused(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if (thread := threading.get_ident()) in _pausing or not gc.isenabled():
            return function(*positional, **keywords)
        try:
            _pausing[thread] = False
            gc.disable()
            result = function(*positional, **keywords)
            if _pausing[thread] or gc.get_count()[1]:
                gc.collect(1)
            return result
        finally:
            del _pausing[thread]
            gc.enable()

    return paused


def only_adds() -> None:
    """Says that this compilation is one more of a living function's, and displaces none. There are only so many."""
    if (thread := threading.get_ident()) in _pausing:
        _pausing[thread] = True


def _after_fork() -> None:
    for thread in _pausing.keys() - {threading.get_ident()}:
        del _pausing[thread]
        gc.enable()


os.register_at_fork(after_in_child=_after_fork)
