"""Tells `np.float32(x)` from `dtype=np.float32`, by what the reading code goes on to do with the attribute."""

import dis
import sys
import weakref
from types import CodeType, FrameType
from typing import NamedTuple


def _operations(*names: str) -> frozenset[int]:
    """Each version of Python has some of them."""
    return frozenset(dis.opmap[name] for name in names if name in dis.opmap)


_READS, _CALLS = _operations("LOAD_ATTR", "LOAD_METHOD"), _operations("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_IMPORT, _IMPORTS_OF_ALL = dis.opmap["IMPORT_FROM"], _operations("IMPORT_STAR", "CALL_INTRINSIC_1")
_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_HAS_FLAG = sys.version_info >= (3, 12)  # in the lowest bit of a read's argument


class _Sites(NamedTuple):
    """By the offsets of instructions."""

    callees: frozenset[int]  # reads of attributes and globals that are called at once
    calls: dict[int, str]  # the names of those, for all that belongs to each call


_known: dict[int, _Sites] = {}  # by the id of a code object, since its hash takes as long as it is


def is_reading(frame: FrameType, name: str) -> bool:
    """Whether this frame itself reads the attribute. Compiled code has no frame, so it would pass for its caller."""
    code, at = frame.f_code, frame.f_lasti
    operation = code.co_code[at]
    return _name_at(code, at) == name if operation in _READS or operation == _IMPORT else operation in _IMPORTS_OF_ALL


def is_calling(frame: FrameType) -> bool:
    """Whether the attribute or global that this frame is reading is called at once, and used for nothing else."""
    return frame.f_lasti in _sites(frame.f_code).callees


def called_method(frame: FrameType) -> str | None:
    """The name of the one for which this frame is waiting."""
    return _sites(frame.f_code).calls.get(frame.f_lasti)


def _name_at(code: CodeType, at: int) -> str:
    instructions = code.co_code
    operation, argument, shift = instructions[at], instructions[at + 1], 8
    has_flag = operation == _GLOBAL or (_HAS_FLAG and operation != _IMPORT)
    while at and instructions[at := at - 2] == dis.EXTENDED_ARG:
        argument, shift = argument | instructions[at + 1] << shift, shift + 8
    return code.co_names[argument >> has_flag]


def _sites(code: CodeType) -> _Sites:
    if id(code) not in _known:
        _known[id(code)] = _find_sites(code)
        weakref.finalize(code, _known.pop, id(code), None)
    return _known[id(code)]


def _find_sites(code: CodeType) -> _Sites:
    """The next larger expression that starts where a callee does is its call. Code without columns has none."""
    instructions = list(zip(range(0, len(code.co_code), 2), code.co_code[::2], code.co_positions(), strict=True))
    calls = {place for _, operation, place in instructions if operation in _CALLS and place[2] is not None}
    reads: dict[object, tuple[int, object]] = {}  # by where they start
    callees: list[tuple[int, object]] = []
    for at, operation, place in instructions:
        start = place[0], place[2]
        if operation in _READS or operation == _GLOBAL:
            reads[start] = at, place
        elif start in reads and reads[start][1] != place and operation != dis.EXTENDED_ARG:
            callees += [(reads.pop(start)[0], place)] * (place in calls)
    names = {place: _name_at(code, at) for at, place in callees}
    waits = {at: names[place] for at, operation, place in instructions if operation and place in names}
    return _Sites(frozenset(at for at, _ in callees), waits)
