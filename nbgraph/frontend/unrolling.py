"""The limit on a graph's size, and the Python loops that are to blame for passing it."""

import dis
import sys
from types import FrameType

from nbgraph.errors import Error, SourceLine, UnsupportedError, is_library

MOST_OPERATORS = 1_000_000


def too_long() -> Error:
    loops: list[SourceLine] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and (module := frame.f_globals.get("__name__", "")) != "nbgraph.frontend.tracing.variants":
        loops[:0] = [] if is_library(module) else _loops_around(frame)
        frame = frame.f_back
    blamed = "".join(f"\n  in the loop at {line}" for line in loops)
    return UnsupportedError(
        f"The graph has passed {MOST_OPERATORS:,} operators, because a Python loop is unrolled: each turn adds its "
        f"own. Write the longest loop with ng.scan or ng.while_loop, which trace their body once.{blamed}"
    )


def _loops_around(frame: FrameType) -> list[SourceLine]:
    """Outermost first. A loop is what a backward jump spans, and its first line is its `for` or `while`."""
    code = list(dis.get_instructions(frame.f_code))
    jumps = [x for x in code if "JUMP_BACKWARD" in x.opname and x.opname != "JUMP_BACKWARD_NO_INTERRUPT"]
    spans = [
        [x for x in code if jump.argval <= x.offset <= jump.offset]
        for jump in jumps
        if jump.argval <= frame.f_lasti <= jump.offset
    ]
    lines = {min(x.positions.lineno for x in span if x.positions and x.positions.lineno) for span in spans}
    return [SourceLine(frame.f_code.co_filename, number) for number in sorted(lines)]
