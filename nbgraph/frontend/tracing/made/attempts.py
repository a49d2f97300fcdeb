"""A trace that has failed for the way in which it treated plain arrays is run once more, in another way."""

import dis
from collections.abc import Callable
from typing import Any

from nbgraph.errors import DTypeError, TraceError, UnsupportedError
from nbgraph.frontend.handle import PlainArrayError
from nbgraph.frontend.reach import Reach
from nbgraph.frontend.tracing.made.blocks import Blocks, Manner
from nbgraph.frontend.tracing.made.interception import stand_in_for
from nbgraph.frontend.tracing.made.lending import Lender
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
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or not isinstance(error, TypeError | ValueError):
        return False
    frame = traceback.tb_frame
    if frame.f_code.co_filename.endswith(".pyx"):  # Cython makes up frames
        return True
    is_ours = str(frame.f_globals.get("__name__")).startswith("nbgraph.")
    return not is_ours and "CALL" in dis.opname[frame.f_code.co_code[traceback.tb_lasti]]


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
            Manner.LENDING: isinstance(error, PlainArrayError) and bool(found.arrays),
            Manner.PINNING: isinstance(error, TraceError | UnsupportedError | DTypeError)
            and blocks.has_traced_a_number,
            Manner.PLAIN: is_refusal,
        }
        manner = next((each for each, applies in applicable.items() if applies and each not in self.manner), None)
        if manner is None:
            raise error
        self.manner |= manner
        self._refusal = error if manner is Manner.PLAIN else self._refusal
