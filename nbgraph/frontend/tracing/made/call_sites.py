"""Tells `np.float32(x)` from `dtype=np.float32`, by what the reading code goes on to do with the attribute."""

import dis
import sys
import weakref
from types import CodeType, FrameType


def _operations(*names: str) -> frozenset[int]:
    """Each version of Python has some of them."""
    return frozenset(dis.opmap[name] for name in names if name in dis.opmap)


_READS, _CALLS = _operations("LOAD_ATTR", "LOAD_METHOD"), _operations("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_IMPORT, _IMPORTS_OF_ALL = dis.opmap["IMPORT_FROM"], _operations("IMPORT_STAR", "CALL_INTRINSIC_1")
_HAS_FLAG = sys.version_info >= (3, 12)  # in the lowest bit of a read's argument

_known: dict[int, frozenset[int]] = {}  # by the id of a code object, since its hash takes as long as it is


def is_reading(frame: FrameType, name: str) -> bool:
    """Whether this frame itself reads the attribute. Compiled code has no frame, so it would pass for its caller."""
    code, at = frame.f_code, frame.f_lasti
    instructions = code.co_code
    operation, argument, shift = instructions[at], instructions[at + 1], 8
    while at and instructions[at := at - 2] == dis.EXTENDED_ARG:
        argument, shift = argument | instructions[at + 1] << shift, shift + 8
    if operation in _READS or operation == _IMPORT:
        return code.co_names[argument >> (_HAS_FLAG and operation != _IMPORT)] == name
    return operation in _IMPORTS_OF_ALL


def is_calling(frame: FrameType) -> bool:
    """Whether the attribute that this frame is reading is called at once, and used for nothing else."""
    code = frame.f_code
    if id(code) not in _known:
        _known[id(code)] = _callees(code)
        weakref.finalize(code, _known.pop, id(code), None)
    return frame.f_lasti in _known[id(code)]


def _callees(code: CodeType) -> frozenset[int]:
    """The next larger expression that starts where a callee does is its call. Code without columns has none."""
    instructions = list(zip(code.co_code[::2], code.co_positions(), strict=True))
    calls = {place for operation, place in instructions if operation in _CALLS and place[2] is not None}
    reads: dict[object, tuple[int, object]] = {}
    found = []
    for number, (operation, place) in enumerate(instructions):
        start = place[0], place[2]
        if operation in _READS:
            reads[start] = 2 * number, place
        elif start in reads and reads[start][1] != place and operation != dis.EXTENDED_ARG:
            found += [reads.pop(start)[0]] * (place in calls)
    return frozenset(found)
