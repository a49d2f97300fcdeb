"""A trace that has failed for the way in which it treated plain arrays is run once more, in another way."""

import dis
import itertools
import traceback
from collections.abc import Callable
from typing import Any

from nbgraph.errors import DTypeError, SourceLine, TraceError, UnsupportedError
from nbgraph.frontend.handle import PlainArrayError
from nbgraph.frontend.numpy_rules.registry import WAY_OUT
from nbgraph.frontend.reach import Reach, is_users
from nbgraph.frontend.tracing.made.blocks import Blocks, Manner
from nbgraph.frontend.tracing.made.interception import stand_in_for
from nbgraph.frontend.tracing.made.lending import Lender, has_something_to_lend
from nbgraph.frontend.tracing.made.proxy import ShuffleError

_STAND_INS = (
    "The arrays that this function makes are stand-ins, because it writes traced values to some. "
    "If compiled code wants a real ndarray here, call it outside the function, or through ng.host_call."
)


def as_seen(function: Callable[..., Any], blocks: Blocks, found: Reach) -> Any:
    """What is called in place of the function that is traced."""
    return Lender(blocks, found)(function) if Manner.LENDING in blocks.manner else stand_in_for(function)


def _may_refuse_a_proxy(error: Exception) -> bool:
    """Whether it comes from compiled code, which the user's code or a library has called."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not isinstance(error, TypeError | ValueError):
        return False
    frame = last.tb_frame
    if frame.f_code.co_filename.endswith(".pyx"):  # Cython makes up frames
        return True
    is_ours = str(frame.f_globals.get("__name__")).startswith("nbgraph.")
    return not is_ours and "CALL" in dis.opname[frame.f_code.co_code[last.tb_lasti]]


def _blame_library(error: TraceError, found: Reach) -> None:
    """What has failed inside a library is told as a refusal of the function that the user called, on that line."""
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [at for at, (frame, _) in enumerate(frames) if is_users(frame.f_globals, found.home_packages)]
    if not users:
        return
    (caller, line), *inner = frames[users[-1] :]
    calls = [(str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_qualname) for frame, _ in inner]
    for package, name in itertools.takewhile(lambda call: call[0] != "nbgraph", calls):
        if "<" not in name:  # which would be a decorator's wrapper
            cause = error.args[0].partition(". ")[0].removesuffix(".")
            name = name.removesuffix(".__call__").removesuffix(".__init__")
            error.args = (f"{package}'s {name} cannot be compiled. {WAY_OUT} Inside it: {cause}.",)
            error.line = SourceLine(caller.f_code.co_filename, line)
            return


class Attempts:
    def __init__(self) -> None:
        self.manner = Manner.USUAL
        self._refusal: Exception | None = None  # for which there are no proxies now

    def after(self, error: Exception, blocks: Blocks, found: Reach) -> None:
        """Chooses the next manner, or raises the error that says most."""
        if self._refusal is not None and isinstance(error, PlainArrayError):
            self._refusal.add_note(_STAND_INS)
            raise self._refusal from None
        is_refusal = isinstance(error, ShuffleError) or (blocks.has_made_proxies and _may_refuse_a_proxy(error))
        applicable = {
            Manner.LENDING: isinstance(error, PlainArrayError) and has_something_to_lend(found),
            Manner.PINNING: isinstance(error, TraceError | UnsupportedError | DTypeError)
            and blocks.has_traced_a_number,
            Manner.PLAIN: is_refusal,
        }
        manner = next((each for each, applies in applicable.items() if applies and each not in self.manner), None)
        if manner is None:
            if isinstance(error, TraceError):
                _blame_library(error, found)
            raise error
        self.manner |= manner
        self._refusal = error if manner is Manner.PLAIN else self._refusal
